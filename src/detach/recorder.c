#include "detach/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "client/job_client.h"
#include "detach/agent.h"
#include "detach/log_writer.h"
#include "detach/resume.h"
#include "detach/standby_link.h"
#include "lib/control/events.h"
#include "lib/control/job_log.h"
#include "lib/control/output_log.h"
#include "lib/control/records.h"
#include "lib/os/files.h"
#include "lib/os/fork.h"
#include "lib/os/loop.h"
#include "lib/os/session.h"

enum {
    MAX_EARLY_ERRORS = 64 << 10
};

struct recorder {
    struct recorder_config config;
    DetachedJob *job;
    struct event_base *loop;
    struct standby_link *parent; /* NULL once it has closed */
    timer_t fence;               /* kills this process when its lease runs out */
    json_t *description;
    struct log_writer *writer;
    struct output_log log;
    struct job_client *client;
    uint32_t restarts;
    bool started, wrote;
    struct buf early_errors; /* of ranks, for the command to show if the job fails before all have started */
    json_t *report;          /* once the job has ended */
};

static bool head_may_move(const struct recorder *recorder)
{
    return recorder->config.lease != MSEC_NEVER;
}

static void set_fence(const struct recorder *recorder, msec_t lease)
{
    timer_settime(recorder->fence, TIMER_ABSTIME,
                  &(struct itimerspec){.it_value = {lease / 1000, lease % 1000 * 1000000}}, NULL);
}

/* A job that has not started ends with its command, like an attached one. */
static void cancel(struct recorder *recorder)
{
    if (!recorder->started && recorder->client)
        job_client_stop(recorder->client, SIGINT);
}

static void on_parent_message(void *ctx, const StandbyMsg *msg)
{
    if (msg->body_case == STANDBY_MSG__BODY_LEASE)
        set_fence(ctx, msg->lease);
    else if (msg->body_case == STANDBY_MSG__BODY_CANCEL)
        cancel(ctx);
}

static void on_parent_closed(void *ctx)
{
    struct recorder *recorder = ctx;

    standby_link_free(recorder->parent);
    recorder->parent = NULL;
    cancel(recorder);
}

static void tell_command(void *ctx, const char *text)
{
    struct recorder *recorder = ctx;

    if (recorder->started)
        return;
    StandbyMsg__Data errors = {
        WIRE(standby_msg__data), .stream = 2,
        .bytes = {recorder->early_errors.size, (uint8_t *)recorder->early_errors.data}};
    if (errors.bytes.len)
        standby_link_send(recorder->parent, STANDBY_MSG(DATA, .data = &errors));
    buf_clear(&recorder->early_errors);
    standby_link_send(recorder->parent, STANDBY_MSG(NOTICE, .notice = (char *)text));
}

static void tell_started(void *ctx)
{
    struct recorder *recorder = ctx;

    if (!recorder->started)
        standby_link_send(recorder->parent,
                          STANDBY_MSG(STARTED, .started = (char *)record_text(recorder->description, "job")));
    recorder->started = true;
}

static bool append(void *ctx, const void *data, size_t size)
{
    return log_writer_append(((struct recorder *)ctx)->writer, data, size);
}

static void on_full(void *ctx, bool full)
{
    struct recorder *recorder = ctx;

    if (full && recorder->client)
        job_client_say(
            recorder->client,
            "the disk with the log (%s) is full; ranks that write are held back until there is room",
            recorder->job->log_dir);
}

/* Readers of the log learn the job's id, and which host to ask first. */
static void describe_head(struct recorder *recorder, const char *id)
{
    json_t *hosts = json_object_get(recorder->description, "hosts");
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host);
    json_object_set_new(recorder->description, "job", json_string(id));
    json_object_set_new(recorder->description, "launcher", report_text(host, strlen(host)));
    if (json_array_insert(hosts, 0, json_array_get(hosts, recorder->config.voter)) == 0)
        json_array_remove(hosts, recorder->config.voter + 1);
    log_writer_put(recorder->writer, JOB_LOG_DESCRIPTION, recorder->description);
}

