#include "cli/options/programs.h"

#include "cli/options/compat/foreign_options.h"
#include "cli/options/compat/intel.h"
#include "cli/options/environment.h"
#include "cli/options/handlers.h"

/* The option that does the work of this one. */
static const struct option *meaning_of(const struct option *option)
{
    while (option->effect == EFFECT_MEANS)
        option = option_named(option->means);
    return option->call == set_host_limit ? option_named("ppn") : option;
}

/* Oversubscription is left out: it is about the hosts, which the programs share. */
static bool places_ranks(const struct option *option)
{
    static option_fn *const calls[] = {set_map_by,  set_rank_by, set_bind_to, set_cpu_list,
                                       set_membind, set_gpus,    set_cpu_bind};

    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (option->call == calls[i])
            return true;
    return option->holder == IN_PLACEMENT && option->offset != offsetof(Placement, oversubscribe) &&
           option->offset != offsetof(Placement, no_oversubscribe);
}

/* The job's placement and the options that made it, while a program's stand in their place. */
struct set_aside {
    Placement *placement;
    struct map given;
};

static struct set_aside enter_program(struct request *request, Placement *placement)
{
    struct set_aside job = {request->command->job->placement, request->given};

    request->command->job->placement = placement;
    request->given = (struct map){0};
    return job;
}

static void leave_program(struct request *request, struct set_aside job)
{
    map_clear(&request->given, free);
    request->given = job.given;
    request->command->job->placement = job.placement;
}

/* The option is tried now, so that a mistake is reported with its line. It is applied in earnest once the
 * job's placement, which it changes, is known. */
bool programs_add_own_option(struct request *request, struct segment *segment, const struct option *option,
                             const char *value, struct error *err)
{
    char *file = request->extras.file ? xstrdup(request->extras.file) : NULL;

    if (!segment->app->placement)
        segment->app->placement = wire_new(&placement__descriptor);
    VEC_PUSH(&segment->own, (struct own_option){option, xstrdup(value)});
    struct set_aside job = enter_program(request, segment->app->placement);
    bool ok = option_apply(request, option, value, err);

    leave_program(request, job);
    job.placement->oversubscribe |= segment->app->placement->oversubscribe;
    job.placement->no_oversubscribe |= segment->app->placement->no_oversubscribe;
    if (ok && file && strcmp(file, request->extras.file) != 0)
        ok = option_conflict(file, request->extras.file, err);
    free(file);
    return ok;
}

/* --prefix for one program. */
static bool prefix_program(struct request *request, const char *dir, struct error *err)
{
    return (request->prefix && strcmp(request->prefix, dir) == 0) ||
           (option_apply_as(request, "prepend-env", "PATH[:]=%/bin", dir, err) &&
            option_apply_as(request, "prepend-env", "LD_LIBRARY_PATH[:]=%/lib", dir, err));
}

/* Refuses `entry`, which is NAME=VALUE, if `list` has another value for NAME. */
static bool check_same_value(const struct strv *list, const char *entry, struct error *err)
{
    char *name = xstrndup(entry, strcspn(entry, "="));
    const char *before = env_get(list->items, list->count, name), *value = strchr(entry, '=');
    bool ok = !before || !value || strcmp(before, value + 1) == 0 ||
              option_conflict(before, value + 1, err) || error_prefix(err, "%s: ", name);

    free(name);
    return ok;
}

/* For what would change the other programs, and has an equal for one program. It may only be repeated. */
static bool check_repeated(const struct strv *list, const char *value, const char *instead, struct error *err)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], value) == 0)
            return true;
    error_set(err, "'%.80s' would change every program of the job", value);
    return error_hint(err, "give it before the first program; for one program, use %s", instead);
}

/* The options that may be given many times keep their values in lists, where option_apply() sees no conflict.
 */
static bool check_lists(const struct request *request, const struct option *option, const char *value,
                        struct error *err)
{
    bool parameter = option == option_named("mca") || option == option_named("prtemca");

    if (option->call == export_to_job)
        return check_same_value(&request->env_set, value, err);
    if (option->call == set_rank_file && request->extras.file && strcmp(request->extras.file, value) != 0)
        return option_conflict(request->extras.file, value, err);
    if (option == option_named("tune"))
        return check_repeated(&request->tune_files, value, "--mca and -x", err);
    if (parameter && (starts_with(value, "rmaps") || starts_with(value, "hwloc_")) &&
        !strstr(value, "oversubscribe=") && !strstr(value, "report_bindings="))
        return check_repeated(&request->parameters, value, "--map-by, --rank-by and --bind-to", err);
    return !parameter || check_same_value(&request->parameters, value, err);
}

