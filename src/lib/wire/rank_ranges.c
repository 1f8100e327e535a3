#include "lib/wire/rank_ranges.h"

bool rank_ranges_have(RankRange *const *ranges, size_t count, uint32_t rank)
{
    for (size_t i = 0; i < count; i++)
        if (ranges[i]->first <= rank && rank <= ranges[i]->last)
            return true;
    return false;
}

bool rank_reads_input(const JobSpec *spec, uint32_t rank)
{
    return spec->stdin_rank >= 0 && ((uint32_t)spec->stdin_rank == rank ||
                                     rank_ranges_have(spec->stdin_ranks, spec->n_stdin_ranks, rank));
}
