/* The hosts that a batch system has granted, from its variables and files. */
#pragma once

#include "lib/placement/hostlist.h"

struct allocation {
    const char *system; /* its name; NULL outside an allocation */
    char *id;           /* differs between all allocations */
    Launcher launcher;
    struct hostlist hosts;
    uint32_t cpus_per_task; /* 0: not stated */
};

/* Fills a zeroed allocation. `ignored` has the bit 1 << Launcher for each system to pass over. The caller
 * clears `hosts` and frees `id`. */
bool allocation_read(const struct strv *env, unsigned ignored, struct allocation *allocation,
                     struct error *err);
