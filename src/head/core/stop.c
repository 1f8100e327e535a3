#include "head/core/stop.h"

#include <signal.h>

#include "head/core/blame.h"
#include "head/core/exit_policy.h"
#include "head/core/failure_messages.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/timeline.h"
#include "head/core/world.h"
#include "lib/base/words.h"
#include "lib/wire/grace.h"

enum {
    KILL_TIMEOUT_MS = 30000, /* SIGKILL waits for a rank that is stuck in the kernel, or dumps core */
    IMPATIENT_TIMEOUT_MS = 2000,
    ECHO_WINDOW_MS = 5000, /* a batch system signals the launcher and every node at about the same time */
};

bool stop_is_meant_by(int signo)
{
    return signo == SIGTERM || signo == SIGINT || signo == SIGHUP || signo == SIGQUIT || signo == SIGKILL;
}

static void running_nodes(const struct job *job, struct idset *nodes)
{
    VEC_EACH (world, &job->attempt.live)
        idset_add_all(nodes, &(*world)->undrained);
}

static void send_signal(struct job *job, Signal signal)
{
    struct idset nodes = {0};

    running_nodes(job, &nodes);
    signal.job = job->id;
    head_to_nodes(job->head, &nodes, &signal.base);
    if (signal.confirm)
        idset_add_all(&job->signalled, &nodes);
    idset_clear(&nodes);
}

static void note_signal(struct job *job, int signo)
{
    timeline_add(job, &(struct timeline_event){"signal", .signal = signo}, "the job gets %s",
                 words_signal(signo).text);
}

void stop_forward(struct job *job, int signo, bool outside, bool confirm)
{
    note_signal(job, signo);
    send_signal(job, (Signal){WIRE(signal), .signal = signo, .outside = outside, .confirm = confirm});
    if (signo == SIGSTOP || signo == SIGTSTP || signo == SIGCONT)
        job->paused = signo != SIGCONT;
    job->head->reschedule |= job->phase == PHASE_WAITING;
    job->confirming |= confirm;
    job_touch(job);
}

static void enter(struct job *job, enum stop_step step, msec_t wait)
{
    msec_t deadline = wait == MSEC_NEVER ? MSEC_NEVER : job->head->now + wait;

    job->attempt.stop_deadline =
        job->attempt.stop == step ? msec_min(job->attempt.stop_deadline, deadline) : deadline;
    job->attempt.stop = step;
    job_touch(job);
}

static void send_stop(struct job *job, int signo, bool outside)
{
    if (job->attempt.stop < STOP_TERM)
        job->attempt.blame.stopped_at = job->head->now;
    send_signal(job, (Signal){WIRE(signal), .signal = signo, .stop = true, .outside = outside});
    if (job->paused)
        stop_forward(job, SIGCONT, false, false);
}

static msec_t grace(const struct job *job, msec_t usual)
{
    return job->spec->grace_ms >= 0 ? job->spec->grace_ms : usual;
}

msec_t stop_leftover_grace(const struct job *job)
{
    return job->impatient ? 0 : grace(job, FAILURE_GRACE_MS);
}

void stop_after(struct job *job, msec_t delay)
{
    if (job->attempt.stop <= STOP_DUE)
        enter(job, STOP_DUE, delay);
}

void stop_now(struct job *job)
{
    if (job->attempt.stop == STOP_KILL)
        return;
    if (job->attempt.stop != STOP_TERM)
        send_stop(job, SIGTERM, false);
    enter(job, STOP_TERM, grace(job, FAILURE_GRACE_MS));
}

msec_t stop_gentle_grace(const struct job *job)
{
    return grace(job, INTERRUPT_GRACE_MS);
}

void stop_gently(struct job *job)
{
    if (job->attempt.stop >= STOP_TERM)
        return;
    send_stop(job, SIGTERM, false);
    enter(job, STOP_TERM, stop_gentle_grace(job));
}

void stop_interrupt(struct job *job, int signo, bool impatient, const char *by)
{
    struct head *head = job->head;
    bool batch = head->config.pool->in_allocation;

    if (batch && !impatient && signo == job->interrupt && head->now < job->interrupted_at + ECHO_WINDOW_MS)
        return;
    note_signal(job, signo);
    job->interrupt = job->interrupt ? job->interrupt : signo;
    job->interrupted_at = head->now;
    exit_policy_interrupt(job, signo, by);
    if (impatient || signo == SIGKILL) {
        job->impatient = true;
        send_stop(job, SIGKILL, false);
        enter(job, STOP_KILL, job->owns_hosts ? IMPATIENT_TIMEOUT_MS : KILL_TIMEOUT_MS);
    } else if (job->attempt.stop != STOP_KILL) {
        send_stop(job, signo, true);
        enter(job, STOP_TERM, grace(job, batch && signo == SIGTERM && !by ? MSEC_NEVER : INTERRUPT_GRACE_MS));
    }
}

/* A pool needs its hosts for other jobs, so a silent one gets all of its time-out. */
static void give_up_on_hosts(struct job *job)
{
    struct idset nodes = {0};

    VEC_EACH (world, &job->attempt.live)
        for (uint32_t rank = 0; rank < (*world)->wire->size; rank++)
            if (rank_is_live(&(*world)->ranks[rank]))
                idset_add(&nodes, (*world)->ranks[rank].node);
    IDSET_EACH (node, &nodes)
        if (job->owns_hosts || !job->head->hosts.items[node].silent)
            hosts_give_up(job->head, node);
    job->attempt.stop_deadline = MSEC_NEVER;
    idset_clear(&nodes);
}

void stop_confirm(struct job *job)
{
    if (job->confirming && idset_is_empty(&job->signalled)) {
        job->confirming = false;
        head_to_client(job->head, job->client, &(Signalled){WIRE(signalled), .job = job->id}.base);
    }
}

void stop_host_back(struct job *job, uint32_t node)
{
    if (job->attempt.stop == STOP_KILL && idset_has(&job->nodes, node)) {
        job->attempt.stop_deadline = job->head->now + KILL_TIMEOUT_MS;
        job_touch(job);
    }
}

void stop_advance(struct job *job)
{
    struct attempt *attempt = &job->attempt;

    blame_advance(job);
    if (attempt->stop == STOP_NONE || attempt->running == 0 || !head_due(job->head, attempt->stop_deadline))
        return;
    if (attempt->stop == STOP_DUE) {
        stop_now(job);
    } else if (attempt->stop == STOP_TERM) {
        if (job->spec->grace_ms != 0) {
            failure_messages_cause(job);
            timeline_say(job, "kill", "killing %u rank%s that did not end in time (--grace sets how long)",
                         attempt->running, plural(attempt->running));
        }
        send_stop(job, SIGKILL, false);
        enter(job, STOP_KILL, KILL_TIMEOUT_MS);
    } else {
        give_up_on_hosts(job);
    }
}

bool stop_awaits_leases(struct job *job)
{
    bool impatient = job->interrupt && job->attempt.stop == STOP_KILL;

    if (idset_is_empty(&job->unfenced) || impatient) {
        job->told_unfenced = false;
        return false;
    }
    if (!job->told_unfenced) {
        char *names = hosts_names(job->head, &job->unfenced);

        timeline_say_of(job, &job->unfenced, "host-silent",
                        "waiting until the ranks on %s can no longer be running (at most --host-timeout)",
                        names);
        job->told_unfenced = true;
        free(names);
    }
    return true;
}
