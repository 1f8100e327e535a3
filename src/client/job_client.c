#include "client/job_client.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/debug_access.h"
#include "client/diagnostics.h"
#include "client/interrupts.h"
#include "client/job_output.h"
#include "client/notice.h"
#include "client/preload.h"
#include "client/stdin_forward.h"
#include "lib/base/buf.h"
#include "lib/base/map.h"
#include "lib/control/events.h"
#include "lib/control/report.h"
#include "lib/os/loop.h"

enum {
    IMPATIENT_POOL_TIMEOUT_MS = 2000
};

struct submitted_job {
    struct client_job config;
    uint32_t tag, id; /* the id is 0 until the head has accepted it */
    char *label;
    msec_t submitted, started; /* the start is 0 until it has come */
    struct stdin_forward *forward;
    struct preload *preload;
    struct debug_access *debug_access; /* NULL in a batch */
};

struct job_client {
    struct event_base *loop;
    const struct output_log *log;
    head_link_receive_fn *observe;
    void *observer;
    struct head_link *head_link;
    struct sink peer;
    bool owns_loop, owns_head, has_joined, quiet;
    const char *libpmix; /* that the user has named, or "" */
    bool is_terminal[2]; /* standard output and error */
    struct job_output *output;
    struct interrupts *interrupts;
    struct map submitted, accepted; /* by tag, and by id */
    uint32_t last_tag;
    size_t unconfirmed;
    int interrupt;
    bool killed; /* the interrupt has come from `tutti kill` */
    struct timer *give_up_timer;
    bool gave_up;
};

static void to_head(void *ctx, const ProtobufCMessage *body)
{
    struct job_client *client = ctx;

    if (client->head_link)
        head_link_send(client->head_link, body);
}

static struct sink head_of(struct job_client *client)
{
    return (struct sink){to_head, client};
}

void job_client_say(struct job_client *client, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    job_output_say(client->output, text);
    free(text);
}

void job_client_status(struct job_client *client, const char *text)
{
    if (!client->quiet && can_show_progress())
        job_output_status(client->output, text);
}

static void send_stop(struct job_client *client, const struct submitted_job *job, int signo, bool impatient)
{
    to_head(client, &(Stop){WIRE(stop), .job = job->id, .signal = signo,
                            .why = impatient ? STOP__WHY__IMPATIENT : STOP__WHY__SIGNAL}
                         .base);
}

static void on_stop(void *ctx, int signo, bool impatient)
{
    struct job_client *client = ctx;

    client->interrupt = client->interrupt ? client->interrupt : signo;
    MAP_EACH (entry, &client->accepted)
        send_stop(client, entry->value, signo, impatient);
    if (impatient || client->submitted.count == 0)
        job_output_hurry(client->output, true);
    if (!client->owns_head && (impatient || client->accepted.count == 0))
        timer_set(client->give_up_timer, clock_now() + IMPATIENT_POOL_TIMEOUT_MS);
    if (client->head_link)
        head_link_interrupt(client->head_link);
}

void job_client_stop(struct job_client *client, int signo)
{
    if (!client->interrupt)
        on_stop(client, signo, false);
}

/* The head is ending the jobs that it has. Those that are on their way there end when they are accepted. */
static void on_batch_killed(struct job_client *client, int signo)
{
    client->killed |= !client->interrupt;
    client->interrupt = client->interrupt ? client->interrupt : signo;
    if (client->head_link && client->submitted.count == 0)
        head_link_interrupt(client->head_link);
}

size_t job_client_running(const struct job_client *client)
{
    size_t count = 0;

    MAP_EACH (entry, &client->accepted)
        count += ((struct submitted_job *)entry->value)->started != 0;
    return count;
}

static void on_give_up(void *ctx)
{
    ((struct job_client *)ctx)->gave_up = true;
}

