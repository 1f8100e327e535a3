#include "tree/core/tree_node.h"

#include "lib/wire/msg.h"
#include "tree/core/children.h"
#include "tree/core/lease.h"
#include "tree/core/parent.h"
#include "tree/core/stream.h"
#include "tree/core/throttle.h"

struct branch {
    uint32_t node;
    const struct branch_ops *ops;
    void *ctx;
    struct pace pace;
    struct tether tether;
    struct fan *fan;
    struct lease lease;
    bool here; /* on the head's machine */

    uint64_t epoch;
    bool resumed; /* the head has answered this epoch, so that what comes down has no gaps */
    struct intake down;
    struct throttle throttle;
    struct replay up;
    uint64_t up_seq;
    msec_t ack_at, beat_at;
    msec_t looked_at; /* for a stopped head */

    enum {
        BRANCH_RUNNING,
        BRANCH_ENDING_ALL,   /* the nodes below end too, and are waited for */
        BRANCH_ENDING_ALONE, /* they find another parent */
    } state;
};

static void transmit(struct branch *branch, const struct frame *frame)
{
    tether_carried(&branch->tether, frame->size);
    if (branch->tether.link)
        branch->ops->tree.send(branch->ctx, branch->tether.link, frame);
}

static void transmit_own(struct branch *branch, struct frame frame)
{
    frame.node = branch->node;
    frame.flags |= branch->tether.proven ? FRAME_PROVEN : 0;
    frame.ack = intake_ack(&branch->down);
    branch->ack_at = MSEC_NEVER;
    transmit(branch, &frame);
}

static void send_up(struct branch *branch, struct blob *message, uint8_t flags)
{
    size_t offset = 0;

    do {
        struct piece *piece = piece_cut(message, &offset, flags, ++branch->up_seq);

        replay_push(&branch->up, piece);
        transmit_own(branch, piece_frame(piece, FRAME_UP));
        piece_unref(piece);
    } while (offset < message->size);
}

static void release_bulk(struct branch *branch)
{
    bool pressing;

    for (struct blob *message;
         (message = throttle_next(&branch->throttle, branch->up.bytes, branch->pace.now, &pressing));) {
        send_up(branch, message, pressing ? FRAME_PRESSING : 0);
        blob_unref(message);
    }
}

void branch_send(struct branch *branch, struct blob *message, bool bulk)
{
    if (bulk) {
        throttle_add(&branch->throttle, message);
        release_bulk(branch);
    } else {
        send_up(branch, message, 0);
    }
}

void branch_want_lease(struct branch *branch)
{
    branch->lease.wanted = true;
}

static void take_ack(struct branch *branch, uint64_t seq)
{
    size_t before = branch->up.bytes;

    replay_ack(&branch->up, seq);
    throttle_acked(&branch->throttle, before - branch->up.bytes, branch->pace.now);
    release_bulk(branch);
}

static void tell_head(struct branch *branch, const TreeMsg *msg)
{
    struct blob *message = tree_msg_pack(msg);

    send_up(branch, message, FRAME_CONTROL);
    blob_unref(message);
}

static void on_sighting(void *owner, const Sighting *sighting)
{
    tell_head(owner, TREE_MSG(SIGHTING, .sighting = (Sighting *)sighting));
}

/* Frames may have been lost either way, for this node and for all below it. */
static void attach(struct branch *branch)
{
    branch->resumed = false;
    branch->lease.ask_at = 0;
    transmit_own(branch,
                 (struct frame){.type = FRAME_ATTACH, .parent = branch->node, .seq = ++branch->epoch});
    for (size_t i = branch->up.first; i < branch->up.pieces.count; i++)
        transmit_own(branch, piece_frame(branch->up.pieces.items[i], FRAME_UP));
    fan_tell_children(branch->fan, &(struct frame){.type = FRAME_RESET});
}

struct branch *branch_new(const Boot *boot, void *link, const struct branch_ops *ops, void *ctx, msec_t now)
{
    struct branch *branch = xcalloc(1, sizeof *branch);

    branch->node = boot->node;
    branch->here = boot->here;
    branch->ops = ops;
    branch->ctx = ctx;
    branch->pace = pace_new((msec_t)boot->pool->host_timeout_ms, now);
    branch->fan =
        fan_new(&(struct fan_config){boot->node, &branch->pace, &ops->tree, ctx, on_sighting, branch});
    branch->epoch = epoch_first(boot->attempt);
    branch->beat_at = branch->pace.beat;
    tether_init(&branch->tether, boot, link, &branch->pace, ops, ctx);
    attach(branch);
    return branch;
}

void branch_free(struct branch *branch)
{
    if (!branch)
        return;
    fan_free(branch->fan);
    tether_clear(&branch->tether);
    throttle_clear(&branch->throttle);
    replay_clear(&branch->up);
    buf_clear(&branch->down.partial);
    free(branch);
}

