/* Whether this host has devices that MPI libraries have special transports for. */
#pragma once

#include "hook/tuning_rules.h"

/* Returns bits of enum hardware. It looks below $TUTTI_HARDWARE_ROOT, if that is set, in place of "/". */
unsigned hardware_find(void);
