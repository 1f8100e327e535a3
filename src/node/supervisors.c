#include "node/supervisors.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/link/frame.h"
#include "lib/os/boot_clock.h"
#include "lib/os/loop.h"
#include "lib/os/pipes.h"
#include "lib/os/procfs.h"
#include "lib/wire/procs.h"
#include "lib/wire/rank_batch.h"
#include "node/allotments.h"
#include "node/health_checks.h"
#include "node/watchdog.h"

enum {
    IDLE_TIMEOUT_MS = 1000, /* after which idle supervisors end, but for the last */
    /* A supervisor that fails so soon after a signal to the node was told to end, and the host ends with it.
     */
    SIGNAL_WINDOW_MS = 3000,
    STOPPED_POLL_US = 10000,
};

/* What a job costs. Its threads are the supervisor's, libpmix's, and those of a rank behind a wrapper. */
enum {
    FILES_PER_JOB = 3, /* two, and a margin for the supervisors that are still cleaning up */
    OWN_FILES = 40,
    THREADS_PER_JOB = 10,
    AMPLE_THREADS = 16384, /* with such a limit it is not worth counting the user's */
};

enum supervisor_state {
    SUPERVISOR_IDLE,
    SUPERVISOR_BUSY,
    SUPERVISOR_CLEANING, /* the head awaits Cleaned */
    SUPERVISOR_DISMISSED,
};

struct supervised {
    LIST_ENTRY(supervised) link;
    struct supervisors *all;
    struct watchdog *watchdog;
    enum supervisor_state state;
    uint32_t job;        /* while it is busy or cleaning */
    struct idset worlds; /* that it has been told of, and not yet told to forget */
    bool needs_lease, nothing_to_clean;
    char *failure;
};

struct supervisors {
    struct event_base *loop;
    struct reaper *reaper;
    struct host_facts *facts;
    struct supervisors_ops ops;
    void *ctx;
    LIST_HEAD(, supervised) list;
    struct map busy;        /* by job */
    struct idset lost_jobs; /* whose supervisors have died, until their Clean */
    struct allotments allotments;
    struct health_checks *health_checks;
    struct timer *idle_timer;
    msec_t signalled_at;
    msec_t lease; /* 0: none */
    bool emulated, closing;
};

static void send_to_head(void *ctx, const ProtobufCMessage *body)
{
    struct supervisors *all = ctx;
    struct blob *packed = msg_pack(body);

    if (!all->closing)
        all->ops.to_head(all->ctx, packed, false);
    blob_unref(packed);
}

static void dismiss(struct supervised *supervisor, SupervisorMsg__Close how)
{
    supervisor->state = SUPERVISOR_DISMISSED;
    watchdog_order(
        supervisor->watchdog,
        &(SupervisorMsg){WIRE(supervisor_msg), .body_case = SUPERVISOR_MSG__BODY_CLOSE, .close = how});
}

static void close_all(struct supervisors *all, SupervisorMsg__Close how)
{
    struct supervised *supervisor;

    all->closing = true;
    LIST_FOREACH (supervisor, &all->list, link)
        dismiss(supervisor, how);
    timer_set(all->idle_timer, 0);
}

void supervisors_abandon(struct supervisors *all, const char *why)
{
    close_all(all, SUPERVISOR_MSG__CLOSE__AT_ONCE);
    all->ops.broken(all->ctx, why);
}

/* A job that has the host to itself takes the host with it, so that a restart gets a new daemon or a spare.
 */
static void lose_job(struct supervisors *all, uint32_t job, const char *why)
{
    if (all->facts->boot->pool->one_job) {
        supervisors_abandon(all, why);
        return;
    }
    idset_add(&all->lost_jobs, job);
    allotments_job_ended(&all->allotments, job);
    send_to_head(all, &(SupervisorLost){WIRE(supervisor_lost), .job = job, .why = (char *)why}.base);
}

static void become_idle(struct supervised *supervisor)
{
    struct supervisors *all = supervisor->all;

    supervisor->state = SUPERVISOR_IDLE;
    send_to_head(all, &(Cleaned){WIRE(cleaned), .job = supervisor->job}.base);
    timer_set(all->idle_timer, clock_now() + IDLE_TIMEOUT_MS);
}

