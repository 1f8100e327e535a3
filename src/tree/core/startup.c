/* Starts the nodes, through relays where it can. A host has failed only when the head itself has failed to
 * start it, and a host that is slow or fails holds up nobody below it. */
#include "lib/base/words.h"
#include "lib/wire/msg.h"
#include "tree/core/tree_head_state.h"

enum {
    LEAST_WINDOW = 64, /* starts that the head runs at a time */
    SLOW_START_MS = 5000,
    LARGE_TREE = 2048, /* nodes */
};

/* Each subtree is a run of `nodes` whose first is its relay, so that routes and multicasts stay short. */
static void lay_out(struct tree_head *tree, uint32_t root, const uint32_t *nodes, size_t count)
{
    struct span {
        uint32_t parent;
        size_t first, count;
    };
    VEC(struct span) spans = {0};

    VEC_PUSH(&spans, (struct span){root, 0, count});
    while (spans.count) {
        struct span span = spans.items[--spans.count];
        struct tree_member *parent = member_of(tree, span.parent);
        size_t ways =
            tree->config.fanout && tree->config.fanout < span.count ? tree->config.fanout : span.count;

        for (size_t way = 0, at = span.first; way < ways; way++) {
            size_t size = span.count / ways + (way < span.count % ways);

            member_of(tree, nodes[at])->planned_parent = span.parent;
            if (parent)
                VEC_PUSH(&parent->planned_children, nodes[at]);
            VEC_PUSH(&spans, (struct span){nodes[at], at + 1, size - 1});
            at += size;
        }
    }
    VEC_CLEAR(&spans);
}

static void begin_start(struct tree_head *tree, struct tree_member *member, uint32_t starter)
{
    const struct tree_member *relay = member_of(tree, starter);
    msec_t now = tree->timeouts.now, limit = tree->config.start_timeout;
    Boot boot = BOOT__INIT;

    if (!member->attempt++)
        member->fail_at = msec_max(member->added + limit, now + limit / 2);
    member->state = MEMBER_STARTING;
    member->starter = starter;
    member->began = now;
    member->slow_at = now + msec_min(limit / 4, msec_max(SLOW_START_MS, relay ? 3 * relay->start_time : 0));
    tree->startup_at = msec_min(tree->startup_at, msec_min(member->slow_at, member->fail_at));
    idset_remove(&tree->queued, member->node);
    idset_add(&tree->starting, member->node);

    boot.node = member->node;
    boot.attempt = member->attempt;
    boot.host = member->host;
    boot.here = member->here;
    /* When a relay moves, all below it attach again. In a large tree that would swamp the head. */
    boot.moves_at_once = tree->members.count >= LARGE_TREE && member->planned_children.count;
    boot.start_timeout_ms = msec_max(member->fail_at - now, 0);
    if (relay) {
        head_streams_order(tree, starter, TREE_MSG(START, .start = &boot));
    } else {
        if (tree->config.starts != TREE_HEAD_STARTS_ALL)
            idset_add(&tree->window, member->node);
        children_start(tree->children, &boot, NULL, 0);
    }
}

static void fill_window(struct tree_head *tree)
{
    size_t width = tree->config.fanout > LEAST_WINDOW ? tree->config.fanout : LEAST_WINDOW;

    while (!tree->closing && !idset_is_empty(&tree->queued) && idset_count(&tree->window) < width) {
        struct tree_member *member = member_of(tree, idset_next(&tree->queued, 0));

        /* The wait for the window is not the host's fault. */
        member->fail_at += tree->timeouts.now - member->began;
        begin_start(tree, member, NODE_HEAD);
    }
}

static bool can_start_others(const struct tree_member *member)
{
    return member->state == MEMBER_UP && !member->cannot_launch && !member->dismissed;
}

/* Has the children that are still waiting started by the member, or else by the nearest above that can. */
static void start_children(struct tree_head *tree, const struct tree_member *member)
{
    const struct tree_member *starter = member;

    if (tree->closing || tree->config.starts != TREE_HEAD_STARTS_TREE)
        return;
    while (starter && !can_start_others(starter))
        starter = member_of(tree, starter->planned_parent);
    VEC_EACH (node, &member->planned_children) {
        struct tree_member *child = member_of(tree, *node);

        if (child->state != MEMBER_WAITING || child->attempt)
            continue;
        if (starter)
            begin_start(tree, child, starter->node);
        else
            idset_add(&tree->queued, child->node);
    }
}

/* The node below which hosts that join later hang: the first that has fewer children than the fanout. */
static uint32_t find_room(const struct tree_head *tree, uint32_t first)
{
    if (!tree->config.fanout || first == tree->members.count || !member_of(tree, first)->host->applicant)
        return NODE_HEAD;
    uint32_t *children = xcalloc(first, sizeof *children), own = 0, room = NODE_HEAD;
    for (uint32_t node = 0; node < first; node++) {
        const struct tree_member *member = member_of(tree, node);

        if (member->state != MEMBER_GONE && !member->here)
            ++*(member->planned_parent == NODE_HEAD ? &own : &children[member->planned_parent]);
    }
    for (uint32_t node = first; own >= tree->config.fanout && node--;)
        if (can_start_others(member_of(tree, node)) && !member_of(tree, node)->here &&
            children[node] < tree->config.fanout)
            room = node;
    free(children);
    return room;
}

