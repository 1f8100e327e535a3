/* Ranks that exit with 0 too early, before they have initialized or finalized. That is a fault only if others
 * wait for them, which takes time to show. */
#pragma once

#include "head/core/state.h"

void early_exit_initialized(struct world *world, uint32_t rank);
/* The rank has left, and the job goes on. */
void early_exit_note(struct world *world, uint32_t rank);
/* The same for one that has not finalized, but whose library may do that only at exit. The exchange is told
 * once that is settled. */
void early_exit_doubt(struct world *world, uint32_t rank);
/* Others wait in a collective for a rank that has ended. Safe to call from the exchange. */
void early_exit_missed(struct world *world, uint32_t number);
/* `rank` fails. If it waited for one that has left, that one is the first cause. */
void early_exit_blame(struct world *world, uint32_t rank);
/* Looks at the world's deadlines. */
void early_exit_advance(struct world *world);
/* The rank runs the MPI `program` without the variables that lead to the job. Tells the user, once. */
void early_exit_alone(struct world *world, uint32_t rank, const char *program);
/* Whether the rank's last words are those of an MPICH that found PMI_FD closed. */
bool early_exit_lacked_socket(const struct world *world, const Exit *exit);
