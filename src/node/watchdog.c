#include "node/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/base/strv.h"
#include "lib/base/vec.h"
#include "lib/base/words.h"
#include "lib/link/msg_link.h"
#include "lib/os/boot_clock.h"
#include "lib/os/fork.h"
#include "lib/os/loop.h"
#include "lib/os/oom.h"
#include "lib/os/orphans.h"
#include "lib/os/procfs.h"
#include "lib/os/segments.h"

enum {
    LEAST_HANG_TIMEOUT_MS = 5000,
    KILL_INTERVAL_MS = 2,
    LONGEST_KILL_INTERVAL_MS = 100,
    CLOCK_TICK_MS = 10, /* to which the kernel rounds the start of a process down */
    MAX_PAUSE_SCANS = 10,
    STDERR_TAIL_SIZE = 600,
};

struct held_message {
    struct blob *packed;
    uint8_t flags;
};

struct watchdog {
    struct reaper *reaper;
    struct watchdog_ops ops;
    void *ctx;
    struct supervisor_config config;
    pid_t pid;
    struct msg_link *link; /* NULL once it has closed */
    struct event *errors;  /* the supervisor's standard error */
    struct buf stderr_tail;
    VEC(struct held_message) held;
    struct timer *timer; /* for its heartbeat, and after its end for its orphans */
    int status;
    msec_t reaped_at; /* 0 until then */
    bool hung;
    char *job_id;     /* of its latest job; empty until it has one */
    msec_t job_began; /* by boot_clock_now() */
    struct orphan_sweep sweep;
    struct map paused; /* a process table */
};

/* Returns whether there was any. */
static bool read_errors(struct watchdog *watchdog)
{
    char text[4096];
    ssize_t size = read(event_get_fd(watchdog->errors), text, sizeof text);

    if (size == 0)
        event_del(watchdog->errors);
    if (size <= 0)
        return false;
    buf_add(&watchdog->stderr_tail, text, size);
    if (watchdog->stderr_tail.size > STDERR_TAIL_SIZE)
        buf_drop(&watchdog->stderr_tail, watchdog->stderr_tail.size - STDERR_TAIL_SIZE);
    return true;
}

static void on_errors(evutil_socket_t fd, short what, void *watchdog)
{
    read_errors(watchdog);
}

static char *describe_death(struct watchdog *watchdog)
{
    struct buf text = {0};
    uint64_t limit;

    if (WIFEXITED(watchdog->status))
        buf_printf(&text, "exited with status %d", WEXITSTATUS(watchdog->status));
    else if (watchdog->hung)
        buf_puts(&text, "hung, and was killed");
    else if (WTERMSIG(watchdog->status) != SIGKILL ||
             !oom_explains(watchdog->config.facts->node_oom, watchdog->pid, watchdog->reaped_at, &limit))
        buf_printf(&text, "was killed by %s", words_signal(WTERMSIG(watchdog->status)).text);
    else if (limit)
        buf_printf(&text, "was killed by the kernel: out of memory (limit %s)", words_size(limit).text);
    else
        buf_puts(&text, "was killed by the kernel: the host is out of memory");

    for (int i = 0; i < 16 && read_errors(watchdog);)
        i++;
    const char *words = buf_text(&watchdog->stderr_tail), *cut = strchr(words, '\n');
    if (watchdog->stderr_tail.size == STDERR_TAIL_SIZE && cut && cut[1])
        words = cut + 1;
    for (const char *lead = "; it last said: "; *(words += strspn(words, "\r\n")); lead = " / ") {
        int length = (int)strcspn(words, "\r\n");

        buf_printf(&text, "%s%.*s", lead, length, words);
        words += length;
    }
    return buf_take(&text);
}

/* The daemons that other jobs have left alone come to the node too, and so do their orphans. */
static bool is_stranger(const struct watchdog *watchdog, const struct procfs_stat *orphan)
{
    char *job_id = procfs_getenv(orphan->pid, "TUTTI_JOB");
    bool of_other_job = job_id && starts_with(job_id, watchdog->config.facts->boot->id) &&
                        strcmp(job_id, watchdog->job_id) != 0;

    free(job_id);
    return of_other_job || orphan->started + CLOCK_TICK_MS < watchdog->job_began;
}

