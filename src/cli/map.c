#include "cli/map.h"

#include <jansson.h>

#include "cli/commands.h"
#include "cli/query_hosts.h"
#include "client/diagnostics.h"
#include "lib/base/words.h"
#include "lib/placement/aliases.h"
#include "lib/placement/bind.h"
#include "lib/placement/names.h"

struct map_view {
    const struct command *command;
    hwloc_topology_t topology;
    const struct place_host *hosts;
    size_t host_count;
    bool *known; /* for each host, whether it has `topology` */
    struct placed placed;
    uint32_t *by_host;        /* the ranks, host by host */
    uint32_t *first;          /* for each host and one more, where its ranks begin in `by_host` */
    struct binding *bindings; /* in the order of `by_host` */
};

static bool topology_is_known(const struct command *command, const HostSpec *host)
{
    return topology_is_described() || alias_leads_here(host->name) ||
           (command->pool && command->pool->launcher == LAUNCHER__LAUNCHER_LOCAL);
}

static void sort_by_host(struct map_view *view)
{
    uint32_t *next = xcalloc(view->host_count, sizeof *next);

    view->first = xcalloc(view->host_count + 1, sizeof *view->first);
    view->by_host = xcalloc(view->placed.size, sizeof *view->by_host);
    for (uint32_t rank = 0; rank < view->placed.size; rank++)
        view->first[view->placed.host_of[rank] + 1]++;
    for (size_t host = 0; host < view->host_count; host++) {
        next[host] = view->first[host];
        view->first[host + 1] += view->first[host];
    }
    for (uint32_t rank = 0; rank < view->placed.size; rank++)
        view->by_host[next[view->placed.host_of[rank]]++] = rank;
    free(next);
}

static bool bind_hosts(struct map_view *view, struct error *err)
{
    const JobSpec *job = view->command->job;
    uint32_t *app_of = xcalloc(view->placed.size, sizeof *app_of),
             *apps = xcalloc(view->placed.size, sizeof *apps);
    struct strv env = {0};
    bool ok = true, oversubscribed;

    for (uint32_t app = 0, rank = 0; app < job->n_apps; app++)
        for (uint32_t i = 0; i < view->placed.app_sizes[app]; i++)
            app_of[rank++] = app;
    for (uint32_t i = 0; i < view->placed.size; i++)
        apps[i] = app_of[view->by_host[i]];
    strv_extend(&env, job->env, job->n_env);
    strv_extend(&env, job->env_set, job->n_env_set);
    view->bindings = xcalloc(view->placed.size, sizeof *view->bindings);
    for (size_t host = 0; ok && host < view->host_count; host++) {
        uint32_t first = view->first[host];
        struct bind_request request = {.spec = job,
                                       .count = view->first[host + 1] - first,
                                       .ranks = view->by_host + first,
                                       .apps = apps + first,
                                       .env = &env};

        if (request.count > 0 && view->known[host])
            ok = bind_ranks(view->topology, &request, view->bindings + first, &oversubscribed, err) ||
                 error_prefix(err, "on %s: ", view->hosts[host].spec->name);
    }
    strv_clear(&env);
    free(apps);
    free(app_of);
    return ok;
}

/* A rank that is not bound may use all of its host's. The caller frees it. */
static char *cpus_of(const struct map_view *view, const struct binding *binding)
{
    return cpus_format(binding->cpus ? binding->cpus : hwloc_topology_get_topology_cpuset(view->topology));
}

static void print_json(const struct map_view *view, FILE *to)
{
    uint32_t *next = xmemdup(view->first, view->host_count * sizeof *next);

    fputs("{\"ranks\": [", to);
    for (uint32_t rank = 0; rank < view->placed.size; rank++) {
        uint32_t host = view->placed.host_of[rank];
        const HostSpec *spec = view->hosts[host].spec;
        const struct binding *binding = &view->bindings[next[host]++];
        char *cpus = view->known[host] ? cpus_of(view, binding) : NULL;
        json_t *row = json_pack("{s:i, s:s?, s:s?, s:o, s:s*}", "rank", (int)rank, "host", spec->name, "cpus",
                                cpus, "bound", cpus ? json_boolean(binding->cpus) : json_null(), "gpus",
                                binding->env.count ? strchr(binding->env.items[0], '=') + 1 : NULL);

        fputs(rank ? ",\n  " : "\n  ", to);
        json_dumpf(row, to, 0);
        json_decref(row);
        free(cpus);
    }
    fputs("\n]}\n", to);
    free(next);
}

static void print_drawn_ranks(const struct map_view *view, uint32_t first, uint32_t end, FILE *to)
{
    int width = snprintf(NULL, 0, "%u", view->placed.size - 1);

    for (uint32_t i = first; i < end; i++) {
        const struct binding *binding = &view->bindings[i];
        char *cpus = cpus_of(view, binding);
        char *drawing =
            binding_draw(view->topology,
                         binding->cpus ? binding->cpus : hwloc_topology_get_topology_cpuset(view->topology));

        fprintf(to, "  rank %*u  %s  %s%s%s\n", width, view->by_host[i], drawing,
                binding->cpus ? cpus : "not bound", binding->env.count ? "  " : "",
                binding->env.count ? binding->env.items[0] : "");
        free(drawing);
        free(cpus);
    }
}

