#include "lib/placement/advice.h"

#include "lib/base/strv.h"
#include "lib/base/words.h"
#include "lib/placement/policy.h"

/* The hardware threads of the largest share, on a host whose parts are alike. 0: not bound, or not known. */
static uint32_t share_of(const Placement *placement, const HostShape *shape, uint32_t ranks)
{
    uint32_t units = policy_units(placement, shape);
    struct rank_extent bound = policy_bound(placement);

    if (placement->unbound || placement->n_os_cpus || *placement->cpu_list || units == 0)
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
    const char *of_job = env_get(spec->env_set, spec->n_env_set, "OMP_NUM_THREADS");

    of_job = of_job ? of_job : env_get(spec->env, spec->n_env, "OMP_NUM_THREADS");
    for (size_t i = 0; shape && ranks && i < spec->n_apps; i++) {
        const App *app = spec->apps[i];
        const char *own = env_get(app->env, app->n_env, "OMP_NUM_THREADS"), *asked = own ? own : of_job;
        uint32_t share =
            asked && !policy_of(spec)->n_rank_cpus ? share_of(policy_of_app(spec, i), shape, ranks) : 0;
        bool named = spec->n_apps > 1 && app->n_argv > 0;

        if (share > 0 && strtoul(asked, NULL, 10) > share)
            return xasprintf("OMP_NUM_THREADS is %.20s, but each rank%s%.80s is bound to %u CPU%s; use fewer "
                             "threads or ranks, --cpus-per-rank, or --bind-to none",
                             asked, named ? " of " : "", named ? app->argv[0] : "", share, plural(share));
    }
    return NULL;
}
