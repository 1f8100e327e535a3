/* tutti batch: one job for each task, as many at once as the slots allow. */
#include <signal.h>

#include "cli/batch_job.h"
#include "cli/batch_log.h"
#include "cli/commands.h"
#include "cli/detach.h"
#include "cli/query_hosts.h"
#include "client/diagnostics.h"
#include "lib/base/words.h"
#include "lib/os/loop.h"

enum {
    LOOKAHEAD = 16, /* jobs in the pool beyond one for each slot, so that none idles and gaps are filled */
    REDRAW_INTERVAL_MS = 200,
    BAR_WIDTH = 16,
    MAX_NAMED_RANGES = 50, /* of failed tasks */
    MAX_TITLE = 200,
    RECORD_TIMEOUT_MS = 10000,
};

struct batch {
    const struct command *command;
    const char *noun; /* what messages call a task */
    struct job_client *client;
    struct batch_tasks tasks;
    struct batch_log *log;
    JobStatus *status; /* of the whole */
    struct timer *redraw;
    msec_t began;
    size_t open;         /* how many tasks are in the pool */
    size_t slots;        /* of the pool; 0 once it can run no more jobs */
    struct idset failed; /* the numbers of the first that have */
    int fatal_status;    /* the status, if the batch as a whole cannot go on */
    Cause *fatal_cause;
    char *misfit; /* why no further task can fit; those that run may go on */
};

struct running_task {
    struct batch *batch;
    struct batch_task task;
    struct command command;
    char *prefix;
};

static void submit_more(struct batch *batch);

static void stop_batch(struct batch *batch, int status, Cause__Kind kind, const char *why)
{
    if (batch->fatal_status)
        return;
    batch->fatal_status = status;
    batch->fatal_cause = wire_copy(&(Cause){WIRE(cause), .kind = kind, .detail = (char *)why});
    job_client_stop(batch->client, SIGTERM);
}

static void count_result(struct batch *batch, const struct batch_task *task, const JobStatus *status)
{
    Cause__Kind kind = status->cause->kind;
    int interrupt = job_client_interrupt(batch->client);
    bool cut_short =
        kind == CAUSE__KIND__INTERRUPTED ? interrupt || !batch->slots : !batch->slots && !status->size;
    JobStatus logged = *status;
    struct error err = {0};

    /* It has saved its state at most, so a resumed batch runs it again. */
    if (kind == CAUSE__KIND__INTERRUPTED && logged.status == 0)
        logged.status = STATUS_SIGNAL + (interrupt ? interrupt : SIGTERM);
    batch->status->tasks->done += !cut_short;
    batch->status->tasks->failed += !cut_short && logged.status;
    if (!cut_short && logged.status && idset_range_count(&batch->failed) < MAX_NAMED_RANGES)
        idset_add(&batch->failed, task->number);
    if (batch->log && !batch->fatal_status && !batch_log_add(batch->log, task, &logged, &err)) {
        job_client_say(batch->client, "%s", err.text);
        stop_batch(batch, STATUS_TUTTI, CAUSE__KIND__OUTPUT, err.text);
    }
    if (kind == CAUSE__KIND__OUTPUT)
        stop_batch(batch, (int)status->status, kind, status->cause->detail);
}

static void running_task_free(struct running_task *running)
{
    command_clear(&running->command);
    free(running->task.text);
    free(running->prefix);
    free(running);
}

/* The head leaves it to the batch to say so. */
static bool does_not_fit(const JobStatus *status)
{
    return status->cause->kind == CAUSE__KIND__NOT_STARTED && status->status == STATUS_USAGE && !status->size;
}

static void on_finished(void *ctx, const JobStatus *status)
{
    struct running_task *running = ctx;
    struct batch *batch = running->batch;

    batch->slots = status->pool_slots;
    if (!does_not_fit(status)) {
        count_result(batch, &running->task, status);
    } else if (!batch_tasks_are_alike(&batch->tasks, batch->command)) {
        job_client_say(batch->client, "%s%s", running->prefix, status->cause->detail);
        count_result(batch, &running->task, status);
    } else if (!batch->misfit) {
        batch->misfit = xstrdup(status->cause->detail);
    }
    running_task_free(running);
    /* Submitting several at once wakes the head less often. */
    if (--batch->open <= batch->slots + LOOKAHEAD / 2)
        submit_more(batch);
}

