/* The streams between the head and the nodes. Pieces going down are numbered in one sequence for all, so
 * that one frame serves many nodes; a node sees no gaps because it takes nothing between a change of its
 * path and the FRAME_RESUME that is followed by a replay. */
#include "lib/base/map.h"
#include "tree/core/tree_head_state.h"

struct resend {
    struct piece *piece;
    struct idset nodes;
};

static int by_seq(const void *a, const void *b)
{
    uint64_t left = (*(struct resend *const *)a)->piece->seq,
             right = (*(struct resend *const *)b)->piece->seq;

    return (left > right) - (left < right);
}

static void multicast(struct root *root, const struct idset *nodes, const struct piece *piece)
{
    struct frame frame = piece_frame(piece, FRAME_DOWN);

    fan_multicast(root->fan, nodes, &frame);
}

static void answer(struct root *root, struct member *member, enum frame_type type)
{
    idset_remove(&root->owed_acks, member->node);
    fan_unicast(root->fan, &(struct frame){.type = type,
                                           .node = member->node,
                                           .seq = member->epoch,
                                           .ack = intake_ack(&member->up)});
}

/* Adds the member to those who lack each of its pieces. `resends` is keyed by the pieces' numbers. */
static void note_lacking(struct map *resends, const struct member *member)
{
    for (size_t i = member->down.first; i < member->down.pieces.count; i++) {
        struct piece *piece = member->down.pieces.items[i];
        struct resend *resend = map_get(resends, piece->seq);

        if (!resend) {
            resend = xcalloc(1, sizeof *resend);
            resend->piece = piece;
            map_put(resends, piece->seq, resend);
        }
        idset_add(&resend->nodes, member->node);
    }
}

/* Nodes that attach together, as those below one relay do, share their replay. */
static void resume(struct root *root)
{
    VEC(struct resend *) ordered = {0};
    struct map resends = {0};

    IDSET_EACH (node, &root->resuming) {
        answer(root, member_of(root, node), FRAME_RESUME);
        note_lacking(&resends, member_of(root, node));
    }
    idset_clear(&root->resuming);
    MAP_EACH (entry, &resends)
        VEC_PUSH(&ordered, entry->value);
    if (ordered.count)
        qsort(ordered.items, ordered.count, sizeof(struct resend *), by_seq);
    VEC_EACH (resend, &ordered) {
        multicast(root, &(*resend)->nodes, (*resend)->piece);
        idset_clear(&(*resend)->nodes);
    }
    map_clear(&resends, free);
    VEC_CLEAR(&ordered);
}

void post_send(struct root *root, const struct idset *nodes, struct blob *message, uint8_t flags)
{
    struct idset present = {0};
    size_t offset = 0;

    resume(root);
    IDSET_EACH (node, nodes) {
        const struct member *member = member_of(root, node);

        if (member && member->state == MEMBER_UP && !member->leaving)
            idset_add(&present, node);
    }
    do {
        struct piece *piece = piece_cut(message, &offset, flags, ++root->down_seq);

        IDSET_EACH (node, &present)
            replay_push(&member_of(root, node)->down, piece);
        multicast(root, &present, piece);
        piece_unref(piece);
    } while (offset < message->size);
    idset_clear(&present);
}

void post_order(struct root *root, uint32_t node, const TreeMsg *order)
{
    struct blob *message = tree_msg_pack(order);

    post_send(root, IDSET_OF(node), message, FRAME_CONTROL);
    blob_unref(message);
}

void post_attached(struct root *root, struct member *member, uint64_t ack)
{
    replay_ack(&member->down, ack);
    idset_add(&root->resuming, member->node);
}

bool post_receive(struct root *root, struct member *member, const struct frame *frame, struct whole *message)
{
    replay_ack(&member->down, frame->ack);
    if (frame->type != FRAME_UP || frame->seq != member->up.seq + 1)
        return false;
    bool complete = intake_add(&member->up, frame, message);
    if (intake_is_pressing(&member->up)) {
        answer(root, member, FRAME_ACK);
    } else {
        idset_add(&root->owed_acks, member->node);
        root->ack_at = msec_min(root->ack_at, root->pace.now + PACE_ACK_DELAY);
    }
    return complete;
}

void post_forget(struct root *root, struct member *member)
{
    idset_remove(&root->resuming, member->node);
    idset_remove(&root->owed_acks, member->node);
    replay_clear(&member->down);
    buf_clear(&member->up.partial);
}

msec_t post_deadline(const struct root *root)
{
    return idset_is_empty(&root->resuming) ? root->ack_at : root->pace.now;
}

void post_tick(struct root *root)
{
    resume(root);
    if (root->pace.now < root->ack_at)
        return;
    root->ack_at = MSEC_NEVER;
    IDSET_EACH (node, &root->owed_acks)
        answer(root, member_of(root, node), FRAME_ACK);
}
