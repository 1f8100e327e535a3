/* Decides whose output goes next to one destination, so that lines stay whole. No I/O and no clock.
 *
 * Whoever leaves a line unfinished has the floor, and the others' pieces wait. A prompt or a progress bar
 * keeps it for a moment only. A line that was cut for its length keeps it as long as its rest is coming,
 * also through an outage of its host. */
#pragma once

#include <sys/queue.h>

#include "lib/base/blob.h"
#include "lib/base/msec.h"
#include "lib/wire/msg.h"

struct piece {
    TAILQ_ENTRY(piece) link;
    uint64_t speaker; /* a rank; 0 is tutti itself */
    uint32_t stream;
    Output__Ending ending;
    struct blob *data;
    char *tag;           /* goes before each line; may be NULL */
    void *ticket;        /* the owner's */
    msec_t host_timeout; /* how long an outage can keep the speaker's next piece away */
    msec_t arrived;
    bool hushed; /* its speaker has nothing more to come */
};

TAILQ_HEAD(pieces, piece);

struct floor {
    struct pieces waiting;
    uint64_t holder; /* 0: nobody */
    uint32_t stream; /* of the holder's unfinished line */
    bool overlong, hushed;
    msec_t since, patience;
};

void floor_init(struct floor *floor);
void floor_add(struct floor *floor, struct piece *piece, msec_t now);
/* The piece that may be written now, or NULL. */
struct piece *floor_next(struct floor *floor, msec_t now);
/* When floor_next() will have another, if no piece is added. */
msec_t floor_deadline(const struct floor *floor);
/* Writing has kept the holder from sending until now: that time does not count against it. */
void floor_excuse(struct floor *floor, msec_t now);
/* Speakers from `first` to `last` will send nothing more, so no line of theirs is worth waiting for. */
void floor_hush(struct floor *floor, uint64_t first, uint64_t last);
