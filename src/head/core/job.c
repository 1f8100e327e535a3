#include "head/core/job.h"
#include "head/core/batches.h"

#include <signal.h>

#include "head/core/cause.h"
#include "head/core/control_requests.h"
#include "head/core/detached.h"
#include "head/core/exit_policy.h"
#include "head/core/failure_messages.h"
#include "head/core/hosts.h"
#include "head/core/io_forward.h"
#include "head/core/job_hosts.h"
#include "head/core/joining.h"
#include "head/core/leaving.h"
#include "head/core/leftovers.h"
#include "head/core/scheduler.h"
#include "head/core/spawn.h"
#include "head/core/status.h"
#include "head/core/stop.h"
#include "head/core/summary.h"
#include "head/core/timeline.h"
#include "head/core/world.h"
#include "head/exchange/exchange.h"
#include "lib/base/words.h"
#include "lib/placement/advice.h"

enum {
    MAX_PAST_WORLDS = 64,    /* spawned worlds that stay in the report after they have ended */
    QUEUED_NOTICE_MS = 5000, /* then the user is told that the job waits for slots */
    CLIENT_TIMEOUT_MS = 10000,
    RECORD_TIMEOUT_MS = 10000, /* then the job goes on without its record */
};

void job_touch(struct job *job)
{
    if (!job->touched)
        VEC_PUSH(&job->head->touched, job->id);
    job->touched = true;
}

/* The nodes whose commands are not the head's own client. The caller clears it. */
static struct idset joined_nodes(const struct job *job)
{
    struct idset nodes = {0};

    IDSET_EACH (node, &job->nodes)
        if (job->head->hosts.items[node].spec->applicant)
            idset_add(&nodes, node);
    return nodes;
}

void job_to_commands(struct job *job, const ProtobufCMessage *body)
{
    head_to_client(job->head, job->client, body);
    if (job->head->joining) {
        struct idset nodes = joined_nodes(job);

        head_to_nodes(job->head, &nodes, body);
        idset_clear(&nodes);
    }
}

/* Has the job's record kept on the hosts that it has so far and on its client's, and with `here` on the
 * head's host too. */
static void record(struct job *job, bool here)
{
    if (job->submit->minor)
        return;
    JobStatus *status = status_of_job(job, STATUS_RECORD);
    if (here) {
        job->unwritten_records++;
        job->record_deadline = job->head->now + RECORD_TIMEOUT_MS;
        job->head->ops.record(job->head->ctx, job->id, status);
    }
    Record record = {WIRE(record), .status = status};
    head_to_nodes(job->head, &job->nodes, &record.base);
    if (!idset_has(&job->nodes, job->origin))
        head_to_node(job->head, job->origin, &record.base);
    wire_free(status);
}

void job_recorded(struct head *head, uint32_t id)
{
    struct job *job = map_get(&head->jobs, id);

    if (!job)
        return;
    job->unwritten_records--;
    job_touch(job);
}

/* A command that is told that a job is accepted, or has ended, may look for its record at once. So it is told
 * only when the record is written, or the file system has been given up on. */
static bool awaits_record(struct job *job)
{
    if (!job->unwritten_records)
        return false;
    if (!head_due(job->head, job->record_deadline))
        return true;
    timeline_say(job, "advice",
                 "the record of job %s is not written after %s, so tutti wait may not find it\n"
                 "is the state directory's file system responding? TUTTI_STATE_DIR chooses another",
                 job->label, words_time(RECORD_TIMEOUT_MS).text);
    return false;
}

static void accept_job(struct job *job)
{
    job->accepted = true;
    job->head->reschedule = true;
    head_to_client(
        job->head, job->client,
        &(Accepted){WIRE(accepted), .tag = job->submit->tag, .job = job->id, .id = job->label}.base);
    timeline_accepted(job);
}

static void enqueue(struct job *job)
{
    job->phase = PHASE_WAITING;
    job->queued = job->head->now;
    map_put(&job->head->queue, job->id, job);
    job->head->reschedule = true;
    job_touch(job);
}

static void start_clock(struct job *job)
{
    if (job->spec->timeout_ms)
        job->deadline = job->head->now + (msec_t)job->spec->timeout_ms;
}

static bool is_runnable(const JobSpec *spec)
{
    for (size_t i = 0; i < spec->n_apps; i++)
        if (spec->apps[i]->n_argv == 0)
            return false;
    return spec->n_apps > 0;
}