static void on_forward(void *ctx, int signo, bool confirm)
{
    struct job_client *client = ctx;

    MAP_EACH (entry, &client->accepted)
        to_head(client, &(Signal){WIRE(signal), .job = entry->id, .signal = signo, .confirm = confirm,
                                  .outside = signo != SIGSTOP && signo != SIGCONT}
                             .base);
    client->unconfirmed = confirm ? client->accepted.count : client->unconfirmed;
    if (confirm && client->unconfirmed == 0)
        interrupts_confirmed(client->interrupts);
}

static void on_accepted(struct job_client *client, const Accepted *accepted)
{
    struct submitted_job *job = map_get(&client->submitted, accepted->tag);

    if (!job || job->id)
        return;
    job->id = accepted->job;
    job->label = xstrdup(accepted->id);
    map_put(&client->accepted, job->id, job);
    job_output_add_job(client->output, job->id, job->config.style);
    if (client->interrupt)
        send_stop(client, job, client->interrupt, false);
}

static void say_about(struct job_client *client, const struct submitted_job *job, const char *text)
{
    struct strv lines = {0};

    strv_split(&lines, text, "\n");
    for (size_t i = 0; i < lines.count; i++)
        job_client_say(client, "%s%s", job && job->config.prefix ? job->config.prefix : "", lines.items[i]);
    strv_clear(&lines);
}

static void append_event(struct job_client *client, const struct submitted_job *job, const JobEvent *event)
{
    if (!*job->config.spec->events)
        return;
    char *line = event_to_line(event, job->label, job->config.spec);

    job_output_event(client->output, job->config.spec->events, line);
    free(line);
}

static void finish(struct job_client *client, struct submitted_job *job, const JobStatus *status)
{
    JobStatus final = *status;
    struct error err = {0};

    if (job->config.report) {
        json_t *report = report_of_job(status);

        if (!report_save(report, job->config.report, &err)) {
            job_client_say(client, "%s", err.text);
            final.status = final.status ? final.status : STATUS_TUTTI;
        }
        json_decref(report);
    }
    /* Ctrl-C discards what was typed ahead, as it does for any command. */
    if (!client->interrupt && !stdin_forward_restore_typeahead(job->forward))
        job_client_say(client, "dropped typed input that no rank read; --stdin none leaves it to the shell");
    map_remove(&client->submitted, job->tag);
    map_remove(&client->accepted, job->id);
    job_output_remove_job(client->output, job->id);
    stdin_forward_free(job->forward);
    preload_free(job->preload);
    debug_access_end(job->debug_access, status);
    job->config.finished(job->config.ctx, &final);
    free(job->label);
    free(job);
}

static void send_file_piece(struct job_client *client, struct submitted_job *job)
{
    struct error err = {0};

    if (!job->preload)
        job->preload = preload_new(job->config.spec, &err);
    if (job->preload)
        preload_send_pieces(job->preload, head_of(client), job->id);
    else
        to_head(client,
                &(Stop){WIRE(stop), .job = job->id, .why = STOP__WHY__BAD_FILE, .text = err.text}.base);
}

static void on_job_message(struct job_client *client, const Msg *msg)
{
    struct submitted_job *job;

    if (msg->body_case == MSG__BODY_FINISHED && (job = map_get(&client->accepted, msg->finished->job))) {
        finish(client, job, msg->finished->status);
    } else if (msg->body_case == MSG__BODY_DEBUG && (job = map_get(&client->accepted, msg->debug->job))) {
        debug_access_receive(job->debug_access, msg->debug);
    } else if (msg->body_case == MSG__BODY_JOB_EVENT &&
               (job = map_get(&client->accepted, msg->job_event->job))) {
        append_event(client, job, msg->job_event);
    } else if (msg->body_case == MSG__BODY_STORED && (job = map_get(&client->accepted, msg->stored->job))) {
        send_file_piece(client, job);
    } else if (msg->body_case == MSG__BODY_INPUT_CREDIT &&
               (job = map_get(&client->accepted, msg->input_credit->job))) {
        if (!job->forward)
            job->forward = stdin_forward_new(client->loop, head_of(client), job->id, job->config.spec);
        stdin_forward_credit(job->forward, msg->input_credit);
    } else if (msg->body_case == MSG__BODY_LAUNCHED && msg->launched->ordinal == 1 &&
               (job = map_get(&client->accepted, msg->launched->world->job))) {
        job->started = job->started ? job->started : clock_wall();
        debug_access_launched(job->debug_access, job->label, msg->launched->world);
        if (!job->config.prefix)
            job_output_status(client->output, "");
    }
}

