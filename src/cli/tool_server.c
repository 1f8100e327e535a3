/* The process that serves a job's PMIx tools; see client/tool_port.h. It asks the head as any command does.
 */
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/find_jobs.h"
#include "client/diagnostics.h"
#include "client/tool_port.h"
#include "supervisor/pmix/tools.h"

struct tool_server {
    struct head_link *head_link;
    struct pmix_tools *tools;
    uint32_t job;
    bool over;
};

static void ask_for_table(void *ctx)
{
    const struct tool_server *server = ctx;
    AskTable ask = {WIRE(ask_table), .locate = true};

    head_link_send(server->head_link, &(Debug){WIRE(debug), .job = server->job, .ask_table = &ask}.base);
}

static void on_message(void *ctx, const Msg *msg, struct blob *packed)
{
    if (msg->body_case == MSG__BODY_DEBUG && msg->debug->table)
        pmix_tools_answer(((struct tool_server *)ctx)->tools, msg->debug->table);
}

static void on_job_over(evutil_socket_t fd, short what, void *ctx)
{
    ((struct tool_server *)ctx)->over = true;
}

static bool start(struct tool_server *server, struct job_finder *finder, const char *label,
                  const char *libpmix, struct error *err)
{
    if (!job_finder_begin(finder, err))
        return false;
    if (!(server->head_link = job_finder_launch(finder, label)))
        return error_set(err, "the launcher of job %s does not answer", label);
    char *name = xasprintf(TOOL_SERVER_NAME, label);
    server->tools = pmix_tools_start(
        finder->loop,
        &(struct pmix_tools_config){name, libpmix, TOOL_SERVER_LISTENER_FD, ask_for_table, server}, err);
    free(name);
    return server->tools != NULL;
}

int verb_tool_server(char **args)
{
    struct tool_server server = {.job = strtoul(args[1], NULL, 10)};
    struct job_finder finder;
    struct error err = {0};
    sigset_t none;

    prctl(PR_SET_NAME, "tutti-tools");
    signal(SIGPIPE, SIG_IGN);
    if (!start(&server, &finder, args[0], args[2], &err)) {
        error_prefix(&err, "cannot serve a PMIx tool: ");
        _exit(say_error(&err, STATUS_TUTTI));
    }
    sigemptyset(&none); /* the launcher's blocked signals have kept the start from being cut short */
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    head_link_listen(server.head_link, on_message, &server);
    event_base_once(finder.loop, STDIN_FILENO, EV_READ, on_job_over, &server, NULL);
    while (!server.over && !head_link_ended(server.head_link))
        event_base_loop(finder.loop, EVLOOP_ONCE);
    _exit(0); /* libpmix has no files left to remove, and may deadlock if it is stopped under a tool */
}
