#include "lib/wire/msg.h"
#include "tree/core/tree_head_state.h"

void tree_head_debug_log(struct tree_head *tree, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *line = xvasprintf(format, args);
    va_end(args);
    tree->ops->debug_log(tree->ctx, line);
    free(line);
}

const char *tree_head_name(const struct tree_head *tree, uint32_t node)
{
    return node == NODE_HEAD ? "the launcher" : member_of(tree, node)->host->name;
}

static void on_link_report(void *owner, const LinkReport *link_report)
{
    failure_detector_take_report(owner, link_report);
}

struct tree_head *tree_head_new(const struct tree_head_config *config, const struct tree_head_ops *ops,
                                void *ctx, msec_t now)
{
    struct tree_head *tree = xcalloc(1, sizeof *tree);

    tree->config = *config;
    tree->ops = ops;
    tree->ctx = ctx;
    tree->timeouts = tree_timeouts_new(config->host_timeout, now);
    tree->children = children_new(
        &(struct children_config){NODE_HEAD, &tree->timeouts, &ops->tree, ctx, on_link_report, tree});
    tree->ack_at = tree->startup_at = tree->reparent_at = tree->failure_detector_at = tree->fence_at =
        MSEC_NEVER;
    return tree;
}

static void member_free(struct tree_head *tree, struct tree_member *member)
{
    head_streams_forget(tree, member);
    wire_free(member->host);
    wire_free(member->listener);
    VEC_CLEAR(&member->planned_children);
    free(member->trouble);
    free(member->agent_error);
    free(member);
}

void tree_head_free(struct tree_head *tree)
{
    if (!tree)
        return;
    struct idset *sets[] = {&tree->resuming, &tree->owed_acks, &tree->queued,
                            &tree->window,   &tree->starting,  &tree->misparented,
                            &tree->missing,  &tree->dismissed, &tree->fencing};

    for (size_t i = 0; i < COUNT_OF(sets); i++)
        idset_clear(sets[i]);
    VEC_EACH (member, &tree->members)
        member_free(tree, *member);
    VEC_CLEAR(&tree->members);
    children_free(tree->children);
    free(tree);
}

void tree_head_add(struct tree_head *tree, HostSpec *const *hosts, const bool *here, size_t count, msec_t now)
{
    uint32_t first = tree->members.count;

    tree_timeouts_step(&tree->timeouts, now);
    if (tree->closing)
        return;
    for (size_t i = 0; i < count; i++) {
        struct tree_member *member = xcalloc(1, sizeof *member);

        member->node = first + i;
        member->host = wire_copy(hosts[i]);
        member->here = here && here[i];
        member->planned_parent = member->starter = member->failed_starter = member->parent = NODE_HEAD;
        member->added = tree->timeouts.now;
        VEC_PUSH(&tree->members, member);
    }
    startup_plan(tree, first);
}

void tree_head_send(struct tree_head *tree, const struct idset *nodes, struct blob *message)
{
    head_streams_send(tree, nodes, message, 0);
}

void tree_head_dismiss(struct tree_head *tree, uint32_t node, msec_t now)
{
    struct tree_member *member = member_of(tree, node);

    tree_timeouts_step(&tree->timeouts, now);
    if (!member || member->dismissed || member->state == MEMBER_GONE)
        return;
    member->dismissed = true;
    if (member->state == MEMBER_UP) {
        fence_begin(tree, member, false);
        idset_add(&tree->dismissed, node);
        tree->failure_detector_at = tree->timeouts.now;
    } else {
        failure_detector_retire(tree, member, NULL, NULL);
    }
}

void tree_head_close(struct tree_head *tree, msec_t now)
{
    struct idset all = {0};

    tree_timeouts_step(&tree->timeouts, now);
    if (tree->closing)
        return;
    tree->closing = true;
    VEC_EACH (member, &tree->members) {
        if ((*member)->state == MEMBER_UP)
            idset_add(&all, (*member)->node);
        else if ((*member)->state != MEMBER_GONE)
            failure_detector_retire(tree, *member, NULL, NULL);
    }
    struct blob *order = wire_pack(TREE_MSG(CLOSE, .close = true));
    head_streams_send(tree, &all, order, FRAME_CONTROL);
    blob_unref(order);
    idset_clear(&all);
    children_close(tree->children, CHILDREN_CLOSING_TIMEOUT_MS);
}

