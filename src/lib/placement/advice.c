#include "lib/placement/advice.h"

#include "lib/base/strv.h"
#include "lib/base/words.h"
#include "lib/placement/policy.h"

/* The hardware threads of the largest share, on a host whose parts are alike. 0: not bound, or not known. */
static uint32_t share_of(const Placement *placement, const HostShape *shape, uint32_t ranks)
{
    uint32_t units = policy_units(placement, shape);
    struct rank_extent bound = policy_bound(placement);

    if (placement->unbound || placement->n_rank_cpus || placement->n_os_cpus || *placement->cpu_list ||
        units == 0)
        return 0;
    if (placement->cpus_per_rank)
        return placement->cpus_per_rank * (shape->cpus / units);
    if (!placement->bind && ranks > units)
        return 0;
    if (!placement->bind && bound.level <= LEVEL__MACHINE)
        return (units + ranks - 1) / ranks * (shape->cpus / units);
    uint32_t parts = (size_t)bound.level < shape->n_parts ? shape->parts[bound.level] : 0;

    return parts ? shape->cpus / parts * bound.width : 0;
}

char *advise_on_threads(const JobSpec *spec, const HostShape *shape, uint32_t ranks)
{
    const char *asked = env_get(spec->env_set, spec->n_env_set, "OMP_NUM_THREADS");

    asked = asked ? asked : env_get(spec->env, spec->n_env, "OMP_NUM_THREADS");
    uint32_t share = asked && shape && ranks ? share_of(policy_of(spec), shape, ranks) : 0;

    if (share == 0 || strtoul(asked, NULL, 10) <= share)
        return NULL;
    return xasprintf(
        "OMP_NUM_THREADS is %.20s, but each rank is bound to %u CPU%s; use fewer threads or ranks, "
        "--cpus-per-rank, or --bind-to none",
        asked, share, plural(share));
}
