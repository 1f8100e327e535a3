/* tutti batch: one job for each line of a file, as many at once as the slots allow. */
#include <signal.h>

#include "cli/batch_log.h"
#include "cli/commands.h"
#include "cli/query_hosts.h"
#include "client/say.h"
#include "lib/base/idset.h"
#include "lib/base/words.h"
#include "lib/os/loop.h"

enum {
    LOOKAHEAD = 16, /* jobs in the pool beyond one for each slot, so that none idles and gaps are filled */
    REDRAW_EVERY = 200,
    BAR_WIDTH = 24,
};

struct batch {
    const struct command *command;
    struct runner *runner;
    struct batch_file file;
    struct batch_log *log;
    struct timer *redraw;
    msec_t began;
    size_t next, open; /* the next line, and how many are in the pool */
    size_t slots;      /* of the pool; 0 once it can run no more jobs */
    size_t total, done, skipped;
    struct idset failed; /* line numbers */
    int trouble;         /* the status, if the batch as a whole cannot go on */
};

struct entry {
    struct batch *batch;
    const struct batch_line *line;
    struct command command;
    char *prefix;
};

static void submit_more(struct batch *batch);

static void halt(struct batch *batch, int status)
{
    batch->trouble = batch->trouble ? batch->trouble : status;
    runner_stop(batch->runner, SIGTERM);
}

static void count_result(struct batch *batch, const struct batch_line *line, const JobStatus *status)
{
    Cause__Kind kind = status->cause->kind;
    int interrupt = runner_interrupt(batch->runner);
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
    if (batch->log && !batch->trouble && !batch_log_add(batch->log, line, &logged, &err)) {
        runner_say(batch->runner, "%s", err.text);
        halt(batch, STATUS_TUTTI);
    }
    if (kind == CAUSE__KIND__OUTPUT)
        halt(batch, (int)status->status);
}

static void entry_free(struct entry *entry)
{
    command_clear(&entry->command);
    free(entry->prefix);
    free(entry);
}

static void on_finished(void *ctx, const JobStatus *status)
{
    struct entry *entry = ctx;
    struct batch *batch = entry->batch;

    batch->slots = status->pool_slots;
    count_result(batch, entry->line, status);
    entry_free(entry);
    batch->open--;
    submit_more(batch);
}

static void submit(struct batch *batch, const struct batch_line *line)
{
    struct entry *entry = xmalloc(sizeof *entry);
    struct command defaults = *batch->command;
    struct error err = {0};

    defaults.quiet = true; /* the line's warnings were given when it was checked */
    *entry = (struct entry){.batch = batch, .line = line, .prefix = xasprintf("line %zu: ", line->number)};
    if (!command_parse_batch_line(&defaults, line->text, &entry->command, &err)) {
        msec_t now = clock_wall();

        runner_say(batch->runner, "%s%s", entry->prefix, err.text); /* a file that it names has changed */
        count_result(batch, line,
                     &(JobStatus){WIRE(job_status), .state = JOB_STATUS__STATE__ENDED, .status = STATUS_USAGE,
                                  .started_ms = now, .ended_ms = now,
                                  .cause = &(Cause){WIRE(cause), .kind = CAUSE__KIND__NOT_STARTED,
                                                    .detail = err.text}});
        entry_free(entry);
        return;
    }
    entry->command.job->stdin_rank = -1;
    entry->command.output.appends = batch->command->resume; /* they hold the output of the skipped lines */
    batch->open++;
    runner_submit(batch->runner, &(struct runner_job){.spec = entry->command.job,
                                                      .style = &entry->command.output,
                                                      .prefix = entry->prefix,
                                                      .finished = on_finished,
                                                      .ctx = entry});
}

static void submit_more(struct batch *batch)
{
    while (batch->next < batch->file.lines.count && batch->slots && batch->open < batch->slots + LOOKAHEAD &&
           !runner_interrupt(batch->runner) && !head_link_ended(runner_head_link(batch->runner))) {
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
    runner_status(batch->runner, bar.data);
    buf_clear(&bar);
    timer_set(batch->redraw, clock_now() + REDRAW_EVERY);
}

static int conclude(struct batch *batch)
{
    size_t failed = idset_count(&batch->failed), undone = batch->total - batch->done;
    int interrupt = runner_interrupt(batch->runner);
    char *lines = idset_format(&batch->failed);

    runner_status(batch->runner, "");
    if (failed && batch->trouble != STATUS_SIGNAL + SIGPIPE)
        runner_say(batch->runner, "%zu of %zu job%s failed: line%s %s", failed, batch->total,
                   plural(batch->total), plural(failed), lines);
    if (undone && !batch->trouble && interrupt)
        runner_say(batch->runner, "interrupted by %s", words_signal(interrupt).text);
    else if (undone && !batch->trouble && !head_link_ended(runner_head_link(batch->runner)))
        runner_say(batch->runner, "the pool is stopping, or has no host left");
    if (undone && batch->trouble != STATUS_SIGNAL + SIGPIPE)
        runner_say(batch->runner, "%zu job%s did not run to the end%s", undone, plural(undone),
                   batch->log ? "; --resume takes up the rest" : "");
    free(lines);
    if (batch->trouble)
        return batch->trouble;
    if (undone)
        return interrupt ? STATUS_SIGNAL + interrupt : STATUS_TUTTI;
    return failed > 0;
}

static int run_lines(struct batch *batch)
{
    struct head_link *head_link = runner_head_link(batch->runner);
    Answer *answer = batch->command->pool
                         ? query_hosts_ask(batch->runner, NULL)
                         : head_link_ask(head_link, &(Ask){WIRE(ask), .what = ASK__WHAT__STATUS}, MSEC_NEVER);
    int status = query_hosts_status(batch->runner, answer);

    for (size_t i = 0; answer && i < answer->n_hosts; i++)
        batch->slots += answer->hosts[i]->slots ? answer->hosts[i]->slots : 1;
    wire_free(answer);
    if (status)
        return status;
    batch->began = clock_now();
    batch->redraw = timer_new(runner_loop(batch->runner), draw_progress, batch);
    timer_set(batch->redraw, batch->began + REDRAW_EVERY);
    submit_more(batch);
    runner_wait(batch->runner);
    timer_free(batch->redraw);
    return conclude(batch);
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
    if (command->pool && batch->file.libpmix && !*command->pool->libpmix)
        wire_set(&command->pool->libpmix, batch->file.libpmix);
    batch->runner = query_hosts_begin(command, &err);
    if (!batch->runner)
        return say_error(&err, STATUS_USAGE);
    int status = run_lines(batch);
    runner_free(batch->runner, status);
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
