/* The GPUs that a host's ranks may use. */
#pragma once

#include "lib/base/strv.h"
#include "lib/placement/topology.h"

struct gpu {
    char *id;            /* as `variable` lists it */
    hwloc_bitmap_t near; /* the processors closest to it; NULL if that is not known */
};

struct gpus {
    VEC(struct gpu) list;
    const char *variable;    /* the one that makes GPUs of this make visible */
    struct strv inner_lists; /* the names of other variables that are set, and count within that one */
    const char *bus_order;   /* if the ids are tutti's own, the entry that tells the runtime so; else NULL */
};

/* Fills a zeroed list with those that `env` makes visible, or else all that the user may open. */
bool gpus_find(const struct strv *env, struct gpus *gpus, struct error *err);
void gpus_clear(struct gpus *gpus);
/* Removes those that gpus_export() gave a rank in `env`. */
void gpus_drop(struct gpus *gpus, const struct strv *env);
/* Adds the variables that show a rank `count` GPUs from `first` on. */
void gpus_export(const struct gpus *gpus, size_t first, size_t count, struct strv *env);

/* These do no I/O. A listing is the NAME=VALUE entry of `env` that makes GPUs visible. */
const char *gpus_listing(char *const *env, size_t size, const char *otherwise);
uint32_t gpus_count(const char *listing);
/* Whether two listings may have a GPU in common. NULL stands for a host's own. */
bool gpus_overlap(const char *a, const char *b);
