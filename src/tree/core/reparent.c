/* Nodes that the head started in their parent's place move to that parent once the launch has settled,
 * so that the head's links stay few however the daemons were started. */
#include "lib/wire/msg.h"
#include "tree/core/tree_head_state.h"

enum {
    SETTLING_TIME = 1000
};

static void look_again(struct root *root, msec_t delay)
{
    if (!idset_is_empty(&root->strays))
        root->rehome_at = msec_min(root->rehome_at, root->pace.now + delay);
}

void rehome_note(struct root *root, struct member *member)
{
    if (member->starter == NODE_HEAD && member->planned_parent != NODE_HEAD)
        idset_add(&root->strays, member->node);
    look_again(root, SETTLING_TIME);
}

void rehome_take_door(struct root *root, struct member *member, const Door *door)
{
    wire_free(member->door);
    member->door = wire_copy(door);
    look_again(root, SETTLING_TIME / 10);
}

static bool can_relay(const struct member *member)
{
    return member->state == MEMBER_UP && !member->dismissed;
}

/* False if the member must wait for an ancestor's door. */
static bool send_home(struct root *root, const struct member *member)
{
    VEC(Door *) doors = {0};
    bool ready = true;

    for (struct member *above = member_of(root, member->planned_parent); above;
         above = member_of(root, above->planned_parent)) {
        if (!can_relay(above))
            continue;
        if (!above->door_asked)
            post_order(root, above->node, TREE_MSG(OPEN_DOOR, .open_door = true));
        above->door_asked = true;
        ready = ready && above->door;
        VEC_PUSH(&doors, above->door);
    }
    if (ready && doors.count) {
        VEC_PUSH(&doors, root->ops->tree.door(root->ctx));
        Doors list = {WIRE(doors), .n_doors = doors.count, .doors = doors.items};
        post_order(root, member->node, TREE_MSG(REHOME, .rehome = &list));
    }
    VEC_CLEAR(&doors);
    return ready;
}

void rehome_tick(struct root *root)
{
    if (root->pace.now < root->rehome_at)
        return;
    root->rehome_at = MSEC_NEVER;
    IDSET_EACH (node, &root->strays) {
        const struct member *member = member_of(root, node);

        if (member->state != MEMBER_UP ||
            (member_of(root, member->planned_parent)->state >= MEMBER_UP && send_home(root, member)))
            idset_remove(&root->strays, node);
    }
}