void startup_plan(struct tree_head *tree, uint32_t first)
{
    VEC(uint32_t) remote = {0};

    for (uint32_t node = first; node < tree->members.count; node++) {
        if (member_of(tree, node)->here)
            begin_start(tree, member_of(tree, node), NODE_HEAD);
        else
            VEC_PUSH(&remote, node);
    }
    lay_out(tree, find_room(tree, first), remote.items, remote.count);
    VEC_EACH (node, &remote)
        if (member_of(tree, *node)->planned_parent == NODE_HEAD ||
            tree->config.starts != TREE_HEAD_STARTS_TREE)
            idset_add(&tree->queued, *node);
    tree->unstarted += tree->members.count - first;
    VEC_CLEAR(&remote);
    fill_window(tree);
}

static void stop_waiting_for(struct tree_head *tree, const struct tree_member *member)
{
    idset_remove(&tree->queued, member->node);
    idset_remove(&tree->window, member->node);
    idset_remove(&tree->starting, member->node);
}

void startup_attached(struct tree_head *tree, struct tree_member *member)
{
    struct tree_member *failed_starter = member_of(tree, member->failed_starter);

    member->start_time = tree->timeouts.now - member->began;
    stop_waiting_for(tree, member);
    if (failed_starter && can_start_others(failed_starter)) {
        failed_starter->cannot_launch = true;
        tree_head_debug_log(tree, "%s cannot start other hosts, so the launcher does",
                            failed_starter->host->name);
    }
    if (--tree->unstarted == 0 && tree->members.count > 1)
        tree_head_debug_log(tree, "the last daemon was up after %s, on %s",
                            words_time(tree->timeouts.now - member->added).text, member->host->name);
    reparent_note(tree, member);
    start_children(tree, member);
    fill_window(tree);
}

static void cancel_agent(struct tree_head *tree, const struct tree_member *member)
{
    if (member->starter == NODE_HEAD)
        children_cancel(tree->children, member->node);
    else
        head_streams_order(tree, member->starter, TREE_MSG(CANCEL, .cancel = member->node));
}

static void retry_from_head(struct tree_head *tree, struct tree_member *member)
{
    cancel_agent(tree, member);
    stop_waiting_for(tree, member);
    member->state = MEMBER_WAITING;
    member->failed_starter = member->starter;
    member->starter = NODE_HEAD;
    member->began = tree->timeouts.now;
    member->fail_at = msec_max(member->fail_at, tree->timeouts.now + tree->config.start_timeout / 2);
    idset_add(&tree->queued, member->node);
}

void startup_failed(struct tree_head *tree, struct tree_member *member, const char *detail, const char *hint)
{
    if (member->starter == NODE_HEAD) {
        failure_detector_retire(tree, member, detail, hint);
        return;
    }
    if (!member_of(tree, member->starter)->cannot_launch)
        tree_head_debug_log(tree, "%s could not start %s (%s); trying from here",
                            tree_head_name(tree, member->starter), member->host->name, detail);
    retry_from_head(tree, member);
    fill_window(tree);
}

void startup_release(struct tree_head *tree, struct tree_member *member, enum member_state was)
{
    stop_waiting_for(tree, member);
    if (was != MEMBER_WAITING)
        cancel_agent(tree, member);
    if (was == MEMBER_UP) {
        IDSET_EACH (node, &tree->starting)
            if (member_of(tree, node)->starter == member->node)
                retry_from_head(tree, member_of(tree, node));
    } else {
        tree->unstarted--;
    }
    start_children(tree, member);
    fill_window(tree);
}

static void note_slow(struct tree_head *tree, struct tree_member *member)
{
    member->slow_at = MSEC_NEVER;
    idset_remove(&tree->window, member->node);
    if (member->starter != NODE_HEAD)
        head_streams_order(tree, member->starter, TREE_MSG(WITHDRAW, .withdraw = member->node));
    start_children(tree, member);
}

static void time_out(struct tree_head *tree, struct tree_member *member)
{
    bool booted = member->starter == NODE_HEAD && tree->ops->tree.booted(tree->ctx, member->node);
    char *detail = xasprintf(booted ? "its daemon did not report within %s" : "it did not answer within %s",
                             words_time(tree->config.start_timeout).text);

    startup_failed(tree, member, detail, "if it is only slow, raise --start-timeout");
    free(detail);
}

void startup_tick(struct tree_head *tree)
{
    if (tree->timeouts.now < tree->startup_at)
        return;
    tree->startup_at = MSEC_NEVER;
    IDSET_EACH (node, &tree->starting) {
        struct tree_member *member = member_of(tree, node);

        if (tree->timeouts.now >= member->fail_at)
            time_out(tree, member);
        else if (tree->timeouts.now >= member->slow_at)
            note_slow(tree, member);
        if (member->state == MEMBER_STARTING)
            tree->startup_at = msec_min(tree->startup_at, msec_min(member->slow_at, member->fail_at));
    }
    fill_window(tree);
}
