/* A server that is older than its client gives wrong answers, so the programs choose the library. */
#include "pmix/state.h"

/* What the worker thread may touch. */
struct survey {
    struct pmix_service *service;
    uint32_t world;
    struct strv programs, library_paths; /* for each: LD_LIBRARY_PATH=... */
    char *library;                       /* the one that serves so far */
    uint32_t version;
    char *newest, *newest_user;
    uint32_t newest_version;
    size_t blind, raw; /* programs */
};

static void survey_run(void *arg)
{
    struct survey *survey = arg;

    if (*survey->library && !survey->version)
        survey->version = libpmix_version(survey->library);
    for (size_t i = 0; i < survey->programs.count; i++) {
        struct linkage linkage = linkage_find(survey->programs.items[i], &survey->library_paths.items[i], 1);

        if (linkage.libpmix &&
            libpmix_is_newer(linkage.libpmix, survey->newest ? survey->newest : survey->library)) {
            free(survey->newest);
            survey->newest = xstrdup(linkage.libpmix);
            survey->newest_user = survey->programs.items[i];
            survey->newest_version = libpmix_version(linkage.libpmix);
        }
        survey->blind += linkage.blind;
        survey->raw += linkage.libpmix && !linkage.mpi && !linkage.open_mpi;
        linkage_clear(&linkage);
    }
}

static bool check_asked_for(const char *library, uint32_t version, struct error *err)
{
    if (!*library || version >= LIBPMIX_OLDEST)
        return true;
    if (version)
        error_set(err, "--libpmix %s: version %s is too old", library, libpmix_version_words(version).text);
    else
        error_set(err, "--libpmix %s: no such file, or not a libpmix", library);
    return error_hint(err, "give the path of a %s of version 4.2 or newer", LIBPMIX_SONAME);
}

static bool choose(struct pmix_service *service, const struct survey *survey, struct error *err)
{
    const PoolSpec *pool = service->config.pool;

    if (!service->version && strcmp(service->library, survey->library) == 0)
        service->version = survey->version;
    if (!check_asked_for(pool->libpmix, service->version, err))
        return false;
    if (survey->newest_version <= service->version)
        return true;
    if (*pool->name) {
        error_set(err, "'%s' needs libpmix %s, which is newer than the one that pool '%s' serves",
                  survey->newest_user, libpmix_version_words(survey->newest_version).text, pool->name);
        return error_hint(err, "start a pool for it: tutti pool start NAME --libpmix %s", survey->newest);
    }
    if (!*pool->libpmix && service->state == SERVER_ABSENT) {
        free(service->library);
        service->library = xstrdup(survey->newest);
        service->version = survey->newest_version;
    }
    return true;
}

/* A process can hold only one libpmix, and a spawned program may come after the choice. */
static void warn_if_outgrown(struct pmix_service *service, const struct world *world,
                             const struct survey *survey)
{
    struct buf message = {0};

    if (survey->newest_version <= service->version || *service->config.pool->libpmix || service->warned)
        return;
    char *text =
        xasprintf("'%s' uses libpmix %s, but its host already serves with %s, which may answer it wrongly\n"
                  "start the job with --libpmix %s",
                  survey->newest_user, libpmix_version_words(survey->newest_version).text,
                  libpmix_version_words(service->version).text, survey->newest);
    words_message(&message, text);
    service->config.log(service->config.ctx, world->spec->id, world->here.ranks->ranks[0], 2,
                        buf_text(&message));
    service->warned = true;
    buf_clear(&message);
    free(text);
}

static void survey_done(void *arg)
{
    struct survey *survey = arg;
    struct pmix_service *service = survey->service;
    struct world *world = service->closing ? NULL : map_get(&service->worlds, survey->world);
    struct error err = {0};

    if (world && choose(service, survey, &err)) {
        warn_if_outgrown(service, world, survey);
        world->examined = true;
        world->blind = survey->blind && survey->blind == survey->programs.count;
        world->raw = survey->raw && survey->raw == survey->programs.count;
        service_check_ready(service, world);
    } else if (world) {
        bool outgrown = survey->newest && service->version >= (*service->library ? LIBPMIX_OLDEST : 0);

        world->ready(world->ready_ctx, survey->world,
                     &(Refusal){WIRE(refusal), .status = STATUS_TUTTI, .text = err.text, .hint = err.hint,
                                .libpmix = outgrown ? survey->newest : ""});
    }
    strv_clear(&survey->programs);
    strv_clear(&survey->library_paths);
    free(survey->library);
    free(survey->newest);
    free(survey);
}

void choice_examine(struct pmix_service *service, struct world *world)
{
    const JobSpec *spec = world->here.start->spec;
    const struct strv *env = world->here.ranks->env;
    struct survey *survey = xmalloc(sizeof *survey);

    *survey = (struct survey){.service = service,
                              .world = world->spec->id,
                              .library = xstrdup(service->library),
                              .version = service->version};
    for (size_t i = 0; i < spec->n_apps; i++) {
        const char *path = env_get(spec->apps[i]->env, spec->apps[i]->n_env, "LD_LIBRARY_PATH");

        if (!world->here.programs[i])
            continue;
        if (!path)
            path = env_get(env->items, env->count, "LD_LIBRARY_PATH");
        strv_add(&survey->programs, world->here.programs[i]);
        strv_addf(&survey->library_paths, "LD_LIBRARY_PATH=%s", path ? path : "");
    }
    worker_run(service->worker, survey_run, survey_done, survey);
}

/* Takes `value`. */
static void add_fact(Examined *examined, const char *title, char *value)
{
    WIRE_APPEND(examined, facts, wire_copy(&(Pair){WIRE(pair), .key = (char *)title, .value = value}));
    free(value);
}

static char *describe_libpmix(const char *path)
{
    return xasprintf("%s (%s)", libpmix_version_words(libpmix_version(path)).text, path);
}

static void add_linkage(Examined *examined, const struct linkage *linkage)
{
    const char *family = linkage->open_mpi ? "Open MPI" : "MPICH family";

    add_fact(examined, "MPI",
             linkage->mpi ? xasprintf("%s (%s)", family, linkage->mpi) : xstrdup("none linked"));
    add_fact(examined, "PMIx",
             linkage->libpmix ? describe_libpmix(linkage->libpmix)
                              : xstrdup(linkage->open_mpi ? "loaded as a plugin" : "none linked"));
}

void pmix_service_examine(struct pmix_service *service, const char *program, const struct strv *env,
                          Examined *examined)
{
    const char *asked_for = service->config.pool->libpmix;
    struct linkage linkage = program ? linkage_find(program, env->items, env->count) : (struct linkage){0};
    char *usual = *asked_for ? xstrdup(asked_for) : libpmix_default();
    const char *serving = usual;
    struct error err = {0};

    if (program)
        add_linkage(examined, &linkage);
    if (linkage.libpmix && libpmix_is_newer(linkage.libpmix, asked_for)) {
        if (*asked_for)
            error_set(&err, "--libpmix is older than the program's own %s", linkage.libpmix);
        else
            serving = linkage.libpmix;
    }
    if (!serving)
        error_set(&err, "no %s was found, so Open MPI and PMIx programs cannot run", LIBPMIX_SONAME);
    bool usable = serving && check_asked_for(asked_for, libpmix_version(serving), &err);
    add_fact(examined, "served by", usable ? describe_libpmix(serving) : xstrdup("none"));
    if (*err.text)
        WIRE_APPEND(examined, problems, xstrdup(err.text));
    linkage_clear(&linkage);
    free(usual);
}