/* What a dead supervisor leaves comes to the node, whose own children, supervisors and ssh, are all watched.
 * Returns whether to call it again. */
static bool kill_orphans(struct watchdog *watchdog)
{
    struct map table = {0};

    reaper_list(watchdog->reaper, &watchdog->sweep.spared);
    procfs_descendants(&table);
    orphans_leave_out(&table, &watchdog->sweep.spared);
    MAP_EACH (entry, &table) {
        const struct procfs_stat *process = entry->value;

        if (process->parent == getpid() && is_stranger(watchdog, process))
            idset_add(&watchdog->sweep.spared, process->pid);
    }
    map_clear(&table, free);
    return orphans_sweep(&watchdog->sweep);
}

/* Its last messages must be read before its end is told. */
static void conclude(struct watchdog *watchdog)
{
    if (watchdog->link || !watchdog->reaped_at)
        return;
    if (watchdog->status && kill_orphans(watchdog)) {
        msec_t interval = KILL_INTERVAL_MS + (clock_now() - watchdog->reaped_at) / 4;

        timer_set(watchdog->timer, clock_now() + msec_min(interval, LONGEST_KILL_INTERVAL_MS));
        return;
    }
    char *how = watchdog->status ? describe_death(watchdog) : NULL;
    if (how)
        segments_remove_unfinished();
    private_dir_clear(&watchdog->config.temp);
    private_dir_clear(&watchdog->config.shm);
    watchdog->ops.ended(watchdog->ctx, how);
    free(how);
}

static void on_timer(void *ctx)
{
    struct watchdog *watchdog = ctx;
    msec_t now = clock_now();

    if (watchdog->reaped_at) {
        conclude(watchdog);
        return;
    }
    oom_refresh(watchdog->config.facts->node_oom, now);
    if (heartbeat_has_failed(watchdog->config.heartbeat, now))
        watchdog->hung = kill(watchdog->pid, SIGKILL) == 0;
    timer_set(watchdog->timer,
              now + msec_min(heartbeat_interval(watchdog->config.heartbeat), OOM_REFRESH_INTERVAL_MS));
}

static void on_reaped(void *ctx, pid_t pid, int status, const struct rusage *usage)
{
    struct watchdog *watchdog = ctx;

    watchdog->status = status;
    watchdog->sweep.began = watchdog->reaped_at = clock_now();
    conclude(watchdog);
}

static void on_message(void *ctx, struct blob *message, uint8_t flags)
{
    struct watchdog *watchdog = ctx;

    watchdog->ops.message(watchdog->ctx, message, flags);
}

static void on_closed(void *ctx)
{
    struct watchdog *watchdog = ctx;

    msg_link_free(watchdog->link);
    watchdog->link = NULL;
    conclude(watchdog);
}

static void configure(struct supervisor_config *config, struct host_facts *facts)
{
    const PoolSpec *pool = facts->boot->pool;

    config->facts = facts;
    private_dir_init(&config->temp, *pool->temp_dir ? pool->temp_dir : getenv("TMPDIR"));
    private_dir_init(&config->shm, "/dev/shm");
    config->temp.index = &config->shm; /* which the next launch sweeps whatever its TMPDIR */
    config->heartbeat = heartbeat_new(msec_max((msec_t)pool->host_timeout_ms, LEAST_HANG_TIMEOUT_MS),
                                      (msec_t)pool->start_timeout_ms);
}

