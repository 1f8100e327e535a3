/* Carries PMI between the ranks' sockets and pmi/server.h. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "supervisor/rank.h"

struct pmi_server *supervisor_pmi_new(struct supervisor *supervisor);
/* Makes the rank's socket, or with JobSpec.pmi_port its port. `*fd` is for the rank to inherit. False, with
 * errno, on failure. */
bool supervisor_pmi_open(struct supervised_rank *rank, int *fd);
/* Adds the variables that lead the rank there, and Hydra's others. */
void supervisor_pmi_put_env(const struct supervised_rank *rank, struct strv *env);
/* Serves what the rank had sent. */
void supervisor_pmi_close(struct supervised_rank *rank);
/* Has MPICH's files in /dev/shm, which no setting moves, removed with the job's directories. */
void supervisor_pmi_note_files(struct supervised_world *world);
bool supervisor_pmi_join_singleton(struct supervised_rank *rank, struct error *err);
