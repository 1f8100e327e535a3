/* The head's part in tuning MPI libraries (hook/tuning_rules.h): one decision for all hosts of a try. */
#pragma once

#include "head/core/world.h"

/* What a world that is about to start is told. */
Tuning tuning_decide(struct world *world);
