/* Learns where a rank has crashed. A preloaded library (hook/crash_hook.c) holds the dying process until its
 * stack has been taken, and the finding goes to the head with the rank's Exit. */
#pragma once

#include "lib/base/strv.h"
#include "supervisor/rank.h"

/* A supervisor's, made on demand. Its socket goes with the supervisor's directories. */
struct crashes;

void crashes_free(struct crashes *crashes);
/* For the next job, or the next try of this one. */
void crashes_reset(struct crashes *crashes);
/* Has the rank load the library, if it may run code of the user's. `env` is otherwise complete. */
void crashes_put_env(const struct supervised_rank *rank, const App *app, struct strv *env);
/* For Exit.crash of a rank that has ended; NULL if there is nothing to tell. The caller frees it. */
Crash *crashes_take(const struct supervised_rank *rank);
