/* Nodes that the head started in their parent's place move to that parent once the launch has settled,
 * so that the head's links stay few however the daemons were started. */
#include "lib/wire/msg.h"
#include "tree/core/tree_head_state.h"

enum {
    SETTLE_MS = 1000
};

static void schedule(struct tree_head *tree, msec_t delay)
{
    if (!idset_is_empty(&tree->misparented))
        tree->reparent_at = msec_min(tree->reparent_at, tree->timeouts.now + delay);
}

void reparent_note(struct tree_head *tree, struct tree_member *member)
{
    if (member->starter == NODE_HEAD && member->planned_parent != NODE_HEAD)
        idset_add(&tree->misparented, member->node);
    schedule(tree, SETTLE_MS);
}

void reparent_take_listener(struct tree_head *tree, struct tree_member *member, const Listener *listener)
{
    wire_free(member->listener);
    member->listener = wire_copy(listener);
    schedule(tree, SETTLE_MS / 10);
}

static bool can_relay(const struct tree_member *member)
{
    return member->state == MEMBER_UP && !member->dismissed;
}

/* False if the member must wait for an ancestor's listener. */
static bool order_move(struct tree_head *tree, const struct tree_member *member)
{
    VEC(Listener *) listeners = {0};
    bool ready = true;

    for (struct tree_member *above = member_of(tree, member->planned_parent); above;
         above = member_of(tree, above->planned_parent)) {
        if (!can_relay(above))
            continue;
        if (!above->listener_asked)
            head_streams_order(tree, above->node, TREE_MSG(OPEN_LISTENER, .open_listener = true));
        above->listener_asked = true;
        ready = ready && above->listener;
        VEC_PUSH(&listeners, above->listener);
    }
    if (ready && listeners.count) {
        VEC_PUSH(&listeners, tree->ops->tree.listener(tree->ctx));
        Listeners list = {WIRE(listeners), .n_listeners = listeners.count, .listeners = listeners.items};
        head_streams_order(tree, member->node, TREE_MSG(REPARENT, .reparent = &list));
    }
    VEC_CLEAR(&listeners);
    return ready;
}

void reparent_tick(struct tree_head *tree)
{
    if (tree->timeouts.now < tree->reparent_at)
        return;
    tree->reparent_at = MSEC_NEVER;
    IDSET_EACH (node, &tree->misparented) {
        const struct tree_member *member = member_of(tree, node);

        if (member->state != MEMBER_UP ||
            (member_of(tree, member->planned_parent)->state >= MEMBER_UP && order_move(tree, member)))
            idset_remove(&tree->misparented, node);
    }
}