static void on_message(void *ctx, const Msg *msg, struct blob *packed)
{
    struct job_client *client = ctx;

    if (client->observe)
        client->observe(client->observer, msg, packed);
    switch (msg->body_case) {
    case MSG__BODY_ACCEPTED:
        on_accepted(client, msg->accepted);
        break;
    case MSG__BODY_NOTICE: {
        char *text = notice_text(msg->notice);

        say_about(client, map_get(&client->accepted, msg->notice->job), text);
        free(text);
        break;
    }
    case MSG__BODY_PROGRESS:
        job_client_status(client, msg->progress->text ? msg->progress->text : "");
        break;
    case MSG__BODY_PEER:
        if (client->peer.send)
            sink_send(client->peer, &msg->peer->base);
        break;
    case MSG__BODY_STOP:
        on_batch_killed(client, (int)msg->stop->signal);
        break;
    case MSG__BODY_HURRY:
        to_head(client, &msg->hurry->base);
        if (client->interrupt || client->submitted.count == 1)
            job_output_hurry(client->output, false);
        break;
    case MSG__BODY_SIGNALLED:
        if (client->unconfirmed && --client->unconfirmed == 0)
            interrupts_confirmed(client->interrupts);
        break;
    default:
        job_output_receive(client->output, msg, packed);
        on_job_message(client, msg);
    }
}

struct job_client *job_client_new(const struct job_client_config *config, struct error *err)
{
    struct job_client *client = xmalloc(sizeof *client);

    *client = (struct job_client){.loop = config->loop ? config->loop : loop_new(),
                                  .log = config->log,
                                  .observe = config->observe,
                                  .observer = config->observer,
                                  .has_joined = config->node != NULL,
                                  .owns_loop = !config->loop,
                                  .owns_head = config->own.spec,
                                  .libpmix = config->own.spec ? config->own.spec->libpmix : "",
                                  .quiet = config->quiet};
    client->is_terminal[0] = isatty(STDOUT_FILENO);
    client->is_terminal[1] = isatty(STDERR_FILENO);
    client->interrupts = interrupts_new(client->loop, &(struct interrupt_ops){on_stop, on_forward}, client);
    client->head_link = client->owns_head ? head_link_start(client->loop, &config->own)
                        : config->node    ? head_link_join(client->loop, *config->node)
                                          : head_link_join_pool(client->loop, config->pool_name, err);
    client->output = job_output_new(client->loop, head_of(client), config->log);
    client->give_up_timer = timer_new(client->loop, on_give_up, client);
    if (!client->head_link) {
        job_client_free(client, STATUS_USAGE);
        return NULL;
    }
    head_link_listen(client->head_link, on_message, client);
    return client;
}

void job_client_free(struct job_client *client, int status)
{
    struct head_link *head_link = client->head_link;

    client->head_link = NULL;
    head_link_free(head_link);
    job_output_free(client->output);
    interrupts_free(client->interrupts, status);
    timer_free(client->give_up_timer);
    map_clear(&client->submitted, NULL);
    map_clear(&client->accepted, NULL);
    if (client->owns_loop)
        event_base_free(client->loop);
    free(client);
}

struct event_base *job_client_loop(const struct job_client *client)
{
    return client->loop;
}

