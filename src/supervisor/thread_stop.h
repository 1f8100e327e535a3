/* Stops another process's thread for a moment with ptrace, so that it does not notice. A stop cuts some
 * system calls short, as a signal does, and programs that handle no signals do not expect that: `python -u`
 * loses the rest of a short write(). */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/base/msec.h"

/* Calls `stopped` on the tracing thread while the caller waits, and leaves `thread` running or stopped as it
 * was. On x86-64 a call that has failed with EINTR is made again, and a transfer that was cut short is
 * finished; the thread stays traced for as long as that takes. So do not stop one that sleeps in a transfer,
 * or in a call whose time-out would begin anew.
 *
 * The caller's process is the tracer, since Yama lets only an ancestor be one. So its wait4(-1) may report a
 * stop, and must ignore that. */
bool thread_stop(pid_t thread, msec_t timeout, void (*stopped)(void *ctx), void *ctx, struct error *err);
/* Who traces the thread; 0 if nobody does, or a thread of this process. */
pid_t thread_foreign_tracer(pid_t thread);
