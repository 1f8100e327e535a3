#include "supervisor/gdb_session.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/os/descriptors.h"
#include "lib/os/pipes.h"
#include "lib/os/program.h"
#include "lib/os/worker.h"
#include "supervisor/leftovers.h"
#include "supervisor/real_process.h"

enum {
    READ_SIZE = 65536,
    LAST_READS = 64,         /* more than a pipe or a terminal holds; a child of gdb may go on writing */
    QUIT_TIMEOUT_MS = 10000, /* for gdb to take its breakpoints out of the rank */
};

struct gdb_session {
    struct supervisor *supervisor;
    Debug *start;
    struct strv env;
    struct real_process target;
    struct supervised_app gdb;
    char *rank_directory;

    pid_t pid;                /* gdb's; 0 while it and the target are being looked for */
    struct event *streams[3]; /* each owns its descriptor; NULL once closed. A terminal has no third */
    struct buf input;         /* not yet written */
    struct timer *kill_timer;
    bool abandoned, rank_killed;
};

static void send_to_client(const struct gdb_session *session, Debug debug)
{
    debug.job = session->start->job;
    debug.client = session->start->client;
    if (!session->abandoned)
        supervisor_send(session->supervisor, &debug.base);
}

static void session_free(struct gdb_session *session)
{
    map_remove(&session->supervisor->gdb_sessions, session->start->client);
    for (size_t i = 0; i < COUNT_OF(session->streams); i++)
        supervisor_close_event(&session->streams[i]);
    timer_free(session->kill_timer);
    buf_clear(&session->input);
    supervisor_app_clear(&session->gdb);
    strv_clear(&session->env);
    free(session->rank_directory);
    wire_free(session->start);
    free(session);
}

static void finish(struct gdb_session *session, int status, const char *error)
{
    GdbEnd end = {WIRE(gdb_end), .status = status, .error = (char *)error};

    send_to_client(session, (Debug){WIRE(debug), .gdb_end = &end});
    session_free(session);
}

/* Whether there was anything to send. */
static bool send_output(struct gdb_session *session, int stream)
{
    uint8_t data[READ_SIZE];
    struct event **event = &session->streams[stream];
    ssize_t size = *event ? read(event_get_fd(*event), data, sizeof data) : 0;

    if (size > 0) {
        GdbData output = {WIRE(gdb_data), .stream = stream, .data = {size, data}};

        send_to_client(session, (Debug){WIRE(debug), .gdb_data = &output});
    } else if (size == 0 || errno != EAGAIN) {
        supervisor_close_event(event);
    }
    return size > 0;
}

static void ask_for_input(const struct gdb_session *session)
{
    send_to_client(session, (Debug){WIRE(debug), .gdb_data = &(GdbData){WIRE(gdb_data), .taken = true}});
}

static void write_input(struct gdb_session *session)
{
    struct event *event = session->streams[0];
    ssize_t size = event ? write(event_get_fd(event), session->input.data, session->input.size) : -1;

    if (size >= 0)
        buf_drop(&session->input, size);
    else if (!event || errno != EAGAIN)
        return; /* gdb reads no more, so the client is not asked for more */
    if (session->input.size)
        event_add(event, NULL);
    else
        ask_for_input(session);
}

static void on_stream(evutil_socket_t fd, short what, void *arg)
{
    struct gdb_session *session = arg;
    int stream = session->streams[1] && event_get_fd(session->streams[1]) == fd ? 1 : 2;

    if (what & EV_WRITE)
        write_input(session);
    else if ((!send_output(session, stream) || session->abandoned) && session->streams[stream])
        event_add(session->streams[stream], NULL);
}

static void on_gdb_ended(void *arg, pid_t pid, int status, const struct rusage *usage)
{
    struct gdb_session *session = arg;
    struct leftovers *leftovers = session->supervisor->leftovers;

    for (int stream = 1; stream <= 2; stream++)
        for (int i = 0; i < LAST_READS && send_output(session, stream);)
            i++;
    if (session->rank_killed)
        finish(session, STATUS_TUTTI, "tutti has killed the rank, and gdb with it");
    else
        finish(session, WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL + WTERMSIG(status), NULL);
    leftovers_orphan_reaped(leftovers);
}

