#include "cli/options/choose_hosts.h"

#include "cli/options/programs.h"
#include "lib/base/words.h"
#include "lib/placement/aliases.h"
#include "lib/placement/allocation.h"
#include "lib/placement/hostfile.h"
#include "lib/placement/limits.h"
#include "lib/placement/number.h"
#include "lib/placement/rankfile.h"
#include "lib/placement/text.h"

/* Hosts that later lists choose within. */
struct scope {
    const struct hostlist *list; /* NULL: there is none */
    const char *title;           /* NULL: a list may name others too */
};

struct chooser {
    struct request *request;
    Placement *placement;
    struct segment *later; /* the program after a colon whose hosts are being chosen, or NULL */
    bool starts_daemons;
    struct allocation allocation;
    struct hostlist defaults, first_file, pool;
    struct scope allocated; /* the allocation */
    struct scope outer;     /* for a segment without a file of its own */
};

static bool inherit_host(HostSpec *host, const HostSpec *outer, const char *title, struct error *err)
{
    if (outer->max_slots && host->slots > outer->max_slots) {
        error_set(err, "%u slots are asked for on %s, but %s has only %u there", host->slots, host->name,
                  title ? title : "the default host file", outer->max_slots);
        return error_hint(err, "ask for fewer; in an allocation, --oversubscribe lifts the limit");
    }
    wire_set(&host->name, outer->name);
    if (!*host->user)
        wire_set(&host->user, outer->user);
    host->port = host->port ? host->port : outer->port;
    host->slots = host->slots ? host->slots : outer->slots;
    if (!host->max_slots || (outer->max_slots && outer->max_slots < host->max_slots))
        host->max_slots = outer->max_slots;
    host->het_group = outer->het_group;
    return true;
}

static bool explain_outsider(const HostSpec *host, struct scope scope, struct error *err)
{
    const char **names = xcalloc(scope.list->hosts.count, sizeof *names);

    for (size_t i = 0; i < scope.list->hosts.count; i++)
        names[i] = scope.list->hosts.items[i]->name;
    char *known = words_hosts(names, scope.list->hosts.count);

    error_set(err, "the host %s is not in %s", host->name, scope.title);
    error_hint(err, "choose among %s", known);
    free(known);
    free(names);
    return false;
}

/* Before a host is refused as an outsider, it is worth asking the name server whether it is this one. */
static const HostSpec *find_as_this_host(const struct hostlist *list, const char *name)
{
    const HostSpec *here = hostlist_find(list, this_host_name().text);
    struct strv names = {0};

    if (here)
        return alias_look_up((char *[]){(char *)name}, 1) == 0 ? here : NULL;
    if (!alias_leads_here(name))
        return NULL;
    VEC_EACH (host, &list->hosts)
        strv_add(&names, (*host)->name);
    size_t index = alias_look_up(names.items, names.count);

    strv_clear(&names);
    return index < list->hosts.count ? list->hosts.items[index] : NULL;
}

/* A list that only excludes hosts stands for the rest of the scope. */
static bool narrow(struct hostlist *list, struct scope scope, struct error *err)
{
    for (size_t i = 0, count = list->hosts.count; scope.list && count == 0 && i < scope.list->hosts.count;
         i++)
        if (!hostlist_add(list, scope.list->hosts.items[i], err))
            return false;
    hostlist_drop_excluded(list);
    VEC_EACH (host, &list->hosts) {
        const HostSpec *outer = scope.list ? hostlist_find(scope.list, (*host)->name) : NULL;

        if (!outer && scope.title)
            outer = find_as_this_host(scope.list, (*host)->name);
        if (outer && !inherit_host(*host, outer, scope.title, err))
            return false;
        if (!outer && scope.title)
            return explain_outsider(*host, scope, err);
    }
    if (list->hosts.count > 0)
        return true;
    error_set(err, "every host is excluded or has no slot");
    return !scope.list && error_hint(err, "name the hosts to use, or give a host file to leave some out of");
}

/* Hydra's binding=, which holds for the programs that the file serves. */
static bool apply_binding(struct chooser *chooser, const char *binding, struct error *err)
{
    const struct option *option = option_named("bind-to");

    return chooser->later ? programs_add_own_option(chooser->request, chooser->later, option, binding, err)
                          : option_apply(chooser->request, option, binding, err);
}

