#include "cli/options/environment.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/options/handlers.h"
#include "cli/options/programs.h"
#include "lib/placement/gpus.h"

/* What a login would give a rank that inherits nothing. */
#define LOGIN_VARIABLES "PATH,HOME,USER,LOGNAME,SHELL,TMPDIR"

static bool check_entry(const char *entry, struct error *err)
{
    size_t length = strcspn(entry, "=");

    return (length > 0 && *entry != '-' && strcspn(entry, " \t\n") >= length) ||
           error_set(err, "'%.*s' is not the name of a variable", (int)length, entry);
}

/* `pattern` is a name, or the beginning of names and '*'. */
static bool matches(const char *entry, const char *pattern)
{
    size_t length = strcspn(pattern, "*");

    return strncmp(entry, pattern, length) == 0 && (pattern[length] || entry[length] == '=');
}

static void find_entries(const struct strv *env, const char *pattern, struct strv *found)
{
    for (size_t i = 0; i < env->count; i++)
        if (matches(env->items[i], pattern) && strchr(env->items[i], '='))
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
    struct strv found = {0};

    find_entries(&request->env, value, &found);
    find_entries(&request->env_set, value, &found);
    for (size_t i = 0; i < found.count; i++) {
        found.items[i][strcspn(found.items[i], "=")] = '\0';
        request_export(request, found.items[i]);
    }
    strv_clear(&found);
    return check_entry(value, err);
}

bool keep_for_job(struct request *request, const char *value, struct error *err)
{
    request->bare_env = true;
    strv_split(&request->kept, LOGIN_VARIABLES, ",");
    strv_split(&request->kept, value, ",");
    return true;
}

bool keep_for_segment(struct request *request, const char *value, struct error *err)
{
    struct segment *segment = request_segment(request);

    if (request->use == USE_OF(VERB_BATCH))
        return keep_for_job(request, value, err);
    segment->bare_env = true;
    strv_split(&segment->kept, LOGIN_VARIABLES, ",");
    strv_split(&segment->kept, value, ",");
    return true;
}

bool set_job_dir(struct request *request, const char *value, struct error *err)
{
    JobSpec *job = request->command->job;
    char *path = *value == '/' ? xstrdup(value) : xasprintf("%s/%s", job->cwd, value);

    wire_set(&job->cwd, path);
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
        if (matches(entry, kept->items[i]))
            return true;
    return false;
}

/* Hydra's -envlist: the program's environment first unsets each inherited variable that is not listed, unless
 * an option sets it for the whole job. What -env sets for the program comes after that. */
static void apply_segment_list(const struct request *request, struct segment *segment)
{
    App *app = segment->app;
    struct strv env = {0};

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
    for (size_t i = request->env.count; request->bare_env && i--;)
        if (!is_kept(request->env.items[i], &request->kept))
            request_drop_env(request, i);
    request_move(&request->env, &job->env, &job->n_env);
    request_move(&request->env_set, &job->env_set, &job->n_env_set);
    return true;
}
