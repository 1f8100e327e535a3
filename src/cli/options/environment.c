#include "cli/options/environment.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/options/compat/intel.h"
#include "cli/options/handlers.h"
#include "cli/options/programs.h"
#include "lib/placement/gpus.h"

/* What a login would give a rank that inherits nothing. Unless they are listed, each host has its own. */
#define LOGIN_VARIABLES "PATH,HOME,USER,LOGNAME,SHELL,TMPDIR"

static bool check_entry(const char *entry, struct error *err)
{
    size_t length = strcspn(entry, "=");

    return (length > 0 && *entry != '-' && strcspn(entry, " \t\n") >= length) ||
           error_set(err, "'%.*s' is not the name of a variable", (int)length, entry);
}

static void find_entries(const struct strv *env, const char *pattern, struct strv *found)
{
    for (size_t i = 0; i < env->count; i++)
        if (env_matches(env->items[i], pattern) && strchr(env->items[i], '='))
            strv_add(found, env->items[i]);
}

static void put_in_job(struct request *request, const char *entry)
{
    env_put(&request->env_set, entry);
}

static bool export_with(struct request *request, const char *value,
                        void (*put)(struct request *, const char *), struct error *err)
{
    struct strv found = {0};

    if (!check_entry(value, err))
        return false;
    if (strchr(value, '='))
        strv_add(&found, value);
    else
        find_entries(&request->env, value, &found);
    if (found.count == 0 && !strchr(value, '*') &&
        !env_get(request->env_set.items, request->env_set.count, value))
        request_warn(request, "%s is not set, so the ranks do not get it", value);
    for (size_t i = 0; i < found.count; i++)
        put(request, found.items[i]);
    strv_clear(&found);
    return true;
}

bool export_variable(struct request *request, const char *value, struct error *err)
{
    return export_with(request, value, request_export, err);
}

bool export_to_job(struct request *request, const char *value, struct error *err)
{
    return export_with(request, value, put_in_job, err);
}

bool export_variables(struct request *request, const char *value, struct error *err)
{
    return for_each_item(request, value, ";", export_to_job, err);
}

bool export_to_segment(struct request *request, const char *value, struct error *err)
{
    App *app = request_segment(request)->app;

    if (request->use == USE_OF(VERB_BATCH))
        return export_to_job(request, value, err);
    WIRE_APPEND(app, env, xstrdup(value));
    return check_entry(value, err);
}

static HostEnv *host_env_of(HostEnv **field)
{
    if (!*field)
        *field = wire_new(&host_env__descriptor);
    return *field;
}

/* Comes before an option adds to the variable. What the launcher has only inherited is no complete list. */
static void note_extended(struct request *request, const char *name)
{
    HostEnv *choice = host_env_of(&request->command->job->host_env);

    if (!env_get(request->env_set.items, request->env_set.count, name))
        WIRE_APPEND(choice, extended, xstrdup(name));
}

/* `value` is NAME[SEPARATOR]=MORE. */
static bool extend_variable(struct request *request, const char *value, bool in_front, struct error *err)
{
    const char *mark = value + strcspn(value, "[="), *more = strchr(value, '=') + 1;
    const App *app = request_segment(request)->app;

    if (*mark == '[' && (more - mark != 4 || mark[2] != ']'))
        return error_set(err, "'%.80s' is not a name and a separator, such as PATH[:]", value);
    char *name = xstrndup(value, mark - value);
    const char *own = env_get(app->env, app->n_env, name),
               *old = own ? own : request_rank_variable(request, name);
    char *entry = old ? xasprintf("%s=%s%c%s", name, in_front ? more : old, *mark == '[' ? mark[1] : ':',
                                  in_front ? old : more)
                      : xasprintf("%s=%s", name, more);

    if (!own)
        note_extended(request, name);
    bool ok = export_variable(request, entry, err);

    free(entry);
    free(name);
    return ok;
}

bool prepend_variable(struct request *request, const char *value, struct error *err)
{
    return extend_variable(request, value, true, err);
}

bool append_variable(struct request *request, const char *value, struct error *err)
{
    return extend_variable(request, value, false, err);
}

