/* Tells a rank's failure from its consequences, by what the ranks have written and when.
 *
 * A rank that fails often takes longer to exit than the peers that it brings down. So if the first failure to
 * be heard of looks like a consequence, or another rank has just written an error, the job is held: its ranks
 * are not stopped, and the user is not told, until a better cause shows or a few seconds have passed. */
#pragma once

#include "head/core/cause.h"
#include "lib/base/buf.h"

/* What the head has seen of a rank's standard error. A time of 0 means never. */
struct rank_errors {
    msec_t error_at, symptom_at;
    Symptom symptom;
};

struct blame {
    enum {
        BLAME_OPEN, /* nothing has been held yet */
        BLAME_HOLDING,
        BLAME_TAKING_STACKS,
        BLAME_OVER,
    } step;
    msec_t stopped_at;     /* when the ranks were first told to stop */
    struct idset answered; /* the nodes where a rank has ended since it was told to stop */
    LastWords *words;      /* of the rank that they were last taken from, which is this one: */
    uint32_t ordinal, rank;
};

void blame_clear(struct blame *blame);
/* Is given all standard error. */
void blame_note_errors(struct world *world, const Output *output);
/* Takes `cause`: a rank has failed by itself. `exit` is NULL if it has aborted. */
void blame_failure(struct world *world, struct cause cause, const Exit *exit);
/* A rank has ended that had aborted, or was told to stop. It may have been failing before. */
void blame_stopped(struct world *world, const Exit *exit);
/* Whether the loss of this host, with running ranks, explains the job's cause. */
bool blame_falls_on_host(const struct job *job, uint32_t node);
/* Stops the job after a rank's failure, or holds it first. */
void blame_stop(struct job *job);
/* Ends a hold when it is time. */
void blame_advance(struct job *job);

/* Whether the cause is likely to change, and should not be told yet. */
bool blame_is_in_doubt(const struct job *job);
/* The exception of the rank that is the job's cause, or NULL. */
const LastWords *blame_exception(const struct job *job);
/* Fills in the cause's time and exception, which it borrows from the job. */
void blame_describe(const struct job *job, Cause *cause);
/* Adds a line, with a newline before it, if the cause only tells of some other rank's failure. */
void blame_explain(const struct job *job, struct buf *text);
