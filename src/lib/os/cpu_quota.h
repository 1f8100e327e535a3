/* The limit on CPU time that a container may have although it sees all CPUs. */
#pragma once

#include <stdint.h>

/* How many CPUs' worth of time the cgroups of this process allow, rounded up. UINT32_MAX without a limit. */
uint32_t cpu_quota_find(void);
