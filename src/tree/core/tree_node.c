#include "tree/core/tree_node.h"

#include "lib/wire/msg.h"
#include "tree/core/children.h"
#include "tree/core/lease.h"
#include "tree/core/parent.h"
#include "tree/core/stream.h"
#include "tree/core/throttle.h"

struct tree_node {
    uint32_t node;
    const struct tree_node_ops *ops;
    void *ctx;
    struct tree_timeouts timeouts;
    struct parent_link parent_link;
    struct children *children;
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
        TREE_NODE_RUNNING,
        TREE_NODE_ENDING_ALL,   /* the nodes below end too, and are waited for */
        TREE_NODE_ENDING_ALONE, /* they find another parent */
    } state;
};

static void transmit(struct tree_node *tree, const struct frame *frame)
{
    parent_link_carried(&tree->parent_link, frame->size);
    if (tree->parent_link.link)
        tree->ops->tree.send(tree->ctx, tree->parent_link.link, frame);
}

static void transmit_own(struct tree_node *tree, struct frame frame)
{
    frame.node = tree->node;
    frame.flags |= tree->parent_link.tcp_ok ? FRAME_TCP_OK : 0;
    frame.ack = intake_ack(&tree->down);
    tree->ack_at = MSEC_NEVER;
    transmit(tree, &frame);
}

static void send_up(struct tree_node *tree, struct blob *message, uint8_t flags)
{
    size_t offset = 0;

    do {
        struct piece *piece = piece_cut(message, &offset, flags, ++tree->up_seq);

        replay_push(&tree->up, piece);
        transmit_own(tree, piece_frame(piece, FRAME_UP));
        piece_unref(piece);
    } while (offset < message->size);
}

static void release_bulk(struct tree_node *tree)
{
    bool pressing;

    for (struct blob *message;
         (message = throttle_next(&tree->throttle, tree->up.bytes, tree->timeouts.now, &pressing));) {
        send_up(tree, message, pressing ? FRAME_PRESSING : 0);
        blob_unref(message);
    }
}

void tree_node_send(struct tree_node *tree, struct blob *message, bool bulk)
{
    if (bulk) {
        throttle_add(&tree->throttle, message);
        release_bulk(tree);
    } else {
        send_up(tree, message, 0);
    }
}

void tree_node_want_lease(struct tree_node *tree)
{
    tree->lease.wanted = true;
}

static void take_ack(struct tree_node *tree, uint64_t seq)
{
    size_t before = tree->up.bytes;

    replay_ack(&tree->up, seq);
    throttle_acked(&tree->throttle, before - tree->up.bytes, tree->timeouts.now);
    release_bulk(tree);
}

static void tell_head(struct tree_node *tree, const TreeMsg *msg)
{
    struct blob *message = tree_msg_pack(msg);

    send_up(tree, message, FRAME_CONTROL);
    blob_unref(message);
}

static void on_link_report(void *owner, const LinkReport *link_report)
{
    tell_head(owner, TREE_MSG(LINK_REPORT, .link_report = (LinkReport *)link_report));
}

/* Frames may have been lost either way, for this node and for all below it. */
static void attach(struct tree_node *tree)
{
    tree->resumed = false;
    tree->lease.ask_at = 0;
    transmit_own(tree, (struct frame){.type = FRAME_ATTACH, .parent = tree->node, .seq = ++tree->epoch});
    for (size_t i = tree->up.first; i < tree->up.pieces.count; i++)
        transmit_own(tree, piece_frame(tree->up.pieces.items[i], FRAME_UP));
    children_tell_children(tree->children, &(struct frame){.type = FRAME_RESET});
}

struct tree_node *tree_node_new(const Boot *boot, void *link, const struct tree_node_ops *ops, void *ctx,
                                msec_t now)
{
    struct tree_node *tree = xcalloc(1, sizeof *tree);

    tree->node = boot->node;
    tree->here = boot->here;
    tree->ops = ops;
    tree->ctx = ctx;
    tree->timeouts = tree_timeouts_new((msec_t)boot->pool->host_timeout_ms, now);
    tree->children = children_new(
        &(struct children_config){boot->node, &tree->timeouts, &ops->tree, ctx, on_link_report, tree});
    tree->epoch = epoch_first(boot->attempt);
    tree->beat_at = tree->timeouts.beat;
    parent_link_init(&tree->parent_link, boot, link, &tree->timeouts, ops, ctx);
    attach(tree);
    return tree;
}

void tree_node_free(struct tree_node *tree)
{
    if (!tree)
        return;
    children_free(tree->children);
    parent_link_clear(&tree->parent_link);
    throttle_clear(&tree->throttle);
    replay_clear(&tree->up);
    buf_clear(&tree->down.partial);
    free(tree);
}

static void end(struct tree_node *tree, bool all, const char *why)
{
    if (tree->state != TREE_NODE_RUNNING)
        return;
    tree->state = all ? TREE_NODE_ENDING_ALL : TREE_NODE_ENDING_ALONE;
    tree->beat_at = msec_min(tree->beat_at, tree->timeouts.now + TREE_TIMEOUTS_CLOSING_BEAT);
    parent_link_rest(&tree->parent_link);
    tree->ops->ended(tree->ctx, why);
}