static void end(struct branch *branch, bool all, const char *why)
{
    if (branch->state != BRANCH_RUNNING)
        return;
    branch->state = all ? BRANCH_ENDING_ALL : BRANCH_ENDING_ALONE;
    branch->beat_at = msec_min(branch->beat_at, branch->pace.now + PACE_CLOSING_BEAT);
    tether_rest(&branch->tether);
    branch->ops->ended(branch->ctx, why);
}

/* The head is out of reach, so nobody else can tell the nodes below. Takes `why`. */
static void end_subtree(struct branch *branch, char *why)
{
    if (branch->state != BRANCH_ENDING_ALONE)
        fan_tell_children(branch->fan,
                          &(struct frame){.type = FRAME_END, .data = (uint8_t *)why, .size = strlen(why)});
    end(branch, true, why);
    free(why);
}

void branch_close(struct branch *branch, msec_t now)
{
    pace_step(&branch->pace, now);
    if (branch->state == BRANCH_RUNNING)
        branch->state = BRANCH_ENDING_ALONE;
    tether_rest(&branch->tether);
    fan_close(branch->fan, branch->state == BRANCH_ENDING_ALL ? FAN_CLOSING_PATIENCE : 0);
}

static void take_turn(struct branch *branch, enum tether_turn turn)
{
    if (turn == TETHER_ATTACH)
        attach(branch);
    else if (turn == TETHER_GIVE_UP)
        end_subtree(branch, tether_explain(&branch->tether));
}

static void obey(struct branch *branch, const TreeMsg *msg)
{
    switch (msg->body_case) {
    case TREE_MSG__BODY_START:
        fan_start(branch->fan, msg->start, branch->tether.doors->doors, branch->tether.doors->n_doors);
        break;
    case TREE_MSG__BODY_WITHDRAW:
        fan_withdraw(branch->fan, msg->withdraw);
        break;
    case TREE_MSG__BODY_CANCEL:
        fan_cancel(branch->fan, msg->cancel);
        break;
    case TREE_MSG__BODY_OPEN_DOOR:
        tell_head(branch, TREE_MSG(DOOR, .door = branch->ops->tree.door(branch->ctx)));
        break;
    case TREE_MSG__BODY_REHOME:
        tether_rehome(&branch->tether, msg->rehome);
        break;
    case TREE_MSG__BODY_DISMISS:
    case TREE_MSG__BODY_CLOSE:
        end(branch, msg->body_case == TREE_MSG__BODY_CLOSE, NULL);
        break;
    default:
        break;
    }
}

static void take_piece(struct branch *branch, const struct frame *frame)
{
    struct whole whole;

    if (!branch->resumed || frame->seq <= branch->down.seq)
        return;
    bool complete = intake_add(&branch->down, frame, &whole);
    if (intake_is_pressing(&branch->down))
        transmit_own(branch, (struct frame){.type = FRAME_ACK});
    else
        branch->ack_at = msec_min(branch->ack_at, branch->pace.now + PACE_ACK_DELAY);
    if (!complete)
        return;
    if (branch->state == BRANCH_RUNNING && frame->flags & FRAME_CONTROL) {
        TreeMsg *msg = tree_msg__unpack(NULL, whole.size, whole.data);

        if (msg)
            obey(branch, msg);
        wire_free(msg);
    } else if (branch->state == BRANCH_RUNNING) {
        branch->ops->tree.message(branch->ctx, NODE_HEAD, whole.data, whole.size);
    }
    free(whole.memory);
}

static void receive_down(struct branch *branch, const struct frame *frame)
{
    struct idset nodes = {0};

    for (size_t i = 0; i < frame->range_count; i++) {
        struct idrange range = frame_range(frame, i);

        idset_add_range(&nodes, range.first, range.last);
    }
    bool own = idset_remove(&nodes, branch->node);
    fan_multicast(branch->fan, &nodes, frame);
    idset_clear(&nodes);
    tether_carried(&branch->tether, frame->size);
    if (own)
        tether_put_off_move(&branch->tether);
    if (own)
        take_piece(branch, frame);
}

static void receive_addressed(struct branch *branch, const struct frame *frame)
{
    if (frame->node != branch->node) {
        fan_unicast(branch->fan, frame);
    } else if (frame->type == FRAME_ACK) {
        if (branch->resumed)
            take_ack(branch, frame->ack);
    } else if (frame->type == FRAME_LEASE) {
        if (branch->state == BRANCH_RUNNING && lease_take(&branch->lease, &branch->pace, frame))
            branch->ops->lease(branch->ctx, branch->lease.until);
    } else if (frame->type == FRAME_RESUME) {
        if (frame->seq == branch->epoch) {
            branch->resumed = true;
            take_ack(branch, frame->ack);
        }
    } else if (epoch_attempt(frame->seq) == epoch_attempt(branch->epoch)) {
        char *why = xasprintf("the launcher on %s has given this host up", branch->tether.head_host);

        end(branch, false, why);
        free(why);
    }
}