static bool read_files(struct chooser *chooser, char *const *paths, size_t count, struct scope scope,
                       struct hostlist *list, struct error *err)
{
    char *binding = NULL;
    bool ok = true;

    list->base = scope.list;
    list->taken = &chooser->pool;
    for (size_t i = 0; ok && i < count; i++)
        ok = hostfile_read(paths[i], list, &binding, err) &&
             (!binding || apply_binding(chooser, binding, err) || error_prefix(err, "%s: ", paths[i]));
    free(binding);
    return ok && narrow(list, scope, err);
}

/* To Open MPI, a bare name after -H is one slot. That shows only in one job whose ranks nothing else counts.
 */
static void count_bare_names(const struct chooser *chooser, const App *app, struct hostlist *list)
{
    const struct request *request = chooser->request;

    if (request->persona.dialect != DIALECT_OPEN_MPI || request->persona.pooled || app->count ||
        request->default_slots || request->command->verb > VERB_DOCTOR)
        return;
    VEC_EACH (host, &list->hosts)
        (*host)->slots += (*host)->slots == 0;
}

static bool read_lists(struct chooser *chooser, const struct segment *segment, struct scope scope,
                       struct hostlist *list, struct error *err)
{
    list->base = scope.list;
    list->taken = &chooser->pool;
    for (size_t i = 0; i < segment->host_lists.count; i++)
        if (!hostlist_parse(list, segment->host_lists.items[i], err))
            return false;
    if (!narrow(list, scope, err))
        return false;
    count_bare_names(chooser, segment->app, list);
    return true;
}

static bool add_to_pool(struct chooser *chooser, const struct hostlist *list, struct error *err)
{
    VEC_EACH (host, &list->hosts) {
        HostSpec *known = hostlist_find(&chooser->pool, (*host)->name);

        if (!known && !hostlist_add(&chooser->pool, *host, err))
            return false;
        if (!known)
            continue;
        const HostSpec *outer = chooser->outer.list ? hostlist_find(chooser->outer.list, known->name) : NULL;

        known->slots += (*host)->slots;
        if (outer && outer->slots && known->slots > outer->slots)
            known->slots = outer->slots > (*host)->slots ? outer->slots : (*host)->slots;
        if (known->max_slots && known->slots > known->max_slots)
            known->slots = known->max_slots;
    }
    return true;
}

static size_t export_list(const struct chooser *chooser, const struct hostlist *list, HostSpec ***hosts)
{
    bool each_entry =
        chooser->placement->deal == PLACEMENT__DEAL__LIST || list->entries.count == list->hosts.count;
    size_t count = hostlist_export(list, each_entry, hosts);

    for (size_t i = 0; !chooser->starts_daemons && i < count; i++)
        if (names_loopback((*hosts)[i]->name) || alias_is_second_name((*hosts)[i]->name))
            wire_set(&(*hosts)[i]->name, this_host_name().text);
    return count;
}

/* Whether placement needs more than the pool's own list: an order, or names without the count that they
 * inherit. */
static bool differs_from_pool(const struct chooser *chooser, const struct hostlist *list)
{
    if (!chooser->starts_daemons || chooser->placement->n_rank_cpus)
        return true;
    if (list->entries.count > list->hosts.count)
        return chooser->placement->deal == PLACEMENT__DEAL__LIST;
    if (chooser->placement->counts_cores)
        return false;
    for (size_t i = 0;
         list->base && chooser->request->segments.items[0].app->count && i < list->entries.count; i++)
        if (list->entries.items[i].slots == 0 && list->hosts.items[i]->slots)
            return true;
    return false;
}

static bool use_for_job(struct chooser *chooser, const struct hostlist *list, struct error *err)
{
    Placement *placement = chooser->placement;

    if (differs_from_pool(chooser, list)) {
        while (placement->n_hosts > 0)
            wire_free(placement->hosts[--placement->n_hosts]);
        free(placement->hosts);
        placement->n_hosts = export_list(chooser, list, &placement->hosts);
    }
    return add_to_pool(chooser, list, err);
}

