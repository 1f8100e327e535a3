#include "tree/launch/agent.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/os/loop.h"
#include "lib/wire/msg.h"
#include "tree/launch/bootstrap.h"
#include "tree/launch/diagnosis.h"
#include "tree/launch/remote.h"

enum {
    FIRST_RETRY_MS = 50,
    LONGEST_RETRY_MS = 1600,
    MAX_STARTUPS_TRIES = 9,
};

struct agent {
    const struct launch_context *context;
    Boot *boot;
    struct fork_entry entry;
    struct child *child;
    int socket; /* the child's standard input and output, until it becomes a link; else -1 */
    bool booted, exited_well;
    struct timer *timer; /* for the next try, or to report `failure` */
    struct error failure;
    unsigned tries;
    msec_t give_up_at;
};

static void end_try(struct agent *agent)
{
    child_free(agent->child);
    agent->child = NULL;
    if (agent->socket >= 0)
        close(agent->socket);
    agent->socket = -1;
}

/* The agent may be gone afterwards. */
static void report_end(struct agent *agent, bool died, struct error err)
{
    const struct launch_context *context = agent->context;

    context->ops->ended(context->ctx,
                        &(struct agent_end){agent->boot->node, died, err.text, err.hint, false});
}

/* The first frame has no data, so it begins with a NUL. Text before it may tell why none will come. */
static bool on_binary(void *ctx)
{
    struct agent *agent = ctx;

    if (!agent->booted)
        return false;
    agent->context->ops->linked(agent->context->ctx, agent->socket);
    agent->socket = -1;
    return true;
}

/* The Boot waits for the greeting, so that no login script can read it. */
static void send_boot(struct agent *agent)
{
    agent->booted = true;
    child_clear_last_words(agent->child);
    bootstrap_write(agent->socket, agent->boot); /* if that fails, the child's end will tell why */
}

static void report_daemon_end(struct agent *agent, int status)
{
    char *words = child_last_words(agent->child, agent->exited_well ? 0 : 2);
    struct error err = diagnose_daemon(agent->boot, status, agent->booted, words);

    free(words);
    report_end(agent, true, err);
}

static bool on_line(void *ctx, const char *line)
{
    struct agent *agent = ctx;
    struct error err = {0};
    uint32_t node;
    char *how = bootstrap_read_death(line, &node);

    if (how) {
        error_set(&err, "%s", how);
        free(how);
        report_end(agent, true, err);
        return true;
    }
    if (!agent->booted && strcmp(line, BOOTSTRAP_GREETING) == 0) {
        send_boot(agent);
        return true;
    }
    if (!starts_with(line, BOOTSTRAP_EXIT " "))
        return diagnose_is_harmless(line);
    int code = (int)strtol(line + strlen(BOOTSTRAP_EXIT), NULL, 10);
    agent->exited_well = code == 0 && agent->booted;
    if (!agent->exited_well) /* otherwise ssh is about to end by itself */
        report_daemon_end(agent, diagnose_shell_status(code));
    return true;
}

static bool plan_retry(struct agent *agent, int status, const char *words)
{
    msec_t pause = msec_min((msec_t)FIRST_RETRY_MS << msec_min(agent->tries, 10), LONGEST_RETRY_MS);
    msec_t at = clock_now() + pause / 2 + (msec_t)(agent->boot->node * 2654435761U >> 8) % pause;
    bool worthwhile = (diagnose_is_max_startups(words) && agent->tries < MAX_STARTUPS_TRIES) ||
                      diagnose_may_appear(agent->boot->pool, words);

    if (agent->booted || !WIFEXITED(status) || !worthwhile || at + LONGEST_RETRY_MS > agent->give_up_at)
        return false;
    end_try(agent);
    timer_set(agent->timer, at);
    return true;
}

static void on_end(void *ctx, int status)
{
    struct agent *agent = ctx;

    if (agent->boot->here || agent->exited_well) {
        report_daemon_end(agent, agent->exited_well ? 0 : status);
        return;
    }
    char *words = child_last_words(agent->child, 2);
    struct error err = diagnose_agent(agent->boot, status, words);
    bool retrying = plan_retry(agent, status, words);

    free(words);
    if (!retrying)
        report_end(agent, false, err);
}

static int run_forked(void *ctx)
{
    struct agent *agent = ctx;

    return agent->entry.run(agent->entry.ctx, wire_copy(agent->boot), 3);
}

static struct child *spawn(struct agent *agent, int fd)
{
    static const struct child_ops ops = {on_line, on_end, on_binary};
    struct child_spec spec = {.in = fd, .out = fd, .fate = agent->boot->here ? CHILD_NODE : CHILD_BOUND};
    struct strv argv = {0};

    if (agent->entry.run) {
        spec.run = run_forked;
        spec.in = STDIN_FILENO;
    } else if (agent->boot->here) {
        strv_add(&argv, agent->boot->program);
        strv_add(&argv, "daemon");
    } else {
        remote_ssh_command(&argv, agent->boot);
    }
    spec.argv = argv.items;
    struct child *child =
        child_new(agent->context->loop, agent->context->reaper, &spec, &ops, agent, &agent->failure);
    strv_clear(&argv);
    return child;
}

static bool try_once(struct agent *agent)
{
    int ends[2];

    agent->tries++;
    if (!agent->boot->here && !remote_check_host(agent->boot->host, &agent->failure))
        return false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set(&agent->failure, "cannot make a socket: %s", strerror(errno));
        return error_hint(&agent->failure, "raise the limit on open files (ulimit -n)");
    }
    agent->child = spawn(agent, ends[1]);
    close(ends[1]);
    if (!agent->child) {
        close(ends[0]);
        return false;
    }
    if (agent->entry.run) {
        agent->booted = true;
        agent->context->ops->linked(agent->context->ctx, ends[0]);
    } else {
        agent->socket = ends[0];
        child_listen(agent->child, ends[0]);
    }
    return true;
}

static void on_timer(void *ctx)
{
    struct agent *agent = ctx;

    if (agent->failure.text[0] || !try_once(agent))
        report_end(agent, false, agent->failure);
}

struct agent *agent_new(const struct launch_context *context, const Boot *boot,
                        const struct fork_entry *entry)
{
    struct agent *agent = xcalloc(1, sizeof *agent);

    agent->context = context;
    agent->socket = -1;
    agent->boot = wire_copy(boot);
    if (entry)
        agent->entry = *entry;
    agent->timer = timer_new(context->loop, on_timer, agent);
    agent->give_up_at = clock_now() + (msec_t)boot->start_timeout_ms;
    if (!try_once(agent))
        timer_set(agent->timer, 0);
    return agent;
}

void agent_free(struct agent *agent)
{
    if (!agent)
        return;
    end_try(agent);
    timer_free(agent->timer);
    wire_free(agent->boot);
    free(agent);
}

bool agent_has_booted(const struct agent *agent)
{
    return agent->booted;
}

const struct child *agent_child(const struct agent *agent)
{
    return agent->child;
}
