/* Prints where a job's ranks go. */
#pragma once

#include <stdio.h>

#include "cli/options/command.h"
#include "lib/placement/place.h"

/* A rank's processors are shown where
 * the topology is known here: on this host, on emulated ones, and wherever hwloc's variables describe one.
 * Call it before the process has threads, or while a topology from topology_load() lives. */
bool map_print(const struct command *command, const struct place_host *hosts, size_t count, FILE *to,
               struct error *err);
