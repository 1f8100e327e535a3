/* The environment that ranks get, but for what PMI and PMIx add. No I/O. */
#pragma once

#include "lib/base/strv.h"
#include "lib/wire/msg.h"

/* How the entry ends that tutti puts first in PYTHONPATH; see supervisor/buffering.h. */
#define ENV_PYTHON_DIR "/tutti-python"

struct env_host {
    const char *name;
    uint32_t node;
    const struct strv *own; /* the node's environment */
    struct strv of_step;    /* what Slurm's step has added to that, or changed */
    bool forked;            /* from the launcher, so that nothing of the launcher's is out of place here */
    bool logged_in;         /* `own` is what a login on this host sets */
    uint32_t uid;
    bool in_allocation;
    char *temp_dir; /* of an emulated host; else NULL */
};

/* A world's ranks on this host. */
struct env_world {
    const Start *start;
    size_t count;
    const uint32_t *ranks;
    const uint32_t *slots;
    const char *dir;       /* the job's temporary one */
    const char *preloaded; /* where its preloaded files are; NULL if it has none */
};

/* Fills the empty `env` with what all of a world's ranks on this host share. */
void env_for_world(const struct env_host *host, const struct env_world *world, struct strv *env);
/* Adds those of the world's rank at `index`. */
void env_for_rank(const struct env_world *world, size_t index, struct strv *env);
/* Adds those that Open MPI's launchers give that rank. */
void env_for_open_mpi(const struct env_host *host, const struct env_world *here, size_t index,
                      const char *directory, struct strv *env);
/* What a job's ranks would inherit on this host, before tutti adds its own. */
void env_inherit(const struct env_host *host, const JobSpec *spec, struct strv *env);
