/* The words of --map-by, --rank-by, --bind-to and -membind, in Open MPI's forms and Hydra's. */
#pragma once

#include "lib/base/error.h"
#include "lib/wire/msg.h"

/* What --map-by can say that is about the list of hosts. The caller frees `file`. */
struct map_extras {
    char *file;
    bool by_rank_file, not_local;
};

/* Each replaces what an earlier call of the same function chose; qualifiers, GPUs and a rank file stay. */
bool policy_map_by(const char *text, Placement *placement, struct map_extras *extras, struct error *err);
bool policy_rank_by(const char *text, Placement *placement, struct error *err);
bool policy_bind_to(const char *text, Placement *placement, struct error *err);
bool policy_membind(const char *text, Placement *placement, struct error *err);
bool policy_cpu_list(const char *text, Placement *placement, struct error *err);

/* The default one if the job has none. */
const Placement *policy_of(const JobSpec *spec);
/* That of one of the job's programs: its own, or else the job's. */
const Placement *policy_of_app(const JobSpec *spec, size_t app);
/* Whether any program has a placement of its own. */
bool policy_is_mixed(const JobSpec *spec);
/* The most GPUs that a rank of any program gets. */
uint32_t policy_most_gpus(const JobSpec *spec);
/* The largest count per host that any program asks for, or 0. Several programs under ppr count as 1. */
uint32_t policy_most_per_host(const JobSpec *spec);
/* Starts a program's placement from the job's, less what `own` replaces. `own` holds only what the program
 * itself asks for, which the caller then applies to the result. The caller frees it. */
Placement *policy_inherit(const Placement *job, const Placement *own);
/* What counts as a processor: a core, or a hardware thread. */
Level policy_unit(const Placement *placement);
/* How many of those a host has. */
uint32_t policy_units(const Placement *placement, const HostShape *shape);

/* So many adjacent parts of one level. */
struct rank_extent {
    Level level;
    uint32_t width;
};

struct rank_extent policy_mapped(const Placement *placement);
/* What a rank is bound to, PE=N aside: that of --bind-to, or else the one that it is mapped to. */
struct rank_extent policy_bound(const Placement *placement);
/* How many adjacent processors each rank asks for, by PE=N or a binding to cores or threads. 0: it does not
 * say. */
uint32_t policy_width(const Placement *placement);
/* "socket", "core" */
const char *level_name(Level level);
