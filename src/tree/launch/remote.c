#include "tree/launch/remote.h"

#include <string.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/wire/msg.h"
#include "tree/launch/bootstrap.h"
#include "tree/net/address.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:%@+/=,"

static const char *const commands[] = {
    [METHOD_SSH] = "ssh",     [METHOD_SLURM] = "srun",       [METHOD_PBS] = "pbs_tmrsh",
    [METHOD_LSF] = "blaunch", [METHOD_GRID_ENGINE] = "qrsh",
};

static bool is_on_path(const char *command)
{
    const char *path = getenv("PATH");
    struct strv dirs = {0};
    bool found = false;

    strv_split(&dirs, path ? path : "", ":");
    for (size_t i = 0; i < dirs.count && !found; i++) {
        char *file = xasprintf("%s/%s", dirs.items[i], command);

        found = access(file, X_OK) == 0;
        free(file);
    }
    strv_clear(&dirs);
    return found;
}

/* Adds the command, if there is one. A job's PATH need not hold those of its batch system. */
static bool find_command(struct strv *argv, enum method method)
{
    const char *tree = getenv("SGE_ROOT"), *arch = getenv("ARC"), *dir = getenv("LSF_BINDIR");

    if (is_on_path(commands[method])) {
        strv_add(argv, commands[method]);
        return true;
    }
    char *file = method == METHOD_GRID_ENGINE && tree && arch ? xasprintf("%s/bin/%s/qrsh", tree, arch)
                 : method == METHOD_LSF && dir                ? xasprintf("%s/blaunch", dir)
                                                              : xstrdup("");
    bool found = access(file, X_OK) == 0;
    if (found)
        strv_add(argv, file);
    free(file);
    return found;
}

static enum method if_installed(enum method method, const PoolSpec *pool)
{
    struct strv argv = {0};
    bool installed = pool->n_agent || find_command(&argv, method);

    strv_clear(&argv);
    return installed ? method : METHOD_SSH;
}

enum method remote_method(const PoolSpec *pool)
{
    switch (pool->launcher) {
    case LAUNCHER__LAUNCHER_LOCAL:
        return METHOD_EMULATED;
    case LAUNCHER__LAUNCHER_SLURM:
        return METHOD_SLURM;
    case LAUNCHER__LAUNCHER_PBS:
        return if_installed(METHOD_PBS, pool);
    case LAUNCHER__LAUNCHER_LSF:
        return if_installed(METHOD_LSF, pool);
    case LAUNCHER__LAUNCHER_GRID_ENGINE:
        return if_installed(METHOD_GRID_ENGINE, pool);
    default:
        return METHOD_SSH;
    }
}

bool remote_is_this_host(const HostSpec *host)
{
    return !host->user[0] && !host->port && address_means_this_host(host->name);
}

static bool is_plain(const char *word)
{
    return word[0] && !word[strspn(word, WORD_CHARACTERS)];
}

bool remote_check_host(const HostSpec *host, struct error *err)
{
    if (host->name[0] == '-' || !is_plain(host->name))
        return error_set(err, "that is not a host name");
    if (host->user[0] && (host->user[0] == '-' || !is_plain(host->user)))
        return error_set(err, "'%s' is not a user name", host->user);
    return true;
}

/* In a form that the Bourne shells, csh and fish all read alike. */
static void quote(struct buf *text, const char *word)
{
    if (is_plain(word)) {
        buf_puts(text, word);
        return;
    }
    buf_puts(text, "'");
    for (; *word; word++)
        buf_printf(text, strchr("'!\\", *word) ? "'\\%c'" : "%c", *word);
    buf_puts(text, "'");
}

char *remote_quote(char *const *words, size_t count)
{
    struct buf text = {0};

    for (size_t i = 0; i < count; i++) {
        buf_puts(&text, i ? " " : "");
        quote(&text, words[i]);
    }
    return buf_take(&text);
}

const char *remote_program(const Boot *boot)
{
    return boot->pool->remote_program[0] ? boot->pool->remote_program : boot->program;
}

static void add_script(struct strv *argv, const Boot *boot, const char *action)
{
    const char *fallback = boot->pool->remote_program[0] ? "" : "test -x \"$t\" || t=tutti; ";

    strv_add(argv, "/bin/sh");
    strv_add(argv, "-c");
    strv_addf(argv, "t=$0; %s%s", fallback, action);
    strv_add(argv, remote_program(boot));
}

void remote_add_daemon(struct strv *argv, const Boot *boot)
{
    add_script(argv, boot, "exec \"$t\" daemon");
}

void remote_anchor_agent(PoolSpec *pool)
{
    if (!pool->n_agent || pool->agent[0][0] == '/' || !strchr(pool->agent[0], '/'))
        return;
    char *dir = get_current_dir_name(), *path = xasprintf("%s/%s", dir ? dir : ".", pool->agent[0]);

    wire_set(&pool->agent[0], path);
    free(path);
    free(dir);
}

const char *remote_agent_name(enum method method, const PoolSpec *pool)
{
    return pool->n_agent ? basename(pool->agent[0]) : commands[method];
}

void remote_add_agent(struct strv *argv, enum method method, const PoolSpec *pool)
{
    if (pool->n_agent)
        strv_extend(argv, pool->agent, pool->n_agent);
    else if (method == METHOD_SSH || !find_command(argv, method))
        strv_add(argv, commands[method]);
    strv_extend(argv, pool->agent_args, pool->n_agent_args);
}

void remote_add_login(struct strv *argv, const PoolSpec *pool, const HostSpec *host)
{
    remote_add_agent(argv, METHOD_SSH, pool);
    /* As a master, this ssh would take the user's other sessions along when it ends. */
    if (strcmp(remote_agent_name(METHOD_SSH, pool), "ssh") == 0)
        strv_split(argv, "-T -o BatchMode=yes -o ControlMaster=no", " ");
    if (host->user[0]) {
        strv_add(argv, "-l");
        strv_add(argv, host->user);
    }
    if (host->port) {
        strv_add(argv, "-p");
        strv_addf(argv, "%u", host->port);
    }
    strv_add(argv, host->name);
}

void remote_ssh_command(struct strv *argv, const Boot *boot)
{
    struct strv script = {0};

    remote_add_login(argv, boot->pool, boot->host);
    /* ssh gives 255 both for a broken connection and for a killed command; the shell tells them apart. */
    add_script(&script, boot, "\"$t\" daemon; printf \"\\n" BOOTSTRAP_EXIT " $?\\n\" >&2");
    strv_take(argv, remote_quote(script.items, script.count));
    strv_clear(&script);
}
