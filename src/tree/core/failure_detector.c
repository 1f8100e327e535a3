/* Which nodes are missing, and when they are lost. Parents report what they see; only the head decides. */
#include "lib/base/words.h"
#include "tree/core/tree_head_state.h"

enum {
    ONE_DIAL_MS = 6000 /* the time for a node whose TCP has never worked, which dials only once */
};

static void replace_text(char **text, char *with)
{
    free(*text);
    *text = with;
}

static void report_event(struct tree_head *tree, const struct tree_member *member, enum host_event host_event,
                         const char *detail, const char *hint)
{
    if (!tree->closing && !member->leaving)
        tree->ops->host_event(tree->ctx, member->node, host_event, detail, hint);
}

static bool is_missing(const struct tree_head *tree, const struct tree_member *member)
{
    return idset_has(&tree->missing, member->node);
}

static void mark_missing(struct tree_head *tree, struct tree_member *member, msec_t since, msec_t lose_at)
{
    if (is_missing(tree, member))
        return;
    member->missing_since = since;
    member->lose_at = lose_at;
    idset_add(&tree->missing, member->node);
    tree->failure_detector_at =
        msec_min(tree->failure_detector_at, msec_min(since + tree->timeouts.warn, lose_at));
}

static void mark_found(struct tree_head *tree, struct tree_member *member)
{
    if (!idset_remove(&tree->missing, member->node))
        return;
    if (member->warned)
        report_event(tree, member, HOST_BACK, "", "");
    member->warned = member->orphan = false;
    replace_text(&member->trouble, NULL);
}

/* With its parent gone, nobody reports on the member. It counts as missing until it attaches elsewhere. */
static void make_orphan(struct tree_head *tree, struct tree_member *member, const struct tree_member *parent)
{
    const struct tree_timeouts *timeouts = &tree->timeouts;
    msec_t since = parent->missing_since;
    msec_t lose_at = msec_max(since + timeouts->timeout, timeouts->now + 2 * timeouts->warn);

    member->orphan = true;
    if (!member->tcp_ok)
        lose_at =
            msec_min(lose_at, parent->state == MEMBER_GONE ? timeouts->now + ONE_DIAL_MS : parent->lose_at);
    mark_missing(tree, member, since, lose_at);
    member->lose_at = lose_at;
    if (!member->trouble)
        member->trouble = parent->state == MEMBER_GONE
                              ? xasprintf("it was linked through %s, which is gone", parent->host->name)
                              : xstrdup(parent->trouble);
}

static void orphan_if_cut_off(struct tree_head *tree, struct tree_member *member)
{
    const struct tree_member *parent = member_of(tree, member->parent);

    if (member->state == MEMBER_UP && !member->orphan && parent &&
        (parent->state == MEMBER_GONE || parent->orphan))
        make_orphan(tree, member, parent);
}

/* They mostly have the numbers right after its own, so the search ends as soon as all are found. */
static void orphan_descendants(struct tree_head *tree, const struct tree_member *member)
{
    struct idset found = {0};
    uint32_t left = member->child_count;

    idset_add(&found, member->node);
    for (uint32_t node = member->node + 1; left && node < tree->members.count; node++) {
        struct tree_member *other = member_of(tree, node);

        if (idset_has(&found, other->parent)) {
            idset_add(&found, node);
            left += other->child_count - 1;
            orphan_if_cut_off(tree, other);
        }
    }
    idset_clear(&found);
}

static void set_parent(struct tree_head *tree, struct tree_member *member, uint32_t parent)
{
    if (member->parent != NODE_HEAD)
        member_of(tree, member->parent)->child_count--;
    member->parent = parent;
    if (parent != NODE_HEAD)
        member_of(tree, parent)->child_count++;
    if (!idset_is_empty(&tree->dismissed))
        tree->failure_detector_at = tree->timeouts.now;
}

void failure_detector_attached(struct tree_head *tree, struct tree_member *member, uint32_t parent)
{
    if (member->trouble && !member->orphan && parent == member->parent)
        tree_head_debug_log(tree, "%s is linked again after %s", member->host->name,
                            words_time(tree->timeouts.now - member->missing_since).text);
    else if (is_missing(tree, member) && parent != member->parent && parent != member->planned_parent)
        tree_head_debug_log(tree, "%s is now linked through %s", member->host->name,
                            tree_head_name(tree, parent));
    mark_found(tree, member);
    set_parent(tree, member, parent);
    orphan_if_cut_off(tree, member);
}

void failure_detector_retire(struct tree_head *tree, struct tree_member *member, const char *detail,
                             const char *hint)
{
    enum member_state was = member->state;

    if (!idset_remove(&tree->missing, member->node))
        member->missing_since = tree->timeouts.now;
    idset_remove(&tree->dismissed, member->node);
    member->state = MEMBER_GONE;
    head_streams_forget(tree, member);
    set_parent(tree, member, NODE_HEAD);
    children_unicast(
        tree->children,
        &(struct frame){.type = FRAME_EXPEL, .node = member->node, .seq = epoch_first(member->attempt)});
    fence_begin(tree, member, false);
    if (detail)
        report_event(tree, member, member->spoke ? HOST_LOST : HOST_FAILED, detail, hint);
    orphan_descendants(tree, member);
    startup_release(tree, member, was);
}