void job_submit(struct head *head, uint64_t client, const Submit *submit)
{
    struct job *job = xmalloc(sizeof *job);
    bool alone = head->config.pool->one_job;

    *job = (struct job){.head = head, .id = ++head->last_job, .client = client, .submit = wire_copy(submit)};
    job->owns_hosts = alone;
    job->takes_turns = !alone;
    job->origin = head_node_of_client(client);
    job->submitted = head->now;
    job->deadline = MSEC_NEVER;
    if (!job->submit->spec)
        job->submit->spec = wire_new(&job_spec__descriptor);
    job->spec = job->submit->spec;
    job->label = alone ? xstrdup(head->config.id) : xasprintf("%s.%u", head->config.id, job->id);
    map_put(&head->jobs, job->id, job);
    enqueue(job);
    if (!job->takes_turns)
        start_clock(job);
    if (submit->resume)
        detached_resume(job, submit->resume);
    else
        timeline_note(job, "submit", "job %s is submitted", job->label);
    if (head->stopping || (alone && job->id > 1))
        exit_policy_fail(job, CAUSE__KIND__NOT_STARTED, STATUS_TUTTI, "the pool takes no more jobs");
    else if (!is_runnable(job->spec))
        exit_policy_fail(job, CAUSE__KIND__NOT_STARTED, STATUS_USAGE, "no program to run");
    record(job, true);
}

static void clear_attempt(struct attempt *attempt)
{
    VEC_EACH (world, &attempt->live)
        world_free(*world);
    VEC_EACH (world, &attempt->past)
        world_free(*world);
    VEC_EACH (spawn, &attempt->spawns)
        spawn_free(*spawn);
    VEC_CLEAR(&attempt->live);
    VEC_CLEAR(&attempt->past);
    VEC_CLEAR(&attempt->spawns);
    failure_messages_clear(attempt);
    map_clear(&attempt->crashes, wire_free);
    job_leftovers_clear(&attempt->linger);
    hangs_clear(&attempt->hangs);
    health_clear(&attempt->health);
    free(attempt->cause.detail);
    free(attempt->first_loss.detail);
    free(attempt->unfinalized_exit.detail);
    VEC_CLEAR(&attempt->held);
    *attempt = (struct attempt){0};
}

void job_free(struct job *job)
{
    clear_attempt(&job->attempt);
    timeline_clear(job);
    job_hosts_clear(job);
    VEC_CLEAR(&job->hosts);
    VEC_CLEAR(&job->spares);
    VEC_CLEAR(&job->waiters);
    idset_clear(&job->revived);
    idset_clear(&job->nodes);
    idset_clear(&job->unclean);
    idset_clear(&job->staging);
    idset_clear(&job->staged);
    idset_clear(&job->awaited);
    idset_clear(&job->signalled);
    idset_clear(&job->unfenced);
    wire_free(job->submit);
    wire_free(job->result);
    free(job->label);
    free(job);
}

void job_staged(struct job *job)
{
    job->phase = PHASE_RUNNING;
    job->retry.began = job->head->now;
    if (job->attempt.stop == STOP_NONE)
        world_start(job->attempt.live.items[0]);
    else
        world_abandon(job->attempt.live.items[0]);
    job_touch(job);
}

static void advise(struct job *job, const struct placed *placed)
{
    const struct pool_host *first = &job->head->hosts.items[placed->host_of[0]];
    char *advice = advise_on_threads(job->spec, first->hello->shape, first->busy);

    if (advice)
        timeline_say(job, "advice", "%s", advice);
    free(advice);
}

void job_begin(struct job *job, const struct placed *placed)
{
    struct head *head = job->head;
    bool preloads = job->spec->preload_binary || job->spec->n_preload_files;

    map_remove(&head->queue, job->id);
    world_new(job, placed, NULL);
    job->phase = PHASE_STAGING;
    job->fitted = true;
    if (job->takes_turns && !job->restarts)
        start_clock(job);
    if (job->owns_hosts && !job->restarts && !job->submit->quiet)
        advise(job, placed);
    record(job, job->queue_time > 0); /* the record here has the wrong start if the job has waited */
    if (!preloads || !io_forward_stage(job))
        job_staged(job);
}

struct job *job_of_client(const struct head *head, uint32_t id, uint64_t client)
{
    struct job *job = map_get(&head->jobs, id);

    return job && job->client == client ? job : NULL;
}

