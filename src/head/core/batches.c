#include "head/core/batches.h"

#include <signal.h>

#include "head/core/job.h"
#include "head/core/stop.h"

struct batch {
    uint32_t id; /* among those of the jobs */
    uint64_t client;
    JobStatus *status;
    unsigned unwritten_records;
    size_t told_hosts; /* how many were usable when they got the record */
    VEC(uint64_t) waiters;
};

static void batch_free(void *value)
{
    struct batch *batch = value;

    wire_free(batch->status);
    VEC_CLEAR(&batch->waiters);
    free(batch);
}

static bool has_ended(const struct batch *batch)
{
    return batch->status->state == JOB_STATUS__STATE__ENDED;
}

static bool is_meant(const struct batch *batch, const char *name)
{
    return !*name || strcmp(batch->status->id, name) == 0 || strcmp(batch->status->name, name) == 0 ||
           strcmp(batch->status->batch_job, name) == 0;
}

static void answer(struct head *head, uint64_t client, struct batch *batch)
{
    head_to_client(
        head, client,
        &(Answer){WIRE(answer), .id = (char *)head->config.id, .n_jobs = 1, .jobs = &batch->status}.base);
}

static void tell_hosts(struct head *head, struct batch *batch)
{
    batch->told_hosts = idset_count(&head->usable);
    head_to_nodes(head, &head->usable, &(Record){WIRE(record), .status = batch->status}.base);
}

static void record(struct head *head, struct batch *batch)
{
    batch->unwritten_records++;
    head->ops.record(head->ctx, batch->id, batch->status);
    tell_hosts(head, batch);
}

static void begin(struct head *head, uint64_t client, const JobStatus *status)
{
    struct batch *batch = xmalloc(sizeof *batch);
    char *label = xasprintf("%s.%u", head->config.id, ++head->last_job);

    *batch = (struct batch){.id = head->last_job, .client = client, .status = wire_copy(status)};
    wire_set(&batch->status->id, label);
    wire_set(&batch->status->launcher, head->config.host);
    wire_set(&batch->status->batch_job, head->config.pool->batch_job);
    batch->status->submitted_ms = batch->status->started_ms = head->now + head->config.wall_offset;
    map_put(&head->batches, client, batch);
    record(head, batch);
    free(label);
}

static void end(struct head *head, struct batch *batch, uint32_t status, const Cause *cause)
{
    batch->status->state = JOB_STATUS__STATE__ENDED;
    batch->status->status = status;
    batch->status->cause = wire_copy(cause);
    batch->status->ended_ms = head->now + head->config.wall_offset;
    batch->status->tasks->running = 0;
    record(head, batch);
    VEC_EACH (waiter, &batch->waiters)
        answer(head, *waiter, batch);
    VEC_CLEAR(&batch->waiters);
}

static void take_status(struct head *head, uint64_t client, const JobStatus *status)
{
    struct batch *batch = map_get(&head->batches, client);

    if (!batch && !status->cause) {
        begin(head, client, status);
    } else if (batch && status->cause && !has_ended(batch)) {
        batch->status->tasks->done = status->tasks->done;
        batch->status->tasks->failed = status->tasks->failed;
        end(head, batch, status->status, status->cause);
    }
}

static void signal_tasks(struct head *head, struct batch *batch, int signo)
{
    bool stops = stop_is_meant_by(signo);

    if (stops) {
        batch->status->state = JOB_STATUS__STATE__STOPPING;
        head_to_client(head, batch->client, &(Stop){WIRE(stop), .signal = signo}.base);
    }
    MAP_EACH (entry, &head->jobs) {
        struct job *job = entry->value;

        if (job->client != batch->client)
            continue;
        if (stops)
            stop_interrupt(job, signo, false, "tutti kill");
        else if (job->phase >= PHASE_RUNNING || signo == SIGSTOP || signo == SIGCONT)
            stop_forward(job, signo, false, false);
    }
}

static struct batch *find(const struct head *head, const char *id)
{
    MAP_EACH (entry, &head->batches)
        if (strcmp(((struct batch *)entry->value)->status->id, id) == 0)
            return entry->value;
    return NULL;
}

bool batches_has_id(const struct head *head, const char *id)
{
    return find(head, id) != NULL;
}

bool batches_ask(struct head *head, uint64_t client, const Ask *ask)
{
    struct batch *batch = find(head, ask->job);

    if (ask->what == ASK__WHAT__BATCH) {
        if (ask->batch && ask->batch->tasks)
            take_status(head, client, ask->batch);
    } else if (batch && ask->what == ASK__WHAT__WAIT && !has_ended(batch)) {
        VEC_PUSH(&batch->waiters, client);
    } else if (batch && (ask->what == ASK__WHAT__WAIT || ask->what == ASK__WHAT__KILL)) {
        if (!has_ended(batch))
            signal_tasks(head, batch, ask->signal ? (int)ask->signal : SIGTERM);
        answer(head, client, batch);
    } else if (batch && ask->what == ASK__WHAT__RESTART) {
        head_to_client(
            head, client,
            &(Answer){WIRE(answer), .status = STATUS_USAGE,
                      .error = "a batch cannot be restarted; kill it, and run it again with --resume"}
                 .base);
    } else {
        return false;
    }
    return true;
}

void batches_list(const struct head *head, const char *name, Answer *answer)
{
    MAP_EACH (entry, &head->batches) {
        const struct batch *batch = entry->value;

        if (has_ended(batch) || !is_meant(batch, name))
            continue;
        JobStatus *status = wire_copy(batch->status);
        MAP_EACH (task, &head->jobs) {
            const struct job *job = task->value;

            status->tasks->running += job->client == batch->client && job->phase != PHASE_WAITING;
        }
        WIRE_APPEND(answer, jobs, status);
    }
}

bool batches_has(const struct job *job)
{
    return map_get(&job->head->batches, job->client) != NULL;
}

bool batches_lists(const struct job *job, const Ask *ask)
{
    if (*ask->job && (strcmp(job->label, ask->job) == 0 || strcmp(job->spec->name, ask->job) == 0))
        return true;
    return ask->stacks && job->phase != PHASE_WAITING &&
           is_meant(map_get(&job->head->batches, job->client), ask->job);
}

void batches_task_ended(const struct job *job, const JobStatus *status)
{
    struct batch *batch = map_get(&job->head->batches, job->client);

    if (batch && batch->status->state == JOB_STATUS__STATE__RUNNING) {
        batch->status->tasks->done++;
        batch->status->tasks->failed += status->status != 0;
    }
}

void batches_recorded(struct head *head, uint32_t id)
{
    MAP_EACH (entry, &head->batches) {
        struct batch *batch = entry->value;

        if (batch->id == id && --batch->unwritten_records == 0)
            answer(head, batch->client, batch);
    }
}

/* Commands on the pool's other hosts find a batch by the record there. */
void batches_advance(struct head *head)
{
    MAP_EACH (entry, &head->batches) {
        struct batch *batch = entry->value;

        if (idset_is_empty(&head->starting) && batch->told_hosts != idset_count(&head->usable))
            tell_hosts(head, batch);
    }
}

void batches_client_gone(struct head *head, uint64_t client)
{
    struct batch *batch = map_remove(&head->batches, client);

    if (!batch)
        return;
    if (!has_ended(batch))
        end(head, batch, STATUS_TUTTI,
            &(Cause){WIRE(cause), .kind = CAUSE__KIND__INTERRUPTED, .detail = "its command has gone"});
    batch_free(batch);
}

void batches_clear(struct head *head)
{
    map_clear(&head->batches, batch_free);
}
