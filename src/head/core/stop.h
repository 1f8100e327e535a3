/* Ending a job's ranks: a signal, time to heed it, SIGKILL, and at last giving up on their hosts. */
#pragma once

#include "head/core/state.h"

enum stop_step {
    STOP_NONE,
    STOP_DUE,  /* at `stop_deadline`, or when nothing more is to be learnt from the ranks */
    STOP_TERM, /* SIGKILL follows at `stop_deadline` */
    STOP_KILL, /* hosts whose ranks still run are given up at `stop_deadline` */
};

/* After a failure. The ranks get SIGTERM within `delay`, or earlier through stop_now(). */
void stop_after(struct job *job, msec_t delay);
void stop_now(struct job *job);
/* Where nothing has failed, so that ranks get the time for a checkpoint. */
void stop_gently(struct job *job);
msec_t stop_gentle_grace(const struct job *job);
/* A signal from outside. `impatient` kills at once. `by` may be NULL, or say who sent it. */
void stop_interrupt(struct job *job, int signo, bool impatient, const char *by);
/* Passes on a signal that is not meant to end the job. With `confirm` the client gets Signalled. */
void stop_forward(struct job *job, int signo, bool outside, bool confirm);
/* Tells the client once every node has passed such a signal on. */
void stop_confirm(struct job *job);
/* A host that was silent gets time to catch up. */
void stop_host_back(struct job *job, uint32_t node);
/* The time that leftover processes get between SIGTERM and SIGKILL. */
msec_t stop_leftover_grace(const struct job *job);
void stop_advance(struct job *job);
/* Whether a signal that is sent to a job asks it to end. */
bool stop_is_meant_by(int signo);
/* Whether a restart, or the job's end, must wait for the leases of lost hosts to run out. Tells the user so.
 */
bool stop_awaits_leases(struct job *job);