static void observe(void *ctx, const Msg *msg, struct blob *packed)
{
    struct recorder *recorder = ctx;

    if (msg->body_case == MSG__BODY_ACCEPTED) {
        describe_head(recorder, msg->accepted->id);
    } else if (msg->body_case == MSG__BODY_RUNNING) {
        log_writer_then(recorder->writer, tell_started, recorder);
    } else if (msg->body_case == MSG__BODY_OUTPUT && !recorder->started) {
        recorder->wrote = true;
        if (msg->output->stream == 2 && recorder->early_errors.size < MAX_EARLY_ERRORS)
            buf_add(&recorder->early_errors, msg->output->data.data, msg->output->data.len);
    } else if (msg->body_case == MSG__BODY_INTERRUPTED) {
        json_t *killed = json_pack("{si}", "signal", msg->interrupted->signal);

        log_writer_put(recorder->writer, JOB_LOG_KILLED, killed);
        json_decref(killed);
    } else if (msg->body_case == MSG__BODY_LAUNCHED && msg->launched->resume && head_may_move(recorder)) {
        json_t *try = resume_describe(msg->launched->resume);

        recorder->restarts = msg->launched->resume->restarts;
        log_writer_put(recorder->writer, JOB_LOG_TRY, try);
        json_decref(try);
    }
}

static void on_finished(void *ctx, const JobStatus *status)
{
    struct recorder *recorder = ctx;
    char *hint = xasprintf("'tutti logs %s' shows all that the ranks have written", status->id);

    if (recorder->wrote && status->status)
        tell_command(recorder, hint);
    recorder->report = report_of_job(status);
    free(hint);
}

static bool open_input(const struct recorder *recorder, struct error *err)
{
    const DetachedJob *job = recorder->job;
    struct stat about;

    if (recorder->config.through_standbys || isatty(STDIN_FILENO))
        point_at_null(STDIN_FILENO);
    if (!recorder->config.through_standbys || !*job->input)
        return true;
    int fd = open(job->input, O_RDONLY | O_CLOEXEC);
    bool same = fd >= 0 && fstat(fd, &about) == 0 && file_stamp(&about) == job->input_stamp &&
                lseek(fd, (off_t)job->input_offset, SEEK_SET) >= 0 && dup2(fd, STDIN_FILENO) == STDIN_FILENO;
    if (fd >= 0)
        close(fd);
    if (same)
        return true;
    error_set(err, "the job's standard input, %s, is missing or different on the host of its head",
              job->input);
    return error_hint(err, "put it on a file system that the hosts share, or pipe it in");
}

static void raise_flag(void *flag)
{
    *(bool *)flag = true;
}

/* Runs the loop until the job has ended, or its head has died or has not answered for a host time-out. */
static void watch_head(struct recorder *recorder)
{
    struct head_link *head = job_client_head_link(recorder->client);
    msec_t timeout = (msec_t)recorder->job->pool->host_timeout_ms;
    bool due, answers = true;
    struct timer *timer = timer_new(recorder->loop, raise_flag, &due);

    while (answers) {
        due = false;
        timer_set(timer, clock_now() + timeout / 4);
        while (!due && !recorder->report && !head_link_ended(head))
            event_base_loop(recorder->loop, EVLOOP_ONCE);
        Answer *answer =
            due ? head_link_ask(head, &(Ask){WIRE(ask), .what = ASK__WHAT__STATUS}, clock_now() + timeout)
                : NULL;
        answers = answer != NULL;
        wire_free(answer);
    }
    timer_free(timer);
}

/* If the head is lost and may move, this ends without a report, and the voters choose another. */
static void await_end(struct recorder *recorder)
{
    if (head_may_move(recorder))
        watch_head(recorder);
    if (head_may_move(recorder) && !recorder->report && recorder->started &&
        !job_client_interrupt(recorder->client)) {
        head_link_kill(job_client_head_link(recorder->client));
        job_client_free(recorder->client, 0);
        log_writer_free(recorder->writer);
        _exit(STATUS_TUTTI);
    }
    job_client_wait(recorder->client);
}