static void print_text(const struct map_view *view, FILE *to)
{
    for (size_t host = 0; host < view->host_count; host++) {
        const struct place_host *place = &view->hosts[host];
        uint32_t first = view->first[host], end = view->first[host + 1];
        struct idset ranks = {0};

        for (uint32_t i = first; i < end; i++)
            idset_add(&ranks, view->by_host[i]);
        char *list = idset_format(&ranks);

        fprintf(to, "%s: %s%s", place->spec->name,
                end == first       ? "no rank"
                : end - first == 1 ? "rank "
                                   : "ranks ",
                list);
        if (place->spec->slots || place->shape)
            fprintf(to, " (%u slot%s)", place_slots(place), plural(place_slots(place)));
        fputs("\n", to);
        if (view->known[host])
            print_drawn_ranks(view, first, end, to);
        free(list);
        idset_clear(&ranks);
    }
}

static bool print_view(struct map_view *view, FILE *to, struct error *err)
{
    if (place_world(view->command->job, view->hosts, view->host_count, PLACE_ALONE, &view->placed, err) !=
        PLACE_DONE)
        return false;
    sort_by_host(view);
    view->known = xcalloc(view->host_count, sizeof *view->known);
    for (size_t host = 0; host < view->host_count; host++)
        view->known[host] = topology_is_known(view->command, view->hosts[host].spec);
    bool ok = bind_hosts(view, err);

    if (ok && view->command->json)
        print_json(view, to);
    else if (ok)
        print_text(view, to);
    for (size_t host = 0; host < view->host_count; host++) /* the others' pages stay untouched */
        for (uint32_t i = view->first[host]; view->known[host] && i < view->first[host + 1]; i++)
            binding_clear(&view->bindings[i]);
    free(view->known);
    free(view->bindings);
    free(view->by_host);
    free(view->first);
    placed_clear(&view->placed);
    return ok;
}

/* The hosts of the pool that are not spares. `queried` has a shape or NULL for each, or is NULL. */
static bool print_for_pool(struct map_view *view, HostShape *const *queried, FILE *to, struct error *err)
{
    const PoolSpec *pool = view->command->pool;
    struct place_host *hosts = xcalloc(pool->n_hosts, sizeof *hosts);
    HostShape *here = topology_shape(view->topology);

    view->hosts = hosts;
    view->host_count = pool->n_hosts - view->command->job->spares;
    for (size_t i = 0; i < view->host_count; i++) {
        hosts[i].spec = pool->hosts[i];
        hosts[i].shape = topology_is_known(view->command, pool->hosts[i]) ? here
                         : queried                                        ? queried[i]
                                                                          : NULL;
    }
    bool ok = print_view(view, to, err);

    wire_free(here);
    free(hosts);
    return ok;
}

static bool print_map(struct map_view view, HostShape *const *queried, FILE *to, struct error *err)
{
    view.topology = topology_load(err);
    if (!view.topology)
        return false;
    bool ok = view.hosts ? print_view(&view, to, err) : print_for_pool(&view, queried, to, err);

    hwloc_topology_destroy(view.topology);
    return ok;
}

bool map_print(const struct command *command, const struct place_host *hosts, size_t count, FILE *to,
               struct error *err)
{
    return print_map((struct map_view){.command = command, .hosts = hosts, .host_count = count}, NULL, to,
                     err);
}

/* Asks only the hosts whose processors decide the map and are not known here. */
static bool query_hosts_unknown(const struct command *command, HostShape **shapes, struct error *err)
{
    PoolSpec unknown = *command->pool;
    size_t count = unknown.n_hosts - command->job->spares;
    HostShape **found = xcalloc(count, sizeof(HostShape *));

    unknown.hosts = xcalloc(count, sizeof(HostSpec *));
    unknown.n_hosts = 0;
    for (size_t i = 0; i < count; i++)
        if (place_needs_shape(command->job, command->pool->hosts[i]) &&
            !topology_is_known(command, command->pool->hosts[i]))
            unknown.hosts[unknown.n_hosts++] = command->pool->hosts[i];
    bool ok = unknown.n_hosts == 0 || query_hosts_shapes(&unknown, found, err);

    for (size_t i = 0, k = 0; k < unknown.n_hosts; i++)
        if (command->pool->hosts[i] == unknown.hosts[k])
            shapes[i] = found[k++];
    free(unknown.hosts);
    free(found);
    return ok;
}

int verb_map(struct command *command)
{
    HostShape **shapes = xcalloc(command->pool->n_hosts, sizeof(HostShape *));
    struct error err = {0};
    int status = 0;

    if (!query_hosts_unknown(command, shapes, &err))
        status = say_error(&err, STATUS_TUTTI);
    else if (!print_map((struct map_view){.command = command}, shapes, stdout, &err))
        status = say_error(&err, STATUS_USAGE);
    for (size_t i = 0; i < command->pool->n_hosts; i++)
        wire_free(shapes[i]);
    free(shapes);
    return status;
}