static void keep_stream(struct gdb_session *session, int stream, int fd)
{
    session->streams[stream] =
        event_new(session->supervisor->loop, fd, stream ? EV_READ : EV_WRITE, on_stream, session);
    if (stream)
        event_add(session->streams[stream], NULL);
}

static void resize(int terminal, const Window *window)
{
    ioctl(terminal, TIOCSWINSZ, &(struct winsize){.ws_row = window->rows, .ws_col = window->columns});
}

/* Each of these fills `fds` with gdb's ends, as far as it gets, and sets errno when it fails. */
static bool open_terminal(struct gdb_session *session, int *fds)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);

    if (master < 0)
        return false;
    keep_stream(session, 1, master);
    resize(master, session->start->gdb_start->terminal);
    for (int i = 0; i < 3; i++)
        if (unlockpt(master) != 0 || (fds[i] = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
            return false;
    int copy = fcntl(master, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0)
        keep_stream(session, 0, copy);
    return copy >= 0;
}

static bool open_pipes(struct gdb_session *session, int *fds)
{
    for (int stream = 0; stream < 3; stream++) {
        struct rank_pipe channel;

        if (!(stream ? pipes_from_rank(&channel) : pipes_to_rank(&channel)))
            return false;
        keep_stream(session, stream, channel.supervisor);
        fds[stream] = channel.rank;
    }
    return true;
}

/* After a fork in a process with threads. In a session of its own, gdb gets the signals of its terminal. */
static _Noreturn void become_gdb(const struct gdb_session *session, const int *fds, char *const *argv)
{
    sigset_t none;

    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    for (int fd = 0; fd < 3; fd++)
        dup2(fds[fd], fd);
    close_from(3);
    if (session->start->gdb_start->terminal)
        ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    for (int signo = 1; signo < NSIG; signo++)
        signal(signo, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (chdir(session->gdb.directory) == 0)
        execve(session->gdb.program, argv, session->env.items);
    dprintf(STDERR_FILENO, "tutti: cannot run %s: %m\n", session->gdb.program);
    _exit(STATUS_NOT_EXECUTABLE);
}

static void start_gdb(struct gdb_session *session)
{
    const GdbStart *start = session->start->gdb_start;
    const App *app = start->command->apps[0];
    int fds[3] = {-1, -1, -1};
    struct strv argv = {0};
    struct error err;

    strv_add(&argv, app->argv[0]);
    strv_addf(&argv, "--pid=%d", session->target.pid);
    strv_extend(&argv, app->argv + 1, app->n_argv - 1);
    session->pid = (start->terminal ? open_terminal(session, fds) : open_pipes(session, fds)) ? fork() : -1;
    if (session->pid == 0)
        become_gdb(session, fds, argv.items);
    error_set(&err, "cannot start gdb on %s: %s", session->supervisor->identity.name, strerror(errno));
    for (int i = 0; i < 3; i++)
        if (fds[i] >= 0)
            close(fds[i]);
    strv_clear(&argv);
    if (session->pid < 0) {
        finish(session, STATUS_TUTTI, err.text);
        return;
    }
    reaper_watch(session->supervisor->reaper, session->pid, on_gdb_ended, session);
    ask_for_input(session);
}

/* On the inspector's thread. gdb runs in the user's directory, or where this host lacks it in the rank's. */
static void look_up(void *arg)
{
    struct gdb_session *session = arg;
    JobSpec command = *session->start->gdb_start->command;

    if (access(command.cwd, X_OK) != 0)
        command.cwd = session->rank_directory;
    supervisor_locate_app(&session->supervisor->identity, &command, command.apps[0], &session->env, NULL,
                          &session->gdb);
    real_processes_find(&session->target, 1);
}

static const struct supervised_rank *running_rank(const struct supervisor *supervisor, const GdbStart *start)
{
    const struct supervised_rank *rank = supervisor_find_rank(supervisor, start->world, start->rank);

    return rank && rank->state == RANK_RUNNING && !rank->killed ? rank : NULL;
}

static void on_looked_up(void *arg)
{
    struct gdb_session *session = arg;
    const struct supervisor *supervisor = session->supervisor;
    struct failure *failure = session->gdb.failure;

    if (supervisor->closing || session->abandoned || !running_rank(supervisor, session->start->gdb_start)) {
        finish(session, STATUS_USAGE, "the rank has ended");
    } else if (failure) {
        error_prefix(&failure->error, "on %s: ", supervisor->identity.name);
        finish(session, failure->status, failure->error.text);
    } else {
        start_gdb(session);
    }
}

static void on_kill_timer(void *ctx)
{
    kill(((struct gdb_session *)ctx)->pid, SIGKILL);
}

static void begin(struct supervisor *supervisor, const Debug *debug)
{
    const JobSpec *command = debug->gdb_start->command;
    const struct supervised_rank *rank = running_rank(supervisor, debug->gdb_start);
    struct gdb_session *session = xmalloc(sizeof *session);

    *session = (struct gdb_session){.supervisor = supervisor,
                                    .start = wire_copy(debug),
                                    .kill_timer = timer_new(supervisor->loop, on_kill_timer, session)};
    map_put(&supervisor->gdb_sessions, debug->client, session);
    if (!rank || !command || !command->n_apps || !command->apps[0]->n_argv) {
        finish(session, STATUS_USAGE, rank ? "the request names no debugger" : "the rank has ended");
        return;
    }
    env_inherit(&supervisor->identity, command, &session->env);
    session->rank_directory = xstrdup(rank->app->directory ? rank->app->directory : "/");
    session->target = (struct real_process){.first = rank->pid, .follow_waits = true};
    if (!supervisor->inspector)
        supervisor->inspector = worker_new(supervisor->loop);
    worker_run(supervisor->inspector, look_up, on_looked_up, session);
}

static void take_data(struct gdb_session *session, const GdbData *data)
{
    if (data->taken) {
        if (data->stream - 1 < 2 && session->streams[data->stream])
            event_add(session->streams[data->stream], NULL);
    } else if (data->signal) {
        kill(session->pid, (int)data->signal);
    } else if (data->window) {
        if (session->streams[1])
            resize(event_get_fd(session->streams[1]), data->window);
    } else if (data->data.len) {
        buf_add(&session->input, data->data.data, data->data.len);
        write_input(session);
    } else {
        supervisor_close_event(&session->streams[0]);
    }
}

/* On SIGTERM gdb detaches and quits, and the rank runs on. What it writes meanwhile is dropped. */
static void abandon(struct gdb_session *session)
{
    session->abandoned = true;
    if (!session->pid)
        return;
    for (int stream = 1; stream <= 2; stream++)
        if (session->streams[stream])
            event_add(session->streams[stream], NULL);
    kill(session->pid, SIGTERM);
    timer_set(session->kill_timer, clock_now() + QUIT_TIMEOUT_MS);
}

void gdb_sessions_receive(struct supervisor *supervisor, const Debug *debug)
{
    struct gdb_session *session = map_get(&supervisor->gdb_sessions, debug->client);

    if (debug->gdb_start && !session)
        begin(supervisor, debug);
    else if (debug->gdb_data && session && session->pid)
        take_data(session, debug->gdb_data);
    else if (debug->gdb_end && session)
        abandon(session);
}

void gdb_sessions_rank_killed(const struct supervised_rank *rank)
{
    MAP_EACH (entry, &rank->world->supervisor->gdb_sessions) {
        struct gdb_session *session = entry->value;
        const GdbStart *start = session->start->gdb_start;

        if (session->pid && start->world == rank->world->id && start->rank == rank->id) {
            session->rank_killed = true;
            kill(session->pid, SIGKILL);
        }
    }
}

void gdb_sessions_clear(struct supervisor *supervisor)
{
    MAP_EACH (entry, &supervisor->gdb_sessions) {
        struct gdb_session *session = entry->value;

        if (session->pid)
            kill(session->pid, SIGKILL);
        reaper_forget(supervisor->reaper, session->pid);
        session_free(session);
    }
    map_clear(&supervisor->gdb_sessions, NULL);
}
