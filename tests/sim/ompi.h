/* Stands in for libpmix and src/supervisor/pmix, which need threads and sockets: it sends the head what they
 * would. */
#pragma once

#include "daemon.h"

/* Each step ends with program_answer(). */
void ompi_step(struct rank *rank, enum step step);
void ompi_abort(struct rank *rank);
void ompi_rank_ended(struct rank *rank);
void ompi_receive(struct daemon *daemon, const Msg *msg);
/* Is given every message, and agrees with the head on a libpmix as a supervisor does. */
void ompi_choose_library(struct daemon *daemon, const Msg *msg);
