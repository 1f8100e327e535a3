#include "tree/core/tree_node.h"

#include "lib/wire/msg.h"
#include "tree/core/children.h"
#include "tree/core/lease.h"
#include "tree/core/parent.h"
#include "tree/core/stream.h"
#include "tree/core/throttle.h"

enum {
    /* The head does not wait for the acknowledgement of a small message, so that can wait for a frame to go
     * with. In a large job, a frame of its own from every node would keep the head busy. */
    LAZY_ACK_MS = 5000
};

struct tree_node {
    uint32_t node;
    const struct tree_node_ops *ops;
    void *ctx;
    struct tree_timeouts timeouts;
    struct parent_link parent;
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
    msec_t head_checked_at; /* when it last looked whether the head is stopped */

    enum {
        TREE_NODE_RUNNING,
        TREE_NODE_ENDING_ALL,   /* the nodes below end too, and are waited for */
        TREE_NODE_ENDING_ALONE, /* they find another parent */
    } state;
    bool head_vanished; /* seen by this node, or by the relay that has abandoned it */
};

static void transmit(struct tree_node *tree, const struct frame *frame)
{
    parent_link_carried(&tree->parent, frame->size);
    if (tree->parent.link)
        tree->ops->tree.send(tree->ctx, tree->parent.link, frame);
}

static void transmit_own(struct tree_node *tree, struct frame frame)
{
    frame.node = tree->node;
    frame.flags |= tree->parent.tcp_ok ? FRAME_TCP_OK : 0;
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
        transmit_own(tree, piece_frame(piece, 0, FRAME_UP));
        piece_unref(piece);
    } while (offset < message->size);
}

