#include "cli/serve.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/words.h"
#include "client/say.h"
#include "client/session.h"
#include "os/files.h"
#include "os/loop.h"

struct server {
    const struct command *command;
    struct session *session;
    int signo;
    bool ready, shows_progress;
};

static void on_message(void *ctx, const Msg *msg)
{
    struct server *server = ctx;
    bool progress = msg->body_case == MSG__BODY_PROGRESS && msg->progress->text && isatty(STDERR_FILENO);

    if (server->shows_progress)
        fputs("\r\033[K", stderr);
    server->shows_progress = progress;
    if (progress)
        fprintf(stderr, "tutti: %.72s", msg->progress->text);
    else if (msg->body_case == MSG__BODY_NOTICE)
        say("%s", msg->notice->text);
}

static void stop(struct server *server, int signo)
{
    server->signo = signo;
    if (server->ready)
        session_send(server->session, &(Ask){WIRE(ask), .what = ASK__WHAT__STOP}.base);
    else
        session_interrupt(server->session);
}

static void on_signal(void *ctx, const struct signalfd_siginfo *info)
{
    struct sigaction action;

    if (info->ssi_signo != SIGPIPE && sigaction((int)info->ssi_signo, NULL, &action) == 0 &&
        (info->ssi_signo != SIGHUP || action.sa_handler != SIG_IGN))
        stop(ctx, (int)info->ssi_signo);
}

static void on_starter_gone(evutil_socket_t fd, short what, void *arg)
{
    stop(arg, SIGINT);
}

static int report_uri(const struct command *command)
{
    char *line = xasprintf("tutti://%s\n", command->pool->name);
    const char *path = command->report_uri;
    int fd = strcmp(path, "-") == 0 ? STDOUT_FILENO : strcmp(path, "+") == 0 ? STDERR_FILENO : -1;
    bool written =
        fd < 0 ? file_replace(AT_FDCWD, path, line, strlen(line)) : write_all(fd, line, strlen(line));

    if (!written)
        say("cannot write %s: %s", path, strerror(errno));
    free(line);
    return written ? 0 : STATUS_USAGE;
}

static int await_hosts(struct server *server)
{
    const struct command *command = server->command;
    Answer *answer = session_ask(server->session, &(Ask){WIRE(ask), .what = ASK__WHAT__READY}, MSEC_NEVER);
    int status = answer ? (int)answer->status : server->signo ? STATUS_SIGNAL + server->signo : STATUS_TUTTI;
    unsigned long long slots = 0;

    on_message(server, &(Msg)MSG__INIT);
    if (answer && status)
        say("%s", answer->error);
    if (!status && command->report_uri)
        status = report_uri(command);
    for (size_t i = 0; answer && i < answer->n_hosts; i++)
        slots += answer->hosts[i]->slots;
    bool tells = answer && !status && !command->quiet;
    if (tells && command->foreground)
        puts("DVM ready");
    else if (tells)
        printf("pool %s is ready: %llu slot%s on %zu host%s\n", command->pool->name, slots, plural(slots),
               answer->n_hosts, plural(answer->n_hosts));
    fflush(stdout);
    wire_free(answer);
    return status;
}

static void point_at_null(int fd)
{
    int null = open("/dev/null", O_RDWR);

    dup2(null, fd);
    close(null);
}

/* `starter` is a socket to the command that waits for the pool to be ready, or -1. */
static int serve(const struct command *command, int starter)
{
    struct event_base *loop = loop_new();
    struct server server = {.command = command};
    struct signals *signals =
        signals_new(loop, (const int[]){SIGINT, SIGTERM, SIGHUP, SIGPIPE, 0}, on_signal, &server);
    struct event *starter_gone = event_new(loop, starter, EV_READ, on_starter_gone, &server);
    struct error err = {0};

    point_at_null(STDIN_FILENO);
    if (starter >= 0)
        event_add(starter_gone, NULL);
    server.session =
        session_own(loop, &(struct pool_config){.spec = command->pool, .verbose = command->verbose}, &err);
    if (server.session)
        session_listen(server.session, on_message, &server);
    int status = server.session ? await_hosts(&server) : say_error(&err, STATUS_USAGE);
    event_free(starter_gone);
    server.ready = status == 0;
    if (server.ready && starter >= 0) {
        point_at_null(STDOUT_FILENO);
        point_at_null(STDERR_FILENO);
        write_all(starter, "", 1);
        close(starter);
    }
    while (server.ready && !session_ended(server.session))
        event_base_loop(loop, EVLOOP_ONCE);
    session_free(server.session);
    signals_free(signals);
    event_base_free(loop);
    return status;
}

int serve_pool(const struct command *command)
{
    int ends[2], status;
    char ready;

    if (command->foreground)
        return serve(command, -1);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        die_of_errno("make a socket");
    signal(SIGCHLD, SIG_DFL);
    pid_t pid = fork();
    if (pid < 0)
        die_of_errno("start the pool");
    if (pid == 0) { /* it must hold nothing that the caller waits on */
        setsid();
        dup2(ends[1], STDERR_FILENO + 1);
        fcntl(STDERR_FILENO + 1, F_SETFD, FD_CLOEXEC);
        close_range(STDERR_FILENO + 2, ~0U, 0);
        return serve(command, STDERR_FILENO + 1);
    }
    close(ends[1]);
    if (read(ends[0], &ready, 1) == 1)
        return 0;
    waitpid(pid, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_TUTTI;
}
