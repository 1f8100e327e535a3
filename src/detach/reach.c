#include "detach/reach.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "detach/reach_by_call.h"
#include "lib/control/job_log.h"
#include "lib/control/records.h"
#include "lib/os/files.h"
#include "lib/os/fork.h"
#include "lib/os/loop.h"
#include "tree/launch/remote.h"

#define FORWARDED_VARIABLE "TUTTI_FORWARDED"

enum {
    STATUS_NO_CONNECTION = 255, /* ssh's */
    /* The relay's exit statuses if the job is not running. The second tells a job's 255 from ssh's. */
    JOB_OVER = 3,
    JOB_OVER_LIKE_SSH = 4,
};

json_t *reach_describe(const PoolSpec *pool, const HostSpec *host, struct agent_way way)
{
    json_t *command = json_array();
    struct strv words = {0};

    remote_add_login(&words, pool, host, way.form);
    for (size_t i = 0; i < words.count; i++)
        json_array_append_new(command, json_string_nocheck(words.items[i]));
    strv_clear(&words);
    return json_pack("{ss so so*}", "host", host->name, "login", command, "call",
                     way.streams == STREAMS_BOTH ? NULL : reach_by_call_describe(pool, host, way));
}

bool reach_is_possible(const json_t *description)
{
    return json_array_size(json_object_get(description, "hosts")) && !getenv(FORWARDED_VARIABLE);
}

static int run_on(const json_t *host, const char *remote_line, bool with_input)
{
    struct strv argv = {0};
    const json_t *word;
    size_t i;
    int status;

    if (json_integer_value(json_object_get(json_object_get(host, "call"), "streams")) == STREAMS_NONE) {
        if (!with_input)
            fputs("tutti: the job's agent passes no output on, so its log must be on this host\n", stderr);
        return STATUS_TUTTI;
    }
    json_array_foreach (json_object_get(host, "login"), i, word) {
        strv_add(&argv, json_is_string(word) ? json_string_value(word) : "");
        if (i == 0 && strcmp(basename(argv.items[0]), "ssh") == 0) /* the next host may be alive */
            strv_split(&argv, "-oConnectTimeout=10 -oServerAliveInterval=5 -oServerAliveCountMax=3", " ");
    }
    strv_add(&argv, remote_line);
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (!with_input)
            point_at_null(STDIN_FILENO);
        execvp(argv.items[0], argv.items);
        fprintf(stderr, "tutti: cannot run '%s': %s\n", argv.items[0], strerror(errno));
        _exit(STATUS_NO_CONNECTION);
    }
    if (pid < 0)
        die_of_errno("start a process");
    strv_clear(&argv);
    if (waitpid(pid, &status, 0) < 0) { /* a signal that the caller has a handler for */
        kill(pid, SIGTERM);
        return STATUS_TUTTI;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL + WTERMSIG(status);
}

/* The caller frees it. */
static char *remote_line_for(const json_t *description, const char *const *words)
{
    char *dir = job_log_directory(description);
    struct strv line = {0};

    *strrchr(dir, '/') = '\0';
    strv_split(&line, "/bin/sh -c", " ");
    strv_add(&line, "t=$0; test -x \"$t\" || t=tutti; export " FORWARDED_VARIABLE
                    "=1 TUTTI_LOG_DIR=\"$1\"; shift; exec \"$t\" \"$@\"");
    strv_add(&line, record_text(description, "program"));
    strv_take(&line, dir);
    while (*words)
        strv_add(&line, *words++);
    char *text = remote_quote(line.items, line.count);
    strv_clear(&line);
    return text;
}

/* With NULL for `words`, runs the relay. */
int reach_run(const json_t *description, const char *const *words)
{
    const json_t *hosts = json_object_get(description, "hosts");
    char *relay = remote_line_for(
        description, (const char *[]){REACH_RELAY_OPTION, record_text(description, "job"), NULL});
    char *line = words ? remote_line_for(description, words) : NULL;
    bool answered = false;
    int status = STATUS_TUTTI;

    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; !answered && i < json_array_size(hosts); i++) {
        const json_t *host = json_array_get(hosts, i);

        status = run_on(host, line ? line : relay, !line);
        answered =
            status != STATUS_NO_CONNECTION || (line && run_on(host, relay, false) == JOB_OVER_LIKE_SSH);
    }
    free(relay);
    free(line);
    return answered ? status : STATUS_TUTTI;
}

int reach_connect(const json_t *description)
{
    int fd = -1;
    pid_t pid = fork_with_socket(STDERR_FILENO, &fd);

    if (pid != 0)
        return pid < 0 ? -1 : fd;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(fd, STDIN_FILENO);
    dup2(fd, STDOUT_FILENO);
    const char *log = record_text(description, "log");
    const json_t *host;
    size_t i;

    json_array_foreach (json_object_get(description, "hosts"), i, host)
        if (json_object_get(host, "call") && reach_by_call(json_object_get(host, "call"), description, fd))
            _exit(0);
    int status = reach_run(description, NULL);
    if ((status == JOB_OVER || status == JOB_OVER_LIKE_SSH) && !job_log_has(log, JOB_LOG_HEAD))
        job_log_put(log, JOB_LOG_OVER, "", 0);
    _exit(0);
}

static int status_without_head(const char *id)
{
    json_t *found = job_logs_find(id), *description = json_array_get(found, 0);
    enum job_log_state state = description ? job_log_state(description) : JOB_LOG_LOST;
    json_t *report = state == JOB_LOG_ENDED ? job_log_report(description) : NULL;
    bool like_ssh = json_integer_value(json_object_get(report, "status")) == STATUS_NO_CONNECTION;

    json_decref(report);
    json_decref(found);
    if (state != JOB_LOG_ENDED && state != JOB_LOG_LOST)
        return STATUS_NO_CONNECTION;
    return like_ssh ? JOB_OVER_LIKE_SSH : JOB_OVER;
}

int reach_relay_main(const char *id)
{
    struct error err = {0};
    struct state_dir *dir = state_dir_open(&err);
    int fd = dir ? state_dir_connect_launch(dir, id) : -1;
    struct pollfd sources[] = {{STDIN_FILENO, POLLIN, 0}, {fd, POLLIN, 0}};
    char bytes[64 << 10];

    state_dir_free(dir);
    if (fd < 0) /* the head may have moved to the next host */
        return status_without_head(id);
    while (poll(sources, 2, -1) > 0) {
        bool from_head = sources[1].revents;
        ssize_t size = read(sources[from_head].fd, bytes, sizeof bytes);

        if (size <= 0 || !write_all(from_head ? STDOUT_FILENO : fd, bytes, size))
            break;
    }
    return 0;
}
