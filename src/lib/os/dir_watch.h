/* Tells when an entry is removed from a directory, or added to one, and costs nothing until then. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "lib/base/msec.h"

struct dir_watch;

/* Calls `changed` once `delay` has passed since a removal; also every second where the kernel cannot report
 * removals. The kernel reports by SIGIO, which stays blocked in this thread and must serve no other watch.
 */
struct dir_watch *dir_watch_new(struct event_base *loop, msec_t delay, void (*changed)(void *ctx), void *ctx);
void dir_watch_free(struct dir_watch *watch);
/* Watches an open directory until that descriptor is closed or replaced. Repeating it is harmless. */
void dir_watch_add(struct dir_watch *watch, int directory);
/* Has `changed` called in a second, for work that could not be done now. */
void dir_watch_retry(struct dir_watch *watch);

/* For commands without a loop: starts to note the entries that this host adds to a directory, and the `bytes`
 * that it adds to its files. Returns a descriptor, whose closing ends that, or -1. It blocks SIGURG in this
 * thread. */
int dir_additions_open(const char *path, bool bytes);
/* Sleeps until something has been added since the last call, a signal is handled, or `timeout` has passed. */
void dir_additions_await(msec_t timeout);
