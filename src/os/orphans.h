/* Finds and kills the processes that ranks have left to this one, their subreaper.
 *
 * Whose an orphan is shows in its soft RLIMIT_LOCKS: Linux has not enforced that limit since 2.4, and a
 * process keeps it through setsid(), exec and a cleared environment. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Makes this process, and those that it starts, safe from orphans_kill(). */
void orphans_spare_self(void);
/* For a rank, between vfork and exec. A `job` of 0 leaves no trace in its limits. */
void orphans_mark_self(uint32_t job);

/* Sends SIGKILL to the children that are marked with `job`, or for 0 to all that are not spared, and returns
 * their number. Their own children follow once they have been waited for, so repeat it until it gives 0.
 * Call it on the main thread, when the job has no rank left. */
size_t orphans_kill(uint32_t job);
/* Repeats orphans_kill(0) and waits for the children itself, for a few seconds at most. */
void orphans_kill_all(void);
