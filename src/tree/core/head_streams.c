/* The streams between the head and the nodes. Pieces going down are numbered in one sequence for all, so that
 * one frame serves many nodes; a node therefore cannot tell a lost piece by its number. Instead it ignores
 * all pieces after a change of its path, until FRAME_RESUME announces the replay of what it lacks. */
#include "lib/base/map.h"
#include "lib/wire/msg.h"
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

static void multicast(struct tree_head *tree, const struct idset *nodes, const struct piece *piece)
{
    struct frame frame = piece_frame(piece, FRAME_DOWN);

    children_multicast(tree->children, nodes, &frame);
}

static void answer(struct tree_head *tree, struct tree_member *member, enum frame_type type)
{
    idset_remove(&tree->owed_acks, member->node);
    children_unicast(tree->children, &(struct frame){.type = type,
                                                     .node = member->node,
                                                     .seq = member->epoch,
                                                     .ack = intake_ack(&member->up)});
}

/* Adds the member to those who lack each of its pieces. `resends` is keyed by the pieces' numbers. */
static void note_lacking(struct map *resends, const struct tree_member *member)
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
static void resume(struct tree_head *tree)
{
    VEC(struct resend *) ordered = {0};
    struct map resends = {0};

    IDSET_EACH (node, &tree->resuming) {
        answer(tree, member_of(tree, node), FRAME_RESUME);
        note_lacking(&resends, member_of(tree, node));
    }
    idset_clear(&tree->resuming);
    MAP_EACH (entry, &resends)
        VEC_PUSH(&ordered, entry->value);
    if (ordered.count)
        qsort(ordered.items, ordered.count, sizeof(struct resend *), by_seq);
    VEC_EACH (resend, &ordered) {
        multicast(tree, &(*resend)->nodes, (*resend)->piece);
        idset_clear(&(*resend)->nodes);
    }
    map_clear(&resends, free);
    VEC_CLEAR(&ordered);
}

void head_streams_send(struct tree_head *tree, const struct idset *nodes, struct blob *message, uint8_t flags)
{
    struct idset present = {0};
    size_t offset = 0;

    resume(tree);
    IDSET_EACH (node, nodes) {
        const struct tree_member *member = member_of(tree, node);

        if (member && member->state == MEMBER_UP && !member->leaving)
            idset_add(&present, node);
    }
    do {
        struct piece *piece = piece_cut(message, &offset, flags, ++tree->down_seq);

        IDSET_EACH (node, &present)
            replay_push(&member_of(tree, node)->down, piece);
        multicast(tree, &present, piece);
        piece_unref(piece);
    } while (offset < message->size);
    idset_clear(&present);
}

void head_streams_order(struct tree_head *tree, uint32_t node, const TreeMsg *order)
{
    struct blob *message = wire_pack(order);

    head_streams_send(tree, IDSET_OF(node), message, FRAME_CONTROL);
    blob_unref(message);
}

void head_streams_attached(struct tree_head *tree, struct tree_member *member, uint64_t ack)
{
    replay_ack(&member->down, ack);
    idset_add(&tree->resuming, member->node);
}

bool head_streams_receive(struct tree_head *tree, struct tree_member *member, const struct frame *frame,
                          struct whole *message)
{
    replay_ack(&member->down, frame->ack);
    if (frame->type != FRAME_UP || frame->seq != member->up.seq + 1)
        return false;
    bool complete = intake_add(&member->up, frame, message);
    if (intake_must_ack(&member->up)) {
        answer(tree, member, FRAME_ACK);
    } else {
        idset_add(&tree->owed_acks, member->node);
        tree->ack_at = msec_min(tree->ack_at, tree->timeouts.now + TREE_ACK_DELAY_MS);
    }
    return complete;
}

void head_streams_forget(struct tree_head *tree, struct tree_member *member)
{
    idset_remove(&tree->resuming, member->node);
    idset_remove(&tree->owed_acks, member->node);
    replay_clear(&member->down);
    buf_clear(&member->up.partial);
}

msec_t head_streams_deadline(const struct tree_head *tree)
{
    return idset_is_empty(&tree->resuming) ? tree->ack_at : tree->timeouts.now;
}

void head_streams_tick(struct tree_head *tree)
{
    resume(tree);
    if (tree->timeouts.now < tree->ack_at)
        return;
    tree->ack_at = MSEC_NEVER;
    IDSET_EACH (node, &tree->owed_acks)
        answer(tree, member_of(tree, node), FRAME_ACK);
}
