#include "cli/detach.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/connect.h"
#include "cli/destinations.h"
#include "client/diagnostics.h"
#include "client/mpir.h"
#include "detach/reach.h"
#include "detach/recorder.h"
#include "detach/standby_launch.h"
#include "lib/control/job_log.h"
#include "lib/control/report.h"
#include "lib/os/files.h"
#include "lib/os/loop.h"
#include "lib/os/random.h"
#include "tree/launch/remote.h"
#include "tree/launch/slurm.h"

enum {
    POOL_HOST_TIMEOUT_MS = 60000 /* a command knows nothing of a pool's own */
};

struct detaching {
    struct event_base *loop;
    DetachedJob *job;
    const struct recorder_batch *batch;
    const char *connect_to;
    char *started; /* the job's id, once its ranks have started */
    int status;    /* -1 until it has failed to */
    bool closed;
};

/* The caller frees it. */
static char *absolute(const char *path, const char *cwd)
{
    return !path || !*path ? xstrdup("") : *path == '/' ? xstrdup(path) : xasprintf("%s/%s", cwd, path);
}

static DetachedJob *describe_job(const struct command *command, const char *logs)
{
    DetachedJob *job = wire_copy(&(DetachedJob){
        WIRE(detached_job), .spec = command->job, .pool = command->pool, .pool_name = command->pool_name,
        .verbose = command->verbose, .quiet = command->quiet, .submitted_ms = clock_wall()});
    char *cwd = get_current_dir_name(), *dir = absolute(logs, cwd ? cwd : "");

    job->id = xasprintf("%08x", random_u32());
    job->log_dir = job_log_file(dir, job->id);
    job->report = absolute(command->report, cwd ? cwd : "");
    job->style = style_to_wire(&command->output, cwd ? cwd : "");
    if (job->pool)
        remote_anchor_agent(job->pool);
    free(dir);
    free(cwd);
    return job;
}

/* Takes `description`, and makes it the text of the log's job.json. */
static void set_description(DetachedJob *job, json_t *description)
{
    char *text = report_format(description);

    wire_set(&job->description, text);
    free(text);
    json_decref(description);
}

static void describe_log(DetachedJob *job, const char *command)
{
    char *program = job->pool && *job->pool->remote_program ? xstrdup(job->pool->remote_program)
                                                            : realpath("/proc/self/exe", NULL);
    json_t *description =
        json_pack("{si ss so so sf ss sf sb s[] so}", "format", JOB_LOG_FORMAT, "job", job->id, "name",
                  text_or_null(job->spec->name), "command", text_or_null(command), "submitted",
                  (double)job->submitted_ms / 1000, "launcher", "", "host_timeout",
                  (double)(job->pool ? job->pool->host_timeout_ms : POOL_HOST_TIMEOUT_MS) / 1000, "takeover",
                  false, "hosts", "program", text_or_null(program ? program : "tutti"));

    job_log_set_directory(description, job->log_dir);
    if (slurm_job_id())
        json_object_set_new(description, "batch_job", json_string(slurm_job_id()));
    set_description(job, description);
    free(program);
}

static void describe_voters(DetachedJob *job, const struct standby_launch *launch,
                            const StandbyMsg__Go *voters)
{
    json_t *description = json_loads(job->description, 0, NULL);

    for (size_t i = 0; i < voters->n_voters; i++)
        json_array_append_new(json_object_get(description, "hosts"),
                              reach_describe(job->pool, job->pool->hosts[voters->voters[i]],
                                             standby_launch_way(launch, voters->voters[i])));
    json_object_set_new(description, "launcher", text_or_null(job->pool->hosts[voters->voters[0]]->name));
    json_object_set_new(description, "takeover", json_boolean(voters->n_voters > 1));
    set_description(job, description);
}

static void on_message(void *ctx, const StandbyMsg *msg)
{
    struct detaching *detaching = ctx;

    if (msg->body_case == STANDBY_MSG__BODY_NOTICE)
        say("%s", msg->notice);
    else if (msg->body_case == STANDBY_MSG__BODY_DATA)
        fwrite(msg->data->bytes.data, 1, msg->data->bytes.len, stderr);
    else if (msg->body_case == STANDBY_MSG__BODY_STARTED && !detaching->started)
        detaching->started = xstrdup(msg->started);
    else if (msg->body_case == STANDBY_MSG__BODY_ENDED)
        detaching->status = (int)msg->ended;
}

static void on_closed(void *ctx)
{
    ((struct detaching *)ctx)->closed = true;
}

static const struct standby_link_ops link_ops = {on_message, on_closed};

/* A job that has not started is over when its link closes, with all cleaned up. */
static void await_start(struct detaching *detaching)
{
    while (!detaching->started && !detaching->closed)
        event_base_loop(detaching->loop, EVLOOP_ONCE);
    if (!detaching->started && detaching->status < 0) {
        say("lost touch with job %s before its ranks had started", detaching->job->id);
        detaching->status = STATUS_TUTTI;
    }
}

static void detach_here(struct detaching *detaching)
{
    int fd;

    recorder_fork(&(struct recorder_config){{detaching->connect_to, peer_relay_new, peer_relay_free},
                                            .batch = detaching->batch,
                                            .job = detaching->job,
                                            .term = 1,
                                            .lease = MSEC_NEVER},
                  &fd);
    struct standby_link *link =
        standby_link_new(detaching->loop, (struct channel){fd, fd, NULL}, &link_ops, detaching);
    await_start(detaching);
    standby_link_free(link);
}