static void on_stop(struct job *job, const Stop *stop)
{
    if (stop->why == STOP__WHY__SIGNAL || stop->why == STOP__WHY__IMPATIENT)
        stop_interrupt(job, (int)stop->signal, stop->why == STOP__WHY__IMPATIENT, NULL);
    else if (stop->why == STOP__WHY__CLOSED_PIPE)
        exit_policy_fail(job, CAUSE__KIND__OUTPUT, STATUS_SIGNAL + SIGPIPE,
                         "the reader of the output has gone");
    else
        exit_policy_fail(job,
                         stop->why == STOP__WHY__BAD_FILE ? CAUSE__KIND__NOT_STARTED : CAUSE__KIND__OUTPUT,
                         STATUS_TUTTI, stop->text);
}

void job_from_client(struct head *head, uint64_t client, const Msg *msg)
{
    bool stop = msg->body_case == MSG__BODY_STOP, flush = msg->body_case == MSG__BODY_FLUSH;
    struct job *job = job_of_client(head,
                                    stop    ? msg->stop->job
                                    : flush ? msg->flush->job
                                            : msg->hurry->job,
                                    client);

    if (!job)
        return;
    if (stop && head->joining && msg->stop->signal == SIGTERM && hosts_is_present(head, 0))
        leaving_begin(head, 0, "its command has got SIGTERM");
    else if (stop)
        on_stop(job, msg->stop);
    else if (flush)
        job->flushed = job->phase == PHASE_FLUSHING;
    else
        job->hurry_deadline = MSEC_NEVER;
    job_touch(job);
}

void job_from_node(struct head *head, uint32_t node, const Msg *msg)
{
    if (msg->body_case == MSG__BODY_INTERRUPTED) {
        MAP_EACH (entry, &head->jobs)
            if (idset_has(&((struct job *)entry->value)->nodes, node) &&
                stop_is_meant_by((int)msg->interrupted->signal))
                stop_interrupt(entry->value, (int)msg->interrupted->signal, false, NULL);
        if (msg->interrupted->signal == SIGTERM && !head->config.pool->one_job)
            hosts_revoke(head, node);
        return;
    }
    bool cleaned = msg->body_case == MSG__BODY_CLEANED;
    struct job *job = cleaned                             ? map_get(&head->jobs, msg->cleaned->job)
                      : head->joining && head->jobs.first ? head->jobs.first->value
                                                          : NULL;
    if (!job)
        return;
    if (msg->body_case == MSG__BODY_STOP)
        on_stop(job, msg->stop);
    else if (msg->body_case == MSG__BODY_SIGNAL)
        stop_forward(job, (int)msg->signal->signal, msg->signal->outside, false);
    else if (job->phase == (cleaned ? PHASE_CLEANING : PHASE_FLUSHING))
        idset_remove(&job->awaited, node);
    job_touch(job);
}

void job_client_gone(struct job *job, uint64_t client)
{
    for (size_t i = job->waiters.count; i--;)
        if (job->waiters.items[i] == client)
            VEC_REMOVE(&job->waiters, i);
    if (job->client != client)
        return;
    job->client = 0;
    exit_policy_fail(job, CAUSE__KIND__INTERRUPTED, STATUS_TUTTI,
                     "the command that started the job has gone");
    stop_interrupt(job, SIGKILL, true, NULL);
    io_forward_discard_output(job);
}

/* Returns whether the job had ranks or output there. `supervisor` is as for exit_policy_host_lost(). */
static bool lose_ranks_on(struct job *job, uint32_t node, const char *supervisor)
{
    bool mattered = false;

    VEC_EACH (world, &job->attempt.live) {
        struct idset ranks = {0};
        bool undrained = idset_has(&(*world)->undrained, node);

        world_host_lost(*world, node, &ranks);
        exit_policy_host_lost(*world, node, &ranks, undrained, supervisor);
        mattered |= undrained || !idset_is_empty(&ranks);
        idset_clear(&ranks);
    }
    idset_remove(&job->staging, node);
    idset_remove(&job->signalled, node);
    if (job->phase == PHASE_STAGING && idset_remove(&job->awaited, node))
        io_forward_piece_stored(job);
    return mattered;
}

void job_supervisor_lost(struct head *head, uint32_t node, const SupervisorLost *lost)
{
    struct job *job = map_get(&head->jobs, lost->job);

    if (!job)
        return;
    lose_ranks_on(job, node, lost->why);
    exchange_server_lost(head->exchange, node, job->id);
    job_touch(job);
}

