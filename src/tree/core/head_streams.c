/* The streams between the head and the nodes. Pieces going down are numbered in one sequence for all, so that
 * one frame serves many nodes; a node therefore cannot tell a lost piece by its number. Instead it ignores
 * all pieces after a change of its path, until FRAME_RESUME announces the replay of what it lacks. */
#include "lib/base/map.h"
#include "lib/wire/msg.h"
#include "tree/core/tree_head_state.h"

struct resend {
    struct piece *piece;
    struct idset nodes;
    uint64_t taken; /* all of them have the frames up to this one */
};

static int by_seq(const void *a, const void *b)
{
    uint64_t left = (*(struct resend *const *)a)->piece->seq,
             right = (*(struct resend *const *)b)->piece->seq;

    return (left > right) - (left < right);
}

static void multicast(struct tree_head *tree, const struct idset *nodes, const struct piece *piece,
                      uint64_t taken)
{
    for (size_t i = 0; i < piece_frame_count(piece); i++) {
        struct frame frame = piece_frame(piece, i, FRAME_DOWN);

        if (frame.seq > taken)
            children_multicast(tree->children, nodes, &frame);
    }
}

/* An ACK or a RESUME, and the nodes for which it is the same. */
struct answer {
    struct frame frame;
    struct idset nodes;
};

/* Nodes that run one program have mostly sent equally many pieces, so a few frames answer thousands. */
static void answer(struct tree_head *tree, const struct idset *nodes, enum frame_type type)
{
    struct map answers = {0};

    IDSET_EACH (node, nodes) {
        struct tree_member *member = member_of(tree, node);
        struct frame frame = {.type = type, .seq = type == FRAME_RESUME ? member->epoch : 0};
        struct answer *same;

        frame.ack = intake_ack(&member->up);
        uint64_t key = frame.ack ^ frame.seq << 20;
        while ((same = map_get(&answers, key)) &&
               (same->frame.ack != frame.ack || same->frame.seq != frame.seq))
            key++;
        if (!same)
            map_put(&answers, key, same = xmemdup(&(struct answer){.frame = frame}, sizeof *same));
        idset_add(&same->nodes, node);
        idset_remove(&tree->owed_acks, node);
    }
    MAP_EACH (entry, &answers) {
        struct answer *same = entry->value;

        children_multicast(tree->children, &same->nodes, &same->frame);
        idset_clear(&same->nodes);
    }
    map_clear(&answers, free);
}

/* Adds the member to those who lack each of its pieces. `resends` is keyed by the pieces' numbers. */
static void note_lacking(struct map *resends, const struct tree_member *member)
{
    for (size_t i = member->down.first; i < member->down.pieces.count; i++) {
        struct piece *piece = member->down.pieces.items[i];
        struct resend *resend = map_get(resends, piece->seq);

        if (!resend) {
            resend = xcalloc(1, sizeof *resend);
            *resend = (struct resend){.piece = piece, .taken = member->taken};
            map_put(resends, piece->seq, resend);
        }
        idset_add(&resend->nodes, member->node);
        resend->taken = member->taken < resend->taken ? member->taken : resend->taken;
    }
}

/* Nodes that attach together, as those below one relay do, share their replay. */
static void resume(struct tree_head *tree)
{
    VEC(struct resend *) ordered = {0};
    struct map resends = {0};

    answer(tree, &tree->resuming, FRAME_RESUME);
    IDSET_EACH (node, &tree->resuming)
        note_lacking(&resends, member_of(tree, node));
    idset_clear(&tree->resuming);
    MAP_EACH (entry, &resends)
        VEC_PUSH(&ordered, entry->value);
    if (ordered.count)
        qsort(ordered.items, ordered.count, sizeof(struct resend *), by_seq);
    VEC_EACH (resend, &ordered) {
        multicast(tree, &(*resend)->nodes, (*resend)->piece, (*resend)->taken);
        idset_clear(&(*resend)->nodes);
    }
    map_clear(&resends, free);
    VEC_CLEAR(&ordered);
}

void head_streams_send(struct tree_head *tree, const struct idset *nodes, struct blob *message, uint8_t flags)
{
    struct idset present = {0};
    struct piece *piece = piece_whole(message, flags, &tree->down_seq);

    resume(tree);
    IDSET_EACH (node, nodes) {
        struct tree_member *member = member_of(tree, node);

        if (member && member->state == MEMBER_UP && !member->leaving) {
            idset_add(&present, node);
            replay_push(&member->down, piece);
        }
    }
    multicast(tree, &present, piece, 0);
    piece_unref(piece);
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
    member->taken = ack;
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
        answer(tree, IDSET_OF(member->node), FRAME_ACK);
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
    intake_clear(&member->up);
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
    answer(tree, &tree->owed_acks, FRAME_ACK);
}