static void take_report(struct supervised *supervisor, const SupervisorMsg *report)
{
    struct supervisors *all = supervisor->all;

    if (report->body_case == SUPERVISOR_MSG__BODY_IDLE && supervisor->state == SUPERVISOR_CLEANING) {
        become_idle(supervisor);
    } else if (report->body_case == SUPERVISOR_MSG__BODY_NOTHING_TO_CLEAN) {
        supervisor->nothing_to_clean = true;
    } else if (report->body_case == SUPERVISOR_MSG__BODY_FAILURE && !supervisor->failure) {
        supervisor->failure = xstrdup(report->failure);
    } else if (report->body_case == SUPERVISOR_MSG__BODY_TOPOLOGY && !all->facts->topology_xml) {
        all->facts->topology_xml = xstrdup(report->topology);
    }
}

static void note_exits(void *ctx, const Msg *msg)
{
    struct supervisors *all = ctx;

    if (msg->body_case == MSG__BODY_RANK_BATCH)
        rank_batch_each(msg->rank_batch, note_exits, all);
    else if (msg->body_case == MSG__BODY_EXIT)
        allotments_rank_ended(&all->allotments, msg->exit->world, msg->exit->rank);
}

static void on_message(void *ctx, struct blob *message, uint8_t flags)
{
    struct supervised *supervisor = ctx;
    struct supervisors *all = supervisor->all;

    supervisor->nothing_to_clean = false;
    if (flags & FRAME_CONTROL) {
        SupervisorMsg *report = supervisor_msg__unpack(NULL, message->size, message->data);

        if (report)
            take_report(supervisor, report);
        wire_free(report);
        return;
    }
    bool may_exit = msg_type(message) == MSG__BODY_EXIT || msg_type(message) == MSG__BODY_RANK_BATCH;
    Msg *msg = may_exit ? msg_unpack(message->data, message->size) : NULL;
    if (msg)
        note_exits(all, msg);
    wire_free(msg);
    if (!all->closing || msg_type(message) == MSG__BODY_OUTPUT) /* a joined host prints it without a head */
        all->ops.to_head(all->ctx, message, flags & FRAME_BULK);
}

/* Every supervisor gives up on SIGTERM to the node, unless its job's launcher has got the signal too. The job
 * is then being stopped, and must not lose its host because an idle supervisor knows nothing of that. */
static void report_end(struct supervised *supervisor, const char *why)
{
    struct supervisors *all = supervisor->all;
    bool for_host = supervisor->failure && clock_now() < all->signalled_at + SIGNAL_WINDOW_MS;
    bool was_busy = supervisor->state == SUPERVISOR_BUSY;

    if (supervisor->state == SUPERVISOR_CLEANING)
        send_to_head(all, &(Cleaned){WIRE(cleaned), .job = supervisor->job}.base);
    if (for_host && (was_busy || all->busy.count == 0))
        supervisors_abandon(all, why);
    else if (was_busy || (supervisor->state == SUPERVISOR_IDLE && all->facts->boot->pool->one_job))
        lose_job(all, supervisor->job, why);
}

static void on_ended(void *ctx, const char *how)
{
    struct supervised *supervisor = ctx;
    struct supervisors *all = supervisor->all;
    char *why = supervisor->failure
                    ? xstrdup(supervisor->failure)
                    : xasprintf("its %s %s", all->facts->boot->pool->one_job ? "daemon" : "supervisor",
                                how ? how : "has exited");

    LIST_REMOVE(supervisor, link);
    if (map_get(&all->busy, supervisor->job) == supervisor)
        map_remove(&all->busy, supervisor->job);
    if (!all->closing)
        report_end(supervisor, why);
    if (LIST_EMPTY(&all->list))
        timer_set(all->idle_timer, 0);
    watchdog_free(supervisor->watchdog);
    idset_clear(&supervisor->worlds);
    free(supervisor->failure);
    free(supervisor);
    free(why);
}

/* Starts one if none is idle. NULL on failure. */
static struct supervised *find_idle(struct supervisors *all, struct error *err)
{
    struct supervised *supervisor;

    LIST_FOREACH (supervisor, &all->list, link)
        if (supervisor->state == SUPERVISOR_IDLE && !supervisor->failure)
            return supervisor;
    supervisor = xmalloc(sizeof *supervisor);
    *supervisor = (struct supervised){.all = all};
    supervisor->watchdog = watchdog_new(all->loop, all->reaper, all->facts,
                                        &(struct watchdog_ops){on_message, on_ended}, supervisor, err);
    if (!supervisor->watchdog) {
        free(supervisor);
        return NULL;
    }
    LIST_INSERT_HEAD(&all->list, supervisor, link);
    return supervisor;
}

