#include "os/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/words.h"
#include "os/loop.h"
#include "os/oom.h"
#include "os/orphans.h"
#include "os/pulse.h"

enum {
    LAST_WORDS = 600
};

const int keeper_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                              SIGUSR2, SIGALRM, SIGURG,  SIGXCPU, 0};

struct keeper {
    struct folder temp, shm;
    int bond; /* a pipe from the keeper to the node */
    struct pulse *pulse;
    timer_t fuse;
    bool armed;
};

/* The keeper's view of the node. */
struct ward {
    pid_t pid;
    int status;
    int errors; /* its standard error */
    struct buf last_words;
    struct oom *oom;
    bool hung;
};

static sigset_t watched_signals(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    for (const int *signo = keeper_signals; *signo; signo++)
        sigaddset(&set, *signo);
    return set;
}

/* Passes the node's standard error on, unless that would make the keeper wait. */
static bool relay_errors(struct ward *ward)
{
    char text[4096];
    struct pollfd out = {STDERR_FILENO, POLLOUT, 0};
    ssize_t size = read(ward->errors, text, sizeof text);

    if (size == 0) {
        close(ward->errors);
        ward->errors = -1;
    }
    if (size <= 0)
        return false;
    buf_add(&ward->last_words, text, size);
    if (ward->last_words.size > LAST_WORDS)
        buf_drop(&ward->last_words, ward->last_words.size - LAST_WORDS);
    if (poll(&out, 1, 100) == 1 && write(STDERR_FILENO, text, size) < 0)
        close(STDERR_FILENO);
    return true;
}

static bool has_ended(struct ward *ward)
{
    for (pid_t pid; (pid = waitpid(-1, &ward->status, WNOHANG)) > 0;)
        if (pid == ward->pid)
            return true;
    return false;
}

static void watch(const struct keeper *keeper, struct ward *ward)
{
    sigset_t set = watched_signals();
    int signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    int interval = (int)msec_min(pulse_interval(keeper->pulse), OOM_REFRESH_INTERVAL);

    if (signals < 0)
        die_of_errno("watch signals");
    while (!has_ended(ward)) {
        struct pollfd fds[] = {{signals, POLLIN, 0}, {ward->errors, POLLIN, 0}};
        struct signalfd_siginfo info;

        if (poll(fds, COUNT_OF(fds), interval) == 0)
            oom_refresh(ward->oom, clock_now());
        if (!fds[0].revents && pulse_has_failed(keeper->pulse, ward->pid, clock_now()))
            ward->hung = kill(ward->pid, SIGKILL) == 0;
        if (fds[1].revents)
            relay_errors(ward);
        while (read(signals, &info, sizeof info) > 0)
            if (info.ssi_signo != SIGCHLD && write(keeper->bond, &(uint8_t){info.ssi_signo}, 1) < 0)
                break;
    }
    for (int i = 0; i < 16 && relay_errors(ward);)
        i++;
}

static char *describe_death(struct ward *ward)
{
    struct buf text = {0};
    uint64_t limit;

    buf_puts(&text, "its daemon ");
    if (WIFEXITED(ward->status))
        buf_printf(&text, "exited with status %d", WEXITSTATUS(ward->status));
    else if (ward->hung)
        buf_puts(&text, "hung, and was killed");
    else if (WTERMSIG(ward->status) != SIGKILL || !oom_explains(ward->oom, ward->pid, clock_now(), &limit))
        buf_printf(&text, "was killed by %s", words_signal(WTERMSIG(ward->status)).text);
    else if (limit)
        buf_printf(&text, "was killed by the kernel: out of memory (limit %s)", words_size(limit).text);
    else
        buf_puts(&text, "was killed by the kernel: the host is out of memory");

    const char *words = buf_text(&ward->last_words), *cut = strchr(words, '\n');
    if (ward->last_words.size == LAST_WORDS && cut && cut[1])
        words = cut + 1;
    for (const char *lead = "; it last said: "; *(words += strspn(words, "\r\n")); lead = " / ") {
        int length = (int)strcspn(words, "\r\n");

        buf_printf(&text, "%s%.*s", lead, length, words);
        words += length;
    }
    return buf_take(&text);
}