/* After an edit, the files under a task's number may hold the results of a line that is now skipped. */
static char *file_label(const struct batch *batch, const struct batch_task *task)
{
    bool taken = batch->log && !task->array && batch_log_has_success(batch->log, task->number);

    return taken ? xasprintf("%s-%s", task->label, batch->status->id) : xstrdup(task->label);
}

/* Takes the task's text. */
static void submit(struct batch *batch, const struct batch_task *task)
{
    struct running_task *running = xmalloc(sizeof *running);
    char *label = file_label(batch, task);
    struct error err = {0};

    *running = (struct running_task){batch, *task, .prefix = xasprintf("%s %s: ", batch->noun, task->label)};
    if (batch_job_describe(batch->command, &batch->tasks, task, label, &running->command, &err)) {
        batch->open++;
        job_client_submit(batch->client, &(struct client_job){.spec = running->command.job,
                                                              .style = &running->command.output,
                                                              .prefix = running->prefix,
                                                              .finished = on_finished,
                                                              .ctx = running});
    } else { /* a file that it names has changed since the check */
        msec_t now = clock_wall();

        job_client_say(batch->client, "%s%s", running->prefix, err.text);
        count_result(batch, task,
                     &(JobStatus){WIRE(job_status), .state = JOB_STATUS__STATE__ENDED, .status = STATUS_USAGE,
                                  .started_ms = now, .ended_ms = now,
                                  .cause = &(Cause){WIRE(cause), .kind = CAUSE__KIND__NOT_STARTED,
                                                    .detail = err.text}});
        running_task_free(running);
    }
    free(label);
}

static bool has_room(const struct batch *batch)
{
    uint32_t limit = batch->tasks.array.limit;

    return batch->slots && !batch->misfit && batch->open < batch->slots + LOOKAHEAD &&
           (!limit || batch->open < limit) && !job_client_interrupt(batch->client) &&
           !head_link_ended(job_client_head_link(batch->client));
}

static void submit_more(struct batch *batch)
{
    for (struct batch_task task; has_room(batch) && batch_tasks_next(&batch->tasks, &task);)
        submit(batch, &task);
}

static void draw_progress(void *ctx)
{
    struct batch *batch = ctx;
    const TaskCounts *counts = batch->status->tasks;
    size_t done = counts->done, total = counts->total;
    msec_t spent = clock_now() - batch->began;
    struct buf bar = {0};

    buf_puts(&bar, "[");
    for (size_t i = 0; i < BAR_WIDTH; i++)
        buf_puts(&bar, i < BAR_WIDTH * done / total ? "#" : ".");
    buf_printf(&bar, "] %zu of %zu done, %zu running, %zu failed", done, total,
               job_client_running(batch->client), (size_t)counts->failed);
    if (done)
        buf_printf(
            &bar, ", %s left",
            words_time(((msec_t)((double)spent * (double)(total - done) / (double)done) / 1000 + 1) * 1000)
                .text);
    /* The numbers matter more than the bar, on a terminal of 80 columns. */
    job_client_status(batch->client,
                      bar.size + strlen("tutti: ") < 80 ? bar.data : strchr(bar.data, ' ') + 1);
    buf_clear(&bar);
    timer_set(batch->redraw, clock_now() + REDRAW_INTERVAL_MS);
}

static char *describe_failures(const struct batch *batch)
{
    size_t failed = batch->status->tasks->failed, total = batch->status->tasks->total;
    size_t unnamed = failed - idset_count(&batch->failed);
    char *numbers = idset_format(&batch->failed);
    struct buf text = {0};

    buf_printf(&text, "%zu of %zu job%s failed: %s%s %s", failed, total, plural(total), batch->noun,
               plural(failed), numbers);
    if (unnamed)
        buf_printf(&text, " and %zu more", unnamed);
    free(numbers);
    return buf_take(&text);
}

