/* Draws conclusions from the signs of a hang that nodes report. With --stall-timeout it ends a job that has
 * stalled, and names the odd rank. With or without, it tells the user once of each sure sign. */
#pragma once

#include "head/core/state.h"

/* What is known of one attempt. A zeroed one knows of no sign. */
struct hangs {
    struct map signs;   /* by node: its last Signs, unless they are empty */
    struct idset quiet; /* nodes on which --stall-timeout has passed */
    bool changed;       /* since `deadline` was found */
    msec_t deadline;
    uint32_t running; /* ranks, when they were last counted */
    msec_t progress;  /* when a rank last started or ended, or the job was last held up */
    bool held;        /* the job was suspended, or a host silent */
    bool stalled;     /* and the odd rank is yet to be named */
    bool told_stopped, told_exception, told_collective;
};

void hangs_clear(struct hangs *hangs);
void hangs_receive(struct head *head, uint32_t node, const Signs *signs);
/* While the job's ranks run. */
void hangs_advance(struct job *job);
/* For `tutti ps`: the rank that a sure sign points to, to follow "waits for", or NULL. The caller frees it.
 */
char *hangs_describe_wait(const struct job *job);