/* A rank file, Hydra's -rankmap, or the file of --map-by seq. */
static bool use_rank_order(struct chooser *chooser, struct scope scope, struct error *err)
{
    const struct request *request = chooser->request;
    struct hostlist ranks = {.base = scope.list};
    bool ok = true;

    chooser->placement->deal = PLACEMENT__DEAL__LIST;
    chooser->placement->fixed_hosts = true;
    chooser->placement->counts_cores = false;
    if (request->extras.by_rank_file && !request->extras.file)
        return error_set(err, "--map-by rankfile needs :file=PATH");
    if (request->extras.by_rank_file)
        ok = rankfile_read(request->extras.file, &ranks, chooser->placement, err) &&
             narrow(&ranks, scope, err);
    else if (!request->rankmap)
        ok = read_files(chooser, &request->extras.file, 1, scope, &ranks, err);
    else if (!scope.list)
        ok = error_set(err, "-rankmap needs a list of hosts");
    else
        ok = rankmap_parse(request->rankmap, &ranks, err) && narrow(&ranks, scope, err);
    ok = ok && use_for_job(chooser, &ranks, err);
    hostlist_clear(&ranks);
    return ok;
}

static bool choose_for_job(struct chooser *chooser, struct error *err)
{
    const struct request *request = chooser->request;
    const struct segment *first = request->segments.items;
    struct scope scope = chooser->outer;
    struct hostlist list = {0};
    bool ok = true;

    if (first->host_lists.count > 0) {
        ok = read_lists(chooser, first, scope, &list, err);
        scope = (struct scope){&list, "the list of hosts"};
    }
    if (ok && (request->extras.file || request->extras.by_rank_file || request->rankmap))
        ok = use_rank_order(chooser, scope, err);
    else if (ok && scope.list)
        ok = use_for_job(chooser, scope.list, err);
    hostlist_clear(&list);
    return ok;
}

static bool choose_for_segment(struct chooser *chooser, struct segment *segment, struct error *err)
{
    struct scope scope = chooser->outer;
    struct hostlist file = {0}, list = {0};
    bool first = segment == chooser->request->segments.items, ok = true;

    chooser->later = first ? NULL : segment;
    if (!first && segment->host_files.count > 0) {
        ok = read_files(chooser, segment->host_files.items, segment->host_files.count, chooser->allocated,
                        &file, err);
        scope = (struct scope){&file, "the host file"};
    }
    if (ok && segment->host_lists.count > 0) {
        ok = read_lists(chooser, segment, scope, &list, err);
        scope.list = &list;
    }
    if (ok && scope.list) {
        segment->app->n_hosts = export_list(chooser, scope.list, &segment->app->hosts);
        ok = add_to_pool(chooser, scope.list, err);
    }
    hostlist_clear(&list);
    hostlist_clear(&file);
    return ok;
}

static bool names_hosts(const struct segment *segment)
{
    return segment->host_lists.count > 0 || segment->host_files.count > 0;
}

/* The first segment's hosts are the whole job's, unless another names its own. Open MPI's -H never is. */
static bool choose_for_segments(struct chooser *chooser, struct error *err)
{
    const struct request *request = chooser->request;
    size_t naming = 0, count = request->segments.count;
    bool first_lists = request->segments.items[0].host_lists.count > 0;
    bool has_others = chooser->outer.list || !chooser->starts_daemons;

    for (size_t i = 1; i < count; i++)
        naming += names_hosts(&request->segments.items[i]);
    if (naming == 0 &&
        !(count > 1 && first_lists && has_others && request->persona.dialect == DIALECT_OPEN_MPI))
        return choose_for_job(chooser, err);
    if (request->extras.file || request->rankmap)
        return error_set(err, "a rank file or -rankmap cannot be combined with hosts for single programs");
    VEC_EACH (segment, &request->segments)
        if (names_hosts(segment) && !choose_for_segment(chooser, segment, err))
            return false;
    naming += names_hosts(request->segments.items);
    return naming == count || !chooser->outer.list || add_to_pool(chooser, chooser->outer.list, err);
}

