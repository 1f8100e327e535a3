#include "cli/options/handlers.h"

#include <signal.h>
#include <unistd.h>

#include "lib/base/words.h"
#include "lib/os/program.h"
#include "lib/placement/limits.h"
#include "lib/placement/number.h"
#include "lib/placement/text.h"

enum {
    MAX_NAME = 64,
    JOB_ID_DIGITS = 8,
};

static Placement *placement_of(struct request *request)
{
    return request->command->job->placement;
}

bool for_each_item(struct request *request, const char *list, const char *separators, option_fn *each,
                   struct error *err)
{
    struct strv items = {0};
    bool ok = true;

    strv_split(&items, list, separators);
    for (size_t i = 0; ok && i < items.count; i++)
        ok = each(request, items.items[i], err);
    strv_clear(&items);
    return ok;
}

/* RADICAL-Pilot writes "-host a,a -n 2 -host b -n 1" for three ranks. */
bool set_count(struct request *request, const char *value, struct error *err)
{
    struct segment *segment = request_segment(request);
    uint32_t before = segment->app->count;

    if (!number_parse(value, 0, MAX_RANKS, &segment->app->count, err))
        return false;
    if (segment->lists_counted > 0 && segment->host_lists.count > segment->lists_counted)
        segment->app->count += before;
    else if (before && before != segment->app->count)
        request_warn(request, "-n is given twice: %u holds, not %u", segment->app->count, before);
    segment->lists_counted = segment->host_lists.count;
    return segment->app->count <= MAX_RANKS || error_set(err, "the sum is past the limit of %d", MAX_RANKS);
}

bool set_host_limit(struct request *request, const char *value, struct error *err)
{
    placement_of(request)->per_host_is_limit = true;
    return option_apply_as(request, "ppn", "%", value, err);
}

bool set_map_by(struct request *request, const char *value, struct error *err)
{
    return policy_map_by(value, placement_of(request), &request->extras, err);
}

bool set_rank_by(struct request *request, const char *value, struct error *err)
{
    return policy_rank_by(value, placement_of(request), err);
}

bool set_bind_to(struct request *request, const char *value, struct error *err)
{
    return policy_bind_to(value, placement_of(request), err);
}

bool set_membind(struct request *request, const char *value, struct error *err)
{
    return policy_membind(value, placement_of(request), err);
}

bool set_cpu_list(struct request *request, const char *value, struct error *err)
{
    return policy_cpu_list(value, placement_of(request), err);
}

bool set_gpus(struct request *request, const char *value, struct error *err)
{
    return text_is_one_of(value, "auto") ||
           number_parse(value, 0, MAX_CPU_NUMBER, &placement_of(request)->gpus_per_rank, err);
}

bool set_rank_file(struct request *request, const char *value, struct error *err)
{
    wire_set(&request->extras.file, value);
    request->extras.by_rank_file = true;
    return true;
}

bool set_universe_size(struct request *request, const char *value, struct error *err)
{
    return text_is_one_of(value, "system|infinite") ||
           number_parse(value, 1, MAX_RANKS, &request->command->job->universe_size, err);
}

bool read_rank_ranges(const char *text, RankRange ***ranges, size_t *count, struct error *err)
{
    struct number_list list = {0};
    bool all = text_is_one_of(text, "all"), ok = all || number_list_parse(text, MAX_RANKS - 1, &list, err);

    if (all)
        VEC_PUSH(&list.ranges, (struct idrange){0, MAX_RANKS - 1});
    VEC_EACH (range, &list.ranges) {
        *ranges = wire_grow(*ranges, *count, sizeof(RankRange *));
        (*ranges)[(*count)++] =
            wire_copy(&(RankRange){WIRE(rank_range), .first = range->first, .last = range->last});
    }
    VEC_CLEAR(&list.ranges);
    return ok;
}

