#include "tree/launch/remote.h"

#include <string.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/os/program.h"
#include "lib/placement/aliases.h"
#include "lib/wire/msg.h"
#include "tree/launch/bootstrap.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:%@+/=,"
/* Those of ssh's options that take no value, and so may share a dash with -X or -Y. */
#define SSH_FLAGS "46AaCfGgKkMNnqsTtVvxy"

static const char *const commands[] = {
    [METHOD_SSH] = "ssh",     [METHOD_SLURM] = "srun",       [METHOD_PBS] = "pbs_tmrsh",
    [METHOD_LSF] = "blaunch", [METHOD_GRID_ENGINE] = "qrsh",
};

/* NULL if there is none. The caller frees it. */
static char *find_on_path(const char *command)
{
    struct failure ignored;

    return program_find(command, getenv("PATH") ? getenv("PATH") : "", "/", &ignored);
}

/* Adds the command, if there is one. A job's PATH need not hold those of its batch system. */
static bool find_command(struct strv *argv, enum method method)
{
    const char *tree = getenv("SGE_ROOT"), *arch = getenv("ARC"), *dir = getenv("LSF_BINDIR");
    char *on_path = find_on_path(commands[method]);

    if (on_path) {
        free(on_path);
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
    return !host->user[0] && !host->port && alias_leads_here(host->name);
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

/* A line for a shell that runs the words behind the launch agent, if there is one. The caller frees it. */
static char *wrap(const PoolSpec *pool, const struct strv *words)
{
    char *quoted = remote_quote(words->items, words->count);
    char *line = xasprintf("%s%s%s", pool->launch_agent, *pool->launch_agent ? " " : "", quoted);

    free(quoted);
    return line;
}

void remote_add_daemon(struct strv *argv, const Boot *boot)
{
    struct strv script = {0};

    add_script(&script, boot, "exec \"$t\" daemon");
    if (*boot->pool->launch_agent) {
        strv_split(argv, "/bin/sh -c", " ");
        strv_take(argv, wrap(boot->pool, &script));
    } else {
        strv_extend(argv, script.items, script.count);
    }
    strv_clear(&script);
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

static bool is_named_ssh(const PoolSpec *pool)
{
    return strcmp(remote_agent_name(METHOD_SSH, pool), "ssh") == 0;
}

static bool mentions_x11(const struct strv *argv)
{
    for (size_t i = 1; i < argv->count; i++) {
        const char *word = argv->items[i];

        if (strcasestr(word, "ForwardX11") ||
            (*word == '-' && strcspn(word, "XY") <= 1 + strspn(word + 1, SSH_FLAGS) && strpbrk(word, "XY")))
            return true;
    }
    return false;
}

void remote_add_login(struct strv *argv, const PoolSpec *pool, const HostSpec *host, enum remote_form form)
{
    remote_add_agent(argv, METHOD_SSH, pool);
    if (form == FORM_SSH && is_named_ssh(pool)) {
        if (!mentions_x11(argv)) /* with ForwardX11 in the user's settings, all hosts would lock one file */
            strv_add(argv, "-x");
        /* As a master, this ssh would take the user's other sessions along when it ends. */
        strv_split(argv, "-T -o BatchMode=yes -o ControlMaster=no", " ");
    }
    if (host->user[0]) {
        strv_add(argv, "-l");
        strv_add(argv, host->user);
    }
    if (host->port) {
        strv_add(argv, "-p");
        strv_addf(argv, "%u", host->port);
    }
    strv_add(argv, host->name);
    /* This script has no blank for an unquoted $* to split at, and it joins what that has split of the line.
     */
    if (form == FORM_WORDS)
        strv_split(argv, "/bin/sh -c eval${IFS}\"$@\" sh", " ");
}

enum remote_form remote_next_form(const PoolSpec *pool, enum remote_form form)
{
    if (pool->through_standbys || form >= FORM_WORDS)
        return FORM_NONE;
    if (form == FORM_LINE || !is_named_ssh(pool))
        return FORM_WORDS;
    /* A script by that name may stand in for ssh, to call kubectl or the like. */
    char *file = find_on_path(pool->n_agent ? pool->agent[0] : "ssh");
    bool script = file && program_is_text(file);

    free(file);
    return script ? FORM_LINE : FORM_NONE;
}

void remote_ssh_command(struct strv *argv, const Boot *boot, enum remote_form form,
                        const struct strv *arguments)
{
    struct strv script = {0};

    remote_add_login(argv, boot->pool, boot->host, form);
    /* ssh gives 255 both for a broken connection and for a killed command; the shell tells them apart. */
    add_script(&script, boot, "\"$t\" daemon \"$@\"; printf \"\\n" BOOTSTRAP_EXIT " $?\\n\" >&2");
    if (arguments)
        strv_extend(&script, arguments->items, arguments->count);
    strv_take(argv, wrap(boot->pool, &script));
    strv_clear(&script);
}