static bool open_scope(struct chooser *chooser, struct error *err)
{
    struct request *request = chooser->request;
    const struct strv *files = &request->segments.items[0].host_files;
    bool emulated = request->launcher_chosen && request->pool->launcher == LAUNCHER__LAUNCHER_LOCAL;

    if (chooser->starts_daemons && !(emulated && names_hosts(request->segments.items)) &&
        !allocation_read(&request->env, request->ignored_allocations, &chooser->allocation, err))
        return false;
    VEC_EACH (host, &chooser->allocation.hosts.hosts)
        (*host)->max_slots = chooser->placement->oversubscribe ? 0 : (*host)->max_slots;
    if (chooser->allocation.system)
        chooser->outer = chooser->allocated = (struct scope){&chooser->allocation.hosts, "the allocation"};
    if (files->count > 0) {
        if (!read_files(chooser, files->items, files->count, chooser->allocated, &chooser->first_file, err))
            return false;
        chooser->outer = (struct scope){&chooser->first_file, "the host file"};
    } else if (chooser->starts_daemons && request->default_hostfile &&
               strcmp(request->default_hostfile, "none") != 0) {
        if (!read_files(chooser, &request->default_hostfile, 1, chooser->allocated, &chooser->defaults, err))
            return false;
        chooser->outer.list = &chooser->defaults;
    }
    return true;
}

static bool read_default_slots(const struct chooser *chooser, uint32_t *slots, struct error *err)
{
    const char *text = chooser->request->default_slots;

    if (text && text_is_one_of(text, "hwthreads"))
        chooser->placement->hardware_threads = true;
    else if (text && !text_is_one_of(text, "cores") && !number_parse(text, 1, MAX_RANKS_PER_HOST, slots, err))
        return error_prefix(err, "the default number of slots: ");
    return true;
}

static bool fill_pool(struct chooser *chooser, struct error *err)
{
    struct request *request = chooser->request;
    struct host_name here = this_host_name();
    uint32_t slots = 0;

    if (!read_default_slots(chooser, &slots, err))
        return false;
    if (chooser->pool.hosts.count == 0)
        VEC_PUSH(&chooser->pool.hosts, wire_copy(&(HostSpec){WIRE(host_spec), .name = here.text}));
    VEC_EACH (host, &chooser->pool.hosts) {
        if (!(*host)->slots)
            (*host)->slots = slots;
        if (!request->extras.not_local || !alias_leads_here((*host)->name))
            WIRE_APPEND(request->pool, hosts, wire_copy(*host));
    }
    return request->pool->n_hosts > 0 || error_set(err, "no host is left once this one is left out");
}

static void apply_allocation(struct chooser *chooser)
{
    const struct allocation *allocation = &chooser->allocation;
    struct request *request = chooser->request;

    request->pool->in_allocation = true;
    wire_set(&request->pool->allocation, allocation->id);
    for (HostSpec **host = request->pool->hosts; host < request->pool->hosts + request->pool->n_hosts;
         host++) {
        const HostSpec *granted = hostlist_find(&allocation->hosts, (*host)->name);

        (*host)->granted_slots = granted ? granted->slots : 0;
    }
    if (!request->launcher_chosen && !(request->ignored_launchers & 1U << allocation->launcher))
        request->pool->launcher = allocation->launcher;
    request->cpus_per_task = allocation->cpus_per_task;
}

bool choose_hosts(struct request *request, struct error *err)
{
    enum verb verb = request->command->verb;
    bool changes_pool = verb == VERB_POOL_ADD || verb == VERB_POOL_DRAIN;
    struct chooser chooser = {.request = request,
                              .placement = request->command->job->placement,
                              .starts_daemons = verb == VERB_POOL_START ||
                                                (request->use != USE_LINE && !request->command->pool_name)};
    bool ok = open_scope(&chooser, err) && choose_for_segments(&chooser, err) &&
              (!(chooser.starts_daemons || changes_pool) || fill_pool(&chooser, err));

    if (request->extras.not_local && !chooser.starts_daemons && !changes_pool)
        request_warn(request, "NOLOCAL has no effect on a pool that is already up");
    if (ok && chooser.allocation.system)
        apply_allocation(&chooser);
    hostlist_clear(&chooser.allocation.hosts);
    free(chooser.allocation.id);
    hostlist_clear(&chooser.defaults);
    hostlist_clear(&chooser.first_file);
    hostlist_clear(&chooser.pool);
    return ok;
}
