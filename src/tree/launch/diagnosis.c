#include "tree/launch/diagnosis.h"

#include <ctype.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "lib/base/buf.h"
#include "tree/launch/bootstrap.h"
#include "tree/launch/child.h"
#include "tree/launch/remote.h"

#define OWN_LINE "tutti: "

static const struct {
    const char *words, *hint;
} hints[] = {
    {"Permission denied (",
     "ssh cannot ask for a password or passphrase here: install a key with ssh-copy-id, "
     "and load it with ssh-add"},
    {"Host key verification failed",
     "ssh cannot ask whether to trust a host here: log in to it once by hand, or "
     "mend ~/.ssh/known_hosts"},
    {"Could not resolve", "check the name's spelling"},
    {"Connection refused", "check that sshd runs there, on that port"},
    {"is not a TTY", "the agent has no terminal to pass on: leave out its -t"},
    {"cannot run '", "install it, or name another way to reach hosts with --agent"},
};

bool diagnose_is_harmless(const char *line)
{
    return starts_with(line, "Warning: Permanently added") || starts_with(line, BOOTSTRAP_NO_INPUT) ||
           strcmp(line, "srun: cluster configuration lacks support for cpu binding") == 0;
}

bool diagnose_is_max_startups(const char *words)
{
    return strstr(words, "_exchange_identification") || strstr(words, "MaxStartups") ||
           ((strstr(words, "Connection closed by") || strstr(words, "Connection reset by")) &&
            strstr(words, " port "));
}

static bool any_has(char *const *words, size_t count, const char *part)
{
    for (size_t i = 0; i < count; i++)
        if (strcasestr(words[i], part))
            return true;
    return false;
}

bool diagnose_may_appear(const PoolSpec *pool, const char *words)
{
    return (strstr(words, "Could not resolve") || strstr(words, "connect to host")) &&
           (any_has(pool->agent, pool->n_agent, "ConnectionAttempts") ||
            any_has(pool->agent_args, pool->n_agent_args, "ConnectionAttempts"));
}

int diagnose_shell_status(int code)
{
    return code > STATUS_SIGNAL && code < STATUS_SIGNAL + NSIG ? code - STATUS_SIGNAL
                                                               : W_EXITCODE(code & 0xff, 0);
}

static bool is_in_name(char c)
{
    return isalnum((unsigned char)c) || c == '-' || c == '_';
}

static char *without_name(const char *words, const char *name)
{
    size_t length = strlen(name);
    struct buf text = {0};

    for (const char *at = words; *at;) {
        bool found = length && strncasecmp(at, name, length) == 0 && !is_in_name(at[length]) &&
                     (at == words || at[-1] == ' ' || at[-1] == '@' || at[-1] == '"');

        buf_add(&text, found ? "HOST" : at, found ? strlen("HOST") : 1);
        at += found ? length : 1;
    }
    return buf_take(&text);
}

static struct error tell_end(const char *who, int status, const char *words, const char *host)
{
    char *end = child_describe_end(status), *plain = without_name(words, host);
    struct error err;

    error_set(&err, "%s %s%s%s", who, end, plain[0] ? ": " : "", plain);
    free(end);
    free(plain);
    return err;
}

struct error diagnose_agent(const Boot *boot, int status, const char *words)
{
    struct error err = tell_end(remote_agent_name(METHOD_SSH, boot->pool), status, words, boot->host->name);

    if (words[0] && WIFEXITED(status) &&
        (WEXITSTATUS(status) == 255 || WEXITSTATUS(status) == STATUS_TUTTI)) {
        char *plain = without_name(words, boot->host->name);

        error_set(&err, "%s", plain);
        free(plain);
    }
    for (size_t i = 0; i < COUNT_OF(hints) && !boot->pool->through_standbys; i++)
        if (strstr(words, hints[i].words))
            error_hint(&err, "%s", hints[i].hint);
    return err;
}

struct error diagnose_silence(const Boot *boot, const char *words)
{
    struct error err = tell_end(remote_agent_name(METHOD_SSH, boot->pool), 0, words, boot->host->name);

    error_prefix(&err, "no daemon has reported since ");
    error_hint(&err,
               "an agent that returns at once needs a host that has tutti, shares the home or working "
               "directory, and can connect back; otherwise have it stay, as 'docker exec' without -d does");
    return err;
}

/* What a daemon prints when it cannot use its Boot: an error, and perhaps a hint. */
static struct error read_complaint(const char *text)
{
    const char *hint = strstr(text, "; " OWN_LINE);
    struct error err;

    error_set(&err, "%.*s", (int)(hint ? (size_t)(hint - text) : strlen(text)), text);
    if (hint)
        error_hint(&err, "%s", hint + strlen("; " OWN_LINE));
    return err;
}

struct error diagnose_daemon(const Boot *boot, int status, bool booted, const char *words)
{
    const char *complaint = strstr(words, OWN_LINE);

    if (complaint && status == W_EXITCODE(STATUS_TUTTI, 0))
        return read_complaint(complaint + strlen(OWN_LINE));
    /* A shell's words about a signal add nothing. */
    struct error err = tell_end(booted ? "its daemon" : "tutti there", status,
                                WIFSIGNALED(status) ? "" : words, boot->host->name);

    if (!booted && WIFEXITED(status) && WEXITSTATUS(status) == STATUS_NOT_FOUND &&
        !strstr(words, "shared librar")) {
        error_set(&err, "tutti was not found at %s%s", remote_program(boot),
                  boot->pool->remote_program[0] ? "" : ", nor on the PATH there");
        error_hint(&err, "install it at that path, or on the PATH that a login without a terminal gets");
    }
    return err;
}