bool unset_variable(struct request *request, const char *value, struct error *err)
{
    HostEnv *of_job = host_env_of(&request->command->job->host_env);
    struct strv found = {0};

    find_entries(&request->env, value, &found);
    find_entries(&request->env_set, value, &found);
    if (found.count == 0 && !strchr(value, '*')) /* another host may set it */
        strv_add(&found, value);
    if (request->segments.count == 1)
        WIRE_APPEND(of_job, unset, xstrdup(value));
    for (size_t i = 0; i < found.count; i++) {
        found.items[i][strcspn(found.items[i], "=")] = '\0';
        request_export(request, found.items[i]);
    }
    strv_clear(&found);
    return check_entry(value, err);
}

bool leave_to_hosts(struct request *request, const char *value, struct error *err)
{
    HostEnv *choice = host_env_of(&request->command->job->host_env);
    struct strv names = {0};
    bool ok = true;

    strv_split(&names, value, ",");
    for (size_t i = 0; ok && i < names.count; i++) {
        ok = check_entry(names.items[i], err) &&
             (!strchr(names.items[i], '=') || error_set(err, "it takes names; -x gives a variable a value"));
        WIRE_APPEND(choice, names, xstrdup(names.items[i]));
        strv_add(&request->kept, names.items[i]); /* for this host */
    }
    ok = ok && (names.count > 0 || error_set(err, "no variable is named"));
    strv_clear(&names);
    return ok;
}

bool keep_for_job(struct request *request, const char *value, struct error *err)
{
    request->bare_env = true;
    strv_split(&request->kept, value, ",");
    return true;
}

bool keep_for_segment(struct request *request, const char *value, struct error *err)
{
    struct segment *segment = request_segment(request);

    if (request->use == USE_OF(VERB_BATCH))
        return keep_for_job(request, value, err);
    segment->bare_env = true;
    strv_split(&segment->kept, value, ",");
    return true;
}

bool set_job_dir(struct request *request, const char *value, struct error *err)
{
    JobSpec *job = request->command->job;
    char *path = *value == '/' ? xstrdup(value) : xasprintf("%s/%s", job->cwd, value);

    wire_set(&job->cwd, path);
    job->cwd_or_home = false;
    free(path);
    return true;
}

bool environment_capture(JobSpec *job, struct error *err)
{
    static const int resources[] = {RLIMIT_STACK, RLIMIT_MEMLOCK, RLIMIT_CORE, RLIMIT_NOFILE};
    char *cwd = get_current_dir_name(); /* $PWD where it is right, since other hosts may mount by that name */
    const char *named = cwd ? cwd : getenv("PWD"); /* one that was deleted matters only without --wdir */

    if (!named)
        return error_set(err, "cannot find the working directory: %s", strerror(errno));
    wire_set(&job->cwd, named);
    free(cwd);
    job->uid = getuid();
    job->umask = umask(0);
    umask(job->umask);
    for (size_t i = 0; i < COUNT_OF(resources); i++) {
        Limit *limit = wire_new(&limit__descriptor);
        struct rlimit now = {0};

        getrlimit(resources[i], &now);
        limit->resource = resources[i];
        limit->soft = now.rlim_cur;
        WIRE_APPEND(job, limits, limit);
    }
    return true;
}

static bool is_kept(const char *entry, const struct strv *kept)
{
    for (size_t i = 0; i < kept->count; i++)
        if (env_matches(entry, kept->items[i]))
            return true;
    return false;
}

/* For a list of what to pass on: other hosts keep all else as they have it. This one has no environment of
 * its own, so the list gains the variables of a login. */
static void leave_unlisted_to_hosts(const struct request *request, const App *app, struct strv *kept,
                                    HostEnv *choice)
{
    struct strv login = {0};

    choice->rest = true;
    strv_split(&login, LOGIN_VARIABLES, ",");
    for (size_t i = 0; i < login.count; i++) {
        const char *name = login.items[i];
        char *entry = xasprintf("%s=", name);

        if (!is_kept(entry, kept) && !env_get(request->env_set.items, request->env_set.count, name) &&
            !(app && env_get(app->env, app->n_env, name)))
            WIRE_APPEND(choice, names, xstrdup(name));
        strv_add(kept, name);
        free(entry);
    }
    strv_clear(&login);
}

