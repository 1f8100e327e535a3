/* The one place where a process with an event loop waits for its children. */
#pragma once

#include "lib/base/idset.h"
#include <event2/event.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

struct reaper;

/* `status` is as wait(2) gives it. */
typedef void reaper_fn(void *ctx, pid_t pid, int status, const struct rusage *usage);

/* Blocks SIGCHLD for good. */
struct reaper *reaper_new(struct event_base *loop);
void reaper_free(struct reaper *reaper);
/* Calls `ended` once, when the child ends. Call it before the loop's next turn. */
void reaper_watch(struct reaper *reaper, pid_t pid, reaper_fn *ended, void *ctx);
void reaper_forget(struct reaper *reaper, pid_t pid);
/* Who hears of children that nobody watches: orphans, and those that another thread has just started. */
void reaper_on_stray(struct reaper *reaper, reaper_fn *ended, void *ctx);
/* Who hears of children that a signal has stopped. */
void reaper_on_stop(struct reaper *reaper, reaper_fn *stopped, void *ctx);
/* Adds the children that are watched. */
void reaper_list(const struct reaper *reaper, struct idset *pids);