/* The head is out of reach, so nobody else can tell the nodes below. Takes `why`. */
static void end_subtree(struct tree_node *tree, char *why)
{
    if (tree->state != TREE_NODE_ENDING_ALONE)
        children_tell_children(
            tree->children, &(struct frame){.type = FRAME_END, .data = (uint8_t *)why, .size = strlen(why)});
    end(tree, true, why);
    free(why);
}

void tree_node_close(struct tree_node *tree, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    if (tree->state == TREE_NODE_RUNNING)
        tree->state = TREE_NODE_ENDING_ALONE;
    parent_link_rest(&tree->parent_link);
    children_close(tree->children, tree->state == TREE_NODE_ENDING_ALL ? CHILDREN_CLOSING_TIMEOUT_MS : 0);
}

static void take_turn(struct tree_node *tree, enum parent_link_turn turn)
{
    if (turn == PARENT_LINK_ATTACH)
        attach(tree);
    else if (turn == PARENT_LINK_GIVE_UP)
        end_subtree(tree, parent_link_explain(&tree->parent_link));
}

static void obey(struct tree_node *tree, const TreeMsg *msg)
{
    switch (msg->body_case) {
    case TREE_MSG__BODY_START:
        children_start(tree->children, msg->start, tree->parent_link.listeners->listeners,
                       tree->parent_link.listeners->n_listeners);
        break;
    case TREE_MSG__BODY_WITHDRAW:
        children_withdraw(tree->children, msg->withdraw);
        break;
    case TREE_MSG__BODY_CANCEL:
        children_cancel(tree->children, msg->cancel);
        break;
    case TREE_MSG__BODY_OPEN_LISTENER:
        tell_head(tree, TREE_MSG(LISTENER, .listener = tree->ops->tree.listener(tree->ctx)));
        break;
    case TREE_MSG__BODY_REPARENT:
        parent_link_reparent(&tree->parent_link, msg->reparent);
        break;
    case TREE_MSG__BODY_DISMISS:
    case TREE_MSG__BODY_CLOSE:
        end(tree, msg->body_case == TREE_MSG__BODY_CLOSE, NULL);
        break;
    default:
        break;
    }
}

static void take_piece(struct tree_node *tree, const struct frame *frame)
{
    struct whole whole;

    if (!tree->resumed || frame->seq <= tree->down.seq)
        return;
    bool complete = intake_add(&tree->down, frame, &whole);
    if (intake_is_pressing(&tree->down))
        transmit_own(tree, (struct frame){.type = FRAME_ACK});
    else
        tree->ack_at = msec_min(tree->ack_at, tree->timeouts.now + TREE_TIMEOUTS_ACK_DELAY);
    if (!complete)
        return;
    if (tree->state == TREE_NODE_RUNNING && frame->flags & FRAME_CONTROL) {
        TreeMsg *msg = tree_msg__unpack(NULL, whole.size, whole.data);

        if (msg)
            obey(tree, msg);
        wire_free(msg);
    } else if (tree->state == TREE_NODE_RUNNING) {
        tree->ops->tree.message(tree->ctx, NODE_HEAD, whole.data, whole.size);
    }
    free(whole.memory);
}

static void receive_down(struct tree_node *tree, const struct frame *frame)
{
    struct idset nodes = {0};

    for (size_t i = 0; i < frame->range_count; i++) {
        struct idrange range = frame_range(frame, i);

        idset_add_range(&nodes, range.first, range.last);
    }
    bool own = idset_remove(&nodes, tree->node);
    children_multicast(tree->children, &nodes, frame);
    idset_clear(&nodes);
    parent_link_carried(&tree->parent_link, frame->size);
    if (own)
        parent_link_put_off_move(&tree->parent_link);
    if (own)
        take_piece(tree, frame);
}

static void receive_addressed(struct tree_node *tree, const struct frame *frame)
{
    if (frame->node != tree->node) {
        children_unicast(tree->children, frame);
    } else if (frame->type == FRAME_ACK) {
        if (tree->resumed)
            take_ack(tree, frame->ack);
    } else if (frame->type == FRAME_LEASE) {
        if (tree->state == TREE_NODE_RUNNING && lease_take(&tree->lease, &tree->timeouts, frame))
            tree->ops->lease(tree->ctx, tree->lease.until);
    } else if (frame->type == FRAME_RESUME) {
        if (frame->seq == tree->epoch) {
            tree->resumed = true;
            take_ack(tree, frame->ack);
        }
    } else if (epoch_attempt(frame->seq) == epoch_attempt(tree->epoch)) {
        char *why = xasprintf("the launcher on %s has given this host up", tree->parent_link.head_host);

        end(tree, false, why);
        free(why);
    }
}

static void receive_end(struct tree_node *tree, const struct frame *frame)
{
    char *why = frame_text(frame);

    if (parent_link_parent_gave_up(&tree->parent_link, why) == PARENT_LINK_GIVE_UP)
        end_subtree(tree, why);
    else
        free(why);
}

