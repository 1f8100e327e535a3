/* The head's side of leftovers, the processes that ranks leave running: tells the nodes when and how to end
 * them, and the user what has become of them. */
#pragma once

#include "head/core/state.h"

/* What the head knows of the processes that ranks have left running. */
struct linger {
    struct idset nodes, told_nodes; /* that have some, and that have been sent Linger */
    uint64_t told_linger_ms, told_grace_ms;
    bool working; /* some have been waited for because they still work */
    struct map untold[LEFTOVERS__NEWS__UNKILLABLE + 1]; /* for each kind of report: command -> nodes */
    msec_t tell_at;                                     /* 0: nothing is untold */
};

void job_leftovers_receive(struct head *head, uint32_t node, const Leftovers *report);
/* While the job runs. */
void job_leftovers_advance(struct job *job);
/* Every world is drained: tells what has not been told. */
void job_leftovers_conclude(struct job *job);
void job_leftovers_clear(struct linger *linger);
