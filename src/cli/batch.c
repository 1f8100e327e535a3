/* tutti batch: one job for each line of a file, as many at once as the slots allow. */
#include <signal.h>

#include "cli/batch_log.h"
#include "cli/commands.h"
#include "cli/query_hosts.h"
#include "client/diagnostics.h"
#include "lib/base/idset.h"
#include "lib/base/words.h"
#include "lib/os/loop.h"

enum {
    LOOKAHEAD = 16, /* jobs in the pool beyond one for each slot, so that none idles and gaps are filled */
    REDRAW_INTERVAL_MS = 200,
    BAR_WIDTH = 24,
};

struct batch {
    const struct command *command;
    struct job_client *client;
    struct batch_file file;
    struct batch_log *log;
    struct timer *redraw;
    msec_t began;
    size_t next, open; /* the next line, and how many are in the pool */
    size_t slots;      /* of the pool; 0 once it can run no more jobs */
    size_t total, done, skipped;
    struct idset failed; /* line numbers */
    int fatal_status;    /* the status, if the batch as a whole cannot go on */
};

struct batch_job {
    struct batch *batch;
    const struct batch_line *line;
    struct command command;
    char *prefix;
};

static void submit_more(struct batch *batch);

static void stop_batch(struct batch *batch, int status)
{
    batch->fatal_status = batch->fatal_status ? batch->fatal_status : status;
    job_client_stop(batch->client, SIGTERM);
}

static void count_result(struct batch *batch, const struct batch_line *line, const JobStatus *status)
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
    batch->done += !cut_short;
    if (!cut_short && logged.status)
        idset_add(&batch->failed, line->number);
    if (batch->log && !batch->fatal_status && !batch_log_add(batch->log, line, &logged, &err)) {
        job_client_say(batch->client, "%s", err.text);
        stop_batch(batch, STATUS_TUTTI);
    }
    if (kind == CAUSE__KIND__OUTPUT)
        stop_batch(batch, (int)status->status);
}

static void batch_job_free(struct batch_job *job)
{
    command_clear(&job->command);
    free(job->prefix);
    free(job);
}

static void on_finished(void *ctx, const JobStatus *status)
{
    struct batch_job *job = ctx;
    struct batch *batch = job->batch;

    batch->slots = status->pool_slots;
    count_result(batch, job->line, status);
    batch_job_free(job);
    batch->open--;
    submit_more(batch);
}

static void submit(struct batch *batch, const struct batch_line *line)
{
    struct batch_job *job = xmalloc(sizeof *job);
    struct command defaults = *batch->command;
    struct error err = {0};

    defaults.quiet = true; /* the line's warnings were given when it was checked */
    *job = (struct batch_job){.batch = batch, .line = line, .prefix = xasprintf("line %zu: ", line->number)};
    if (!command_parse_batch_line(&defaults, line->text, &job->command, &err)) {
        msec_t now = clock_wall();

        job_client_say(batch->client, "%s%s", job->prefix, err.text); /* a file that it names has changed */
        count_result(batch, line,
                     &(JobStatus){WIRE(job_status), .state = JOB_STATUS__STATE__ENDED, .status = STATUS_USAGE,
                                  .started_ms = now, .ended_ms = now,
                                  .cause = &(Cause){WIRE(cause), .kind = CAUSE__KIND__NOT_STARTED,
                                                    .detail = err.text}});
        batch_job_free(job);
        return;
    }
    job->command.job->stdin_rank = -1;
    job->command.output.appends = batch->command->resume; /* they hold the output of the skipped lines */
    batch->open++;
    job_client_submit(batch->client, &(struct client_job){.spec = job->command.job,
                                                          .style = &job->command.output,
                                                          .prefix = job->prefix,
                                                          .finished = on_finished,
                                                          .ctx = job});
}

static void submit_more(struct batch *batch)
{
    while (batch->next < batch->file.lines.count && batch->slots && batch->open < batch->slots + LOOKAHEAD &&
           !job_client_interrupt(batch->client) && !head_link_ended(job_client_head_link(batch->client))) {
        const struct batch_line *line = &batch->file.lines.items[batch->next++];

        if (!line->skipped)
            submit(batch, line);
    }
}

