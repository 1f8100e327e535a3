#include "tree/launch/agent.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/os/loop.h"
#include "lib/wire/msg.h"
#include "tree/launch/bootstrap.h"
#include "tree/launch/callback.h"
#include "tree/launch/caller.h"
#include "tree/launch/diagnosis.h"
#include "tree/launch/remote.h"

enum {
    FIRST_RETRY_MS = 50,
    LONGEST_RETRY_MS = 1600,
    MAX_STARTUPS_TRIES = 9,
    STATUS_NO_CONNECTION = 255, /* ssh's */
    PORT_RETRY_MS = 100,
    LATE_INPUT_MS = 3000,
};

struct agent {
    const struct launch_context *context;
    Boot *boot;
    struct fork_entry entry;
    struct child *child;
    int socket; /* the child's standard input and output, until it becomes a link; else -1 */
    struct agent_way way;
    struct callback *callback; /* unless the streams carry both ways */
    bool heard;                /* this try has got as far as a daemon */
    bool booted, linked, exited_well;
    bool detached;              /* a try has returned at once, and its daemon may yet call */
    struct error first_failure; /* the one to tell, if no other form works either */
    struct timer *timer;        /* for the next try, or to report `failure` */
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
    agent->linked = true;
    timer_set(agent->timer, MSEC_NEVER);
    agent->context->ops->linked(agent->context->ctx, agent->socket);
    agent->socket = -1;
    return true;
}