/* Hydra's -envlist: the program's environment first unsets each inherited variable that is not listed, unless
 * an option sets it for the whole job. What -env sets for the program comes after that. */
static void apply_segment_list(const struct request *request, struct segment *segment)
{
    App *app = segment->app;
    const HostEnv *of_job = request->command->job->host_env;
    HostEnv *choice = host_env_of(&app->host_env);
    struct strv env = {0};

    for (size_t i = 0; of_job && i < of_job->n_names; i++)
        WIRE_APPEND(choice, names, xstrdup(of_job->names[i]));
    for (size_t i = 0; of_job && i < of_job->n_unset; i++)
        WIRE_APPEND(choice, unset, xstrdup(of_job->unset[i]));
    strv_extend(&segment->kept, choice->names, choice->n_names);
    leave_unlisted_to_hosts(request, app, &segment->kept, choice);
    for (size_t i = 0; i < request->env.count; i++) {
        const char *entry = request->env.items[i];
        char *name = xstrndup(entry, strcspn(entry, "="));

        if (!env_get(request->env_set.items, request->env_set.count, name))
            strv_add(&env, is_kept(entry, &segment->kept) ? entry : name);
        free(name);
    }
    for (size_t i = 0; i < app->n_env; i++)
        strv_take(&env, app->env[i]);
    request_move(&env, &app->env, &app->n_env);
}

static void put_first(struct request *request, const char *name, const char *dir)
{
    const char *rest = request_rank_variable(request, name);

    note_extended(request, name);
    env_putf(&request->env_set, "%s=%s/%s%s%s", name, request->prefix, dir, rest ? ":" : "",
             rest ? rest : "");
}

/* A host assigns GPUs from one list for the whole job, so all programs must agree on CUDA_VISIBLE_DEVICES. */
static bool unite_gpu_listings(struct request *request, struct error *err)
{
    const char *of_job = gpus_listing(request->env_set.items, request->env_set.count,
                                      gpus_listing(request->env.items, request->env.count, ""));
    const App *first = request->segments.items[0].app;
    const char *common = gpus_listing(first->env, first->n_env, of_job);

    VEC_EACH (segment, &request->segments) {
        if (strcmp(gpus_listing(segment->app->env, segment->app->n_env, of_job), common) != 0) {
            error_set(err, "GPUs cannot be chosen for programs that list different ones");
            return error_hint(err, "set CUDA_VISIBLE_DEVICES or its kin once, for the whole job");
        }
    }
    if (common != of_job)
        put_in_job(request, common);
    return true;
}

bool environment_resolve(struct request *request, struct error *err)
{
    JobSpec *job = request->command->job;

    if (programs_use_gpus(request) && !unite_gpu_listings(request, err))
        return false;
    if (request->prefix) {
        put_first(request, "PATH", "bin");
        put_first(request, "LD_LIBRARY_PATH", "lib");
    }
    VEC_EACH (segment, &request->segments)
        if (segment->bare_env)
            apply_segment_list(request, segment);
    if (request->bare_env)
        leave_unlisted_to_hosts(request, NULL, &request->kept, host_env_of(&job->host_env));
    /* Other launchers start ranks in the environment of their daemons. Open MPI's and Intel's also fall back
     * on the home directory, where MPICH's fails. */
    if (request->persona.dialect != DIALECT_TUTTI)
        host_env_of(&job->host_env)->rest = true;
    job->cwd_or_home = (request->persona.dialect == DIALECT_OPEN_MPI || intel_is_replaced(request)) &&
                       !option_was_given(request, option_named("gwdir"));
    for (size_t i = request->env.count; request->bare_env && i--;)
        if (!is_kept(request->env.items[i], &request->kept))
            request_drop_env(request, i);
    request_move(&request->env, &job->env, &job->n_env);
    request_move(&request->env_set, &job->env_set, &job->n_env_set);
    return true;
}
