#include "tree/core/stream.h"

#include "lib/wire/msg.h"

enum {
    PIECE_WEIGHT = 1024, /* added for each piece, so that many small ones are acknowledged early too */
    ACK_WEIGHT = 512 << 10,
};

struct piece *piece_cut(struct blob *message, size_t *offset, uint8_t flags, uint64_t seq)
{
    struct piece *piece = xmalloc(sizeof *piece);
    size_t size = message->size - *offset;

    if (size > FRAME_MAX_DATA) {
        size = FRAME_MAX_DATA;
        flags |= FRAME_MORE;
    }
    *piece = (struct piece){1, seq, flags, blob_ref(message), *offset, size};
    *offset += size;
    return piece;
}

struct piece *piece_whole(struct blob *message, uint8_t flags, uint64_t *seq)
{
    struct piece piece = {1, 0, flags, blob_ref(message), 0, message->size};

    piece.seq = *seq += piece_frame_count(&piece);
    return xmemdup(&piece, sizeof piece);
}

void piece_unref(struct piece *piece)
{
    if (--piece->references)
        return;
    blob_unref(piece->message);
    free(piece);
}

size_t piece_frame_count(const struct piece *piece)
{
    return piece->size ? (piece->size - 1) / FRAME_MAX_DATA + 1 : 1;
}

struct frame piece_frame(const struct piece *piece, size_t index, enum frame_type type)
{
    size_t later = piece_frame_count(piece) - 1 - index, offset = index * FRAME_MAX_DATA;

    return (struct frame){.type = type,
                          .flags = piece->flags | (later ? FRAME_MORE : 0),
                          .seq = piece->seq - later,
                          .data = piece->message->data + piece->offset + offset,
                          .size = later ? FRAME_MAX_DATA : piece->size - offset,
                          .owner = piece->message};
}

void replay_clear(struct replay *replay)
{
    replay_ack(replay, UINT64_MAX);
    VEC_CLEAR(&replay->pieces);
}

void replay_push(struct replay *replay, struct piece *piece)
{
    piece->references++;
    replay->bytes += piece->size;
    VEC_PUSH(&replay->pieces, piece);
}

void replay_ack(struct replay *replay, uint64_t seq)
{
    struct piece **pieces = replay->pieces.items;

    while (replay->first < replay->pieces.count && pieces[replay->first]->seq <= seq) {
        replay->bytes -= pieces[replay->first]->size;
        piece_unref(pieces[replay->first++]);
    }
    size_t kept = replay->pieces.count - replay->first;
    if (replay->first > 0 && replay->first >= kept) {
        memmove(pieces, pieces + replay->first, kept * sizeof(struct piece *));
        replay->pieces.count = kept;
        replay->first = 0;
    }
}

void whole_clear(struct whole *message)
{
    free(message->memory);
    blob_unref(message->borrowed);
}

void intake_clear(struct intake *intake)
{
    blob_unref(intake->borrowed);
    intake->borrowed = NULL;
    buf_clear(&intake->partial);
}

static void keep(struct intake *intake, const struct frame *frame)
{
    struct blob *kept = intake->borrowed;

    if (!kept && !intake->partial.size && frame->owner) {
        intake->borrowed = blob_part(frame->owner, frame->data, frame->size);
    } else if (kept && kept->whole && kept->whole == frame->owner && kept->data + kept->size == frame->data) {
        kept->size += frame->size;
    } else {
        if (kept)
            buf_add(&intake->partial, kept->data, kept->size);
        blob_unref(kept);
        intake->borrowed = NULL;
        if (intake->partial.size <= MSG_MAX_SIZE) /* cut off here, it is still too large for msg_unpack() */
            buf_add(&intake->partial, frame->data, frame->size);
    }
}

bool intake_add(struct intake *intake, const struct frame *frame, struct whole *message)
{
    bool more = frame->flags & FRAME_MORE;

    intake->seq = frame->seq;
    intake->owed += frame->flags & FRAME_ACK_NOW ? ACK_WEIGHT : frame->size + PIECE_WEIGHT;
    if (!more && !intake->borrowed && !intake->partial.size) {
        *message = (struct whole){.data = frame->data, .size = frame->size};
        return true;
    }
    keep(intake, frame);
    if (more)
        return false;
    if (intake->borrowed) {
        *message = (struct whole){intake->borrowed->data, intake->borrowed->size, NULL, intake->borrowed};
        intake->borrowed = NULL;
    } else {
        *message = (struct whole){.size = intake->partial.size};
        message->memory = buf_take(&intake->partial);
        message->data = (const uint8_t *)message->memory;
    }
    return true;
}

bool intake_must_ack(const struct intake *intake)
{
    return intake->owed >= ACK_WEIGHT;
}

uint64_t intake_ack(struct intake *intake)
{
    intake->owed = 0;
    return intake->seq;
}
