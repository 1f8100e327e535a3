/* Who starts whom. A host is blamed only when the head itself has failed to start it, and a host that is
 * slow or fails holds up nobody below it. */
#include "lib/base/words.h"
#include "lib/wire/msg.h"
#include "tree/core/tree_head_state.h"

enum {
    WINDOW = 64,
    SLOW_START = 5000,
};

/* Each subtree is a run of `nodes` whose first is its relay, so that routes and multicasts stay short. */
static void lay_out(struct root *root, const uint32_t *nodes, size_t count)
{
    struct span {
        uint32_t parent;
        size_t first, count;
    };
    VEC(struct span) spans = {0};

    VEC_PUSH(&spans, (struct span){NODE_HEAD, 0, count});
    while (spans.count) {
        struct span span = spans.items[--spans.count];
        struct member *parent = member_of(root, span.parent);
        size_t ways =
            root->config.fanout && root->config.fanout < span.count ? root->config.fanout : span.count;

        for (size_t way = 0, at = span.first; way < ways; way++) {
            size_t share = span.count / ways + (way < span.count % ways);

            member_of(root, nodes[at])->planned_parent = span.parent;
            if (parent)
                VEC_PUSH(&parent->planned_children, nodes[at]);
            VEC_PUSH(&spans, (struct span){nodes[at], at + 1, share - 1});
            at += share;
        }
    }
    VEC_CLEAR(&spans);
}

static void begin(struct root *root, struct member *member, uint32_t starter)
{
    const struct member *relay = member_of(root, starter);
    msec_t now = root->pace.now, limit = root->config.start_timeout;
    Boot boot = BOOT__INIT;

    if (!member->attempt++)
        member->fail_at = msec_max(member->added + limit, now + limit / 2);
    member->state = MEMBER_STARTING;
    member->starter = starter;
    member->began = now;
    member->slow_at = now + msec_min(limit / 4, msec_max(SLOW_START, relay ? 3 * relay->start_time : 0));
    root->muster_at = msec_min(root->muster_at, msec_min(member->slow_at, member->fail_at));
    idset_remove(&root->queued, member->node);
    idset_add(&root->starting, member->node);

    boot.node = member->node;
    boot.attempt = member->attempt;
    boot.host = member->host;
    boot.here = member->here;
    boot.patience_ms = msec_max(member->fail_at - now, 0);
    if (relay) {
        post_order(root, starter, TREE_MSG(START, .start = &boot));
    } else {
        if (root->config.starts != ROOT_STARTS_ALL)
            idset_add(&root->window, member->node);
        fan_start(root->fan, &boot, NULL, 0);
    }
}

static void fill_window(struct root *root)
{
    size_t width = root->config.fanout > WINDOW ? root->config.fanout : WINDOW;

    while (!root->closing && !idset_is_empty(&root->queued) && idset_count(&root->window) < width) {
        struct member *member = member_of(root, idset_next(&root->queued, 0));

        /* The wait for the window is not the host's fault. */
        member->fail_at += root->pace.now - member->began;
        begin(root, member, NODE_HEAD);
    }
}

static bool can_start_others(const struct member *member)
{
    return member->state == MEMBER_UP && !member->barren && !member->dismissed;
}

/* Has the children that are still waiting started by the member, or else by the nearest above that can. */
static void start_children(struct root *root, const struct member *member)
{
    const struct member *starter = member;

    if (root->closing || root->config.starts != ROOT_STARTS_TREE)
        return;
    while (starter && !can_start_others(starter))
        starter = member_of(root, starter->planned_parent);
    VEC_EACH (node, &member->planned_children) {
        struct member *child = member_of(root, *node);

        if (child->state != MEMBER_WAITING || child->attempt)
            continue;
        if (starter)
            begin(root, child, starter->node);
        else
            idset_add(&root->queued, child->node);
    }
}

