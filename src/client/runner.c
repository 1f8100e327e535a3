#include "client/runner.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/console.h"
#include "client/preload.h"
#include "client/signals.h"
#include "client/stdin_forward.h"
#include "lib/base/buf.h"
#include "lib/base/map.h"
#include "lib/control/report.h"
#include "lib/os/loop.h"

enum {
    IMPATIENT_POOL_TIMEOUT_MS = 2000
};

struct submitted_job {
    struct runner_job job;
    uint32_t tag, id; /* the id is 0 until the head has accepted it */
    char *label;
    msec_t submitted, started; /* the start is 0 until it has come */
    struct stdin_forward *forward;
    struct preload *preload;
};

struct runner {
    struct event_base *loop;
    struct head_link *head_link;
    bool own, quiet;
    bool is_terminal[2]; /* standard output and error */
    struct console *console;
    struct interrupts *interrupts;
    struct map tasks, accepted; /* by tag, and by id */
    uint32_t last_tag;
    size_t unconfirmed;
    int interrupt;
    struct timer *impatience;
    bool gave_up;
};

static void to_head(void *ctx, const ProtobufCMessage *body)
{
    struct runner *runner = ctx;

    if (runner->head_link)
        head_link_send(runner->head_link, body);
}

static struct sink head_of(struct runner *runner)
{
    return (struct sink){to_head, runner};
}

void runner_say(struct runner *runner, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    console_say(runner->console, text);
    free(text);
}

void runner_status(struct runner *runner, const char *text)
{
    if (!runner->quiet)
        console_status(runner->console, text);
}

static void send_stop(struct runner *runner, const struct submitted_job *task, int signo, bool impatient)
{
    to_head(runner, &(Stop){WIRE(stop), .job = task->id, .signal = signo,
                            .why = impatient ? STOP__WHY__IMPATIENT : STOP__WHY__SIGNAL}
                         .base);
}

static void on_stop(void *ctx, int signo, bool impatient)
{
    struct runner *runner = ctx;

    runner->interrupt = runner->interrupt ? runner->interrupt : signo;
    MAP_EACH (entry, &runner->accepted)
        send_stop(runner, entry->value, signo, impatient);
    if (impatient || runner->tasks.count == 0)
        console_hurry(runner->console, true);
    if (!runner->own && (impatient || runner->accepted.count == 0))
        timer_set(runner->impatience, clock_now() + IMPATIENT_POOL_TIMEOUT_MS);
    if (runner->head_link)
        head_link_interrupt(runner->head_link);
}

void runner_stop(struct runner *runner, int signo)
{
    if (!runner->interrupt)
        on_stop(runner, signo, false);
}

static void on_impatience(void *ctx)
{
    ((struct runner *)ctx)->gave_up = true;
}

static void on_forward(void *ctx, int signo, bool confirm)
{
    struct runner *runner = ctx;

    MAP_EACH (entry, &runner->accepted)
        to_head(runner, &(Signal){WIRE(signal), .job = entry->id, .signal = signo, .confirm = confirm,
                                  .outside = signo != SIGSTOP && signo != SIGCONT}
                             .base);
    runner->unconfirmed = confirm ? runner->accepted.count : runner->unconfirmed;
    if (confirm && runner->unconfirmed == 0)
        interrupts_confirmed(runner->interrupts);
}

static void on_accepted(struct runner *runner, const Accepted *accepted)
{
    struct submitted_job *task = map_get(&runner->tasks, accepted->tag);

    if (!task || task->id)
        return;
    task->id = accepted->job;
    task->label = xstrdup(accepted->id);
    map_put(&runner->accepted, task->id, task);
    console_add_job(runner->console, task->id, task->job.style);
    if (runner->interrupt)
        send_stop(runner, task, runner->interrupt, false);
}

static void say_of(struct runner *runner, const struct submitted_job *task, const char *text)
{
    struct strv lines = {0};

    strv_split(&lines, text, "\n");
    for (size_t i = 0; i < lines.count; i++)
        runner_say(runner, "%s%s", task && task->job.prefix ? task->job.prefix : "", lines.items[i]);
    strv_clear(&lines);
}

