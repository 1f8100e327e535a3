/* The ranks that an option names. */
#pragma once

#include "lib/wire/msg.h"

bool rank_ranges_have(RankRange *const *ranges, size_t count, uint32_t rank);
/* Whether the rank gets the launcher's standard input. */
bool rank_reads_input(const JobSpec *spec, uint32_t rank);
