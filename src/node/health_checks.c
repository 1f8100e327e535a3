#include "node/health_checks.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/words.h"
#include "lib/os/files.h"
#include "lib/os/fork.h"
#include "lib/os/loop.h"
#include "lib/os/orphans.h"
#include "supervisor/spawner.h"

enum {
    KEPT_BYTES = 1024, /* of the end of a check's output */
    KEPT_LINES = 5,
    MAX_LAST_READS = 256, /* empty a pipe, even if something that cannot be killed keeps writing */
    END_TIMEOUT_MS = 3000,
};

/* The process that runs one check. It writes the problem, a NUL and the output to its socket, and exits. */
struct checker {
    struct health_checks *all;
    uint32_t job, restart_count;
    pid_t pid;
    struct event *socket;
    struct buf answer;
    bool cancelled;
};

struct health_checks {
    struct event_base *loop;
    struct reaper *reaper;
    const struct host_facts *facts;
    struct sink head;
    struct map checkers; /* by pid */
};

/* From here to checker_main(), this is the checker's process. */

static void build_env(const struct env_host *host, const Check *check, struct strv *env)
{
    const App *app = check->spec->apps[0];

    env_inherit(host, check->spec, env);
    env_putf(env, "TUTTI_JOB=%s", check->job_id);
    env_putf(env, "TUTTI_HOST=%s", host->name);
    env_putf(env, "TUTTI_RESTART_COUNT=%u", check->restart_count);
    for (size_t i = 0; i < app->n_env; i++)
        env_put(env, app->env[i]);
}

/* A job that brings its files needs no directory on this host. The caller frees the result. */
static char *choose_directory(const JobSpec *spec)
{
    char *directory = program_directory(spec->cwd, spec->apps[0]->wdir);
    struct failure ignored;

    if ((spec->preload_binary || spec->n_preload_files) && !program_check_directory(directory, &ignored)) {
        free(directory);
        return xstrdup("/");
    }
    return directory;
}

static pid_t start_command(const struct env_host *host, const Check *check, struct spawn_limit files,
                           int output, struct failure *failure)
{
    const JobSpec *spec = check->spec;
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    char *directory = choose_directory(spec);
    VEC(struct spawn_limit) limits = {0};
    struct strv env = {0};

    build_env(host, check, &env);
    env_putf(&env, "PWD=%s", directory);
    VEC_PUSH(&limits, files);
    for (size_t i = 0; i < spec->n_limits; i++)
        VEC_PUSH(&limits, (struct spawn_limit){(int)spec->limits[i]->resource, spec->limits[i]->soft});
    struct exec_request request = {.file = "/bin/sh",
                                   .directory = directory,
                                   .argv = (char *[]){"sh", "-c", spec->health_check, NULL},
                                   .env = env.items,
                                   .fds = {null, output, output, null},
                                   .umask = spec->umask,
                                   .limits = limits.items,
                                   .limit_count = limits.count};
    spawner_run(&request);
    *failure = request.failure;
    VEC_CLEAR(&limits);
    strv_clear(&env);
    free(directory);
    close(null);
    return request.pid;
}

/* False if there was nothing to read. */
static bool read_tail(int fd, struct buf *tail)
{
    char text[4096];
    ssize_t size = read(fd, text, sizeof text);

    for (ssize_t i = 0; i < size; i++)
        buf_add(tail, text[i] ? &text[i] : " ", 1);
    if (tail->size > KEPT_BYTES)
        buf_drop(tail, tail->size - KEPT_BYTES);
    return size > 0;
}

static const char *last_lines(const struct buf *tail)
{
    const char *text = buf_text(tail), *start = text + tail->size;

    for (int lines = 0; start > text; start--)
        if (start[-1] == '\n' && *start && *start != '\n' && ++lines == KEPT_LINES)
            break;
    return start;
}

/* Returns the problem, which is empty if there is none. The caller frees it. */
static char *await_command(pid_t pid, int node, int output, msec_t limit, struct buf *tail)
{
    sigset_t children = signals_block((int[]){SIGCHLD, 0});
    struct pollfd fds[] = {
        {node, POLLIN, 0}, {output, POLLIN, 0}, {signalfd(-1, &children, SFD_CLOEXEC), POLLIN, 0}};
    msec_t deadline = clock_now() + limit;
    struct signalfd_siginfo info;
    int status = 0;

    while (waitpid(pid, &status, WNOHANG) == 0) {
        msec_t left = deadline - clock_now();

        if (left <= 0 || fds[0].revents)
            return xasprintf("did not end within %s (--start-timeout)", words_time(limit).text);
        poll(fds, COUNT_OF(fds), (int)msec_min(left, INT32_MAX));
        if (fds[1].revents)
            read_tail(output, tail);
        if (fds[2].revents && read(fds[2].fd, &info, sizeof info) < 0)
            die_of_errno("wait for the health check");
    }
    if (WIFSIGNALED(status))
        return xasprintf("was killed by %s", words_signal(WTERMSIG(status)).text);
    return status ? xasprintf("exited with status %d", WEXITSTATUS(status)) : xstrdup("");
}

