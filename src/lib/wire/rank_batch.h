/* Spares the head three messages for each rank of a large world. A supervisor holds back news that needs no
 * action, a Phase or the Exit of a rank that has done no wrong, and sends what has gathered as one RankBatch.
 * Any other message goes at once, behind what was held, so the order is kept. */
#pragma once

#include "lib/base/idset.h"
#include "lib/base/msec.h"
#include "lib/wire/msg.h"

/* Zero it, and set `sink`. */
struct rank_batcher {
    struct sink sink;
    uint32_t world;      /* whose news is held back */
    msec_t delay;        /* Start.batch_ms */
    struct idset active; /* ranks that have initialized and not finalized */
    RankBatch *held;     /* or NULL */
    uint32_t last_rank;  /* in `held` */
    msec_t due;
};

/* Drops what is held. */
void rank_batcher_clear(struct rank_batcher *batcher);
/* Is given every Start. */
void rank_batcher_add_world(struct rank_batcher *batcher, const Start *start);
/* Is given every message for the head. */
void rank_batcher_send(struct rank_batcher *batcher, const ProtobufCMessage *body, msec_t now);
/* When to call rank_batcher_flush(). */
msec_t rank_batcher_deadline(const struct rank_batcher *batcher);
void rank_batcher_flush(struct rank_batcher *batcher);

/* Gives `take` each Phase and Exit that the batch stands for. */
void rank_batch_each(const RankBatch *batch, void (*take)(void *ctx, const Msg *msg), void *ctx);
