/* Makes MPI programs write each line as they print it, so that it shows at once and outlasts a crash. On a
 * pipe they would keep it in a buffer. Other programs keep their pipe and their buffer.
 *
 *   a program that is linked with MPI   gets a pseudo-terminal, which works from its first line on
 *   Open MPI behind a wrapper           is told to stop buffering in MPI_Init, as MPICH does by itself
 *   Python that uses MPI or PyTorch     has a buffer of its own, and gets PYTHONUNBUFFERED
 *
 * A wrapper gets no terminal, since the other programs that it runs would find it. gfortran buffers no pipe.
 */
#pragma once

#include "lib/os/scripts.h"

struct buffering {
    bool terminal; /* as standard output */
    bool python;
    bool open_mpi_configured; /* the user's parameter file sets Open MPI's buffering */
};

/* It may block. */
struct buffering buffering_choose(const struct script_command *command, bool links_mpi, bool torch_env);
/* The text of a sitecustomize.py that keeps unbuffered Python from losing output. */
extern const char buffering_python_module[];
/* For a rank whose standard output is a pipe. Leaves what the user has set. `python_dir` holds that module,
 * or is NULL. */
void buffering_put_env(const struct buffering *buffering, const char *python_dir, struct strv *env);
