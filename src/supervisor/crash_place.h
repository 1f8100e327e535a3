/* Reads from a crashed process where it has crashed. */
#pragma once

#include <sys/types.h>

#include "lib/wire/msg.h"

/* The thread waits in the preloaded library's handler. Sets `place` and `backtrace`, if its stack can be
 * taken. It may block for seconds, so call it on a worker. */
void crash_place_find(pid_t pid, pid_t thread, Crash *crash);
