/* The words of --map-by, --rank-by, --bind-to and -membind, in Open MPI's forms and Hydra's. */
#pragma once

#include "base/error.h"
#include "wire/msg.h"

/* What --map-by can say that is about the list of hosts. The caller frees `file`. */
struct map_extras {
    char *file;
    bool by_rank_file, not_local;
};

/* Each replaces what an earlier call of the same function chose; qualifiers add up. */
bool policy_map_by(const char *text, Placement *placement, struct map_extras *extras, struct error *err);
bool policy_rank_by(const char *text, Placement *placement, struct error *err);
bool policy_bind_to(const char *text, Placement *placement, struct error *err);
bool policy_membind(const char *text, Placement *placement, struct error *err);
bool policy_cpu_list(const char *text, Placement *placement, struct error *err);

/* Whether a processor is a hardware thread and not a core. */
bool policy_counts_threads(const Placement *placement);
/* "socket", "core" */
const char *level_name(Level level);
