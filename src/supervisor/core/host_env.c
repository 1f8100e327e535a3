#include "supervisor/core/host_env.h"

#include "lib/base/buf.h"

static const char *const of_a_login[] = {
    "HOME", "USER",           "LOGNAME",         "USERNAME",      "SHELL",
    "MAIL", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME",
};

static const char *const search_paths[] = {"PATH", "LD_LIBRARY_PATH"};

static const char *value_in(const struct strv *env, const char *name)
{
    return env_get(env->items, env->count, name);
}

/* What the host does not set is removed. */
static void keep_own(const struct env_host *host, const char *pattern, struct strv *env)
{
    for (size_t i = env->count; i--;)
        if (env_matches(env->items[i], pattern))
            strv_remove(env, i);
    for (size_t i = 0; i < host->own->count; i++)
        if (env_matches(host->own->items[i], pattern))
            strv_add(env, host->own->items[i]);
}

/* Two hosts may give the same id to different users, and a container sets no USER. */
static bool is_another_login(const struct env_host *host, const JobSpec *spec)
{
    const char *own = value_in(host->own, "USER"), *theirs = env_get(spec->env, spec->n_env, "USER");

    return host->uid != spec->uid || (own && theirs && strcmp(own, theirs) != 0);
}

static bool has_directory(const char *list, const char *directory)
{
    size_t length = strlen(directory);

    for (const char *at = list; (at = strstr(at, directory)); at++)
        if ((at == list || at[-1] == ':') && (!at[length] || at[length] == ':'))
            return true;
    return false;
}

static bool is_unset(const HostEnv *choice, const char *entry)
{
    for (size_t i = 0; choice && i < choice->n_unset; i++)
        if (env_matches(entry, choice->unset[i]))
            return true;
    return false;
}

static void extend_search_path(const struct env_host *host, const HostEnv *choice, const char *name,
                               struct strv *env)
{
    const char *own = value_in(host->own, name), *theirs = value_in(env, name);
    char *entry = xasprintf("%s=", name);
    struct strv directories = {0};
    struct buf list = {0};

    if (own && !is_unset(choice, entry))
        strv_split(&directories, own, ":");
    buf_puts(&list, theirs ? theirs : "");
    for (size_t i = 0; i < directories.count; i++)
        if (!has_directory(buf_text(&list), directories.items[i]))
            buf_printf(&list, "%s%s", list.size ? ":" : "", directories.items[i]);
    if (list.size)
        env_putf(env, "%s%s", entry, buf_text(&list));
    free(entry);
    buf_clear(&list);
    strv_clear(&directories);
}

/* `choice` may be NULL. */
static void apply_choice(const struct env_host *host, const HostEnv *choice, struct strv *env)
{
    if (!choice || host->forked)
        return;
    for (size_t i = 0; i < choice->n_names; i++)
        keep_own(host, choice->names[i], env);
    /* A daemon that has not logged in has the launcher's variables among its own. */
    for (size_t i = 0; choice->rest && host->logged_in && i < host->own->count; i++) {
        const char *entry = host->own->items[i];
        char *name = xstrndup(entry, strcspn(entry, "="));

        if (!value_in(env, name) && !is_unset(choice, entry) && !starts_with(name, "TUTTI_STANDBY_"))
            strv_add(env, entry);
        free(name);
    }
}

void host_env_for_job(const struct env_host *host, const JobSpec *spec, struct strv *env)
{
    if (host->logged_in) {
        for (size_t i = 0; is_another_login(host, spec) && i < COUNT_OF(of_a_login); i++)
            keep_own(host, of_a_login[i], env);
        for (size_t i = 0; i < COUNT_OF(search_paths); i++)
            extend_search_path(host, spec->host_env, search_paths[i], env);
    }
    apply_choice(host, spec->host_env, env);
}

void host_env_extend(const struct env_host *host, const HostEnv *choice, struct strv *env)
{
    for (size_t i = 0; choice && host->logged_in && i < choice->n_extended; i++)
        for (size_t k = 0; k < COUNT_OF(search_paths); k++)
            if (strcmp(choice->extended[i], search_paths[k]) == 0)
                extend_search_path(host, choice, search_paths[k], env);
}

void host_env_for_app(const struct env_host *host, const JobSpec *spec, const App *app, struct strv *env)
{
    for (size_t i = 0; i < app->n_env; i++)
        env_put(env, app->env[i]);
    apply_choice(host, app->host_env, env);
    host_env_extend(host, spec->host_env, env);
}