static void sweep(const struct keeper *keeper)
{
    folder_sweep(&keeper->temp);
    folder_sweep(&keeper->shm);
}

static _Noreturn void keep(struct keeper *keeper, struct ward *ward, const struct keeper_config *config)
{
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    config->forked(config->ctx);
    ward->oom = oom_new("");
    sweep(keeper);
    watch(keeper, ward);
    orphans_kill_all();
    keeper_free(keeper);
    if (ward->status != 0)
        config->died(config->ctx, describe_death(ward));
    _exit(WIFEXITED(ward->status) ? WEXITSTATUS(ward->status) : STATUS_SIGNAL + WTERMSIG(ward->status));
}

static void become_node(const struct keeper_config *config, int errors)
{
    setpgid(0, 0); /* so that no one kill takes both */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (config->name && *config->name)
        prctl(PR_SET_NAME, config->name);
    dup2(errors, STDERR_FILENO);
    close(errors);
    fcntl(STDERR_FILENO, F_SETFL, 0);
}

/* A descriptor that took one of these numbers would be mistaken for a stream. */
static void fill_standard_descriptors(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
}

struct keeper *keeper_start(const struct keeper_config *config, struct error *err)
{
    sigset_t set = watched_signals();
    int bond[2], errors[2];

    setsid(); /* it fails only where the agent has made this process a group's leader */
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    orphans_spare_self();
    fill_standard_descriptors();
    if (pipe2(bond, O_CLOEXEC | O_NONBLOCK) != 0 || pipe2(errors, O_CLOEXEC | O_NONBLOCK) != 0)
        die_of_errno("make a pipe");

    struct keeper *keeper = xcalloc(1, sizeof *keeper);
    folder_init(&keeper->temp, getenv("TMPDIR"));
    folder_init(&keeper->shm, "/dev/shm");
    keeper->temp.index = &keeper->shm; /* which the next launch sweeps whatever its TMPDIR */
    keeper->pulse = pulse_new(config->patience, config->start_time);
    pid_t node = fork();
    int errnum = errno;
    bool in_keeper = node > 0;
    keeper->bond = bond[in_keeper];
    close(bond[!in_keeper]);
    close(errors[in_keeper]);
    if (in_keeper)
        keep(keeper, &(struct ward){.pid = node, .errors = errors[0]}, config);
    if (node == 0) {
        become_node(config, errors[1]);
        return keeper;
    }
    close(errors[1]);
    keeper_free(keeper);
    error_set(err, "cannot start the daemon: %s", strerror(errnum));
    error_hint(err, "raise the limit on processes (ulimit -u), or end some");
    return NULL;
}

void keeper_free(struct keeper *keeper)
{
    if (!keeper)
        return;
    if (keeper->temp.lock >= 0) /* another emulated host of this launch may have been killed whole */
        sweep(keeper);
    folder_clear(&keeper->temp);
    folder_clear(&keeper->shm);
    close(keeper->bond);
    pulse_free(keeper->pulse);
    free(keeper);
}

struct event *keeper_reassure(struct keeper *keeper, struct event_base *loop)
{
    return pulse_drive(keeper->pulse, loop);
}

void keeper_arm(struct keeper *keeper, int patience)
{
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value = {patience / 1000, patience % 1000 * 1000000L}};

    keeper->armed = keeper->armed || timer_create(CLOCK_MONOTONIC, &death, &keeper->fuse) == 0;
    if (keeper->armed)
        timer_settime(keeper->fuse, 0, &when, NULL);
}

void keeper_disarm(struct keeper *keeper)
{
    if (keeper->armed)
        timer_delete(keeper->fuse);
    keeper->armed = false;
}

struct folder *keeper_temp_folder(struct keeper *keeper)
{
    return &keeper->temp;
}

struct folder *keeper_shm_folder(struct keeper *keeper)
{
    return &keeper->shm;
}

int keeper_fd(const struct keeper *keeper)
{
    return keeper->bond;
}