struct watchdog *watchdog_new(struct event_base *loop, struct reaper *reaper, struct host_facts *facts,
                              const struct watchdog_ops *ops, void *ctx, struct error *err)
{
    struct watchdog *watchdog = xmalloc(sizeof *watchdog);
    int errors[2] = {-1, -1}, fd = -1;

    *watchdog = (struct watchdog){
        .reaper = reaper, .ops = *ops, .ctx = ctx, .job_id = xstrdup(""), .job_began = boot_clock_now()};
    configure(&watchdog->config, facts);
    watchdog->pid = pipe2(errors, O_CLOEXEC | O_NONBLOCK) < 0 ? -1 : fork_with_socket(errors[1], &fd);
    if (watchdog->pid == 0) {
        supervisor_main(&watchdog->config, fd);
        exit_forked(0);
    }
    if (watchdog->pid < 0) {
        error_set(err, "cannot start a supervisor: %s; raise the limit on %s", strerror(errno),
                  errno == EMFILE ? "open files (ulimit -n)" : "processes (ulimit -u)");
    }
    close(errors[1]);
    watchdog->errors = event_new(loop, errors[0], EV_READ | EV_PERSIST, on_errors, watchdog);
    if (watchdog->pid < 0) {
        watchdog_free(watchdog);
        return NULL;
    }
    event_add(watchdog->errors, NULL);
    watchdog->link = msg_link_new(loop, fd, false, &(struct msg_link_ops){on_message, on_closed}, watchdog);
    if (!facts->node_oom) /* after the fork, so that the first supervisor does not wait for it */
        facts->node_oom = oom_new("");
    watchdog->timer = timer_new(loop, on_timer, watchdog);
    timer_set(watchdog->timer, clock_now() + heartbeat_interval(watchdog->config.heartbeat));
    reaper_watch(reaper, watchdog->pid, on_reaped, watchdog);
    return watchdog;
}

void watchdog_free(struct watchdog *watchdog)
{
    int errors = event_get_fd(watchdog->errors);

    event_free(watchdog->errors);
    close(errors);
    free(watchdog->config.temp.path);
    free(watchdog->config.shm.path);
    heartbeat_free(watchdog->config.heartbeat);
    timer_free(watchdog->timer);
    buf_clear(&watchdog->stderr_tail);
    VEC_EACH (held, &watchdog->held)
        blob_unref(held->packed);
    VEC_CLEAR(&watchdog->held);
    orphans_sweep_clear(&watchdog->sweep);
    watchdog_set_paused(watchdog, false); /* the daemons that were spared */
    free(watchdog->job_id);
    free(watchdog);
}

pid_t watchdog_pid(const struct watchdog *watchdog)
{
    return watchdog->pid;
}

void watchdog_set_job(struct watchdog *watchdog, const char *job_id)
{
    if (strcmp(job_id, watchdog->job_id) == 0)
        return;
    free(watchdog->job_id);
    watchdog->job_id = xstrdup(job_id);
    watchdog->job_began = boot_clock_now();
}

/* Returns whether it has found any that was not paused yet. */
static bool pause_more(struct watchdog *watchdog)
{
    size_t before = watchdog->paused.count;
    struct map table = {0};

    procfs_descendants(&table);
    MAP_EACH (entry, &table) {
        const struct procfs_stat *process = entry->value;

        if (!process->paused &&
            procfs_is_below(&table, map_get(&table, process->parent), IDSET_OF(watchdog->pid)) &&
            kill(process->pid, SIGSTOP) == 0)
            free(map_put(&watchdog->paused, entry->id, xmemdup(process, sizeof *process)));
    }
    map_clear(&table, free);
    return watchdog->paused.count > before;
}

void watchdog_set_paused(struct watchdog *watchdog, bool paused)
{
    for (int scans = 0; paused && scans < MAX_PAUSE_SCANS && pause_more(watchdog);)
        scans++;
    if (paused)
        return;
    orphans_signal(&watchdog->paused, SIGCONT);
    map_clear(&watchdog->paused, free);
}

static void send_held(struct watchdog *watchdog)
{
    VEC_EACH (held, &watchdog->held) {
        if (watchdog->link)
            msg_link_send(watchdog->link, held->packed, held->flags);
        else
            blob_unref(held->packed);
    }
    watchdog->held.count = 0;
}

void watchdog_send_later(struct watchdog *watchdog, struct blob *message)
{
    VEC_PUSH(&watchdog->held, (struct held_message){blob_ref(message), 0});
}

void watchdog_order_later(struct watchdog *watchdog, const SupervisorMsg *order)
{
    VEC_PUSH(&watchdog->held, (struct held_message){wire_pack(order), FRAME_CONTROL});
}

void watchdog_send(struct watchdog *watchdog, struct blob *message)
{
    watchdog_send_later(watchdog, message);
    send_held(watchdog);
}

void watchdog_order(struct watchdog *watchdog, const SupervisorMsg *order)
{
    watchdog_order_later(watchdog, order);
    send_held(watchdog);
}