void job_host_lost(struct job *job, uint32_t node)
{
    struct head *head = job->head;
    bool mattered = lose_ranks_on(job, node, NULL);

    if (mattered && job->phase == PHASE_RUNNING && job->spec->restarts && !head->hosts.items[node].fenced)
        idset_add(&job->unfenced, node);
    if (mattered && !job->spec->restarts) /* its ranks have no lease, so they may run on beside a new try */
        job->attempt.restart_asked = false;
    if (!idset_remove(&job->nodes, node))
        return;
    if (!mattered && job->owns_hosts && !idset_has(&head->leaving, node))
        timeline_say_of(job, IDSET_OF(node), "host-lost", "lost %s, where no rank runs: %s",
                        hosts_name(head, node), head->hosts.items[node].detail);
    idset_remove(&job->unclean, node);
    idset_remove(&job->awaited, node);
    idset_remove(&job->attempt.health.awaited, node);
    job_hosts_replace(job, node);
    job_touch(job);
}

/* Every rank has ended. A pool for one job cleans up by closing, unless the job is to restart. */
static void conclude(struct job *job)
{
    struct head *head = job->head;

    map_remove(&head->queue, job->id);
    exit_policy_conclude(job);
    failure_messages_end(job);
    job_leftovers_conclude(job);
    exchange_job_ended(head->exchange, job->id, head->now);
    job->phase = PHASE_CLEANING;
    job->restarting = cause_deserves_restart(job);
    idset_clear(&job->awaited);
    if (!head->config.pool->one_job || job->restarting) {
        idset_add_all(&job->awaited, &job->unclean);
        head_to_nodes(head, &job->unclean,
                      &(Clean){WIRE(clean), .job = job->id, .restarting = job->owns_hosts}.base);
        idset_clear(&job->unclean);
    }
    job_touch(job);
}

void job_ask_restart(struct job *job, const char *why)
{
    job->attempt.restart_asked = true;
    timeline_say(job, "restart-asked", "stopping the ranks for a restart: %s", why);
    if (job->submit->offers_stdin && job->spec->stdin_start < 0)
        timeline_say(job, "advice",
                     "without --restarts, what was read of a pipe on standard input is not kept");
    stop_gently(job);
}

void job_tell_restart(struct job *job, bool asked, const char *when)
{
    if (asked || job->spec->restarts_for_hosts_only)
        timeline_say(job, "restart", "restarting the job%s", when);
    else
        timeline_say(job, "restart", "restarting the job (%u of %u)%s", job->restarts - job->free_restarts,
                     job->spec->restarts, when);
}

/* The job keeps its size, whatever hosts are left, unless those that have joined give it its size. */
static void restart(struct job *job)
{
    const World *first = world_first(job)->wire;
    const JoinSpec *join = job->head->config.pool->join;
    bool asked = job->attempt.restart_asked;
    struct words wait = retry_plan(job);

    for (size_t app = 0; app < job->spec->n_apps && !(join && join->sized_by_hosts); app++)
        job->spec->apps[app]->count = first->app_sizes[app];
    job->max_per_host = job_hosts_limit(job, world_first(job));
    clear_attempt(&job->attempt);
    job->restarts++;
    job->free_restarts += asked;
    job_tell_restart(job, asked, wait.text);
    job_hosts_revive(job);
    enqueue(job);
}

static void end_job(struct job *job)
{
    struct head *head = job->head;

    failure_messages_cause(job);
    summary_tell(job);
    job->phase = PHASE_ENDED;
    timeline_add(job, &(struct timeline_event){"end", .cause = &job->attempt.cause},
                 "the job has ended with status %d after %s", job->attempt.cause.status,
                 words_time(head->now - job->submitted - job->queue_time).text);
    record(job, true);
    job->result = status_of_job(job, STATUS_FULL);
    job_touch(job);
}

static void report_end(struct job *job)
{
    struct head *head = job->head;
    JobStatus *status = job->result;

    status->pool_slots = hosts_slots(head);
    Finished finished = {WIRE(finished), .job = job->id, .status = status,
                         .goes_on = job->restarting && !job->final};
    job_to_commands(job, &finished.base);
    joining_job_ended(head->joining, &finished);
    VEC_EACH (waiter, &job->waiters)
        head_to_client(
            head, *waiter,
            &(Answer){WIRE(answer), .id = (char *)head->config.id, .n_jobs = 1, .jobs = &status}.base);
    batches_task_ended(job, status);
    head->jobs_ended++;
    head->jobs_failed += status->status != 0;
    map_remove(&head->jobs, job->id);
    job_free(job);
}