bool set_stdin(struct request *request, const char *value, struct error *err)
{
    JobSpec *job = request->command->job;

    while (job->n_stdin_ranks > 0)
        wire_free(job->stdin_ranks[--job->n_stdin_ranks]);
    job->stdin_rank = -1;
    if (text_is_one_of(value, "none"))
        return true;
    if (!read_rank_ranges(value, &job->stdin_ranks, &job->n_stdin_ranks, err))
        return error_hint(err, "give ranks as in 0 or 2-4,6, or 'all' or 'none'");
    job->stdin_rank = (int32_t)job->stdin_ranks[0]->first;
    if (job->n_stdin_ranks == 1 && job->stdin_ranks[0]->last == job->stdin_ranks[0]->first)
        wire_free(job->stdin_ranks[--job->n_stdin_ranks]);
    return true;
}

static bool is_job_id(const char *name)
{
    if (strspn(name, "0123456789abcdef") != JOB_ID_DIGITS)
        return false;
    const char *rest = name + JOB_ID_DIGITS;

    return !*rest || (*rest == '.' && rest[1] && !rest[1 + strspn(rest + 1, "0123456789")]);
}

/* Names of pools and jobs become file names, and must not look like a job's id. */
static bool check_name(const char *name, struct error *err)
{
    bool plain = *name && !strchr(".-", *name) && strlen(name) <= MAX_NAME;

    for (const char *at = name; *at; at++)
        plain &= (unsigned char)*at >= ' ' && *at != '/' && *at != '\x7f';
    if (!plain) {
        error_set(err, "'%.80s' cannot be a name", name);
        return error_hint(err, "a name has up to %d bytes, holds no '/', and begins with neither '.' nor '-'",
                          MAX_NAME);
    }
    return !is_job_id(name) || error_set(err, "'%s' cannot be a name, since it looks like a job's id", name);
}

bool set_name(struct request *request, const char *value, struct error *err)
{
    wire_set(&request->command->job->name, value);
    return check_name(value, err);
}

bool set_fault_tolerance(struct request *request, const char *value, struct error *err)
{
    JobSpec *job = request->command->job;

    job->ulfm = text_is_one_of(value, "ulfm|mpi|yes|true");
    job->recoverable |= job->ulfm;
    job->stdout_terminal |= job->ulfm; /* ranks are expected to die, and would take whole buffers with them */
    return job->ulfm || text_is_one_of(value, "no|none|false") ||
           error_set(err, "'%.80s' is not one of ulfm, mpi and no", value);
}

/* A detached job's client runs in another directory. */
bool set_events(struct request *request, const char *value, struct error *err)
{
    if (!*value)
        return error_set(err, "the file's name is empty");
    char *cwd = getcwd(NULL, 0), *path = program_directory(cwd ? cwd : ".", value);

    wire_set(&request->command->job->events, path);
    free(path);
    free(cwd);
    return true;
}

bool set_signal(struct request *request, const char *value, struct error *err)
{
    const char *name = strncasecmp(value, "SIG", 3) == 0 ? value + 3 : value;
    uint32_t number = 0;

    for (int signo = 1; signo < NSIG; signo++)
        if (signal_name(signo) && strcasecmp(name, signal_name(signo)) == 0)
            number = signo;
    if (!number && !number_parse(value, 1, NSIG - 1, &number, err))
        return error_set(err, "'%.80s' is not a signal such as TERM, SIGUSR1 or 9", value);
    request->command->signal = (int)number;
    return true;
}

static bool add_pset(struct request *request, const char *name, struct error *err)
{
    App *app = request_segment(request)->app;

    WIRE_APPEND(app, psets, xstrdup(name));
    return true;
}

bool set_psets(struct request *request, const char *value, struct error *err)
{
    return for_each_item(request, value, ",", add_pset, err);
}

static bool add_preload_file(struct request *request, const char *path, struct error *err)
{
    WIRE_APPEND(request->command->job, preload_files, xstrdup(path));
    return true;
}

