/* Decides whose output goes next to one destination, so that lines stay whole. No I/O and no clock.
 *
 * A source that leaves a line unfinished holds the destination, and the others' pieces wait. A line that was
 * cut for its length holds it as long as its rest is coming, also through an outage of its host. Any other
 * holds it for a moment only: it may be a prompt or a progress bar, whose end can depend on the others. */
#pragma once

#include <sys/queue.h>

#include "lib/base/blob.h"
#include "lib/base/msec.h"
#include "lib/wire/msg.h"

struct output_piece {
    TAILQ_ENTRY(output_piece) link;
    uint64_t source;  /* a rank; 0 is tutti itself */
    uint32_t ordinal; /* of the rank's world */
    uint32_t stream;
    Output__Ending ending;
    struct blob *data;
    char *tag;           /* goes before each line; may be NULL */
    void *ticket;        /* the owner's */
    msec_t host_timeout; /* how long an outage can keep the source's next piece away */
    msec_t arrived;
    bool source_closed; /* its source has nothing more to come */
};

TAILQ_HEAD(output_pieces, output_piece);

struct line_mux {
    struct output_pieces waiting;
    uint64_t holder; /* 0: nobody */
    uint32_t stream; /* of the holder's unfinished line */
    bool overlong, source_closed;
    msec_t since, timeout; /* of the hold */
};

void line_mux_init(struct line_mux *mux);
void line_mux_add(struct line_mux *mux, struct output_piece *piece, msec_t now);
/* The piece that may be written now, or NULL. */
struct output_piece *line_mux_next(struct line_mux *mux, msec_t now);
/* When line_mux_next() will have another, if no piece is added. */
msec_t line_mux_deadline(const struct line_mux *mux);
/* Writing has kept the holder from sending until now: that time does not count against it. */
void line_mux_extend(struct line_mux *mux, msec_t now);
/* Sources from `first` to `last` will send nothing more, so no line of theirs is worth waiting for. */
void line_mux_source_closed(struct line_mux *mux, uint64_t first, uint64_t last);