static void retire(struct attempt *attempt, struct world *world)
{
    VEC_PUSH(&attempt->past, world);
    for (size_t i = 0; attempt->past.count > MAX_PAST_WORLDS; i++) {
        struct world *old = attempt->past.items[i];

        if (old->ordinal != 1 && old->ordinal != attempt->cause.ordinal) {
            VEC_REMOVE(&attempt->past, i);
            world_free(old);
        }
    }
}

static void advance_running(struct job *job)
{
    struct attempt *attempt = &job->attempt;

    detached_advance(job);
    for (size_t i = 0; i < attempt->live.count;) {
        struct world *world = attempt->live.items[i];

        if (world_advance(world)) {
            i++;
        } else {
            VEC_REMOVE(&attempt->live, i);
            retire(attempt, world);
        }
    }
    spawn_advance(job);
    stop_advance(job);
    hangs_advance(job);
    job_leftovers_advance(job);
    if (attempt->running == 0)
        scheduler_release_slots(job);
    if (attempt->live.count == 0)
        conclude(job);
    else
        failure_messages_advance(job);
}

static void advance_waiting(struct job *job)
{
    struct head *head = job->head;

    retry_advance(job);
    if (job->attempt.stop != STOP_NONE) {
        conclude(job);
    } else if (job->owns_hosts) {
        head->reschedule |= !idset_is_empty(&head->starting) && hosts_is_settled(head);
    } else if (!job->submit->minor && !job->submit->quiet && !job->told_waiting && !retry_holds(job) &&
               head_due(head, job->queued + QUEUED_NOTICE_MS)) {
        job->told_waiting = true;
        timeline_say(job, "queued", "job %s waits for free slots", job->label);
    }
}

static void advance_cleaning(struct job *job)
{
    if (!idset_is_empty(&job->awaited) || stop_awaits_leases(job))
        return;
    if (job->restarting && !job->final && !joining_head_leaves(job->head->joining)) {
        restart(job);
        return;
    }
    job->phase = PHASE_FLUSHING;
    if (job->head->joining) {
        idset_clear(&job->awaited);
        job->awaited = joined_nodes(job);
    }
    if (job->wrote || job->head->joining)
        job_to_commands(job, &(Flush){WIRE(flush), .job = job->id}.base);
    job_touch(job);
}

static void check_time_limit(struct job *job)
{
    bool unfinished = job->phase < PHASE_RUNNING || job->attempt.running || job->restarting;

    bool lingers = job->phase == PHASE_RUNNING && !idset_is_empty(&job->attempt.linger.nodes);

    if (!(unfinished || lingers) || !head_due(job->head, job->deadline))
        return;
    job->deadline = MSEC_NEVER;
    job->timed_out = true;
    if (!unfinished && !job->attempt.linger.working)
        return;
    exit_policy_timeout(job);
    if (job->attempt.stop == STOP_DUE && job->phase == PHASE_RUNNING)
        control_requests_take_last_stacks(job);
}

/* A client that is suspended would keep its job, and so a pool that is to stop, for ever. */
static void hurry_client(struct job *job)
{
    struct head *head = job->head;

    if (!job->hurried) {
        job->hurried = true;
        job->hurry_deadline = head->now + CLIENT_TIMEOUT_MS;
        job_to_commands(job, &(Hurry){WIRE(hurry), .job = job->id}.base);
    }
    if (head->stopping && job->client && head_due(head, job->hurry_deadline))
        job_client_gone(job, job->client);
}

void job_advance(struct job *job)
{
    if ((!job->accepted || job->phase == PHASE_ENDED) && awaits_record(job))
        return;
    if (job->phase == PHASE_ENDED) {
        report_end(job);
        return;
    }
    if (!job->accepted)
        accept_job(job);
    check_time_limit(job);
    stop_confirm(job);
    if (job->attempt.running == 0 && (job->interrupt || job->attempt.cause.kind == CAUSE__KIND__TIMEOUT))
        hurry_client(job);
    /* The files come in one stream, so a job that is to restart takes the rest of them first. */
    if (job->phase == PHASE_STAGING && job->attempt.stop != STOP_NONE && !cause_deserves_restart(job))
        job_staged(job);
    if (job->phase == PHASE_WAITING)
        advance_waiting(job);
    else if (job->phase == PHASE_RUNNING)
        advance_running(job);
    else if (job->phase == PHASE_CLEANING)
        advance_cleaning(job);
    else if (job->phase == PHASE_FLUSHING && (job->flushed || !job->wrote || !job->client) &&
             idset_is_empty(&job->awaited))
        end_job(job);
}