/* Starts or dismisses supervisors as needed, and reports the end of the last once all are being closed. */
static void keep_one_idle(void *ctx)
{
    struct supervisors *all = ctx;
    struct supervised *supervisor;
    struct error ignored;
    size_t idle = 0;

    if (LIST_EMPTY(&all->list) && all->closing)
        all->ops.closed(all->ctx);
    else if (LIST_EMPTY(&all->list))
        find_idle(all, &ignored);
    LIST_FOREACH (supervisor, &all->list, link)
        if (supervisor->state == SUPERVISOR_IDLE && idle++)
            dismiss(supervisor, SUPERVISOR_MSG__CLOSE__AT_ONCE);
}

/* Users freeze an emulated host by stopping a rank's parent, so the node stands still with it. The job may
 * then restart elsewhere, so its processes must not outrun their lease. */
static void on_stopped(void *ctx, pid_t pid, int status, const struct rusage *usage)
{
    const struct supervisors *all = ctx;
    const struct supervised *supervisor = LIST_FIRST(&all->list);
    struct procfs_stat process;
    siginfo_t info;

    if (!supervisor || watchdog_pid(supervisor->watchdog) != pid)
        return;
    while (supervisor->needs_lease && procfs_stat(pid, &process) && process.paused) {
        if (boot_clock_now() >= all->lease) {
            watchdog_set_paused(supervisor->watchdog, true);
            waitid(P_PID, pid, &info, WCONTINUED | WEXITED | WNOWAIT);
            return;
        }
        usleep(STOPPED_POLL_US);
    }
    if (!supervisor->needs_lease)
        waitid(P_PID, pid, &info, WCONTINUED | WEXITED | WNOWAIT);
}

uint32_t supervisors_capacity(void)
{
    size_t files = pipes_limit(), jobs = files > OWN_FILES ? (files - OWN_FILES) / FILES_PER_JOB : 0;
    struct rlimit threads;

    if (getuid() != 0 && getrlimit(RLIMIT_NPROC, &threads) == 0 && threads.rlim_cur < AMPLE_THREADS) {
        size_t used = procfs_count_threads(getuid());
        size_t room = threads.rlim_cur > used ? (threads.rlim_cur - used) / THREADS_PER_JOB : 0;

        jobs = room < jobs ? room : jobs;
    }
    return jobs ? (uint32_t)jobs : 1;
}

struct supervisors *supervisors_new(struct event_base *loop, struct reaper *reaper, struct host_facts *facts,
                                    const struct supervisors_ops *ops, void *ctx)
{
    struct supervisors *all = xmalloc(sizeof *all);

    *all = (struct supervisors){.loop = loop,
                                .reaper = reaper,
                                .facts = facts,
                                .ops = *ops,
                                .ctx = ctx,
                                .idle_timer = timer_new(loop, keep_one_idle, all),
                                .signalled_at = -SIGNAL_WINDOW_MS,
                                .emulated = facts->boot->pool->launcher == LAUNCHER__LAUNCHER_LOCAL};
    allotments_init(&all->allotments, loop, facts);
    all->health_checks = health_checks_new(loop, reaper, facts, (struct sink){send_to_head, all});
    if (facts->boot->pool->one_job)
        reaper_on_stop(reaper, on_stopped, all);
    timer_set(all->idle_timer, 0); /* the first one starts while the head hears of this node */
    return all;
}

void supervisors_free(struct supervisors *all)
{
    map_clear(&all->busy, NULL);
    idset_clear(&all->lost_jobs);
    allotments_clear(&all->allotments);
    health_checks_free(all->health_checks);
    timer_free(all->idle_timer);
    free(all);
}

/* The job's supervisor, which it gets now if it has none. NULL if the job is lost on this host. */
static struct supervised *assign(struct supervisors *all, uint32_t job)
{
    struct supervised *supervisor = map_get(&all->busy, job);
    struct error err = {.text = "its supervisor has died"};