struct head_link *job_client_head_link(const struct job_client *client)
{
    return client->head_link;
}

bool job_client_owns_job(const struct job_client *client)
{
    return !client->has_joined;
}

void job_client_set_peer(struct job_client *client, struct sink peer)
{
    client->peer = peer;
}

int job_client_interrupt(const struct job_client *client)
{
    return client->interrupt;
}

bool job_client_was_killed(const struct job_client *client)
{
    return client->killed;
}

bool job_client_check(const struct client_job *config, struct error *err)
{
    if ((config->report && !report_can_save(config->report, err)) ||
        !events_can_append(config->spec->events, err))
        return false;
    struct preload *preload = preload_new(config->spec, err);
    preload_free(preload);
    return preload != NULL;
}

static void describe_terminal(const struct job_client *client, JobSpec *spec,
                              const struct output_style *style)
{
    struct winsize window = {0};
    bool shown = client->is_terminal[0] && !(style->files[0] && style->files_only);

    spec->stdout_terminal |= shown;
    spec->stderr_terminal =
        style->merge_errors ? shown : client->is_terminal[1] && !(style->files[1] && style->files_only);
    if (shown || spec->stderr_terminal)
        ioctl(shown ? STDOUT_FILENO : STDERR_FILENO, TIOCGWINSZ, &window);
    spec->terminal_rows = window.ws_row;
    spec->terminal_columns = window.ws_col;
}

void job_client_submit(struct job_client *client, const struct client_job *config)
{
    struct submitted_job *job = xmalloc(sizeof *job);
    bool reads_input = config->spec->stdin_rank >= 0;

    *job = (struct submitted_job){.config = *config, .tag = ++client->last_tag, .submitted = clock_wall()};
    map_put(&client->submitted, job->tag, job);
    if (!config->prefix && !client->has_joined)
        job->debug_access = debug_access_new(client->loop, head_of(client), config->spec, client->libpmix);
    describe_terminal(client, config->spec, config->style);
    config->spec->stdin_start = reads_input ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;
    to_head(client, &(Submit){WIRE(submit), .tag = job->tag, .spec = config->spec,
                              .offers_stdin =
                                  client->owns_head && reads_input && !stdin_forward_is_needed(config->spec),
                              .minor = config->prefix && !*config->spec->name, .verbose = config->verbose,
                              .quiet = client->quiet, .detached = client->log && !config->prefix,
                              .resume = config->resume}
                         .base);
}

/* The pool cannot tell how its jobs end any more. It kills those of a client that has gone. */
static void abandon_jobs(struct job_client *client, const char *why, int status)
{
    job_client_say(client, "%s", why);
    while (client->submitted.count) {
        struct submitted_job *job = client->submitted.first->value;
        JobStatus *lost =
            wire_copy(&(JobStatus){WIRE(job_status), .id = job->label, .name = job->config.spec->name,
                                   .submitted_ms = job->submitted});

        report_launcher_lost(lost, why);
        lost->started_ms = job->started ? job->started : lost->ended_ms;
        lost->status = status;
        JobEvent end = event_of_lost_head(why, status);
        append_event(client, job, &end);
        finish(client, job, lost);
        wire_free(lost);
    }
}

void job_client_wait(struct job_client *client)
{
    while (client->submitted.count && !head_link_ended(client->head_link) && !client->gave_up)
        event_base_loop(client->loop, EVLOOP_ONCE);
    if (client->submitted.count && client->gave_up) {
        abandon_jobs(client, "left without waiting for the pool, which kills the job",
                     STATUS_SIGNAL + client->interrupt);
    } else if (client->submitted.count) {
        const char *detail = head_link_ended(client->head_link);
        char *why = xasprintf("lost the %s%s%s", client->has_joined || client->owns_head ? "job" : "pool",
                              *detail ? ": " : "", detail);

        abandon_jobs(client, why, STATUS_TUTTI);
        free(why);
    }
}
