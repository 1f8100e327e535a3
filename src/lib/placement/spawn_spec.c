#include "lib/placement/spawn_spec.h"

#include "lib/placement/aliases.h"
#include "lib/placement/hostfile.h"
#include "lib/placement/limits.h"
#include "lib/placement/number.h"
#include "lib/placement/policy.h"
#include "lib/placement/text.h"

struct spawn_translation {
    JobSpec *spec;
    App *app;
    Placement *placement; /* that the info keys go to */
    struct hostlist hosts;
    struct map_extras extras;
};

/* `path` as the parent, which works in `dir`, means it. The caller frees it. */
static char *path_from(const char *dir, const char *path)
{
    return *path == '/' || !*dir ? xstrdup(path) : xasprintf("%s/%s", dir, path);
}

static bool read_hosts(struct spawn_translation *child, const char *path, struct error *err)
{
    char *full = path_from(child->spec->cwd, path), *binding = NULL;
    bool ok = hostfile_read(full, &child->hosts, &binding, err) &&
              (!binding || policy_bind_to(binding, child->placement, err));

    free(binding);
    free(full);
    return ok;
}

static bool map_by(struct spawn_translation *child, const char *prefix, const char *value, struct error *err)
{
    char *policy = xasprintf("%s%s", prefix, value);
    bool ok = policy_map_by(policy, child->placement, &child->extras, err);

    free(policy);
    if (ok && (child->extras.file || child->extras.by_rank_file || child->extras.not_local))
        return error_set(err, "a spawn cannot map by a file or with NOLOCAL");
    return ok;
}

static void add_variables(App *app, const char *lines)
{
    struct strv entries = {0};

    strv_split(&entries, lines, "\n");
    for (size_t i = 0; i < entries.count; i++)
        WIRE_APPEND(app, env, xstrdup(entries.items[i]));
    strv_clear(&entries);
}

/* MPI lets a launcher pass over the keys that it does not know. */
static bool apply_info(struct spawn_translation *child, const char *key, const char *value, struct error *err)
{
    Placement *placement = child->placement;

    if (text_is_one_of(key, "host|hosts|add-host"))
        return hostlist_parse(&child->hosts, value, err);
    if (text_is_one_of(key, "hostfile|add-hostfile|machinefile"))
        return read_hosts(child, value, err);
    if (text_is_one_of(key, "map_by|mapby"))
        return map_by(child, "", value, err);
    if (text_is_one_of(key, "ppr"))
        return map_by(child, "ppr:", value, err);
    if (text_is_one_of(key, "rank_by|rankby"))
        return policy_rank_by(value, placement, err);
    if (text_is_one_of(key, "bind_to|bindto"))
        return policy_bind_to(value, placement, err);
    if (text_is_one_of(key, "npernode"))
        return number_parse(value, 1, MAX_RANKS_PER_HOST, &placement->per_host, err);
    if (text_is_one_of(key, "pernode"))
        placement->per_host = !text_is_one_of(value, "false|0");
    else if (text_is_one_of(key, "wdir")) /* Open MPI names the parent's directory unasked */
        wire_set(&child->app->wdir, strcmp(value, child->spec->cwd) == 0 ? "" : value);
    else if (text_is_one_of(key, "path"))
        wire_set(&child->app->path, value);
    else if (text_is_one_of(key, "env|ompi_param"))
        add_variables(child->app, value);
    else if (text_is_one_of(key, "pset"))
        WIRE_APPEND(child->app, psets, xstrdup(value));
    return true;
}

static bool export_hosts(struct spawn_translation *child, struct error *err)
{
    App *app = child->app;
    bool named = child->hosts.hosts.count > 0 || child->hosts.exclusions > 0;

    hostlist_drop_excluded(&child->hosts);
    app->n_hosts = hostlist_export(&child->hosts, false, &app->hosts);
    for (size_t i = 0; i < app->n_hosts; i++)
        if (alias_is_second_name(app->hosts[i]->name))
            wire_set(&app->hosts[i]->name, this_host_name().text);
    return !named || app->n_hosts > 0 || error_set(err, "no host is left to spawn on");
}

