/* Leftovers are the processes that a job's ranks have left running. Once the job's last rank has ended, on
 * any host, they get time to finish, then SIGTERM, then SIGKILL. docs/internals/rules.md has the rules. */
#pragma once

#include "lib/base/idset.h"
#include "lib/wire/msg.h"

struct supervisor;
struct leftovers;

struct leftovers *leftovers_new(struct supervisor *supervisor);
void leftovers_free(struct leftovers *leftovers);
/* For the next job, or the next try of this one. */
void leftovers_reset(struct leftovers *leftovers);

/* Call it before the state machine hears of the rank's end. */
void leftovers_rank_ended(struct leftovers *leftovers, bool by_itself);
void leftovers_orphan_reaped(struct leftovers *leftovers);
void leftovers_linger(struct leftovers *leftovers, const Linger *linger);
/* Pauses the processes that no signal to a rank reaches, or continues them. */
void leftovers_set_paused(struct leftovers *leftovers, bool paused);
/* Kills them now, helpers last, and waits for them. Daemons that are used from outside the job are spared. */
void leftovers_kill(struct leftovers *leftovers);
