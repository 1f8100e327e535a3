#include "lib/placement/overfill.h"

#include "lib/placement/limits.h"
#include "lib/placement/policy.h"

static bool may_overfill(const JobSpec *spec, const HostSpec *host)
{
    const Placement *placement = policy_of(spec);
    bool per_host = false;

    for (size_t i = 0; i < spec->n_apps; i++)
        per_host |= policy_of_app(spec, i)->per_host || policy_of_app(spec, i)->per_part;
    return placement->oversubscribe || (per_host && !placement->no_oversubscribe && !host->slots);
}

/* Places the job as if the hosts had `extra` more slots, all of which are taken where any is. */
static enum place_result place_with(const JobSpec *spec, const struct place_host *hosts, size_t host_count,
                                    uint32_t extra, struct placed *out)
{
    struct place_host *larger = xmemdup(hosts, host_count * sizeof *hosts);
    HostSpec *specs = xcalloc(host_count, sizeof *specs);

    for (size_t i = 0; i < host_count; i++) {
        if (!may_overfill(spec, hosts[i].spec))
            continue;
        specs[i] = *hosts[i].spec;
        specs[i].slots = place_slots(&hosts[i]) + extra;
        larger[i].spec = &specs[i];
        larger[i].busy = hosts[i].busy ? specs[i].slots : 0;
    }
    enum place_result result = place_world(spec, larger, host_count, PLACE_SHARED, out, &(struct error){0});

    free(larger);
    free(specs);
    return result;
}

static bool fits_with(const JobSpec *spec, const struct place_host *hosts, size_t host_count, uint32_t extra)
{
    struct placed placed = {0};
    bool fits = place_with(spec, hosts, host_count, extra, &placed) != PLACE_NEVER;

    placed_clear(&placed);
    return fits;
}

enum place_result place_overfilling(const JobSpec *spec, const struct place_host *hosts, size_t host_count,
                                    struct placed *out)
{
    uint32_t too_few = 0, enough = MAX_RANKS_PER_HOST;

    if (!fits_with(spec, hosts, host_count, enough))
        return PLACE_NEVER;
    while (too_few + 1 < enough) {
        uint32_t extra = too_few + (enough - too_few) / 2;

        if (fits_with(spec, hosts, host_count, extra))
            enough = extra;
        else
            too_few = extra;
    }
    return place_with(spec, hosts, host_count, enough, out);
}
