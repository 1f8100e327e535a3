#include "cli/options/resolve.h"

#include <unistd.h>

#include "cli/options/choose_hosts.h"
#include "cli/options/compat/await_pool.h"
#include "cli/options/compat/foreign_options.h"
#include "cli/options/compat/labels.h"
#include "cli/options/compat/parameters.h"
#include "cli/options/compat/srun.h"
#include "cli/options/environment.h"
#include "cli/options/join.h"
#include "cli/options/programs.h"
#include "cli/options/torch_env.h"
#include "lib/base/words.h"
#include "lib/placement/limits.h"
#include "lib/placement/text.h"

static bool has_job(enum verb verb)
{
    return verb == VERB_RUN || verb == VERB_MAP || verb == VERB_DOCTOR || verb == VERB_BATCH;
}

/* Slurm puts --external-launcher into the variables of other launchers; tutti adds it itself where it fits.
 */
static bool add_words(struct strv *words, const char *text, struct error *err)
{
    bool ok = !text || text_split_words(text, words, err) || error_prefix(err, "in '%.200s': ", text);

    for (size_t i = words->count; i--;)
        if (strcmp(words->items[i], "--external-launcher") == 0)
            strv_remove(words, i);
    return ok;
}

/* Daemons start in other directories than this one. */
static void make_absolute(char **path)
{
    char *here = **path && **path != '/' && strchr(*path, '/') ? get_current_dir_name() : NULL;

    if (!here)
        return;
    char *whole = xasprintf("%s/%s", here, *path);

    wire_set(path, whole);
    free(whole);
    free(here);
}

static bool choose_agent(struct request *request, struct error *err)
{
    PoolSpec *pool = request->pool;
    bool ssh = pool->launcher == LAUNCHER__LAUNCHER_SSH, slurm = pool->launcher == LAUNCHER__LAUNCHER_SLURM;
    char *alternatives = request->ssh_agent ? strstr(request->ssh_agent, " : ") : NULL;
    struct strv agent = {0}, args = {0};

    if (alternatives)
        *alternatives = '\0';
    bool ok = add_words(&agent, request->launcher_exec || !ssh ? request->launcher_exec : request->ssh_agent,
                        err) &&
              add_words(&args,
                        ssh     ? request->ssh_args
                        : slurm ? request->slurm_args
                                : NULL,
                        err) &&
              add_words(&args, request->launcher_args, err);

    if (ssh && request->x_option && (!agent.count || strcmp(basename(agent.items[0]), "ssh") == 0))
        strv_add(&args, request->x_option);
    make_absolute(&pool->libpmix);
    if (agent.count > 0)
        make_absolute(&agent.items[0]);
    request_move(&agent, &pool->agent, &pool->n_agent);
    request_move(&args, &pool->agent_args, &pool->n_agent_args);
    if (ok && slurm && !pool->in_allocation && !request->ignored_allocations) {
        error_set(err, "the launcher slurm needs an allocation");
        return error_hint(err, "run tutti inside salloc or sbatch");
    }
    return ok;
}

static bool explain_no_program(const struct request *request, struct error *err)
{
    const char *name = request->persona.name;

    error_set(err, "no program is given%s", request->segments.count > 1 ? " beside one of the colons" : "");
    if (request->use != USE_LINE)
        error_hint(err, "name one, as in '%s -n 4 ./program'; '%s --help' has more", name, name);
    return false;
}

static bool line_counts_ranks(const struct request *request, const App *app)
{
    const Placement *placement = request->command->job->placement;

    return placement->n_rank_cpus || (app->placement && app->placement->own_count) ||
           option_was_given(request, "ppn") || (placement->per_part && option_was_given(request, "map-by"));
}

static bool collect_apps(struct request *request, struct error *err)
{
    struct command *command = request->command;
    const char *wdir = request_segment(request)->app->wdir;

    if (command->verb == VERB_BATCH) {
        command->task_ranks = request_segment(request)->app->count;
        return !*wdir || set_job_dir(request, wdir, err);
    }
    VEC_EACH (segment, &request->segments) {
        if (segment->app->n_argv == 0 && command->verb == VERB_DOCTOR)
            continue;
        if (segment->app->n_argv == 0 && command->verb == VERB_RUN)
            return explain_no_program(request, err);
        if (request->use == USE_LINE && !segment->app->count && !line_counts_ranks(request, segment->app))
            segment->app->count = command->task_ranks ? command->task_ranks : 1;
        WIRE_APPEND(command->job, apps, segment->app);
        segment->app = NULL;
    }
    return true;
}