static bool apply_after_colon(struct request *request, const struct option *option, const char *value,
                              struct error *err)
{
    if (option->call == export_variables)
        return for_each_item(request, value, ";", export_variable, err);
    if (option == option_named("prefix") && *value)
        return prefix_program(request, value, err);
    const JobSpec *job = request->command->job;
    bool recoverable = job->recoverable, keep_going = job->keep_going;
    char *const *files = request->command->output.files, *file = files[0] ? xstrdup(files[0]) : NULL;

    request->after_colon = true;
    bool ok = check_lists(request, option, value, err) && option_apply(request, option, value, err);

    request->after_colon = false;
    if (ok && (recoverable > job->recoverable || keep_going > job->keep_going)) /* by --runtime-options */
        ok = option_conflict("on", "off", err);
    if (ok && file && files[0] && strcmp(file, files[0]) != 0) /* by --output */
        ok = option_conflict(file, files[0], err);
    free(file);
    return ok;
}

bool programs_apply_option(struct request *request, const struct option *option, const char *value,
                           struct error *err)
{
    const Placement *job = request->command->job->placement;
    const struct option *meaning = meaning_of(option);
    bool later = request->segments.count > 1, agreed = !(job->oversubscribe && job->no_oversubscribe);
    /* The first line of an app file cannot take back what the lines and options before it gave all programs.
     */
    bool own =
        places_ranks(meaning) && (later || (request->in_app_file && option_was_given(request, meaning)));

    if (!own && !later)
        return option_apply(request, option, value, err);
    if (!(own ? programs_add_own_option(request, request_segment(request), option, value, err)
              : apply_after_colon(request, option, value, err)))
        return false;
    return !(agreed && job->oversubscribe && job->no_oversubscribe) ||
           option_conflict("oversubscribe", "nooversubscribe", err);
}

/* Takes from a copy of the job's placement what the dialect has filled in, and the qualifiers of a --map-by
 * that the program replaces. */
static void forget_replaced(const struct request *request, const Placement *own, Placement *placement)
{
    const char *map_by = own->map || own->deal ? option_value(request, option_named("map-by")) : NULL;

    if (placement->rank_by == LEVEL__THREAD && !placement->order)
        placement->rank_by = LEVEL__UNSET;
    if (request->persona.dialect == DIALECT_HYDRA && !option_was_given(request, option_named("bind-to")))
        placement->unbound = false;
    if (map_by && strcasestr(map_by, "pe="))
        placement->cpus_per_rank = 0;
    if (map_by && strcasestr(map_by, "pe-list="))
        wire_set(&placement->cpu_list, "");
    if (map_by && strcasestr(map_by, "hwtcpus"))
        placement->hardware_threads = false;
    if (map_by && strcasestr(map_by, "gpu"))
        placement->near_gpus = false;
}

static bool resolve_program(struct request *request, struct segment *segment, struct error *err)
{
    Placement *own = segment->app->placement;
    Placement *placement = segment->app->placement = policy_inherit(request->command->job->placement, own);
    bool bound = option_was_given(request, option_named("bind-to")), ok = true;

    forget_replaced(request, own, placement);
    wire_free(own);
    struct set_aside job = enter_program(request, placement);

    if (bound)
        option_claim(request, option_named("bind-to"));
    VEC_EACH (typed, &segment->own)
        ok = ok && option_apply(request, typed->option, typed->value, err);
    apply_dialect_defaults(request);
    leave_program(request, job);
    if (ok && placement->fixed_hosts && placement->own_count)
        return error_set(err,
                         "a rank file or -rankmap cannot be combined with a count per host for one program");
    return ok;
}

/* Slurm's CPUs for each task stand in for PE=N, and vouch for one that is no larger. */
static void grant_cpus(struct request *request, Placement *placement)
{
    uint32_t granted = request->cpus_per_task;

    if (!request->pool->in_allocation)
        return;
    request->pool->counts_gpus |= placement->gpus_per_rank > 0;
    if (granted > 1 && !placement->cpus_per_rank && !placement->bind && placement->map <= LEVEL__MACHINE &&
        !placement->gpus_per_rank && !*placement->cpu_list)
        placement->cpus_per_rank = granted;
    placement->cpus_granted = placement->cpus_per_rank && placement->cpus_per_rank <= granted;
}

bool programs_resolve(struct request *request, struct error *err)
{
    VEC_EACH (segment, &request->segments) {
        if (!segment->app->placement)
            continue;
        if (!resolve_program(request, segment, err))
            return false;
        grant_cpus(request, segment->app->placement);
    }
    grant_cpus(request, request->command->job->placement);
    return true;
}

bool programs_use_gpus(const struct request *request)
{
    VEC_EACH (segment, &request->segments) {
        const Placement *placement =
            segment->app->placement ? segment->app->placement : request->command->job->placement;

        if (placement->gpus_per_rank || placement->near_gpus)
            return true;
    }
    return false;
}