static void take_link_state(struct tree_head *tree, struct tree_member *member, const LinkReport *link_report)
{
    msec_t since = tree->timeouts.now - (msec_t)(link_report->silent_ms & UINT32_MAX);

    member->epoch = link_report->epoch;
    if (link_report->kind == LINK_REPORT__KIND__HEARD) {
        if (!member->orphan)
            mark_found(tree, member);
        return;
    }
    msec_t lose_at = since + tree->timeouts.timeout;
    if (link_report->kind == LINK_REPORT__KIND__BROKEN && !member->tcp_ok)
        lose_at = msec_min(lose_at, tree->timeouts.now + ONE_DIAL_MS);
    mark_missing(tree, member, since, lose_at);
    if (link_report->kind == LINK_REPORT__KIND__BROKEN)
        replace_text(&member->trouble, xasprintf("its link broke (%s)", link_report->detail));
}

void failure_detector_take_report(struct tree_head *tree, const LinkReport *link_report)
{
    struct tree_member *member = member_of(tree, link_report->node);
    bool died = link_report->kind == LINK_REPORT__KIND__DIED;
    bool of_agent = died || link_report->kind == LINK_REPORT__KIND__AGENT_ENDED;

    if (!member || epoch_attempt(link_report->epoch) != member->attempt)
        return;
    if (died && !link_report->presumed)
        fence_begin(tree, member, true);
    if (member->state == MEMBER_STARTING && of_agent)
        startup_failed(tree, member, link_report->detail, link_report->hint);
    else if (member->state != MEMBER_UP)
        return;
    else if (died)
        failure_detector_retire(tree, member, link_report->detail, link_report->hint);
    else if (of_agent)
        replace_text(&member->agent_error, xstrdup(link_report->detail));
    else if (link_report->epoch >= member->epoch)
        take_link_state(tree, member, link_report);
}

static char *describe_silence(const struct tree_member *member, msec_t time, msec_t limit)
{
    struct buf text = {0};

    if (member->trouble)
        buf_printf(&text, "%s, and it has not come back in %s", member->trouble, words_time(time).text);
    else
        buf_printf(&text, "it has not answered for %s", words_time(time).text);
    if (limit > time && limit != MSEC_NEVER)
        buf_printf(&text, " (the limit is %s)", words_time(limit).text);
    if (member->trouble && member->agent_error)
        buf_printf(&text, "; %s", member->agent_error);
    return buf_take(&text);
}

static void check_missing(struct tree_head *tree, struct tree_member *member)
{
    const struct tree_timeouts *timeouts = &tree->timeouts;
    msec_t warn_at = msec_min(member->missing_since + timeouts->warn, member->lose_at);
    msec_t allowed = msec_min(member->lose_at - member->missing_since, timeouts->timeout);

    if (!member->warned && timeouts->now >= warn_at) {
        char *detail = describe_silence(member, warn_at - member->missing_since, allowed);

        member->warned = true;
        /* On HOST_SILENT the head may suspend the time-outs, as when Slurm has suspended the job. Leave it
         * time to do so before the host is lost. */
        member->lose_at = msec_max(member->lose_at, timeouts->now + timeouts->heartbeat);
        report_event(tree, member, HOST_SILENT, detail, "");
        free(detail);
    }
    msec_t lose_at = msec_max(member->lose_at, tree->suspended_until);
    if (member->warned && timeouts->now >= lose_at) {
        char *detail = describe_silence(member, allowed, MSEC_NEVER);

        failure_detector_retire(
            tree, member, detail,
            member->trouble && !member->tcp_ok && !member->here
                ? "it had no way back but ssh: let hosts connect to the launcher (see --port-range)"
                : "if the host or the network only paused, raise --host-timeout");
        free(detail);
    } else {
        tree->failure_detector_at = msec_min(tree->failure_detector_at, member->warned ? lose_at : warn_at);
    }
}

static bool is_needed(const struct tree_head *tree, const struct tree_member *member)
{
    IDSET_EACH (node, &tree->starting)
        if (member_of(tree, node)->starter == member->node)
            return true;
    return member->child_count > 0;
}

void failure_detector_tick(struct tree_head *tree)
{
    if (tree->timeouts.now < tree->failure_detector_at)
        return;
    tree->failure_detector_at = MSEC_NEVER;
    IDSET_EACH (node, &tree->missing)
        check_missing(tree, member_of(tree, node));
    IDSET_EACH (node, &tree->dismissed) {
        struct tree_member *member = member_of(tree, node);

        if (is_needed(tree, member))
            continue;
        head_streams_order(tree, node, TREE_MSG(DISMISS, .dismiss = true));
        member->leaving = true;
        idset_remove(&tree->dismissed, node);
    }
}
