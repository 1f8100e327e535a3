/* The head's side of the leases (lease.h has the node's). It knows when it last renewed each, and so from
 * when on a host that it has given up runs no rank that has one. */
#include "tree/core/tree_head_state.h"

void fence_grant(struct root *root, struct member *member, const struct frame *request)
{
    if (member->dismissed)
        return;
    member->leased = true;
    member->granted = root->pace.now;
    fan_unicast(root->fan,
                &(struct frame){
                    .type = FRAME_LEASE, .node = member->node, .seq = request->seq, .ack = root->pace.lease});
}

/* Nodes prolong their own leases while the head is stopped, so its waking counts as a grant to all. */
static msec_t lease_end(const struct root *root, const struct member *member)
{
    return member->leased ? msec_max(member->granted, root->pace.woke) + root->pace.fence : 0;
}

void fence_begin(struct root *root, struct member *member, bool dead)
{
    if (member->fenced || !member->spoke)
        return;
    if (!dead && root->pace.now < lease_end(root, member)) {
        idset_add(&root->fencing, member->node);
        root->fence_at = msec_min(root->fence_at, lease_end(root, member));
        return;
    }
    member->fenced = true;
    idset_remove(&root->fencing, member->node);
    if (!root->closing)
        root->ops->news(root->ctx, member->node, HOST_FENCED, "", "");
}

void fence_tick(struct root *root)
{
    if (root->pace.now < root->fence_at)
        return;
    root->fence_at = MSEC_NEVER;
    IDSET_EACH (node, &root->fencing)
        fence_begin(root, member_of(root, node), false);
}