void muster_plan(struct root *root, uint32_t first)
{
    VEC(uint32_t) remote = {0};

    for (uint32_t node = first; node < root->members.count; node++) {
        if (member_of(root, node)->here)
            begin(root, member_of(root, node), NODE_HEAD);
        else
            VEC_PUSH(&remote, node);
    }
    lay_out(root, remote.items, remote.count);
    VEC_EACH (node, &remote)
        if (member_of(root, *node)->planned_parent == NODE_HEAD || root->config.starts != ROOT_STARTS_TREE)
            idset_add(&root->queued, *node);
    root->unstarted += root->members.count - first;
    VEC_CLEAR(&remote);
    fill_window(root);
}

static void stop_waiting_for(struct root *root, const struct member *member)
{
    idset_remove(&root->queued, member->node);
    idset_remove(&root->window, member->node);
    idset_remove(&root->starting, member->node);
}

void muster_attached(struct root *root, struct member *member)
{
    struct member *failed_starter = member_of(root, member->failed_starter);

    member->start_time = root->pace.now - member->began;
    stop_waiting_for(root, member);
    if (failed_starter && can_start_others(failed_starter)) {
        failed_starter->barren = true;
        root_story(root, "%s cannot start other hosts, so the launcher does", failed_starter->host->name);
    }
    if (--root->unstarted == 0 && root->members.count > 1)
        root_story(root, "the last daemon was up after %s, on %s",
                   words_time(root->pace.now - member->added).text, member->host->name);
    rehome_note(root, member);
    start_children(root, member);
    fill_window(root);
}

static void cancel_agent(struct root *root, const struct member *member)
{
    if (member->starter == NODE_HEAD)
        fan_cancel(root->fan, member->node);
    else
        post_order(root, member->starter, TREE_MSG(CANCEL, .cancel = member->node));
}

static void retry_from_head(struct root *root, struct member *member)
{
    cancel_agent(root, member);
    stop_waiting_for(root, member);
    member->state = MEMBER_WAITING;
    member->failed_starter = member->starter;
    member->starter = NODE_HEAD;
    member->began = root->pace.now;
    member->fail_at = msec_max(member->fail_at, root->pace.now + root->config.start_timeout / 2);
    idset_add(&root->queued, member->node);
}

void muster_failed(struct root *root, struct member *member, const char *detail, const char *hint)
{
    if (member->starter == NODE_HEAD) {
        vigil_retire(root, member, detail, hint);
        return;
    }
    if (!member_of(root, member->starter)->barren)
        root_story(root, "%s could not start %s (%s); trying from here", root_name(root, member->starter),
                   member->host->name, detail);
    retry_from_head(root, member);
    fill_window(root);
}

void muster_release(struct root *root, struct member *member, enum member_state was)
{
    stop_waiting_for(root, member);
    if (was != MEMBER_WAITING)
        cancel_agent(root, member);
    if (was == MEMBER_UP) {
        IDSET_EACH (node, &root->starting)
            if (member_of(root, node)->starter == member->node)
                retry_from_head(root, member_of(root, node));
    } else {
        root->unstarted--;
    }
    start_children(root, member);
    fill_window(root);
}

static void note_slow(struct root *root, struct member *member)
{
    member->slow_at = MSEC_NEVER;
    idset_remove(&root->window, member->node);
    if (member->starter != NODE_HEAD)
        post_order(root, member->starter, TREE_MSG(WITHDRAW, .withdraw = member->node));
    start_children(root, member);
}

static void time_out(struct root *root, struct member *member)
{
    bool booted = member->starter == NODE_HEAD && root->ops->tree.booted(root->ctx, member->node);
    char *detail = xasprintf(booted ? "its daemon did not report within %s" : "it did not answer within %s",
                             words_time(root->config.start_timeout).text);

    muster_failed(root, member, detail, "if it is only slow, raise --start-timeout");
    free(detail);
}

void muster_tick(struct root *root)
{
    if (root->pace.now < root->muster_at)
        return;
    root->muster_at = MSEC_NEVER;
    IDSET_EACH (node, &root->starting) {
        struct member *member = member_of(root, node);

        if (root->pace.now >= member->fail_at)
            time_out(root, member);
        else if (root->pace.now >= member->slow_at)
            note_slow(root, member);
        if (member->state == MEMBER_STARTING)
            root->muster_at = msec_min(root->muster_at, msec_min(member->slow_at, member->fail_at));
    }
    fill_window(root);
}