static void receive_from_above(struct tree_node *tree, const struct frame *frame)
{
    switch (frame->type) {
    case FRAME_DOWN:
        receive_down(tree, frame);
        break;
    case FRAME_ACK:
    case FRAME_RESUME:
    case FRAME_EXPEL:
    case FRAME_LEASE:
        receive_addressed(tree, frame);
        break;
    case FRAME_RESET:
        attach(tree);
        break;
    case FRAME_END:
        receive_end(tree, frame);
        break;
    default:
        break;
    }
}

static void receive_from_below(struct tree_node *tree, void *link, struct frame frame)
{
    struct frame answer;

    if (!children_receive(tree->children, link, &frame))
        return;
    transmit(tree, &frame);
    if (lease_answer_for_head(&tree->lease, &tree->timeouts, &frame, &answer))
        children_unicast(tree->children, &answer);
}

static bool is_from_above(const struct tree_node *tree, const void *link)
{
    return link == tree->parent_link.link || link == tree->parent_link.stdio;
}

void tree_node_receive(struct tree_node *tree, void *link, const struct frame *frame, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    if (link == tree->parent_link.link) {
        parent_link_heard(&tree->parent_link);
        if (frame)
            receive_from_above(tree, frame);
    } else if (is_from_above(tree, link)) {
        return; /* what comes on the spare link is stale */
    } else if (frame) {
        receive_from_below(tree, link, *frame);
    } else {
        children_heard(tree->children, link);
    }
}

void tree_node_link_ended(struct tree_node *tree, void *link, const char *why, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    if (is_from_above(tree, link))
        take_turn(tree, parent_link_link_ended(&tree->parent_link, link, why));
    else
        children_link_ended(tree->children, link, why);
}

void tree_node_agent_ended(struct tree_node *tree, const struct agent_end *end, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    children_agent_ended(tree->children, end);
}

void tree_node_probe_heard(struct tree_node *tree, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    tree->parent_link.tcp_ok = true;
    tree->ack_at = msec_min(tree->ack_at, tree->timeouts.now + TREE_TIMEOUTS_ACK_DELAY);
}

void tree_node_dialed(struct tree_node *tree, void *link, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    take_turn(tree, parent_link_dialed(&tree->parent_link, link));
}

void tree_node_dial_failed(struct tree_node *tree, bool head_refused, const char *why, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    take_turn(tree, parent_link_dial_failed(&tree->parent_link, head_refused, why));
}

void *tree_node_doubted_link(const struct tree_node *tree)
{
    const struct parent_link *parent_link = &tree->parent_link;

    return parent_link->silent && parent_link->link != parent_link->stdio ? parent_link->link : NULL;
}

static bool is_unheard(const struct tree_node *tree)
{
    return tree->state == TREE_NODE_RUNNING &&
           tree->timeouts.now - tree->parent_link.heard >= tree->timeouts.patience;
}

/* A head whose host answers while it does not is stopped. On its own host no network can be at fault. */
static void keep_lease(struct tree_node *tree)
{
    const struct tree_timeouts *timeouts = &tree->timeouts;
    struct frame request;

    tree->looked_at = timeouts->now;
    if (is_unheard(tree)) {
        msec_t ago = tree->here ? 0 : tree->ops->hold_confirmed(tree->ctx, timeouts->step);

        if (ago != MSEC_NEVER && lease_head_stopped(&tree->lease, timeouts, timeouts->outside - ago))
            tree->ops->lease(tree->ctx, tree->lease.until);
    }
    if (lease_ask(&tree->lease, timeouts, tree->node, &request))
        transmit(tree, &request);
}

msec_t tree_node_deadline(const struct tree_node *tree)
{
    msec_t own = msec_min(tree->ack_at, tree->beat_at);

    own = msec_min(own, parent_link_deadline(&tree->parent_link));
    if (is_unheard(tree)) /* little of a lease is left by the time that a stopped head shows */
        own = msec_min(own, tree->looked_at + tree->timeouts.beat / 4);
    own = tree_timeouts_outside(&tree->timeouts, msec_min(own, children_deadline(tree->children)));
    return msec_min(own, lease_deadline(&tree->lease));
}

void tree_node_tick(struct tree_node *tree, msec_t now)
{
    struct tree_timeouts *timeouts = &tree->timeouts;

    tree_timeouts_step(timeouts, now);
    take_turn(tree, parent_link_tick(&tree->parent_link));
    if (timeouts->now >= tree->ack_at)
        transmit_own(tree, (struct frame){.type = FRAME_ACK});
    if (timeouts->now >= tree->beat_at) {
        tree->beat_at = timeouts->now + (tree->state == TREE_NODE_RUNNING
                                             ? timeouts->beat
                                             : msec_min(timeouts->beat, TREE_TIMEOUTS_CLOSING_BEAT));
        transmit(tree, &(struct frame){.type = FRAME_BEAT});
    }
    keep_lease(tree);
    children_tick(tree->children);
}

size_t tree_node_backlog(const struct tree_node *tree)
{
    return tree->up.bytes;
}