    if (supervisor)
        return supervisor;
    if (idset_has(&all->lost_jobs, job) || !(supervisor = find_idle(all, &err))) {
        lose_job(all, job, err.text);
        return NULL;
    }
    supervisor->state = SUPERVISOR_BUSY;
    supervisor->job = job;
    supervisor->needs_lease = supervisor->nothing_to_clean = false;
    map_put(&all->busy, job, supervisor);
    return supervisor;
}

static void send_lease(const struct supervised *supervisor)
{
    if (supervisor->needs_lease && supervisor->all->lease)
        watchdog_order(supervisor->watchdog,
                       &(SupervisorMsg){WIRE(supervisor_msg), .body_case = SUPERVISOR_MSG__BODY_LEASE,
                                        .lease = supervisor->all->lease});
}

void supervisors_set_lease(struct supervisors *all, msec_t until)
{
    all->lease = until;
    MAP_EACH (entry, &all->busy) {
        const struct supervised *supervisor = entry->value;

        if (until > boot_clock_now())
            watchdog_set_paused(supervisor->watchdog, false);
        send_lease(supervisor);
    }
}

static void start_world(struct supervisors *all, Start start)
{
    struct supervised *supervisor = assign(all, start.world->job);
    struct private_dir *temp = &all->facts->emulated_temp;
    struct error err;

    if (!supervisor)
        return;
    idset_add(&supervisor->worlds, start.world->id);
    watchdog_set_job(supervisor->watchdog, start.job_id);
    supervisor->needs_lease = start.spec->restarts;
    send_lease(supervisor);
    start.allotment = allotments_give(&all->allotments, all->facts, &start);
    if (all->emulated && private_dir_make(temp, temp->path, &err))
        start.allotment->temp_dir = xstrdup(temp->path);
    else if (all->emulated && !start.allotment->refusal)
        start.allotment->refusal =
            wire_copy(&(Refusal){WIRE(refusal), .status = STATUS_TUTTI, .text = err.text, .hint = err.hint});
    struct blob *packed = msg_pack(&start.base);
    watchdog_send(supervisor->watchdog, packed);
    blob_unref(packed);
    wire_free(start.allotment);
}

/* 0 for a message about a world, which any job may know. */
static uint32_t job_of(const Msg *msg)
{
    switch (msg->body_case) {
    case MSG__BODY_SIGNAL:
        return msg->signal->job;
    case MSG__BODY_CREDIT:
        return msg->credit->job;
    case MSG__BODY_INPUT:
        return msg->input->job;
    case MSG__BODY_LINGER:
        return msg->linger->job;
    case MSG__BODY_CLEAN:
        return msg->clean->job;
    case MSG__BODY_INSPECT:
        return msg->inspect->job;
    case MSG__BODY_DEBUG:
        return msg->debug->job;
    case MSG__BODY_FILE_PIECE:
        return msg->file_piece->job;
    case MSG__BODY_DESCRIBE:
        return msg->describe->job;
    case MSG__BODY_RELEASE:
        return msg->release->job;
    case MSG__BODY_REPLY:
        return request_id_job(msg->reply->id);
    case MSG__BODY_FETCH:
        return msg->fetch->job;
    case MSG__BODY_EVENT:
        return msg->event->job;
    default:
        return 0;
    }
}

/* The head must not wait in vain for a job that has no supervisor here. */
static void answer_for_nobody(struct supervisors *all, const Msg *msg)
{
    if (msg->body_case == MSG__BODY_CLEAN) {
        idset_remove(&all->lost_jobs, msg->clean->job);
        send_to_head(all, &(Cleaned){WIRE(cleaned), .job = msg->clean->job}.base);
    } else if (msg->body_case == MSG__BODY_SIGNAL && msg->signal->confirm) {
        send_to_head(all, &(Signalled){WIRE(signalled), .job = msg->signal->job}.base);
    } else if (msg->body_case == MSG__BODY_INSPECT) {
        send_to_head(all, &(Inspected){WIRE(inspected), .id = msg->inspect->id}.base);
    } else if (msg->body_case == MSG__BODY_FETCH) {
        send_to_head(
            all,
            &(Fetched){WIRE(fetched), .id = msg->fetch->id, .outcome = OUTCOME__OUTCOME_MEMBER_GONE}.base);
    }
}

/* Most jobs of a batch leave nothing behind. Their supervisors can have the next job without being waited
 * for. */