static App *inherit_app(const App *parent, const SpawnApp *asked)
{
    App *app = wire_new(&app__descriptor);

    app->count = asked->count;
    wire_set(&app->program, asked->program);
    for (size_t i = 0; i < asked->n_argv; i++)
        WIRE_APPEND(app, argv, xstrdup(asked->argv[i]));
    if (app->n_argv == 0)
        WIRE_APPEND(app, argv, xstrdup(asked->program));
    wire_set(&app->path, parent->path);
    app->host_env = parent->host_env ? wire_copy(parent->host_env) : NULL;
    for (size_t i = 0; i < parent->n_env; i++)
        WIRE_APPEND(app, env, xstrdup(parent->env[i]));
    for (size_t i = 0; i < asked->n_env; i++)
        WIRE_APPEND(app, env, xstrdup(asked->env[i]));
    return app;
}

/* Applies the info keys of a program to `app` and `placement`. */
static bool apply_infos(JobSpec *spec, App *app, Placement *placement, const SpawnApp *asked,
                        struct error *err)
{
    struct spawn_translation child = {.spec = spec, .app = app, .placement = placement};
    bool ok = true;

    for (size_t i = 0; ok && i < asked->n_info; i++)
        ok = apply_info(&child, asked->info[i]->key, asked->info[i]->value, err) ||
             error_prefix(err, "the info key %s: ", asked->info[i]->key);
    ok = ok && export_hosts(&child, err);
    hostlist_clear(&child.hosts);
    free(child.extras.file);
    return ok;
}

/* As on a command line, the first program's placement serves those that ask for none of their own. */
static bool add_app(JobSpec *spec, const App *parent, const SpawnApp *asked, struct error *err)
{
    App *app = inherit_app(parent, asked);

    WIRE_APPEND(spec, apps, app);
    if (!*app->argv[0] && !*app->program)
        return error_set(err, "the spawn names no program");
    if (spec->n_apps == 1)
        return apply_infos(spec, app, spec->placement, asked, err);
    App *trial = wire_new(&app__descriptor);

    trial->placement = wire_new(&placement__descriptor);
    bool ok = apply_infos(spec, trial, trial->placement, asked, err);

    if (protobuf_c_message_get_packed_size(&trial->placement->base) > 0)
        app->placement = policy_inherit(spec->placement, trial->placement);
    ok = ok && apply_infos(spec, app, app->placement ? app->placement : trial->placement, asked, err);
    wire_free(trial);
    return ok;
}

static JobSpec *inherit_job(const JobSpec *parent, const App *parent_app)
{
    JobSpec bare = *parent;
    Placement placement = PLACEMENT__INIT;
    const Placement *inherited = parent_app->placement ? parent_app->placement : policy_of(parent);

    placement.no_oversubscribe = inherited->no_oversubscribe;
    placement.hardware_threads = inherited->hardware_threads;
    placement.cpu_list = inherited->cpu_list;
    bare.n_apps = 0;
    bare.placement = &placement;
    bare.stdin_rank = -1;
    bare.singleton_port = bare.singleton_pid = 0;
    JobSpec *spec = wire_copy(&bare);

    if (*parent_app->wdir) {
        char *cwd = path_from(parent->cwd, parent_app->wdir);

        wire_set(&spec->cwd, cwd);
        spec->cwd_or_home = false;
        free(cwd);
    }
    return spec;
}

JobSpec *spawn_translate(const JobSpec *parent, uint32_t parent_app, const Spawn *spawn, struct error *err)
{
    static const App no_app = APP__INIT;
    const App *asking = parent_app < parent->n_apps ? parent->apps[parent_app] : &no_app;
    JobSpec *spec = inherit_job(parent, asking);
    bool ok = (spawn->n_apps > 0 && spawn->n_apps <= MAX_SEGMENTS) ||
              error_set(err, "a spawn takes from 1 to %d programs", MAX_SEGMENTS);

    for (size_t i = 0; ok && i < spawn->n_apps; i++)
        ok = add_app(spec, asking, spawn->apps[i], err);
    if (ok)
        return spec;
    wire_free(spec);
    return NULL;
}