static char *describe_early_end(const struct batch *batch)
{
    int interrupt = job_client_interrupt(batch->client);

    if (interrupt)
        return xasprintf("interrupted by %s%s", words_signal(interrupt).text,
                         job_client_was_killed(batch->client) ? " from tutti kill" : "");
    if (batch->misfit)
        return xstrdup(batch->misfit);
    if (batch->tasks.errnum)
        return xasprintf("cannot read the copy of the lines: %s", strerror(batch->tasks.errnum));
    return xstrdup("the pool is stopping, or has no host left");
}

/* Says what has gone wrong, and sets the status and the cause of the whole. */
static void summarize(struct batch *batch)
{
    JobStatus *status = batch->status;
    size_t undone = status->tasks->total - status->tasks->done;
    int interrupt = job_client_interrupt(batch->client);
    bool silent = batch->fatal_status == STATUS_SIGNAL + SIGPIPE || !batch->began;
    bool lost = !interrupt && head_link_ended(job_client_head_link(batch->client));
    char *failures = describe_failures(batch),
         *early_end = lost ? xstrdup("lost the pool") : describe_early_end(batch);
    Cause cause = {WIRE(cause)};

    if (status->tasks->failed && !silent)
        job_client_say(batch->client, "%s", failures);
    if (undone && !batch->fatal_status && !lost)
        job_client_say(batch->client, "%s", early_end);
    if (undone && !silent)
        job_client_say(batch->client, "%zu job%s did not run to the end%s", undone, plural(undone),
                       batch->log ? "; --resume takes up the rest" : "");
    if (batch->fatal_status) {
        status->status = batch->fatal_status;
        cause = *batch->fatal_cause;
    } else if (batch->misfit && !interrupt && !lost) {
        status->status = STATUS_USAGE;
        cause.kind = CAUSE__KIND__NOT_STARTED;
        cause.detail = early_end;
    } else if (undone) {
        status->status = interrupt ? STATUS_SIGNAL + interrupt : STATUS_TUTTI;
        cause.kind = interrupt ? CAUSE__KIND__INTERRUPTED : CAUSE__KIND__HOST_LOST;
        cause.detail = early_end;
    } else if (status->tasks->failed) {
        status->status = 1;
        cause.kind = CAUSE__KIND__EXIT;
        cause.detail = failures;
    }
    status->state = JOB_STATUS__STATE__ENDED;
    status->ended_ms = clock_wall();
    status->cause = wire_copy(&cause);
    free(early_end);
    free(failures);
}

/* By this the head answers for the batch to ps, wait and kill, and keeps its record. The batch can do
 * without. */
static void tell_head(struct batch *batch)
{
    Ask ask = {WIRE(ask), .what = ASK__WHAT__BATCH, .batch = batch->status};
    Answer *answer =
        head_link_ask(job_client_head_link(batch->client), &ask, clock_now() + RECORD_TIMEOUT_MS);

    if (answer && answer->n_jobs && answer->jobs[0]->tasks &&
        answer->jobs[0]->state == batch->status->state) {
        wire_free(batch->status);
        batch->status = wire_copy(answer->jobs[0]);
    }
    wire_free(answer);
}

/* Waits for the hosts, if the pool is the batch's own. */
static Answer *ask_for_hosts(struct batch *batch)
{
    Ask ask = {WIRE(ask), .what = ASK__WHAT__STATUS};
    Answer *answer = NULL;

    do { /* the answer to tell_head() may come late */
        wire_free(answer);
        answer = batch->command->pool ? query_hosts_ask(batch->client, NULL)
                                      : head_link_ask(job_client_head_link(batch->client), &ask, MSEC_NEVER);
    } while (answer && answer->n_jobs && answer->jobs[0]->tasks);
    return answer;
}