static void end_job(struct supervised *supervisor, struct blob *clean)
{
    map_remove(&supervisor->all->busy, supervisor->job);
    if (supervisor->nothing_to_clean && idset_is_empty(&supervisor->worlds)) {
        watchdog_order_later(
            supervisor->watchdog,
            &(SupervisorMsg){WIRE(supervisor_msg), .body_case = SUPERVISOR_MSG__BODY_RECYCLE});
        become_idle(supervisor);
    } else {
        watchdog_send(supervisor->watchdog, clean);
        supervisor->state = SUPERVISOR_CLEANING;
    }
}

static void pass_to(struct supervised *supervisor, const Msg *msg, struct blob *packed)
{
    if (msg->body_case == MSG__BODY_CLEAN && !msg->clean->restarting) {
        end_job(supervisor, packed);
        return;
    }
    if (msg->body_case == MSG__BODY_DESCRIBE && msg->describe->world)
        idset_add(&supervisor->worlds, msg->describe->world->id);
    if (msg->body_case == MSG__BODY_FILE_PIECE || msg->body_case == MSG__BODY_EVENT)
        supervisor->nothing_to_clean = false;
    watchdog_send(supervisor->watchdog, packed);
}

/* Every job ends with a Forget, which must not wake the supervisors of all the others. */
static void pass_to_all(struct supervisors *all, const Msg *msg, struct blob *packed)
{
    MAP_EACH (entry, &all->busy) {
        struct supervised *supervisor = entry->value;
        bool forget = msg->body_case == MSG__BODY_FORGET;

        if (forget && !idset_remove(&supervisor->worlds, msg->forget->world))
            continue;
        if (forget && supervisor->nothing_to_clean)
            watchdog_send_later(supervisor->watchdog, packed);
        else
            watchdog_send(supervisor->watchdog, packed);
    }
}

static void pass_on(struct supervisors *all, const Msg *msg, struct blob *packed)
{
    uint32_t job = job_of(msg);
    bool may_be_first = msg->body_case == MSG__BODY_FILE_PIECE || msg->body_case == MSG__BODY_DESCRIBE;
    struct error ignored;
    struct supervised *supervisor = may_be_first                          ? assign(all, job)
                                    : msg->body_case == MSG__BODY_EXAMINE ? find_idle(all, &ignored)
                                                                          : map_get(&all->busy, job);

    if (supervisor)
        pass_to(supervisor, msg, packed);
    else if (job)
        answer_for_nobody(all, msg);
    else
        pass_to_all(all, msg, packed);
}

void supervisors_receive(struct supervisors *all, const Msg *msg, const uint8_t *packed, size_t size)
{
    if (all->closing && msg->body_case != MSG__BODY_CREDIT)
        return;
    if (msg->body_case == MSG__BODY_WELCOME) {
        all->allotments.host_slots = msg->welcome->slots;
        all->allotments.granted_slots = msg->welcome->granted_slots;
        all->emulated |= msg->welcome->shares_machine;
    } else if (msg->body_case == MSG__BODY_START) {
        start_world(all, *msg->start);
    } else if (msg->body_case == MSG__BODY_CHECK) {
        struct private_dir *temp = &all->facts->emulated_temp;
        bool has_temp = all->emulated && private_dir_make(temp, temp->path, &(struct error){0});

        health_checks_receive(all->health_checks, msg->check, has_temp ? temp->path : NULL);
    } else {
        struct blob *copy = blob_of(packed, size);

        pass_on(all, msg, copy);
        blob_unref(copy);
    }
}

void supervisors_signal(struct supervisors *all, int signo)
{
    struct supervised *supervisor;

    if (signo == SIGTERM || signo == SIGINT || signo == SIGQUIT)
        all->signalled_at = clock_now();
    LIST_FOREACH (supervisor, &all->list, link)
        watchdog_order(supervisor->watchdog,
                       &(SupervisorMsg){WIRE(supervisor_msg), .body_case = SUPERVISOR_MSG__BODY_SIGNAL,
                                        .signal = signo});
}

void supervisors_close(struct supervisors *all, bool head_vanished)
{
    if (!all->closing)
        close_all(all,
                  head_vanished ? SUPERVISOR_MSG__CLOSE__HEAD_VANISHED : SUPERVISOR_MSG__CLOSE__HEAD_GONE);
}
