/* Which nodes are missing, and when they are lost. Parents report what they see; only the head decides. */
#include "lib/base/words.h"
#include "tree/core/tree_head_state.h"

enum {
    ONE_DIAL = 6000 /* a node that has never been able to dial tries just once */
};

static void replace(char **text, char *with)
{
    free(*text);
    *text = with;
}

static void tell(struct root *root, const struct member *member, enum host_news news, const char *detail,
                 const char *hint)
{
    if (!root->closing && !member->leaving)
        root->ops->news(root->ctx, member->node, news, detail, hint);
}

static bool is_missing(const struct root *root, const struct member *member)
{
    return idset_has(&root->missing, member->node);
}

static void miss(struct root *root, struct member *member, msec_t since, msec_t lose_at)
{
    if (is_missing(root, member))
        return;
    member->missing_since = since;
    member->lose_at = lose_at;
    idset_add(&root->missing, member->node);
    root->vigil_at = msec_min(root->vigil_at, msec_min(since + root->pace.mention, lose_at));
}

static void find(struct root *root, struct member *member)
{
    if (!idset_remove(&root->missing, member->node))
        return;
    if (member->mentioned)
        tell(root, member, HOST_BACK, "", "");
    member->mentioned = member->orphan = false;
    replace(&member->trouble, NULL);
}

/* Nobody watches the member any more, so it must show itself by attaching elsewhere. */
static void make_orphan(struct root *root, struct member *member, const struct member *parent)
{
    const struct pace *pace = &root->pace;
    msec_t since = parent->missing_since;
    msec_t lose_at = msec_max(since + pace->timeout, pace->now + 2 * pace->mention);

    member->orphan = true;
    if (!member->proven)
        lose_at = msec_min(lose_at, parent->state == MEMBER_GONE ? pace->now + ONE_DIAL : parent->lose_at);
    miss(root, member, since, lose_at);
    member->lose_at = lose_at;
    if (!member->trouble)
        member->trouble = parent->state == MEMBER_GONE
                              ? xasprintf("it was linked through %s, which is gone", parent->host->name)
                              : xstrdup(parent->trouble);
}

static void orphan_if_cut_off(struct root *root, struct member *member)
{
    const struct member *parent = member_of(root, member->parent);

    if (member->state == MEMBER_UP && !member->orphan && parent &&
        (parent->state == MEMBER_GONE || parent->orphan))
        make_orphan(root, member, parent);
}

static void set_parent(struct root *root, struct member *member, uint32_t parent)
{
    if (member->parent != NODE_HEAD)
        member_of(root, member->parent)->child_count--;
    member->parent = parent;
    if (parent != NODE_HEAD)
        member_of(root, parent)->child_count++;
    if (!idset_is_empty(&root->dismissed))
        root->vigil_at = root->pace.now;
}

void vigil_attached(struct root *root, struct member *member, uint32_t parent)
{
    if (member->trouble && !member->orphan && parent == member->parent)
        root_story(root, "%s is linked again after %s", member->host->name,
                   words_time(root->pace.now - member->missing_since).text);
    else if (is_missing(root, member) && parent != member->parent && parent != member->planned_parent)
        root_story(root, "%s is now linked through %s", member->host->name, root_name(root, parent));
    find(root, member);
    set_parent(root, member, parent);
    orphan_if_cut_off(root, member);
}

void vigil_retire(struct root *root, struct member *member, const char *detail, const char *hint)
{
    enum member_state was = member->state;

    if (!idset_remove(&root->missing, member->node))
        member->missing_since = root->pace.now;
    idset_remove(&root->dismissed, member->node);
    member->state = MEMBER_GONE;
    post_forget(root, member);
    set_parent(root, member, NODE_HEAD);
    fan_unicast(
        root->fan,
        &(struct frame){.type = FRAME_EXPEL, .node = member->node, .seq = epoch_first(member->attempt)});
    fence_begin(root, member, false);
    if (detail)
        tell(root, member, member->spoke ? HOST_LOST : HOST_FAILED, detail, hint);
    if (member->child_count)
        for (uint32_t node = member->node + 1; node < root->members.count; node++)
            orphan_if_cut_off(root, member_of(root, node));
    muster_release(root, member, was);
}

