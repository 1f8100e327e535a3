/* A world's layout as MPICH sees it, with the nodes numbered in the order of their first ranks. */
#pragma once

#include "lib/base/strv.h"
#include "lib/wire/msg.h"

/* MPICH 4 crashes on a longer value. */
enum {
    PMI_MAX_ATTRIBUTE = 673
};

/* The value of PMI_process_mapping, or "" if it would be too long. The caller frees it. */
char *pmi_mapping(const World *world);
/* Adds the names of MPICH's files in /dev/shm, for programs that initialize up to `inits` times. */
void pmi_mapping_shm_names(const World *world, uint32_t node, unsigned inits, struct strv *names);
/* The same for a program that started without a launcher. */
void pmi_singleton_shm_names(uint32_t pid, struct strv *names);