static void finish(struct runner *runner, struct submitted_job *task, const JobStatus *status)
{
    JobStatus final = *status;
    struct error err = {0};

    if (task->job.report) {
        json_t *report = report_of_job(status);

        if (!report_save(report, task->job.report, &err)) {
            runner_say(runner, "%s", err.text);
            final.status = final.status ? final.status : STATUS_TUTTI;
        }
        json_decref(report);
    }
    /* Ctrl-C discards what was typed ahead, as it does for any command. */
    if (!runner->interrupt && !stdin_forward_restore_typeahead(task->forward))
        runner_say(runner, "dropped typed input that no rank read; --stdin none leaves it to the shell");
    map_remove(&runner->tasks, task->tag);
    map_remove(&runner->accepted, task->id);
    console_remove_job(runner->console, task->id);
    stdin_forward_free(task->forward);
    preload_free(task->preload);
    task->job.finished(task->job.ctx, &final);
    free(task->label);
    free(task);
}

static void send_piece(struct runner *runner, struct submitted_job *task)
{
    struct error err = {0};

    if (!task->preload)
        task->preload = preload_new(task->job.spec, &err);
    if (task->preload)
        preload_send_piece(task->preload, head_of(runner), task->id);
    else
        to_head(runner,
                &(Stop){WIRE(stop), .job = task->id, .why = STOP__WHY__BAD_FILE, .text = err.text}.base);
}

static void on_job_message(struct runner *runner, const Msg *msg)
{
    struct submitted_job *task;

    if (msg->body_case == MSG__BODY_FINISHED && (task = map_get(&runner->accepted, msg->finished->job))) {
        finish(runner, task, msg->finished->status);
    } else if (msg->body_case == MSG__BODY_STORED && (task = map_get(&runner->accepted, msg->stored->job))) {
        send_piece(runner, task);
    } else if (msg->body_case == MSG__BODY_INPUT_CREDIT &&
               (task = map_get(&runner->accepted, msg->input_credit->job))) {
        if (!task->forward)
            task->forward = stdin_forward_new(runner->loop, head_of(runner), task->id, task->job.spec);
        stdin_forward_credit(task->forward, msg->input_credit);
    } else if (msg->body_case == MSG__BODY_LAUNCHED && msg->launched->ordinal == 1 &&
               (task = map_get(&runner->accepted, msg->launched->world->job))) {
        task->started = task->started ? task->started : clock_wall();
        if (!task->job.prefix)
            console_status(runner->console, "");
    }
}

static void on_message(void *ctx, const Msg *msg, struct blob *packed)
{
    struct runner *runner = ctx;

    switch (msg->body_case) {
    case MSG__BODY_ACCEPTED:
        on_accepted(runner, msg->accepted);
        break;
    case MSG__BODY_NOTICE:
        say_of(runner, map_get(&runner->accepted, msg->notice->job), msg->notice->text);
        break;
    case MSG__BODY_PROGRESS:
        runner_status(runner, msg->progress->text ? msg->progress->text : "");
        break;
    case MSG__BODY_HURRY:
        to_head(runner, &msg->hurry->base);
        if (runner->interrupt || runner->tasks.count == 1)
            console_hurry(runner->console, false);
        break;
    case MSG__BODY_SIGNALLED:
        if (runner->unconfirmed && --runner->unconfirmed == 0)
            interrupts_confirmed(runner->interrupts);
        break;
    default:
        console_receive(runner->console, msg, packed);
        on_job_message(runner, msg);
    }
}

struct runner *runner_new(const struct runner_config *config, struct error *err)
{
    struct runner *runner = xmalloc(sizeof *runner);

    *runner = (struct runner){.loop = loop_new(), .own = config->own.spec, .quiet = config->quiet};
    runner->is_terminal[0] = isatty(STDOUT_FILENO);
    runner->is_terminal[1] = isatty(STDERR_FILENO);
    runner->interrupts = interrupts_new(runner->loop, &(struct interrupt_ops){on_stop, on_forward}, runner);
    runner->head_link = runner->own ? head_link_start(runner->loop, &config->own)
                                    : head_link_join_pool(runner->loop, config->pool_name, err);
    runner->console = console_new(runner->loop, head_of(runner));
    runner->impatience = timer_new(runner->loop, on_impatience, runner);
    if (!runner->head_link) {
        runner_free(runner, STATUS_USAGE);
        return NULL;
    }
    head_link_listen(runner->head_link, on_message, runner);
    return runner;
}