static void start_standbys(struct detaching *detaching, struct standby_launch *launch)
{
    DetachedJob *job = detaching->job;
    const char *lacking;
    const StandbyMsg__Go *voters = standby_launch_voters(launch, &lacking);
    struct error err = {0};

    describe_voters(job, launch, voters);
    if (lacking)
        say("if %s is lost, so is the job: it takes %s for another host to take over its head",
            job->pool->hosts[voters->voters[0]]->name, lacking);
    standby_launch_go(launch, job->description);
    await_start(detaching);
    if (job_log_has(job->log_dir, JOB_LOG_HEAD)) {
        job_log_link(job->log_dir); /* the host that made it may look for logs in another place */
        return;
    }
    if (*job->report || *job->style->output_file || *job->style->error_file)
        say("the job's report and output files are written on %s, which may not share them with this host",
            job->pool->hosts[voters->voters[0]]->name);
    if (!job_log_create(job->log_dir, job->description, true, &err))
        say("%s\nso only the job's own hosts will find it", err.text);
}

/* False, with `why_not` set, if the head must stay here after all. */
static bool detach_elsewhere(struct detaching *detaching, struct error *why_not)
{
    struct standby_launch *launch = standby_launch_new(detaching->loop, detaching->job, &link_ops, detaching);
    enum standby_launch_result result = standby_launch_prepare(launch, why_not);

    if (result == STANDBYS_READY)
        start_standbys(detaching, launch);
    else if (result == STANDBYS_FAILED)
        detaching->status = say_error(why_not, STATUS_TUTTI);
    standby_launch_free(launch);
    return result != STANDBYS_UNFIT;
}

/* Under a batch system the job ends with its allocation anyway, and a pool's job with the pool's head. */
static bool has_other_ssh_host(const PoolSpec *pool)
{
    for (size_t i = 0; pool && !pool->in_allocation && remote_method(pool) == METHOD_SSH && i < pool->n_hosts;
         i++)
        if (!remote_is_this_host(pool->hosts[i]))
            return true;
    return false;
}

/* A file can be opened on another host. A pipe cannot, unless it is known to be empty. */
static bool pass_input(DetachedJob *job, struct error *why_not)
{
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    struct stat about;

    if (job->spec->stdin_rank < 0 || fstat(STDIN_FILENO, &about) < 0 || S_ISCHR(about.st_mode) ||
        (poll(&input, 1, 0) == 1 && input.revents == POLLHUP))
        return true;
    char *path = S_ISREG(about.st_mode) ? realpath("/proc/self/fd/0", NULL) : NULL;
    if (!path)
        return error_set(why_not, "its standard input comes from here (give it a file, or --stdin none)");
    job->input = path;
    job->input_stamp = file_stamp(&about);
    job->input_offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
    return true;
}

static void detach(struct detaching *detaching)
{
    DetachedJob *job = detaching->job;
    struct error why_not = {0};

    if (has_other_ssh_host(job->pool)) {
        if (detaching->batch)
            error_set(&why_not, "its tasks are handed out from here");
        else if (job->spec->preload_binary || job->spec->n_preload_files)
            error_set(&why_not, "its files are preloaded from here");
        else if (detaching->connect_to)
            error_set(&why_not, "it is connected to %s from here", detaching->connect_to);
        else if (pass_input(job, &why_not) && detach_elsewhere(detaching, &why_not))
            return;
    }
    detach_here(detaching);
    if (detaching->started && *why_not.text)
        say("the job ends if this host is lost, since %s", why_not.text);
}

/* Returns the exit status. */
static int announce(const struct command *command, const struct detaching *detaching)
{
    const char *id = detaching->started;
    char *launch = xasprintf("%.*s", (int)strcspn(id, "."), id);
    struct error err = {0};

    if (!command->quiet)
        say("job %s is detached, with its log in %s; 'tutti attach %s' follows it", id,
            detaching->job->log_dir, id);
    json_t *found = job_logs_find(id);
    if (json_array_size(found) == 0)
        say("the log cannot be linked into your home, so commands find it only with TUTTI_LOG_DIR=%.*s",
            (int)(strrchr(detaching->job->log_dir, '/') - detaching->job->log_dir), detaching->job->log_dir);
    json_decref(found);
    if (command->pool && command->pool->in_allocation)
        say("it ends with the allocation, so a batch script must 'tutti wait %s' before it ends", id);
    puts(id);
    bool saved = !command->report_uri || uri_file_save(command->report_uri, launch, &err);
    free(launch);
    return saved ? 0 : say_error(&err, STATUS_TUTTI);
}

bool detach_check(const struct command *command, struct error *err)
{
    if (command->log_dir && !command->detach)
        return error_set(err, "--log-dir needs --detach");
    if (command->detach && mpir_is_debugged())
        return error_set(err, "a debugger cannot launch a detached job; tutti gdb opens one on a rank");
    if (command->detach && command->show_map)
        return error_set(err, "a detached job shows no map; tutti map does");
    return true;
}

int run_detached_batch(const struct command *command, const struct recorder_batch *batch)
{
    char *logs = command->log_dir ? xstrdup(command->log_dir) : job_logs_dir();

    if (!logs) {
        say("HOME is not set, so the log has no place; give it one with --log-dir");
        return STATUS_USAGE;
    }
    struct detaching detaching = {.loop = loop_new(),
                                  .job = describe_job(command, logs),
                                  .batch = batch,
                                  .connect_to = command->connect_to,
                                  .status = -1};
    describe_log(detaching.job, batch ? batch->title : command->job->apps[0]->argv[0]);
    signal(SIGPIPE, SIG_IGN);
    detach(&detaching);
    int status = detaching.started ? announce(command, &detaching) : detaching.status;
    event_base_free(detaching.loop);
    wire_free(detaching.job);
    free(detaching.started);
    free(logs);
    return status;
}

int run_detached(const struct command *command)
{
    return run_detached_batch(command, NULL);
}