static void checker_main(const struct host_facts *facts, const Check *check, char *temp_dir, int node)
{
    struct env_host host = facts->identity;
    struct orphan_sweep sweep = {0};
    struct buf tail = {0};
    struct failure failure;
    int output[2];

    setpgid(0, 0); /* so that it outlives a kill of the node's group, and cleans up */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (pipe2(output, O_CLOEXEC) < 0 || fcntl(output[0], F_SETFL, O_NONBLOCK) < 0)
        die_of_errno("make a pipe");
    host.temp_dir = temp_dir;
    pid_t pid = start_command(&host, check, (struct spawn_limit){RLIMIT_NOFILE, facts->rank_file_limit},
                              output[1], &failure);
    char *problem = failure.status ? xasprintf("did not start: %s", failure.error.text)
                                   : await_command(pid, node, output[0],
                                                   (msec_t)facts->boot->pool->start_timeout_ms, &tail);
    sweep.began = clock_now();
    orphans_sweep_all(&sweep);
    for (int i = 0; i < MAX_LAST_READS && read_tail(output[0], &tail);)
        i++;
    const char *words = *problem ? last_lines(&tail) : "";
    if (write_all(node, problem, strlen(problem) + 1))
        write_all(node, words, strlen(words));
    orphans_sweep_clear(&sweep);
    buf_clear(&tail);
    free(problem);
}

static void answer(const struct checker *checker, const char *problem, const char *output)
{
    sink_send(checker->all->head,
              &(Checked){WIRE(checked), .job = checker->job, .restart_count = checker->restart_count,
                         .problem = (char *)problem, .output = (char *)output}
                   .base);
}

static void checker_free(struct checker *checker)
{
    int fd = event_get_fd(checker->socket);

    map_remove(&checker->all->checkers, checker->pid);
    event_free(checker->socket);
    close(fd);
    buf_clear(&checker->answer);
    free(checker);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct checker *checker = arg;
    ssize_t size = read(fd, buf_reserve(&checker->answer, KEPT_BYTES), KEPT_BYTES);

    buf_commit(&checker->answer, size > 0 ? size : 0);
    if (size > 0)
        return;
    const char *problem = buf_text(&checker->answer);
    bool whole = strlen(problem) < checker->answer.size;

    if (!checker->cancelled)
        answer(checker, whole ? problem : "was killed", whole ? problem + strlen(problem) + 1 : "");
    checker_free(checker);
}

/* Its answer tells all. It is watched since the node takes other children for a dead supervisor's orphans. */
static void on_reaped(void *ctx, pid_t pid, int status, const struct rusage *usage)
{
}

static void cancel(struct checker *checker)
{
    checker->cancelled = true;
    shutdown(event_get_fd(checker->socket), SHUT_WR);
}

void health_checks_receive(struct health_checks *checks, const Check *check, char *temp_dir)
{
    struct checker checker = {.all = checks, .job = check->job, .restart_count = check->restart_count};
    int fd;

    MAP_EACH (entry, &checks->checkers)
        if (((struct checker *)entry->value)->job == check->job)
            cancel(entry->value);
    if (!check->spec || !check->spec->n_apps)
        return;
    checker.pid = fork_with_socket(STDERR_FILENO, &fd);
    if (checker.pid == 0) {
        checker_main(checks->facts, check, temp_dir, fd);
        _exit(0);
    }
    if (checker.pid < 0) {
        answer(&checker, "did not start", strerror(errno));
        return;
    }
    struct checker *kept = xmemdup(&checker, sizeof checker);
    kept->socket = event_new(checks->loop, fd, EV_READ | EV_PERSIST, on_readable, kept);
    event_add(kept->socket, NULL);
    map_put(&checks->checkers, kept->pid, kept);
    reaper_watch(checks->reaper, kept->pid, on_reaped, NULL);
}

struct health_checks *health_checks_new(struct event_base *loop, struct reaper *reaper,
                                        const struct host_facts *facts, struct sink head)
{
    return xmemdup(&(struct health_checks){.loop = loop, .reaper = reaper, .facts = facts, .head = head},
                   sizeof(struct health_checks));
}

void health_checks_free(struct health_checks *checks)
{
    msec_t deadline = clock_now() + END_TIMEOUT_MS;

    MAP_EACH (entry, &checks->checkers)
        cancel(entry->value);
    MAP_EACH (entry, &checks->checkers) {
        struct checker *checker = entry->value;
        struct pollfd end = {event_get_fd(checker->socket), POLLRDHUP, 0};

        if (poll(&end, 1, (int)msec_max(deadline - clock_now(), 0)) <= 0)
            kill(checker->pid, SIGKILL); /* it is stuck on a file system; its child dies with it */
        checker_free(checker);
    }
    map_clear(&checks->checkers, NULL);
    free(checks);
}