void runner_free(struct runner *runner, int status)
{
    struct head_link *head_link = runner->head_link;

    runner->head_link = NULL;
    head_link_free(head_link);
    console_free(runner->console);
    interrupts_free(runner->interrupts, status);
    timer_free(runner->impatience);
    map_clear(&runner->tasks, NULL);
    map_clear(&runner->accepted, NULL);
    event_base_free(runner->loop);
    free(runner);
}

struct event_base *runner_loop(const struct runner *runner)
{
    return runner->loop;
}

struct head_link *runner_head_link(const struct runner *runner)
{
    return runner->head_link;
}

int runner_interrupt(const struct runner *runner)
{
    return runner->interrupt;
}

bool runner_check(const struct runner_job *job, struct error *err)
{
    if (job->report && !report_can_save(job->report, err))
        return false;
    struct preload *preload = preload_new(job->spec, err);
    preload_free(preload);
    return preload != NULL;
}

static void describe_terminal(const struct runner *runner, JobSpec *spec, const struct output_style *style)
{
    struct winsize window = {0};
    bool shown = runner->is_terminal[0] && !(style->files[0] && style->files_only);

    spec->stdout_terminal |= shown;
    spec->stderr_terminal =
        style->merge_errors ? shown : runner->is_terminal[1] && !(style->files[1] && style->files_only);
    if (shown || spec->stderr_terminal)
        ioctl(shown ? STDOUT_FILENO : STDERR_FILENO, TIOCGWINSZ, &window);
    spec->terminal_rows = window.ws_row;
    spec->terminal_columns = window.ws_col;
}

void runner_submit(struct runner *runner, const struct runner_job *job)
{
    struct submitted_job *task = xmalloc(sizeof *task);
    bool reads_input = job->spec->stdin_rank >= 0;

    *task = (struct submitted_job){.job = *job, .tag = ++runner->last_tag, .submitted = clock_wall()};
    map_put(&runner->tasks, task->tag, task);
    describe_terminal(runner, job->spec, job->style);
    job->spec->stdin_start = reads_input ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;
    to_head(runner,
            &(Submit){WIRE(submit), .tag = task->tag, .spec = job->spec,
                      .offers_stdin = runner->own && reads_input && !stdin_forward_is_needed(job->spec),
                      .minor = job->prefix && !*job->spec->name, .verbose = job->verbose,
                      .quiet = runner->quiet}
                 .base);
}

/* The pool cannot tell how its jobs end any more. It kills those of a client that has gone. */
static void abandon_tasks(struct runner *runner, const char *why, int status)
{
    runner_say(runner, "%s", why);
    while (runner->tasks.count) {
        struct submitted_job *task = runner->tasks.first->value;
        JobStatus *lost =
            wire_copy(&(JobStatus){WIRE(job_status), .id = task->label, .name = task->job.spec->name,
                                   .submitted_ms = task->submitted});

        report_launcher_lost(lost, why);
        lost->started_ms = task->started ? task->started : lost->ended_ms;
        lost->status = status;
        finish(runner, task, lost);
        wire_free(lost);
    }
}

void runner_wait(struct runner *runner)
{
    while (runner->tasks.count && !head_link_ended(runner->head_link) && !runner->gave_up)
        event_base_loop(runner->loop, EVLOOP_ONCE);
    if (runner->tasks.count && runner->gave_up) {
        abandon_tasks(runner, "left without waiting for the pool, which kills the job",
                      STATUS_SIGNAL + runner->interrupt);
    } else if (runner->tasks.count) {
        const char *detail = head_link_ended(runner->head_link);
        char *why = xasprintf("lost the pool%s%s", *detail ? ": " : "", detail);

        abandon_tasks(runner, why, STATUS_TUTTI);
        free(why);
    }
}
