#include "supervisor/examine.h"

#include <sys/statvfs.h>

#include "lib/base/words.h"
#include "lib/os/pipes.h"
#include "lib/os/program.h"
#include "supervisor/mpi_families.h"
#include "supervisor/state.h"

static void add_fact(Examined *examined, const char *title, const char *format, ...) PRINTF_LIKE(3);

static void add_fact(Examined *examined, const char *title, const char *format, ...)
{
    Pair *fact = wire_new(&pair__descriptor);
    va_list args;

    fact->key = xstrdup(title);
    va_start(args, format);
    fact->value = xvasprintf(format, args);
    va_end(args);
    WIRE_APPEND(examined, facts, fact);
}

static void add_problem(Examined *examined, const struct error *err)
{
    char *problem = xasprintf("%s%s%s", err->text, *err->hint ? "; " : "", err->hint);

    for (size_t i = 0; i < examined->n_problems; i++)
        if (strcmp(examined->problems[i], problem) == 0) {
            free(problem);
            return;
        }
    WIRE_APPEND(examined, problems, problem);
}

static void examine_limits(Examined *examined)
{
    struct rlimit locked;

    getrlimit(RLIMIT_MEMLOCK, &locked);
    add_fact(examined, "max files", "%zu", pipes_limit());
    add_fact(examined, "max locked", "%s",
             locked.rlim_max == RLIM_INFINITY ? "unlimited" : words_size(locked.rlim_max).text);
}

static void examine_dir(Examined *examined, const char *title, struct private_dir *dir)
{
    struct statvfs system;
    struct error err;

    if (!private_dir_make(dir, dir->path, &err)) {
        add_fact(examined, title, "unusable");
        add_problem(examined, &err);
    } else if (statvfs(dir->path, &system) == 0) {
        add_fact(examined, title, "%s", words_size((uint64_t)system.f_bavail * system.f_frsize).text);
    } else {
        add_fact(examined, title, "unknown");
    }
}

/* Returns the first app's program, or NULL. The caller frees it. */
static char *examine_apps(Examined *examined, const struct env_host *host, const JobSpec *spec,
                          const struct strv *env)
{
    struct failure failure;
    char *first = NULL;

    if (spec->preload_binary || spec->n_preload_files)
        return NULL; /* the job brings what it needs */
    if (!spec->n_apps && *spec->cwd && !spec->cwd_or_home && !program_check_directory(spec->cwd, &failure))
        add_problem(examined, &failure.error);
    for (size_t i = 0; i < spec->n_apps; i++) {
        struct supervised_app app = {0};

        if (!spec->apps[i]->n_argv)
            continue;
        supervisor_locate_app(host, spec, spec->apps[i], env, NULL, &app);
        if (app.failure)
            add_problem(examined, &app.failure->error);
        else if (!first)
            first = xstrdup(app.program);
        supervisor_app_clear(&app);
    }
    if (!mpi_families_check(host, spec, env, NULL, &failure.error))
        add_problem(examined, &failure.error);
    return first;
}

void supervisor_examine(struct supervisor *supervisor, const Examine *examine)
{
    Examined *examined = wire_new(&examined__descriptor);
    HostShape *shape = topology_shape(supervisor->topology);
    struct strv env = {0};

    add_fact(examined, "tutti", "%s", TUTTI_VERSION);
    add_fact(examined, "link", "%s", supervisor->config->facts->boot->way);
    add_fact(examined, "cores", "%u", shape->cores);
    examine_limits(examined);
    examine_dir(examined, "free tmp", &supervisor->config->temp);
    examine_dir(examined, "free shm", &supervisor->config->shm);
    env_inherit(&supervisor->identity, examine->spec, &env);
    char *program = examine_apps(examined, &supervisor->identity, examine->spec, &env);
    pmix_service_examine(supervisor->pmix, program, &env, examined);
    supervisor_send(supervisor, &examined->base);
    free(program);
    strv_clear(&env);
    wire_free(shape);
    wire_free(examined);
}
