/* Carries PMI between the ranks' sockets and pmi/server.h. */
#pragma once

#include "lib/base/error.h"
#include "supervisor/rank.h"

struct pmi_server *supervisor_pmi_new(struct supervisor *supervisor);
/* Takes the supervisor's end of the rank's socket. */
void supervisor_pmi_open(struct supervised_rank *rank, int fd);
/* Serves what the rank had sent. */
void supervisor_pmi_close(struct supervised_rank *rank);
/* Has MPICH's files in /dev/shm, which no setting moves, removed with the job's directories. */
void supervisor_pmi_note_files(struct supervised_world *world);
bool supervisor_pmi_join_singleton(struct supervised_rank *rank, struct error *err);
