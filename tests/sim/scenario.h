/* Chooses hosts, jobs, programs and faults. */
#pragma once

#include "model.h"

/* Each prepares `sim` and starts its launcher. */
void scenario_random(struct sim *sim, uint64_t seed, bool tracing);
/* One job that starts, fences and ends, with one rank on each host and no fault. */
void scenario_scale(struct sim *sim, uint32_t hosts);

/* The machine behind a name, when the head asks for it. */
struct host *scenario_add_host(struct sim *sim, const HostSpec *spec);