/* The Boot waits for the greeting, so that no login script can read it. */
static void send_boot(struct agent *agent)
{
    agent->heard = agent->booted = true;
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

/* If the line tells of the daemon's death, reports that. */
static bool take_death(struct agent *agent, const char *line)
{
    struct error err = {0};
    uint32_t node;
    char *how = bootstrap_read_death(line, &node);

    if (!how)
        return false;
    error_set(&err, "%s", how);
    free(how);
    report_end(agent, true, err);
    return true;
}

static void on_call(void *ctx, int fd)
{
    struct agent *agent = ctx;

    agent->booted = agent->linked = true;
    timer_set(agent->timer, MSEC_NEVER);
    agent->context->ops->linked(agent->context->ctx, fd);
}

static void on_call_ended(void *ctx, int status, const char *text)
{
    struct agent *agent = ctx;
    struct strv lines = {0};
    bool told = false;

    if (!text) {
        report_end(agent, false, (struct error){.text = "the connection to its daemon has closed"});
        return;
    }
    if (status == 0 && !*text && agent->child && child_is_running(agent->child)) {
        agent->exited_well = true; /* the agent is about to end by itself */
        callback_free(agent->callback);
        agent->callback = NULL;
        return;
    }
    strv_split(&lines, text, "\n");
    for (size_t i = 0; i < lines.count && !told; i++)
        told = take_death(agent, lines.items[i]);
    if (!told)
        report_end(
            agent, true,
            diagnose_daemon(agent->boot, status, true, lines.count ? lines.items[lines.count - 1] : ""));
    strv_clear(&lines);
}

static void try_again(struct agent *agent, msec_t at)
{
    end_try(agent);
    agent->heard = agent->booted = false;
    timer_set(agent->timer, at);
}

/* Input that has not come yet may only be late, as when this process was busy. With ssh itself it always is.
 */
static void take_no_input(struct agent *agent, const char *line)
{
    const PoolSpec *pool = agent->boot->pool;

    if (agent->linked || agent->callback || agent->boot->here || pool->through_standbys)
        return;
    if (agent->way.streams == STREAMS_BOTH)
        agent->way.streams = agent->heard || ends_with(line, " 1") ? STREAMS_OUTPUT : STREAMS_NONE;
    if (!starts_with(line, BOOTSTRAP_NO_INPUT_YET))
        try_again(agent, 0);
    else if (remote_next_form(pool, FORM_SSH) != FORM_NONE)
        timer_set(agent->timer, clock_now() + LATE_INPUT_MS);
}

static void take_exit(struct agent *agent, int code)
{
    agent->exited_well = code == 0 && agent->booted;
    if (!agent->exited_well) /* otherwise ssh is about to end by itself */
        report_daemon_end(agent, diagnose_shell_status(code));
}

/* From then on the call tells all that the agent could. */
static bool is_called(const struct agent *agent)
{
    return agent->callback && agent->linked;
}

static bool on_line(void *ctx, const char *line)
{
    struct agent *agent = ctx;

    if (is_called(agent) || take_death(agent, line))
        return true;
    if (agent->callback && callback_read_secret(agent->callback, line))
        agent->heard = true;
    else if (!agent->booted && strcmp(line, BOOTSTRAP_GREETING) == 0)
        send_boot(agent);
    else if (starts_with(line, BOOTSTRAP_NO_INPUT))
        take_no_input(agent, line);
    else if (starts_with(line, BOOTSTRAP_EXIT " "))
        take_exit(agent, (int)strtol(line + strlen(BOOTSTRAP_EXIT), NULL, 10));
    else
        return diagnose_is_harmless(line);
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
    try_again(agent, at);
    return true;
}

/* After an agent that has ended without a sign of a daemon: it may have started one in the background, or not
 * understood the command. False if nothing is left to try. */
static bool plan_other_way(struct agent *agent, int status, const char *words)
{
    /* A script named ssh may have taken the first of ssh's options for the host. */
    bool unreached = WEXITSTATUS(status) == STATUS_NO_CONNECTION && !strstr(words, " -x");

    if (agent->heard || !WIFEXITED(status) || unreached || starts_with(words, "cannot run '") ||
        agent->boot->pool->through_standbys)
        return false;
    if (status == 0 && agent->way.streams != STREAMS_NONE) {
        agent->way.streams = STREAMS_NONE;
        callback_free(agent->callback);
        agent->callback = NULL;
        try_again(agent, 0);
        return true;
    }
    if (!agent->detached && (status == 0 || !agent->first_failure.text[0]))
        agent->first_failure =
            status == 0 ? diagnose_silence(agent->boot, words) : diagnose_agent(agent->boot, status, words);
    agent->detached |= status == 0;
    agent->way.form = remote_next_form(agent->boot->pool, agent->way.form);
    if (agent->way.form == FORM_NONE)
        agent->failure = agent->first_failure;
    try_again(agent, agent->way.form == FORM_NONE && agent->detached ? clock_now() + CALLER_TIMEOUT_MS : 0);
    return true;
}

static void on_end(void *ctx, int status)
{
    struct agent *agent = ctx;

    if (agent->boot->here || agent->exited_well) {
        report_daemon_end(agent, agent->exited_well ? 0 : status);
        return;
    }
    if (is_called(agent) || (status == 0 && !agent->linked && child_await_heirs(agent->child)))
        return;
    char *words = child_last_words(agent->child, 2);
    struct error err = diagnose_agent(agent->boot, status, words);
    bool retrying = plan_retry(agent, status, words) || plan_other_way(agent, status, words);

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
        remote_ssh_command(&argv, agent->boot, agent->way.form,
                           agent->callback ? callback_arguments(agent->callback) : NULL);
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

static bool open_callback(struct agent *agent, struct error *err)
{
    static const struct callback_ops ops = {on_call, on_call_ended};

    agent->callback = callback_new(agent->context->loop, agent->boot, &ops, agent, err);
    if (!agent->callback)
        return error_prefix(err, "the agent passes no standard input, so the daemon must connect back: ");
    if (agent->way.streams == STREAMS_NONE)
        callback_leave_secret(agent->callback);
    return true;
}

static void on_timer(void *ctx)
{
    struct agent *agent = ctx;
    const PoolSpec *pool = agent->boot->pool;
    struct error err = {0};

    if (agent->child) /* its input has not come after all */
        try_again(agent, MSEC_NEVER);
    if (agent->way.streams != STREAMS_BOTH && !agent->callback && !open_callback(agent, &err)) {
        /* Other starts hold the range's ports, but each only until its call has come. */
        if (pool->first_port < pool->last_port && clock_now() + LONGEST_RETRY_MS < agent->give_up_at)
            timer_set(agent->timer, clock_now() + PORT_RETRY_MS);
        else
            report_end(agent, false, err);
    } else if (agent->failure.text[0] || !try_once(agent)) {
        report_end(agent, false, agent->failure);
    }
}

static struct agent *allocate(const struct launch_context *context, const Boot *boot)
{
    struct agent *agent = xcalloc(1, sizeof *agent);

    agent->context = context;
    agent->socket = -1;
    agent->boot = wire_copy(boot);
    agent->timer = timer_new(context->loop, on_timer, agent);
    agent->give_up_at = clock_now() + (msec_t)boot->start_timeout_ms;
    return agent;
}

struct agent *agent_new(const struct launch_context *context, const Boot *boot,
                        const struct fork_entry *entry)
{
    struct agent *agent = allocate(context, boot);

    if (entry)
        agent->entry = *entry;
    if (!try_once(agent))
        timer_set(agent->timer, 0);
    return agent;
}

struct agent *agent_new_calling(const struct launch_context *context, const Boot *boot, struct agent_way way)
{
    struct agent *agent = allocate(context, boot);

    agent->way = way;
    timer_set(agent->timer, 0);
    return agent;
}

void agent_free(struct agent *agent)
{
    if (!agent)
        return;
    end_try(agent);
    callback_free(agent->callback);
    timer_free(agent->timer);
    wire_free(agent->boot);
    free(agent);
}

bool agent_has_booted(const struct agent *agent)
{
    return agent->booted;
}

struct agent_way agent_way(const struct agent *agent)
{
    if (agent->callback && agent->way.streams == STREAMS_NONE) /* any of the forms may have started it */
        return (struct agent_way){FORM_SSH, STREAMS_NONE};
    return (struct agent_way){agent->way.form, agent->callback ? STREAMS_OUTPUT : STREAMS_BOTH};
}

const struct child *agent_child(const struct agent *agent)
{
    return agent->child;
}