static bool begin(void *ctx, struct job_client *client, const char **id)
{
    struct batch *batch = ctx;

    batch->client = client;
    tell_head(batch);
    *id = batch->status->id;
    Answer *answer = job_client_interrupt(client) ? NULL : ask_for_hosts(batch);
    int status = query_hosts_status(client, answer);
    for (size_t i = 0; answer && i < answer->n_hosts; i++)
        batch->slots += answer->hosts[i]->slots ? answer->hosts[i]->slots : 1;
    if (status)
        stop_batch(batch, status, CAUSE__KIND__NOT_STARTED,
                   answer ? answer->error : "it ended before its hosts were up");
    wire_free(answer);
    return status == 0;
}

static const JobStatus *run_tasks(void *ctx)
{
    struct batch *batch = ctx;

    if (!batch->fatal_status) {
        batch->began = clock_now();
        batch->redraw = timer_new(job_client_loop(batch->client), draw_progress, batch);
        timer_set(batch->redraw, batch->began + REDRAW_INTERVAL_MS);
        submit_more(batch);
        job_client_wait(batch->client);
        timer_free(batch->redraw);
        job_client_status(batch->client, "");
    }
    summarize(batch);
    tell_head(batch);
    return batch->status;
}

static bool adopt(void *ctx, struct error *err)
{
    struct batch *batch = ctx;

    batch_tasks_adopt(&batch->tasks);
    return !batch->log || batch_log_reopen(batch->log, err);
}

static int run_in_recorder(struct batch *batch)
{
    struct error err = {0};

    if (batch->log && !batch_log_release(batch->log, &err))
        return say_error(&err, STATUS_USAGE);
    batch_tasks_hand_over(&batch->tasks);
    return run_detached_batch(
        batch->command, &(struct recorder_batch){batch->status->command, adopt, begin, run_tasks, batch});
}

static int run_here(struct batch *batch)
{
    struct error err = {0};
    struct job_client *client = query_hosts_begin(batch->command, &err);

    if (!client)
        return say_error(&err, STATUS_USAGE);
    begin(batch, client, &(const char *){NULL});
    int status = (int)run_tasks(batch)->status;
    job_client_free(client, status);
    return status;
}

static JobStatus *describe_batch(const struct command *command, const struct batch_tasks *tasks, size_t total)
{
    char *title = command->array ? xasprintf("batch --array %.*s %.*s", MAX_TITLE, command->array, MAX_TITLE,
                                             tasks->array_command)
                                 : xasprintf("batch %s", command->target);
    JobStatus *status = wire_copy(&(JobStatus){
        WIRE(job_status), .name = command->job->name, .command = title, .state = JOB_STATUS__STATE__RUNNING,
        .started_ms = clock_wall(), .tasks = &(TaskCounts){WIRE(task_counts), .total = total}});

    free(title);
    return status;
}

static int run(struct batch *batch, struct command *command)
{
    struct error err = {0};

    if (!detach_check(command, &err) ||
        (command->log && !(batch->log = batch_log_open(command->log, command->resume, &err))))
        return say_error(&err, STATUS_USAGE);
    if (!batch_job_prepare(command, &err) || !batch_tasks_read(&batch->tasks, command, &err)) {
        say_error(&err, STATUS_USAGE);
        if (batch->tasks.advice)
            say("%s", batch->tasks.advice);
        return STATUS_USAGE;
    }
    if (batch->log)
        batch_log_skip_succeeded(batch->log, &batch->tasks);
    size_t skipped = idset_count(&batch->tasks.skipped);
    if (skipped && !command->quiet)
        say("skipping %zu %s%s that succeeded before", skipped, batch->noun, plural(skipped));
    if (!batch->tasks.count && !command->quiet)
        say("the batch file '%s' has no task", command->target);
    if (skipped == batch->tasks.count)
        return 0;
    batch->status = describe_batch(command, &batch->tasks, batch->tasks.count - skipped);
    return command->detach ? run_in_recorder(batch) : run_here(batch);
}

int verb_batch(struct command *command)
{
    struct batch batch = {.command = command, .noun = command->array ? "task" : "line", .tasks.fd = -1};
    int status = run(&batch, command);

    batch_log_close(batch.log);
    batch_tasks_clear(&batch.tasks);
    idset_clear(&batch.failed);
    wire_free(batch.fatal_cause);
    free(batch.misfit);
    wire_free(batch.status);
    return status;
}