static bool open_client(struct recorder *recorder, struct error *err)
{
    const DetachedJob *job = recorder->job;

    recorder->log = (struct output_log){append, tell_command, recorder};
    recorder->client =
        job_client_new(&(struct job_client_config){{job->pool, job->id, .verbose = job->verbose},
                                                   job->pool_name,
                                                   .quiet = job->quiet,
                                                   .observe = recorder->config.batch ? NULL : observe,
                                                   .observer = recorder,
                                                   .loop = recorder->loop,
                                                   .log = &recorder->log},
                       err);
    return recorder->client != NULL;
}

/* False if it has no pool. */
static bool run_batch(struct recorder *recorder, struct error *err)
{
    const struct recorder_batch *batch = recorder->config.batch;

    if (!batch->adopt(batch->ctx, err) || !open_client(recorder, err))
        return false;
    const char *id;
    bool can_run = batch->begin(batch->ctx, recorder->client, &id);

    if (*id)
        describe_head(recorder, id);
    if (can_run) {
        log_writer_then(recorder->writer, tell_started, recorder);
        while (!recorder->started) /* or else the first tasks' messages would go to the command */
            event_base_loop(recorder->loop, EVLOOP_ONCE);
    }
    recorder->report = report_of_job(batch->run(batch->ctx));
    json_object_set(recorder->report, "job", json_object_get(recorder->description, "job"));
    job_client_free(recorder->client, 0);
    recorder->client = NULL;
    return true;
}

/* False if the job could not be submitted. */
static bool run_job(struct recorder *recorder, Resume *resume, struct error *err)
{
    DetachedJob *job = recorder->job;
    struct output_style style = style_from_wire(job->style);
    const struct client_job submission = {job->spec,
                                          &style,
                                          *job->report ? job->report : NULL,
                                          .verbose = job->verbose,
                                          .resume = resume,
                                          .finished = on_finished,
                                          .ctx = recorder};

    style.appends = resume != NULL;
    if (recorder->config.through_standbys) {
        standby_agent_choose(job->pool);
        standby_agent_set_term(recorder->config.term);
        job->pool->head_may_move = head_may_move(recorder);
    }
    if (!open_input(recorder, err) || !job_client_check(&submission, err))
        return false;
    if (!open_client(recorder, err))
        return false;
    const struct recorder_connection *connection = &recorder->config.connection;
    struct peer_relay *relay =
        connection->target ? connection->begin(recorder->client, connection->target, err) : NULL;
    if (relay || !connection->target) {
        job_client_submit(recorder->client, &submission);
        await_end(recorder);
    }
    if (relay)
        connection->end(relay);
    job_client_free(recorder->client, 0);
    recorder->client = NULL;
    return recorder->report != NULL;
}

static void log_message(struct recorder *recorder, const char *text)
{
    struct buf record = {0};
    size_t start = output_log_begin_record(&record);

    words_message(&record, text);
    output_log_end_record(&record, start, (struct output_record){.stream = OUTPUT_LOG_MESSAGE});
    log_writer_append(recorder->writer, record.data, record.size);
    buf_clear(&record);
}

/* Ends a job that has no head to end it. */
static void give_up(struct recorder *recorder, const struct error *err, int status)
{
    char *text = xasprintf("%s\n%s", err->text, err->hint);
    struct error ignored;

    tell_command(recorder, text);
    if (recorder->writer)
        log_message(recorder, text);
    recorder->report = record_of_loss(recorder->description, err->text);
    json_object_set_new(recorder->report, "status", json_integer(status));
    json_object_set_new(recorder->report, "restarts", json_integer(recorder->restarts));
    if (recorder->config.term == 1 || status != STATUS_TUTTI)
        json_object_set_new(json_object_get(recorder->report, "cause"), "kind",
                            json_string(recorder->config.term == 1 ? "not-started" : "interrupted"));
    if (*recorder->job->report)
        report_save(recorder->report, recorder->job->report, &ignored);
    if (recorder->config.term > 1)
        events_append_end(recorder->job->spec, record_text(recorder->description, "job"), err->text, status);
    free(text);
}