static void receive_from_above(struct branch *branch, const struct frame *frame)
{
    switch (frame->type) {
    case FRAME_DOWN:
        receive_down(branch, frame);
        break;
    case FRAME_ACK:
    case FRAME_RESUME:
    case FRAME_EXPEL:
    case FRAME_LEASE:
        receive_addressed(branch, frame);
        break;
    case FRAME_RESET:
        attach(branch);
        break;
    case FRAME_END:
        end_subtree(branch, frame_text(frame));
        break;
    default:
        break;
    }
}

static void receive_from_below(struct branch *branch, void *link, struct frame frame)
{
    struct frame answer;

    if (!fan_receive(branch->fan, link, &frame))
        return;
    transmit(branch, &frame);
    if (lease_answer_for_head(&branch->lease, &branch->pace, &frame, &answer))
        fan_unicast(branch->fan, &answer);
}

static bool is_from_above(const struct branch *branch, const void *link)
{
    return link == branch->tether.link || link == branch->tether.stdio;
}

void branch_receive(struct branch *branch, void *link, const struct frame *frame, msec_t now)
{
    pace_step(&branch->pace, now);
    if (link == branch->tether.link) {
        tether_heard(&branch->tether);
        if (frame)
            receive_from_above(branch, frame);
    } else if (is_from_above(branch, link)) {
        return; /* what comes on the spare link is stale */
    } else if (frame) {
        receive_from_below(branch, link, *frame);
    } else {
        fan_heard(branch->fan, link);
    }
}

void branch_link_ended(struct branch *branch, void *link, const char *why, msec_t now)
{
    pace_step(&branch->pace, now);
    if (is_from_above(branch, link))
        take_turn(branch, tether_link_ended(&branch->tether, link, why));
    else
        fan_link_ended(branch->fan, link, why);
}

void branch_agent_ended(struct branch *branch, const struct agent_end *end, msec_t now)
{
    pace_step(&branch->pace, now);
    fan_agent_ended(branch->fan, end);
}

void branch_knock_heard(struct branch *branch, msec_t now)
{
    pace_step(&branch->pace, now);
    branch->tether.proven = true;
    branch->ack_at = msec_min(branch->ack_at, branch->pace.now + PACE_ACK_DELAY);
}

void branch_dialed(struct branch *branch, void *link, msec_t now)
{
    pace_step(&branch->pace, now);
    take_turn(branch, tether_dialed(&branch->tether, link));
}

void branch_dial_failed(struct branch *branch, bool head_refused, const char *why, msec_t now)
{
    pace_step(&branch->pace, now);
    take_turn(branch, tether_dial_failed(&branch->tether, head_refused, why));
}

void *branch_doubted_link(const struct branch *branch)
{
    const struct tether *tether = &branch->tether;

    return tether->silent && tether->link != tether->stdio ? tether->link : NULL;
}

static bool is_unheard(const struct branch *branch)
{
    return branch->state == BRANCH_RUNNING &&
           branch->pace.now - branch->tether.heard >= branch->pace.patience;
}

/* A head whose host answers while it does not is stopped. On its own host no network can be at fault. */
static void keep_lease(struct branch *branch)
{
    const struct pace *pace = &branch->pace;
    struct frame request;

    branch->looked_at = pace->now;
    if (is_unheard(branch)) {
        msec_t ago = branch->here ? 0 : branch->ops->hold_confirmed(branch->ctx, pace->step);

        if (ago != MSEC_NEVER && lease_head_stopped(&branch->lease, pace, pace->outside - ago))
            branch->ops->lease(branch->ctx, branch->lease.until);
    }
    if (lease_ask(&branch->lease, pace, branch->node, &request))
        transmit(branch, &request);
}

msec_t branch_deadline(const struct branch *branch)
{
    msec_t own = msec_min(branch->ack_at, branch->beat_at);

    own = msec_min(own, tether_deadline(&branch->tether));
    if (is_unheard(branch)) /* little of a lease is left by the time that a stopped head shows */
        own = msec_min(own, branch->looked_at + branch->pace.beat / 4);
    own = pace_outside(&branch->pace, msec_min(own, fan_deadline(branch->fan)));
    return msec_min(own, lease_deadline(&branch->lease));
}

void branch_tick(struct branch *branch, msec_t now)
{
    struct pace *pace = &branch->pace;

    pace_step(pace, now);
    take_turn(branch, tether_tick(&branch->tether));
    if (pace->now >= branch->ack_at)
        transmit_own(branch, (struct frame){.type = FRAME_ACK});
    if (pace->now >= branch->beat_at) {
        branch->beat_at =
            pace->now +
            (branch->state == BRANCH_RUNNING ? pace->beat : msec_min(pace->beat, PACE_CLOSING_BEAT));
        transmit(branch, &(struct frame){.type = FRAME_BEAT});
    }
    keep_lease(branch);
    fan_tick(branch->fan);
}

size_t branch_backlog(const struct branch *branch)
{
    return branch->up.bytes;
}
