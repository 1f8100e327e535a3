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
void interrupts_free(struct interrupts *interrupts);
void interrupts_confirmed(struct interrupts *interrupts);
