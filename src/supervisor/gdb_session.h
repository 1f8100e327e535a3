/* Runs gdb beside a rank for `tutti gdb`, and carries its streams. */
#pragma once

#include "supervisor/state.h"

/* Takes GdbStart, GdbData and GdbEnd. */
void gdb_sessions_receive(struct supervisor *supervisor, const Debug *debug);
/* The kernel tells a traced process's death to its tracer alone, and gdb at its prompt does not pass that on.
 * So whoever sends a rank SIGKILL calls this too, which kills its gdb. */
void gdb_sessions_rank_killed(const struct supervised_rank *rank);
/* Call it once the inspector has been freed. */
void gdb_sessions_clear(struct supervisor *supervisor);
