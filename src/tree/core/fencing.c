/* The head's side of the leases (lease.h has the node's). It knows when it last renewed each, and so from
 * when on a host that it has given up runs no rank that has one. */
#include "tree/core/tree_head_state.h"

void fence_grant(struct tree_head *tree, struct tree_member *member, const struct frame *request)
{
    if (member->dismissed)
        return;
    member->leased = true;
    member->granted = tree->timeouts.now;
    children_unicast(tree->children, &(struct frame){.type = FRAME_LEASE,
                                                     .node = member->node,
                                                     .seq = request->seq,
                                                     .ack = tree->timeouts.lease});
}

/* Nodes prolong their own leases while the head is stopped, so its waking counts as a grant to all. */
static msec_t lease_end(const struct tree_head *tree, const struct tree_member *member)
{
    return member->leased ? msec_max(member->granted, tree->timeouts.woke) + tree->timeouts.fence : 0;
}

void fence_begin(struct tree_head *tree, struct tree_member *member, bool dead)
{
    if (member->fenced || !member->spoke)
        return;
    if (!dead && tree->timeouts.now < lease_end(tree, member)) {
        idset_add(&tree->fencing, member->node);
        tree->fence_at = msec_min(tree->fence_at, lease_end(tree, member));
        return;
    }
    member->fenced = true;
    idset_remove(&tree->fencing, member->node);
    if (!tree->closing)
        tree->ops->host_event(tree->ctx, member->node, HOST_FENCED, "", "");
}

void fence_tick(struct tree_head *tree)
{
    if (tree->timeouts.now < tree->fence_at)
        return;
    tree->fence_at = MSEC_NEVER;
    IDSET_EACH (node, &tree->fencing)
        fence_begin(tree, member_of(tree, node), false);
}
