#include "lib/wire/msg.h"
#include "tree/core/tree_head_state.h"

void root_story(struct root *root, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *line = xvasprintf(format, args);
    va_end(args);
    root->ops->story(root->ctx, line);
    free(line);
}

const char *root_name(const struct root *root, uint32_t node)
{
    return node == NODE_HEAD ? "the launcher" : member_of(root, node)->host->name;
}

static void on_sighting(void *owner, const Sighting *sighting)
{
    vigil_sighted(owner, sighting);
}

struct root *root_new(const struct root_config *config, const struct root_ops *ops, void *ctx, msec_t now)
{
    struct root *root = xcalloc(1, sizeof *root);

    root->config = *config;
    root->ops = ops;
    root->ctx = ctx;
    root->pace = pace_new(config->host_timeout, now);
    root->fan = fan_new(&(struct fan_config){NODE_HEAD, &root->pace, &ops->tree, ctx, on_sighting, root});
    root->ack_at = root->muster_at = root->rehome_at = root->vigil_at = root->fence_at = MSEC_NEVER;
    return root;
}

static void member_free(struct root *root, struct member *member)
{
    post_forget(root, member);
    wire_free(member->host);
    wire_free(member->door);
    VEC_CLEAR(&member->planned_children);
    free(member->trouble);
    free(member->agent_words);
    free(member);
}

void root_free(struct root *root)
{
    if (!root)
        return;
    struct idset *sets[] = {&root->resuming, &root->owed_acks, &root->queued,
                            &root->window,   &root->starting,  &root->strays,
                            &root->missing,  &root->dismissed, &root->fencing};

    for (size_t i = 0; i < COUNT_OF(sets); i++)
        idset_clear(sets[i]);
    VEC_EACH (member, &root->members)
        member_free(root, *member);
    VEC_CLEAR(&root->members);
    fan_free(root->fan);
    free(root);
}

void root_add(struct root *root, HostSpec *const *hosts, const bool *here, size_t count, msec_t now)
{
    uint32_t first = root->members.count;

    pace_step(&root->pace, now);
    if (root->closing)
        return;
    for (size_t i = 0; i < count; i++) {
        struct member *member = xcalloc(1, sizeof *member);

        member->node = first + i;
        member->host = wire_copy(hosts[i]);
        member->here = here && here[i];
        member->planned_parent = member->starter = member->failed_starter = member->parent = NODE_HEAD;
        member->added = root->pace.now;
        VEC_PUSH(&root->members, member);
    }
    muster_plan(root, first);
}

void root_send(struct root *root, const struct idset *nodes, struct blob *message)
{
    post_send(root, nodes, message, 0);
}

void root_dismiss(struct root *root, uint32_t node, msec_t now)
{
    struct member *member = member_of(root, node);

    pace_step(&root->pace, now);
    if (!member || member->dismissed || member->state == MEMBER_GONE)
        return;
    member->dismissed = true;
    if (member->state == MEMBER_UP) {
        fence_begin(root, member, false);
        idset_add(&root->dismissed, node);
        root->vigil_at = root->pace.now;
    } else {
        vigil_retire(root, member, NULL, NULL);
    }
}

void root_close(struct root *root, msec_t now)
{
    struct idset all = {0};

    pace_step(&root->pace, now);
    if (root->closing)
        return;
    root->closing = true;
    VEC_EACH (member, &root->members) {
        if ((*member)->state == MEMBER_UP)
            idset_add(&all, (*member)->node);
        else if ((*member)->state != MEMBER_GONE)
            vigil_retire(root, *member, NULL, NULL);
    }
    struct blob *order = tree_msg_pack(TREE_MSG(CLOSE, .close = true));
    post_send(root, &all, order, FRAME_CONTROL);
    blob_unref(order);
    idset_clear(&all);
    fan_close(root->fan, FAN_CLOSING_PATIENCE);
}

void root_excuse(struct root *root, msec_t time, msec_t now)
{
    pace_step(&root->pace, now);
    root->excused_until = time == MSEC_NEVER ? MSEC_NEVER : root->pace.now + time;
    root->vigil_at = root->pace.now;
}

static void attach(struct root *root, struct member *member, const struct frame *frame)
{
    bool expected = member && (member->state == MEMBER_STARTING || member->state == MEMBER_UP) &&
                    epoch_attempt(frame->seq) == member->attempt &&
                    (frame->parent == NODE_HEAD || frame->parent < member->node);

    if (!expected) {
        fan_unicast(root->fan, &(struct frame){.type = FRAME_EXPEL, .node = frame->node, .seq = frame->seq});
        return;
    }
    if (frame->seq <= member->epoch)
        return;
    bool first = member->state == MEMBER_STARTING;
    member->state = MEMBER_UP;
    member->epoch = frame->seq;
    member->proven = frame->flags & FRAME_PROVEN;
    post_attached(root, member, frame->ack);
    vigil_attached(root, member, frame->parent);
    if (first)
        muster_attached(root, member);
}

static void take_report(struct root *root, struct member *member, const struct whole *whole)
{
    TreeMsg *msg = tree_msg__unpack(NULL, whole->size, whole->data);

    if (msg && msg->body_case == TREE_MSG__BODY_SIGHTING)
        vigil_sighted(root, msg->sighting);
    else if (msg && msg->body_case == TREE_MSG__BODY_DOOR)
        rehome_take_door(root, member, msg->door);
    wire_free(msg);
}

static void receive(struct root *root, const struct frame *frame)
{
    struct member *member = member_of(root, frame->node);
    struct whole whole;

    if (frame->type == FRAME_ATTACH) {
        attach(root, member, frame);
        return;
    }
    if (!member || member->state != MEMBER_UP)
        return;
    if (frame->type == FRAME_LEASE) {
        fence_grant(root, member, frame);
        return;
    }
    member->proven = member->proven || frame->flags & FRAME_PROVEN;
    if (!post_receive(root, member, frame, &whole))
        return;
    if (frame->flags & FRAME_CONTROL) {
        take_report(root, member, &whole);
    } else {
        member->spoke = true;
        root->ops->tree.message(root->ctx, member->node, whole.data, whole.size);
    }
    free(whole.memory);
}

void root_receive(struct root *root, void *link, const struct frame *frame, msec_t now)
{
    pace_step(&root->pace, now);
    if (!frame) {
        fan_heard(root->fan, link);
        return;
    }
    struct frame taken = *frame;
    if (fan_receive(root->fan, link, &taken))
        receive(root, &taken);
}

void root_link_ended(struct root *root, void *link, const char *why, msec_t now)
{
    pace_step(&root->pace, now);
    fan_link_ended(root->fan, link, why);
}

void root_agent_ended(struct root *root, const struct agent_end *end, msec_t now)
{
    pace_step(&root->pace, now);
    fan_agent_ended(root->fan, end);
}

msec_t root_deadline(const struct root *root)
{
    msec_t deadline = msec_min(fan_deadline(root->fan), post_deadline(root));

    deadline = msec_min(deadline, msec_min(root->muster_at, msec_min(root->rehome_at, root->vigil_at)));
    return pace_outside(&root->pace, msec_min(deadline, root->fence_at));
}

void root_tick(struct root *root, msec_t now)
{
    pace_step(&root->pace, now);
    post_tick(root);
    muster_tick(root);
    rehome_tick(root);
    vigil_tick(root);
    fence_tick(root);
    fan_tick(root->fan);
}

size_t root_backlog(const struct root *root, uint32_t node)
{
    return member_of(root, node)->down.bytes;
}