static void draw_progress(void *ctx)
{
    struct batch *batch = ctx;
    size_t filled = BAR_WIDTH * batch->done / batch->total, failed = idset_count(&batch->failed);
    msec_t spent = clock_now() - batch->began;
    struct buf bar = {0};

    buf_puts(&bar, "[");
    for (size_t i = 0; i < BAR_WIDTH; i++)
        buf_puts(&bar, i < filled ? "#" : ".");
    buf_printf(&bar, "] %zu of %zu", batch->done, batch->total);
    if (failed)
        buf_printf(&bar, ", %zu failed", failed);
    if (batch->done)
        buf_printf(
            &bar, ", about %s left",
            words_time((spent * (msec_t)(batch->total - batch->done) / (msec_t)batch->done / 1000 + 1) * 1000)
                .text);
    job_client_status(batch->client, bar.data);
    buf_clear(&bar);
    timer_set(batch->redraw, clock_now() + REDRAW_INTERVAL_MS);
}

static int print_summary(struct batch *batch)
{
    size_t failed = idset_count(&batch->failed), undone = batch->total - batch->done;
    int interrupt = job_client_interrupt(batch->client);
    char *lines = idset_format(&batch->failed);

    job_client_status(batch->client, "");
    if (failed && batch->fatal_status != STATUS_SIGNAL + SIGPIPE)
        job_client_say(batch->client, "%zu of %zu job%s failed: line%s %s", failed, batch->total,
                       plural(batch->total), plural(failed), lines);
    if (undone && !batch->fatal_status && interrupt)
        job_client_say(batch->client, "interrupted by %s", words_signal(interrupt).text);
    else if (undone && !batch->fatal_status && !head_link_ended(job_client_head_link(batch->client)))
        job_client_say(batch->client, "the pool is stopping, or has no host left");
    if (undone && batch->fatal_status != STATUS_SIGNAL + SIGPIPE)
        job_client_say(batch->client, "%zu job%s did not run to the end%s", undone, plural(undone),
                       batch->log ? "; --resume takes up the rest" : "");
    free(lines);
    if (batch->fatal_status)
        return batch->fatal_status;
    if (undone)
        return interrupt ? STATUS_SIGNAL + interrupt : STATUS_TUTTI;
    return failed > 0;
}

static int run_lines(struct batch *batch)
{
    struct head_link *head_link = job_client_head_link(batch->client);
    Answer *answer = batch->command->pool
                         ? query_hosts_ask(batch->client, NULL)
                         : head_link_ask(head_link, &(Ask){WIRE(ask), .what = ASK__WHAT__STATUS}, MSEC_NEVER);
    int status = query_hosts_status(batch->client, answer);

    for (size_t i = 0; answer && i < answer->n_hosts; i++)
        batch->slots += answer->hosts[i]->slots ? answer->hosts[i]->slots : 1;
    wire_free(answer);
    if (status)
        return status;
    batch->began = clock_now();
    batch->redraw = timer_new(job_client_loop(batch->client), draw_progress, batch);
    timer_set(batch->redraw, batch->began + REDRAW_INTERVAL_MS);
    submit_more(batch);
    job_client_wait(batch->client);
    timer_free(batch->redraw);
    return print_summary(batch);
}

static int run(struct batch *batch, struct command *command)
{
    struct error err = {0};

    if (command->log && !(batch->log = batch_log_open(command->log, command->resume, &err)))
        return say_error(&err, STATUS_USAGE);
    if (!batch_file_read(&batch->file, command, &err)) {
        say_error(&err, STATUS_USAGE);
        if (batch->file.advice)
            say("%s", batch->file.advice);
        return STATUS_USAGE;
    }
    if (batch->log)
        batch_log_skip_succeeded(batch->log, &batch->file);
    VEC_EACH (line, &batch->file.lines)
        batch->skipped += line->skipped;
    batch->total = batch->file.lines.count - batch->skipped;
    if (batch->skipped && !command->quiet)
        say("skipping %zu line%s that succeeded before", batch->skipped, plural(batch->skipped));
    if (batch->total == 0)
        return 0;
    batch->client = query_hosts_begin(command, &err);
    if (!batch->client)
        return say_error(&err, STATUS_USAGE);
    int status = run_lines(batch);
    job_client_free(batch->client, status);
    return status;
}

int verb_batch(struct command *command)
{
    struct batch batch = {.command = command};
    int status = run(&batch, command);

    batch_log_close(batch.log);
    batch_file_clear(&batch.file);
    idset_clear(&batch.failed);
    return status;
}