static bool check_job(const struct request *request, struct error *err)
{
    const JobSpec *job = request->command->job;
    size_t pinned = job->placement->n_rank_cpus, hosts = request->pool->n_hosts;
    uint64_t size = 0;
    bool counted = job->n_apps > 0;

    for (size_t i = 0; i < job->n_apps; i++) {
        size += job->apps[i]->count;
        counted &= job->apps[i]->count > 0;
    }
    if (size > MAX_RANKS)
        return error_set(err, "the job is past the limit of %d ranks", MAX_RANKS);
    if (pinned && size > pinned)
        return error_set(err, "the rank file '%s' leaves out rank %zu", request->extras.file, pinned);
    if (counted && job->stdin_rank >= (int64_t)size)
        return error_set(err, "--stdin names rank %d, but the last is rank %u", job->stdin_rank,
                         (unsigned)size - 1);
    if (job->spares && request->command->pool_name)
        return error_set(err, "--spares cannot be used in a pool, whose hosts serve every job");
    if (job->spares && job->spares >= hosts)
        return error_set(err, "--spares %u leaves none of the %zu host%s for the job", job->spares, hosts,
                         plural(hosts));
    if (request->command->resume && !request->command->log)
        return error_set(err, "--resume needs --log FILE, to know which lines succeeded");
    return true;
}

static bool resolve_job(struct request *request, struct error *err)
{
    struct command *command = request->command;

    if (command->pool_name && request->daemon_option) {
        error_set(err, "--%.*s has no effect on a pool that is already up",
                  (int)strcspn(request->daemon_option, "|"), request->daemon_option);
        if (!request->persona.pooled)
            return error_hint(err, "give it to 'tutti pool start'");
        request_warn(request, "%s", err->text);
        *err = (struct error){0};
    }
    if (command->verb == VERB_MAP && command->pool_name)
        return error_set(err, "a job in a pool cannot be mapped before it runs");
    if (command->verb == VERB_BATCH || command->job->singleton_port)
        command->job->stdin_rank = -1;
    labels_resolve(request);
    warn_of_other_pods(request);
    if (!programs_resolve(request, err))
        return false;
    torch_env_resolve(request);
    return srun_check_hosts(request, err) && environment_resolve(request, err) &&
           collect_apps(request, err) && check_job(request, err);
}

bool request_resolve(struct request *request, struct error *err)
{
    struct command *command = request->command;
    enum verb verb = command->verb;

    if (!await_pool(request, err))
        return false;
    bool starts =
        verb == VERB_POOL_START || (has_job(verb) && !command->pool_name && request->use != USE_LINE);
    bool changes = verb == VERB_POOL_ADD || verb == VERB_POOL_DRAIN;

    if (starts && request_variable(request, "SLURM_JOB_ID"))
        wire_set(&request->pool->batch_job, request_variable(request, "SLURM_JOB_ID"));
    if (has_job(verb) || starts) {
        if (!srun_end_segment(request, err) || !parameters_apply(request, err))
            return false;
        apply_dialect_defaults(request);
    }
    if (request->pool->join && !join_resolve(request, err))
        return false;
    if (((has_job(verb) || starts || changes) && !choose_hosts(request, err)) ||
        (starts && !arrange_hosts(request, err)) || (starts && !choose_agent(request, err)) ||
        (has_job(verb) && !resolve_job(request, err)))
        return false;
    request->pool->outlives_hosts = verb == VERB_POOL_START || verb == VERB_BATCH ||
                                    command->job->recoverable || command->job->restarts ||
                                    command->job->spares;
    if (!has_job(verb)) {
        wire_free(command->job);
        command->job = NULL;
    }
    if (request->pool->join && !join_resolve_size(request, err))
        return false;
    request->pool->one_job = verb != VERB_POOL_START && verb != VERB_BATCH;
    if (starts || changes) {
        command->pool = request->pool;
        request->pool = NULL;
    }
    return true;
}
