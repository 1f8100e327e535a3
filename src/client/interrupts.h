/* What the signals that reach the launcher mean for its jobs. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

struct interrupts;

struct interrupt_ops {
    /* End the jobs; `impatient` for a second Ctrl-C. */
    void (*stop)(void *ctx, int signo, bool impatient);
    /* Pass it on. With `confirm`, call interrupts_confirmed() once the ranks have it. */
    void (*forward)(void *ctx, int signo, bool confirm);
};

struct interrupts *interrupts_new(struct event_base *loop, const struct interrupt_ops *ops, void *ctx);
/* If `status` is that of a Ctrl-C, the process dies of SIGINT here: only then does a shell leave its loop. */
void interrupts_free(struct interrupts *interrupts, int status);
void interrupts_confirmed(struct interrupts *interrupts);
