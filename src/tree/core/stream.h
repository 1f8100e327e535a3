/* The two ends of an ordered stream of messages, which travel as numbered pieces. */
#pragma once

#include "lib/base/buf.h"
#include "lib/link/frame.h"
#include "tree.pb-c.h"

/* A part of a message that is acknowledged as one, and shared by the replay buffers of all its receivers. A
 * node's fits one frame. The head keeps whole messages, under the number of their last frame. */
struct piece {
    size_t references;
    uint64_t seq;
    uint8_t flags;
    struct blob *message;
    size_t offset, size;
};

/* The piece of `message` that begins at `*offset`, which moves past it. The last has no FRAME_MORE. */
struct piece *piece_cut(struct blob *message, size_t *offset, uint8_t flags, uint64_t seq);
/* All of `message`, which takes as many numbers after `*seq` as it needs frames. */
struct piece *piece_whole(struct blob *message, uint8_t flags, uint64_t *seq);
void piece_unref(struct piece *piece);
size_t piece_frame_count(const struct piece *piece);
struct frame piece_frame(const struct piece *piece, size_t index, enum frame_type type);

/* Pieces sent but not yet acknowledged, from `first` on, kept so that a new link can resume.
 * A zeroed one is empty. */
struct replay {
    VEC(struct piece *) pieces;
    size_t first;
    size_t bytes;
};

void replay_clear(struct replay *replay);
/* Takes a reference. Numbers must ascend. */
void replay_push(struct replay *replay, struct piece *piece);
/* Drops the pieces up to `seq`. Old acks are harmless. */
void replay_ack(struct replay *replay, uint64_t seq);

/* The receiving end. A zeroed one has taken nothing. */
struct intake {
    uint64_t seq; /* of the last piece taken */
    size_t owed;  /* the weight of what was taken since the last acknowledgement */
    /* The pieces so far. They are not copied as long as they lie end to end in one blob. */
    struct blob *borrowed;
    struct buf partial;
};

/* A complete message. */
struct whole {
    const uint8_t *data;
    size_t size;
    char *memory;
    struct blob *borrowed;
};

void whole_clear(struct whole *message);
void intake_clear(struct intake *intake);

/* Takes the next piece. True if that completes a message, which may borrow from the frame. */
bool intake_add(struct intake *intake, const struct frame *frame, struct whole *message);
/* Whether the sender holds so much that the acknowledgement should not wait. */
bool intake_must_ack(const struct intake *intake);
/* The number to acknowledge. Nothing is owed afterwards. */
uint64_t intake_ack(struct intake *intake);

/* The initializer of a TreeMsg: TREE_MSG(CANCEL, .cancel = node). */
#define TREE_MSG(kind, ...)                                             \
    (&(TreeMsg){.base = PROTOBUF_C_MESSAGE_INIT(&tree_msg__descriptor), \
                .body_case = TREE_MSG__BODY_##kind,                     \
                __VA_ARGS__})