static void sighted_on_link(struct root *root, struct member *member, const Sighting *sighting)
{
    msec_t since = root->pace.now - (msec_t)(sighting->silent_ms & UINT32_MAX);

    member->epoch = sighting->epoch;
    if (sighting->kind == SIGHTING__KIND__HEARD) {
        if (!member->orphan)
            find(root, member);
        return;
    }
    msec_t lose_at = since + root->pace.timeout;
    if (sighting->kind == SIGHTING__KIND__BROKEN && !member->proven)
        lose_at = msec_min(lose_at, root->pace.now + ONE_DIAL);
    miss(root, member, since, lose_at);
    if (sighting->kind == SIGHTING__KIND__BROKEN)
        replace(&member->trouble, xasprintf("its link broke (%s)", sighting->detail));
}

void vigil_sighted(struct root *root, const Sighting *sighting)
{
    struct member *member = member_of(root, sighting->node);
    bool died = sighting->kind == SIGHTING__KIND__DIED;
    bool of_agent = died || sighting->kind == SIGHTING__KIND__AGENT_ENDED;

    if (!member || epoch_attempt(sighting->epoch) != member->attempt)
        return;
    if (died && !sighting->presumed)
        fence_begin(root, member, true);
    if (member->state == MEMBER_STARTING && of_agent)
        muster_failed(root, member, sighting->detail, sighting->hint);
    else if (member->state != MEMBER_UP)
        return;
    else if (died)
        vigil_retire(root, member, sighting->detail, sighting->hint);
    else if (of_agent)
        replace(&member->agent_words, xstrdup(sighting->detail));
    else if (sighting->epoch >= member->epoch)
        sighted_on_link(root, member, sighting);
}

static char *describe(const struct member *member, msec_t time, msec_t limit)
{
    struct buf text = {0};

    if (member->trouble)
        buf_printf(&text, "%s, and it has not come back in %s", member->trouble, words_time(time).text);
    else
        buf_printf(&text, "it has not answered for %s", words_time(time).text);
    if (limit > time && limit != MSEC_NEVER)
        buf_printf(&text, " (the limit is %s)", words_time(limit).text);
    if (member->trouble && member->agent_words)
        buf_printf(&text, "; %s", member->agent_words);
    return buf_take(&text);
}

static void judge(struct root *root, struct member *member)
{
    const struct pace *pace = &root->pace;
    msec_t mention_at = msec_min(member->missing_since + pace->mention, member->lose_at);
    msec_t allowed = msec_min(member->lose_at - member->missing_since, pace->timeout);

    if (!member->mentioned && pace->now >= mention_at) {
        char *detail = describe(member, mention_at - member->missing_since, allowed);

        member->mentioned = true;
        /* The news may bring an excuse, which must come before the verdict. */
        member->lose_at = msec_max(member->lose_at, pace->now + pace->beat);
        tell(root, member, HOST_SILENT, detail, "");
        free(detail);
    }
    msec_t lose_at = msec_max(member->lose_at, root->excused_until);
    if (member->mentioned && pace->now >= lose_at) {
        char *detail = describe(member, allowed, MSEC_NEVER);

        vigil_retire(root, member, detail,
                     member->trouble && !member->proven && !member->here
                         ? "it had no way back but ssh: let hosts connect to the launcher (see --port-range)"
                         : "if the host or the network only paused, raise --host-timeout");
        free(detail);
    } else {
        root->vigil_at = msec_min(root->vigil_at, member->mentioned ? lose_at : mention_at);
    }
}

static bool is_needed(const struct root *root, const struct member *member)
{
    IDSET_EACH (node, &root->starting)
        if (member_of(root, node)->starter == member->node)
            return true;
    return member->child_count > 0;
}

void vigil_tick(struct root *root)
{
    if (root->pace.now < root->vigil_at)
        return;
    root->vigil_at = MSEC_NEVER;
    IDSET_EACH (node, &root->missing)
        judge(root, member_of(root, node));
    IDSET_EACH (node, &root->dismissed) {
        struct member *member = member_of(root, node);

        if (is_needed(root, member))
            continue;
        post_order(root, node, TREE_MSG(DISMISS, .dismiss = true));
        member->leaving = true;
        idset_remove(&root->dismissed, node);
    }
}