static void release_bulk(struct tree_node *tree)
{
    bool ack_now;

    for (struct blob *message;
         (message = throttle_next(&tree->throttle, tree->up.bytes, tree->timeouts.now, &ack_now));) {
        send_up(tree, message, ack_now ? FRAME_ACK_NOW : 0);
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

static void send_report(struct tree_node *tree, const TreeMsg *msg)
{
    struct blob *message = wire_pack(msg);

    send_up(tree, message, FRAME_CONTROL);
    blob_unref(message);
}

static void on_link_report(void *owner, const LinkReport *link_report)
{
    send_report(owner, TREE_MSG(LINK_REPORT, .link_report = (LinkReport *)link_report));
}

/* The path to the head has changed, so frames may have been lost either way, here and at all nodes below. */
static void attach(struct tree_node *tree)
{
    tree->resumed = false;
    tree->lease.ask_at = 0;
    transmit_own(tree, (struct frame){.type = FRAME_ATTACH, .parent = tree->node, .seq = ++tree->epoch});
    for (size_t i = tree->up.first; i < tree->up.pieces.count; i++)
        transmit_own(tree, piece_frame(tree->up.pieces.items[i], 0, FRAME_UP));
    children_broadcast(tree->children, &(struct frame){.type = FRAME_RESET});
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
    tree->beat_at = tree->timeouts.heartbeat;
    parent_link_init(&tree->parent, boot, link, &tree->timeouts, ops, ctx);
    attach(tree);
    return tree;
}

void tree_node_free(struct tree_node *tree)
{
    if (!tree)
        return;
    children_free(tree->children);
    parent_link_clear(&tree->parent);
    throttle_clear(&tree->throttle);
    replay_clear(&tree->up);
    intake_clear(&tree->down);
    free(tree);
}

static void end(struct tree_node *tree, bool all, const char *why)
{
    if (tree->state != TREE_NODE_RUNNING)
        return;
    tree->state = all ? TREE_NODE_ENDING_ALL : TREE_NODE_ENDING_ALONE;
    tree->beat_at = msec_min(tree->beat_at, tree->timeouts.now + TREE_CLOSING_HEARTBEAT_MS);
    parent_link_stop(&tree->parent);
    tree->ops->ended(tree->ctx, why);
}

static bool is_parent_silent(const struct tree_node *tree)
{
    return tree->state == TREE_NODE_RUNNING &&
           tree->timeouts.now - tree->parent.heard >= tree->timeouts.suspect;
}

/* The head is out of reach, so nobody else can tell the nodes below. Takes `why`. */
static void end_subtree(struct tree_node *tree, char *why)
{
    tree->head_vanished |= !tree->here && is_parent_silent(tree);
    if (tree->state != TREE_NODE_ENDING_ALONE)
        children_broadcast(tree->children, &(struct frame){.type = FRAME_END,
                                                           .seq = tree->head_vanished,
                                                           .data = (uint8_t *)why,
                                                           .size = strlen(why)});
    end(tree, true, why);
    free(why);
}

bool tree_node_head_vanished(const struct tree_node *tree)
{
    return tree->head_vanished;
}

void tree_node_close(struct tree_node *tree, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    if (tree->state == TREE_NODE_RUNNING)
        tree->state = TREE_NODE_ENDING_ALONE;
    parent_link_stop(&tree->parent);
    children_close(tree->children, tree->state == TREE_NODE_ENDING_ALL ? CHILDREN_CLOSING_TIMEOUT_MS : 0);
}

static void act(struct tree_node *tree, enum parent_link_action action)
{
    if (action == PARENT_LINK_ATTACH)
        attach(tree);
    else if (action == PARENT_LINK_GIVE_UP)
        end_subtree(tree, parent_link_explain(&tree->parent));
}

static void take_order(struct tree_node *tree, const TreeMsg *msg)
{
    switch (msg->body_case) {
    case TREE_MSG__BODY_START:
        children_start(tree->children, msg->start, tree->parent.listeners->listeners,
                       tree->parent.listeners->n_listeners);
        break;
    case TREE_MSG__BODY_WITHDRAW:
        children_withdraw(tree->children, msg->withdraw);
        break;
    case TREE_MSG__BODY_CANCEL:
        children_cancel(tree->children, msg->cancel);
        break;
    case TREE_MSG__BODY_OPEN_LISTENER:
        send_report(tree, TREE_MSG(LISTENER, .listener = tree->ops->tree.listener(tree->ctx)));
        break;
    case TREE_MSG__BODY_REPARENT:
        parent_link_reparent(&tree->parent, msg->reparent);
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
    if (intake_must_ack(&tree->down))
        transmit_own(tree, (struct frame){.type = FRAME_ACK});
    else
        tree->ack_at = msec_min(tree->ack_at, tree->timeouts.now + LAZY_ACK_MS);
    if (!complete)
        return;
    if (tree->state == TREE_NODE_RUNNING && frame->flags & FRAME_CONTROL) {
        TreeMsg *msg = tree_msg__unpack(NULL, whole.size, whole.data);

        if (msg)
            take_order(tree, msg);
        wire_free(msg);
    } else if (tree->state == TREE_NODE_RUNNING) {
        tree->ops->tree.message(tree->ctx, NODE_HEAD, whole.data, whole.size, frame->owner);
    }
    whole_clear(&whole);
}

/* Passes a frame on to the nodes below that are in its ranges. Returns whether this node is in them. */
static bool pass_down(struct tree_node *tree, const struct frame *frame)
{
    struct idset nodes = {0};

    for (size_t i = 0; i < frame->range_count; i++) {
        struct idrange range = frame_range(frame, i);

        idset_add_range(&nodes, range.first, range.last);
    }
    bool own = idset_remove(&nodes, tree->node);
    children_multicast(tree->children, &nodes, frame);
    idset_clear(&nodes);
    return own;
}

static void receive_down(struct tree_node *tree, const struct frame *frame)
{
    bool own = pass_down(tree, frame);

    parent_link_passed_down(&tree->parent, frame);
    if (own) {
        parent_link_delay_move(&tree->parent);
        take_piece(tree, frame);
    }
}

static void receive_answer(struct tree_node *tree, const struct frame *frame)
{
    if (!pass_down(tree, frame) || (frame->type == FRAME_RESUME ? frame->seq != tree->epoch : !tree->resumed))
        return;
    tree->resumed = true;
    take_ack(tree, frame->ack);
}

static void receive_addressed(struct tree_node *tree, const struct frame *frame)
{
    if (frame->node != tree->node) {
        children_unicast(tree->children, frame);
    } else if (frame->type == FRAME_LEASE) {
        if (tree->state == TREE_NODE_RUNNING && lease_take(&tree->lease, &tree->timeouts, frame))
            tree->ops->lease(tree->ctx, tree->lease.until);
    } else if (epoch_attempt(frame->seq) == epoch_attempt(tree->epoch)) {
        char *why = xasprintf("the launcher on %s has given this host up", tree->parent.head_host);

        end(tree, false, why);
        free(why);
    }
}

static void receive_end(struct tree_node *tree, const struct frame *frame)
{
    char *why = frame_text(frame);

    if (tree->state == TREE_NODE_RUNNING)
        tree->head_vanished = frame->seq;
    if (parent_link_abandoned(&tree->parent, why) == PARENT_LINK_GIVE_UP)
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
        receive_answer(tree, frame);
        break;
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
    return link == tree->parent.link || link == tree->parent.stdio;
}

void tree_node_receive(struct tree_node *tree, void *link, const struct frame *frame, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    if (link == tree->parent.link) {
        parent_link_heard(&tree->parent);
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
        act(tree, parent_link_ended(&tree->parent, link, why));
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
    tree->parent.tcp_ok = true;
    tree->ack_at = msec_min(tree->ack_at, tree->timeouts.now + TREE_ACK_DELAY_MS);
}

void tree_node_dialed(struct tree_node *tree, void *link, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    tree->head_vanished = false;
    act(tree, parent_link_dialed(&tree->parent, link));
}

void tree_node_dial_failed(struct tree_node *tree, bool head_refused, const char *why, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    act(tree, parent_link_dial_failed(&tree->parent, head_refused, why));
}

void *tree_node_doubted_link(const struct tree_node *tree)
{
    const struct parent_link *parent = &tree->parent;

    return parent->silent && parent->link != parent->stdio ? parent->link : NULL;
}

/* A stopped head grants no lease, but starts no new try either, so the node prolongs its own. The head is
 * known to be stopped if its kernel answers and it does not, or if it is silent on this very machine. */
static void renew_lease(struct tree_node *tree)
{
    const struct tree_timeouts *timeouts = &tree->timeouts;
    struct frame request;

    tree->head_checked_at = timeouts->now;
    if (is_parent_silent(tree)) {
        msec_t ago = tree->here ? 0 : tree->ops->hold_confirmed(tree->ctx, timeouts->longest_step);

        if (ago != MSEC_NEVER && lease_head_stopped(&tree->lease, timeouts, timeouts->caller_now - ago))
            tree->ops->lease(tree->ctx, tree->lease.until);
    }
    if (lease_ask(&tree->lease, timeouts, tree->node, &request))
        transmit(tree, &request);
}

msec_t tree_node_deadline(const struct tree_node *tree)
{
    msec_t own = msec_min(tree->ack_at, tree->beat_at);

    own = msec_min(own, parent_link_deadline(&tree->parent));
    if (is_parent_silent(tree)) /* check often: little of the lease is left when a stopped head shows */
        own = msec_min(own, tree->head_checked_at + tree->timeouts.heartbeat / 4);
    own = tree_timeouts_outside(&tree->timeouts, msec_min(own, children_deadline(tree->children)));
    return msec_min(own, lease_deadline(&tree->lease));
}

void tree_node_tick(struct tree_node *tree, msec_t now)
{
    struct tree_timeouts *timeouts = &tree->timeouts;

    tree_timeouts_step(timeouts, now);
    act(tree, parent_link_tick(&tree->parent));
    if (timeouts->now >= tree->ack_at)
        transmit_own(tree, (struct frame){.type = FRAME_ACK});
    if (timeouts->now >= tree->beat_at) {
        tree->beat_at = timeouts->now + (tree->state == TREE_NODE_RUNNING
                                             ? timeouts->heartbeat
                                             : msec_min(timeouts->heartbeat, TREE_CLOSING_HEARTBEAT_MS));
        transmit(tree, &(struct frame){.type = FRAME_BEAT});
    }
    renew_lease(tree);
    children_tick(tree->children);
}

size_t tree_node_backlog(const struct tree_node *tree)
{
    return tree->up.bytes;
}