static void take_over(struct recorder *recorder)
{
    Resume *resume = resume_load(recorder->job);
    json_t *killed = job_log_load(recorder->job->log_dir, JOB_LOG_KILLED);
    int signo = (int)json_integer_value(json_object_get(killed, "signal"));
    struct error err = {0};

    recorder->started = true;
    recorder->restarts = resume ? resume->restarts : 0;
    if (killed) {
        error_set(&err, "lost the job's head while tutti kill was stopping the job");
    } else if (!resume) {
        error_set(&err, "lost the job's head before its ranks had started");
    } else if (resume->restarts - resume->free_restarts >= recorder->job->spec->restarts) {
        error_set(&err, "lost the job's head on %s, and no restart is left", resume->lost_head);
    } else {
        resume->restarts++;
        if (!run_job(recorder, resume, &err))
            error_prefix(&err, "lost the job's head, and cannot take over: ");
    }
    if (!recorder->report)
        give_up(recorder, &err, killed ? STATUS_SIGNAL + signo : STATUS_TUTTI);
    json_decref(killed);
    wire_free(resume);
}

static void end_loop(void *ctx)
{
    event_base_loopbreak(ctx);
}

/* Returns the job's status. The report comes last, since it tells readers that the log is whole. */
static int record(struct recorder *recorder)
{
    const DetachedJob *job = recorder->job;
    msec_t host_timeout =
        (msec_t)(1000 * json_number_value(json_object_get(recorder->description, "host_timeout")));
    struct error err = {0};

    if (recorder->config.through_standbys || job_log_create(job->log_dir, job->description, false, &err))
        recorder->writer = log_writer_new(recorder->loop, job->log_dir, recorder->config.term, host_timeout,
                                          on_full, recorder, &err);
    if (!recorder->writer) {
        give_up(recorder, &err, STATUS_TUTTI);
        return STATUS_TUTTI;
    }
    if (recorder->config.term > 1)
        take_over(recorder);
    else if (!(recorder->config.batch ? run_batch(recorder, &err) : run_job(recorder, NULL, &err)))
        give_up(recorder, &err, STATUS_USAGE);
    log_writer_put(recorder->writer, JOB_LOG_REPORT, recorder->report);
    log_writer_then(recorder->writer, end_loop, recorder->loop);
    event_base_dispatch(recorder->loop);
    log_writer_free(recorder->writer);
    return (int)json_integer_value(json_object_get(recorder->report, "status"));
}

static void recorder_main(const struct recorder_config *config, int fd)
{
    static const struct standby_link_ops parent_ops = {on_parent_message, on_parent_closed};
    struct recorder recorder = {.config = *config,
                                .job = wire_copy(config->job),
                                .loop = loop_new(),
                                .description = json_loads(config->job->description, JSON_ALLOW_NUL, NULL)};

    recorder.parent = standby_link_new(recorder.loop, (struct channel){fd, fd, NULL}, &parent_ops, &recorder);
    if (head_may_move(&recorder)) {
        if (timer_create(CLOCK_BOOTTIME,
                         &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL},
                         &recorder.fence) < 0)
            die_of_errno("make a timer");
        set_fence(&recorder, config->lease);
    }
    /* The last head may have ended the job just before it was lost. */
    int status = job_log_has(recorder.job->log_dir, JOB_LOG_REPORT) ? 0 : record(&recorder);
    if (status == 0)
        tell_started(&recorder);
    standby_link_send(recorder.parent, STANDBY_MSG(ENDED, .ended = status));
    standby_link_free(recorder.parent);
    buf_clear(&recorder.early_errors);
    json_decref(recorder.report);
    json_decref(recorder.description);
    wire_free(recorder.job);
    event_base_free(recorder.loop);
}

pid_t recorder_fork(const struct recorder_config *config, int *fd)
{
    pid_t parent = getpid(), pid = fork_with_socket(STDERR_FILENO, fd);

    if (pid < 0)
        die_of_errno("start the recorder");
    if (pid > 0)
        return pid;
    session_leave();
    if (config->through_standbys && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
        _exit(STATUS_TUTTI);
    point_at_null(STDOUT_FILENO);
    point_at_null(STDERR_FILENO);
    recorder_main(config, *fd);
    exit_forked(0);
}