void tree_head_suspend_timeouts(struct tree_head *tree, msec_t time, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    tree->suspended_until = time == MSEC_NEVER ? MSEC_NEVER : tree->timeouts.now + time;
    tree->failure_detector_at = tree->timeouts.now;
}

static void attach(struct tree_head *tree, struct tree_member *member, const struct frame *frame)
{
    bool expected = member && (member->state == MEMBER_STARTING || member->state == MEMBER_UP) &&
                    epoch_attempt(frame->seq) == member->attempt &&
                    (frame->parent == NODE_HEAD || frame->parent < member->node);

    if (!expected) {
        children_unicast(tree->children,
                         &(struct frame){.type = FRAME_EXPEL, .node = frame->node, .seq = frame->seq});
        return;
    }
    if (frame->seq <= member->epoch)
        return;
    bool first = member->state == MEMBER_STARTING;
    member->state = MEMBER_UP;
    member->epoch = frame->seq;
    member->tcp_ok = frame->flags & FRAME_TCP_OK;
    head_streams_attached(tree, member, frame->ack);
    failure_detector_attached(tree, member, frame->parent);
    if (first)
        startup_attached(tree, member);
}

static void take_report(struct tree_head *tree, struct tree_member *member, const struct whole *whole)
{
    TreeMsg *msg = tree_msg__unpack(NULL, whole->size, whole->data);

    if (msg && msg->body_case == TREE_MSG__BODY_LINK_REPORT)
        failure_detector_take_report(tree, msg->link_report);
    else if (msg && msg->body_case == TREE_MSG__BODY_LISTENER)
        reparent_take_listener(tree, member, msg->listener);
    wire_free(msg);
}

static void receive(struct tree_head *tree, const struct frame *frame)
{
    struct tree_member *member = member_of(tree, frame->node);
    struct whole whole;

    if (frame->type == FRAME_ATTACH) {
        attach(tree, member, frame);
        return;
    }
    if (!member || member->state != MEMBER_UP)
        return;
    if (frame->type == FRAME_LEASE) {
        fence_grant(tree, member, frame);
        return;
    }
    member->tcp_ok = member->tcp_ok || frame->flags & FRAME_TCP_OK;
    if (!head_streams_receive(tree, member, frame, &whole))
        return;
    if (frame->flags & FRAME_CONTROL) {
        take_report(tree, member, &whole);
    } else {
        member->spoke = true;
        tree->ops->tree.message(tree->ctx, member->node, whole.data, whole.size, frame->owner);
    }
    whole_clear(&whole);
}

void tree_head_receive(struct tree_head *tree, void *link, const struct frame *frame, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    if (!frame) {
        children_heard(tree->children, link);
        return;
    }
    struct frame taken = *frame;
    if (children_receive(tree->children, link, &taken))
        receive(tree, &taken);
}

void tree_head_link_ended(struct tree_head *tree, void *link, const char *why, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    children_link_ended(tree->children, link, why);
}

void tree_head_agent_ended(struct tree_head *tree, const struct agent_end *end, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    children_agent_ended(tree->children, end);
}

msec_t tree_head_deadline(const struct tree_head *tree)
{
    msec_t deadline = msec_min(children_deadline(tree->children), head_streams_deadline(tree));

    deadline = msec_min(deadline,
                        msec_min(tree->startup_at, msec_min(tree->reparent_at, tree->failure_detector_at)));
    return tree_timeouts_outside(&tree->timeouts, msec_min(deadline, tree->fence_at));
}

void tree_head_tick(struct tree_head *tree, msec_t now)
{
    tree_timeouts_step(&tree->timeouts, now);
    head_streams_tick(tree);
    startup_tick(tree);
    reparent_tick(tree);
    failure_detector_tick(tree);
    fence_tick(tree);
    children_tick(tree->children);
}

size_t tree_head_backlog(const struct tree_head *tree, uint32_t node)
{
    return member_of(tree, node)->down.bytes;
}