bool set_preload_files(struct request *request, const char *value, struct error *err)
{
    return for_each_item(request, value, ",", add_preload_file, err);
}

/* The bit 1 << Launcher for each name in the list. */
static unsigned launchers_named(const char *list)
{
    static const char *const names[] = {
        [LAUNCHER__LAUNCHER_SSH] = "ssh|rsh|isolated", [LAUNCHER__LAUNCHER_SLURM] = "slurm|srun",
        [LAUNCHER__LAUNCHER_LOCAL] = "local|fork",     [LAUNCHER__LAUNCHER_PBS] = "pbs|tm|pbsdsh",
        [LAUNCHER__LAUNCHER_LSF] = "lsf|blaunch",      [LAUNCHER__LAUNCHER_GRID_ENGINE] = "sge|gridengine",
    };
    struct strv words = {0};
    unsigned named = 0;

    strv_split(&words, list, "^,");
    for (size_t i = 0; i < words.count; i++)
        for (size_t k = 0; k < COUNT_OF(names); k++)
            named |= text_is_one_of(words.items[i], names[k]) ? 1U << k : 0;
    strv_clear(&words);
    return named;
}

/* Open MPI's "^slurm" says which not to use. */
bool set_launcher(struct request *request, const char *value, struct error *err)
{
    unsigned named = launchers_named(value);

    if (*value == '^') {
        request->ignored_launchers = named;
        return true;
    }
    if (!named) {
        error_set(err, "the launcher '%.80s' is not supported", value);
        return error_hint(err, "use ssh, slurm, pbs, lsf, sge or local");
    }
    request->pool->launcher = (Launcher)(ffs((int)named) - 1);
    request->launcher_chosen = true;
    return true;
}

bool set_agent(struct request *request, const char *value, struct error *err)
{
    wire_set(&request->launcher_exec, value);
    if (option_claim(request, option_named("launcher")))
        request->launcher_chosen = true;
    return *value || error_set(err, "the command is empty");
}

bool set_resource_manager(struct request *request, const char *value, struct error *err)
{
    unsigned named = launchers_named(value);

    request->ignored_allocations = *value == '^' ? named : ~named;
    return named || *value == '^' || text_is_one_of(value, "user") ||
           error_set(err, "the batch system '%.80s' is not supported", value);
}

static bool add_interface(struct request *request, const char *name, struct error *err)
{
    WIRE_APPEND(request->pool, interfaces, xstrdup(name));
    return true;
}

bool set_interfaces(struct request *request, const char *value, struct error *err)
{
    return for_each_item(request, value, ", ", add_interface, err);
}

bool set_port_range(struct request *request, const char *value, struct error *err)
{
    PoolSpec *pool = request->pool;
    struct strv ends = {0};

    strv_split(&ends, value, ":-");
    bool ok = (ends.count == 2 || error_set(err, "'%.80s' is not a range such as 5000-5100", value)) &&
              number_parse(ends.items[0], 0, UINT16_MAX, &pool->first_port, err) &&
              number_parse(ends.items[1], pool->first_port, UINT16_MAX, &pool->last_port, err);

    strv_clear(&ends);
    return ok;
}

bool set_pool(struct request *request, const char *value, struct error *err)
{
    wire_set(&request->command->pool_name, value);
    return check_name(value, err);
}

bool set_map_only(struct request *request, const char *value, struct error *err)
{
    if (request->use != USE_OF(VERB_RUN) && request->use != USE_OF(VERB_MAP))
        return error_set(err, "only a single job can be mapped without starting it");
    request->command->verb = VERB_MAP;
    return true;
}

bool ask_for_help(struct request *request, const char *value, struct error *err)
{
    request->action = !*value ? ACTION_HELP : strcmp(value, "manual") == 0 ? ACTION_MANUAL : ACTION_HELP_ALL;
    return true;
}

bool ask_for_version(struct request *request, const char *value, struct error *err)
{
    request->action = ACTION_VERSION;
    return true;
}
