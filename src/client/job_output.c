#include "client/job_output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/diagnostics.h"
#include "lib/base/strv.h"
#include "lib/base/words.h"
#include "lib/os/files.h"
#include "lib/os/loop.h"
#include "lib/wire/layout.h"

enum {
    READER_TIMEOUT_MS = 3000,
    IMPATIENT_READER_TIMEOUT_MS = 300,
};

struct output_job {
    const struct output_style *style;
    size_t unwritten; /* Outputs that a sink still holds */
    bool flushing, failed;
    uint32_t try_number;
    struct map marked; /* by path: the files that show where this try begins */
};

struct event_file {
    struct job_output *out;
    char *path;
    int fd; /* of a pipe, whose reader would take a close for the end; else -1 */
    struct output_sink *sink;
    bool failed;
};

struct output_world {
    uint32_t job, ordinal, size, window, restarts;
    msec_t host_timeout;
    uint32_t *owed;                    /* two for each rank: bytes written but not yet credited */
    uint32_t *host_index, *local_rank; /* these three only where output is labelled or goes to files */
    struct strv hosts;
};

/* One Output, on its way to one or two sinks. Its credit is returned when none is `pending`. */
struct ticket {
    Credit credit;
    unsigned pending;
};

struct job_output {
    struct event_base *loop;
    struct sink head;
    const struct output_log *log;
    struct worker *workers[4];      /* for files, standard output, standard error and events */
    struct output_sink *streams[2]; /* the same sink if both lead to the same place */
    VEC(struct output_sink *) sinks;
    struct map files, event_files, jobs, worlds;
    struct timer *stall_timer;
    msec_t reader_timeout;
    bool abandoned;
};

static void answer_flush(struct job_output *out, uint32_t id, struct output_job *job)
{
    if (job->flushing && job->unwritten == 0)
        sink_send(out->head, &(Flush){WIRE(flush), .job = id}.base);
}

static void report_failure(struct job_output *out, uint32_t job, const struct output_sink *sink, int errnum)
{
    char *text = errnum == ETIMEDOUT
                     ? xasprintf("dropped the rest of %s, which nobody reads", output_sink_name(sink))
                     : xasprintf("cannot write %s: %s", output_sink_name(sink), strerror(errnum));
    Stop stop = {WIRE(stop), .job = job, .text = text,
                 .why = errnum == EPIPE ? STOP__WHY__CLOSED_PIPE : STOP__WHY__BAD_STREAM};

    sink_send(out->head, &stop.base);
    free(text);
}

static void return_credit(struct job_output *out, Credit *credit)
{
    struct output_world *world = map_get(&out->worlds, credit->world);
    uint32_t *owed = world ? &world->owed[2 * credit->rank + credit->stream - 1] : NULL;

    if (!owed || (*owed += credit->bytes) < world->window / 2)
        return;
    credit->bytes = *owed;
    *owed = 0;
    sink_send(out->head, &credit->base);
}

static void on_done(void *ctx, struct output_sink *sink, void *arg, int errnum)
{
    struct job_output *out = ctx;
    struct ticket *ticket = arg;

    if (!ticket)
        return;
    struct output_job *job = map_get(&out->jobs, ticket->credit.job);
    if (job && errnum && !job->failed) {
        job->failed = true;
        report_failure(out, ticket->credit.job, sink, errnum);
    }
    if (--ticket->pending)
        return;
    return_credit(out, &ticket->credit);
    if (job) {
        job->unwritten--;
        answer_flush(out, ticket->credit.job, job);
    }
    free(ticket);
}

/* `fd` is 0 for a file. One thread writes both streams to a log, so that their records stay whole. */
static struct output_sink *add_sink(struct job_output *out, int fd, const char *path, bool appends)
{
    const struct output_log *log = fd ? out->log : NULL;
    struct worker **worker = &out->workers[log ? STDOUT_FILENO : fd];

    if (!*worker)
        *worker = worker_new(out->loop);
    struct output_sink *sink = output_sink_new(out->loop, &(struct output_sink_config){.log = log,
                                                                                       .fd = fd,
                                                                                       .path = path,
                                                                                       .appends = appends,
                                                                                       .worker = *worker,
                                                                                       .done = on_done,
                                                                                       .ctx = out});
    VEC_PUSH(&out->sinks, sink);
    return sink;
}

static bool streams_are_one_file(void)
{
    struct stat output, error;

    return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &error) == 0 &&
           output.st_dev == error.st_dev && output.st_ino == error.st_ino &&
           (!S_ISCHR(output.st_mode) || isatty(STDOUT_FILENO));
}

static void on_stall_timer(void *ctx)
{
    struct job_output *out = ctx;

    for (size_t i = 0; i < out->sinks.count; i++) {
        if (output_sink_is_stalled(out->sinks.items[i], out->reader_timeout < READER_TIMEOUT_MS)) {
            out->abandoned = true;
            output_sink_abandon(out->sinks.items[i]);
        }
    }
    timer_set(out->stall_timer, clock_now() + out->reader_timeout);
}

struct job_output *job_output_new(struct event_base *loop, struct sink head, const struct output_log *log)
{
    struct job_output *out = xmalloc(sizeof *out);

    *out = (struct job_output){.loop = loop, .head = head, .log = log, .reader_timeout = MSEC_NEVER};
    out->stall_timer = timer_new(loop, on_stall_timer, out);
    out->streams[0] = add_sink(out, STDOUT_FILENO, NULL, false);
    out->streams[1] = streams_are_one_file() ? out->streams[0] : add_sink(out, STDERR_FILENO, NULL, false);
    return out;
}

static void world_free(void *value)
{
    struct output_world *world = value;

    if (!world)
        return;
    strv_clear(&world->hosts);
    free(world->host_index);
    free(world->local_rank);
    free(world->owed);
    free(world);
}

static void job_free(void *value)
{
    struct output_job *job = value;

    if (job)
        map_clear(&job->marked, NULL);
    free(job);
}

static void event_file_free(void *value)
{
    struct event_file *file = value;

    if (file->fd >= 0)
        close(file->fd);
    free(file->path);
    free(file);
}

static bool is_idle(const struct job_output *out)
{
    VEC_EACH (sink, &out->sinks)
        if (!output_sink_is_idle(*sink))
            return false;
    return true;
}

void job_output_free(struct job_output *out)
{
    job_output_status(out, "");
    VEC_EACH (sink, &out->sinks)
        output_sink_source_closed(*sink, 1, UINT64_MAX);
    while (!is_idle(out))
        event_base_loop(out->loop, EVLOOP_ONCE);
    timer_set(out->stall_timer, MSEC_NEVER);
    if (out->abandoned) /* a thread is still in its write, until the process ends */
        return;
    for (size_t i = 0; i < COUNT_OF(out->workers); i++)
        worker_free(out->workers[i]);
    VEC_EACH (sink, &out->sinks)
        output_sink_free(*sink);
    VEC_CLEAR(&out->sinks);
    map_clear(&out->files, NULL);
    map_clear(&out->event_files, event_file_free);
    map_clear(&out->jobs, job_free);
    map_clear(&out->worlds, world_free);
    timer_free(out->stall_timer);
    free(out);
}

void job_output_add_job(struct job_output *out, uint32_t job, const struct output_style *style)
{
    job_free(
        map_put(&out->jobs, job, xmemdup(&(struct output_job){.style = style}, sizeof(struct output_job))));
}

void job_output_remove_job(struct job_output *out, uint32_t job)
{
    job_free(map_remove(&out->jobs, job));
}

static char *expand(const char *pattern, const struct output_world *world, const Output *output)
{
    uint32_t index = world->host_index[output->rank];

    return style_expand(pattern, &(struct origin){.rank = output->rank,
                                                  .size = world->size,
                                                  .ordinal = world->ordinal,
                                                  .stream = output->stream,
                                                  .host_index = index,
                                                  .local_rank = world->local_rank[output->rank],
                                                  .restarts = world->restarts,
                                                  .host = world->hosts.items[index]});
}

static struct output_sink *file_sink(struct job_output *out, const struct output_style *style, char *path)
{
    struct output_sink *sink = map_get_name(&out->files, path);

    if (!sink)
        map_put_name(&out->files, path, sink = add_sink(out, 0, path, style->appends));
    free(path);
    return sink;
}

static uint64_t source(uint32_t world, uint32_t rank)
{
    return (uint64_t)world << 32 | rank;
}

/* Text of tutti's own. */
static void put_text(struct output_sink *sink, const char *text)
{
    struct output_piece piece = {.data = blob_of(text, strlen(text))};

    output_sink_put(sink, xmemdup(&piece, sizeof piece));
}

/* The first try begins where the file does, so that of a job that never fails holds only what ranks wrote.
 * Routed output has files for each try. */
static struct output_sink *mark_try(struct output_job *job, struct output_sink *file)
{
    if (job->try_number > 1 && !job->style->routed &&
        !map_put_name(&job->marked, output_sink_name(file), file)) {
        char *mark = xasprintf("tutti: try %u begins\n", job->try_number);

        put_text(file, mark);
        free(mark);
    }
    return file;
}

static void on_output(struct job_output *out, const Output *output, struct blob *owner)
{
    struct output_world *world = map_get(&out->worlds, output->world);
    struct output_job *job = world ? map_get(&out->jobs, world->job) : NULL;

    if (!job || output->rank >= world->size || output->stream - 1 >= 2)
        return;
    const struct output_style *style = job->style;
    size_t stream = style->merge_errors ? 0 : output->stream - 1;
    const char *tag = world->ordinal > 1 && style->spawned_tag ? style->spawned_tag : style->tag;
    const struct output_routes *routes = style->routed ? &style->routes[stream] : NULL;
    bool filed =
        routes ? idset_has(&routes->to_file, world->local_rank[output->rank]) : !!style->files[stream];
    bool shown = routes ? idset_has(&routes->to_stream, world->local_rank[output->rank])
                        : !filed || !style->files_only;
    struct output_sink *sinks[] = {
        filed ? mark_try(job, file_sink(out, style, expand(style->files[stream], world, output))) : NULL,
        shown ? out->streams[stream] : NULL};
    struct ticket *ticket = xmalloc(sizeof *ticket);
    struct blob *data = blob_part(owner, output->data.data, output->data.len);

    *ticket = (struct ticket){.credit = {WIRE(credit), .job = world->job, .world = output->world,
                                         .rank = output->rank, .stream = output->stream, .bytes = data->size},
                              .pending = 1};
    job->unwritten++;
    for (size_t i = 0; i < COUNT_OF(sinks); i++) {
        if (!sinks[i])
            continue;
        struct output_piece piece = {.source = source(output->world, output->rank),
                                     .ordinal = world->ordinal,
                                     .stream = output->stream,
                                     .ending = output->ending,
                                     .data = blob_ref(data),
                                     .tag = tag && (!routes || (filed && i > 0)) ? expand(tag, world, output)
                                                                                 : NULL,
                                     .ticket = ticket,
                                     .host_timeout = world->host_timeout};
        ticket->pending++;
        output_sink_put(sinks[i], xmemdup(&piece, sizeof piece));
    }
    blob_unref(data);
    on_done(out, NULL, ticket, 0); /* there may have been no sink */
}

static void locate_ranks(struct output_world *world, const World *wire)
{
    struct idset nodes = {0};
    uint32_t *index_of = NULL, count = 0;

    layout_nodes(wire, &nodes);
    index_of = xcalloc(idset_last(&nodes) + 1, sizeof *index_of);
    IDSET_EACH (node, &nodes)
        index_of[node] = count++;
    strv_split(&world->hosts, wire->hosts, ",");
    world->host_index = layout_expand(wire);
    world->local_rank = xcalloc(wire->size, sizeof *world->local_rank);
    uint32_t *on_host = xcalloc(count, sizeof *on_host);
    for (uint32_t rank = 0; rank < wire->size; rank++) {
        world->host_index[rank] = index_of[world->host_index[rank]];
        world->local_rank[rank] = on_host[world->host_index[rank]]++;
    }
    free(on_host);
    idset_clear(&nodes);
    free(index_of);
}

static void on_launched(struct job_output *out, const Launched *launched)
{
    const World *wire = launched->world;
    struct output_job *job = wire ? map_get(&out->jobs, wire->job) : NULL;

    if (!job)
        return;
    const struct output_style *style = job->style;
    struct output_world *world = xmalloc(sizeof *world);
    *world = (struct output_world){.job = wire->job,
                                   .ordinal = launched->ordinal,
                                   .size = wire->size,
                                   .restarts = launched->try_number - 1,
                                   .window = launched->output_window,
                                   .host_timeout = (msec_t)launched->host_timeout_ms,
                                   .owed = xcalloc(wire->size, 2 * sizeof(uint32_t))};
    map_put(&out->worlds, wire->id, world);
    if (job->try_number != launched->try_number)
        map_clear(&job->marked, NULL);
    job->try_number = launched->try_number;
    if (style->tag || style->spawned_tag || style->files[0] || style->files[1])
        locate_ranks(world, wire);
    struct idset ranks = {0};
    if (launched->only_node)
        layout_ranks_on(wire, launched->only_node - 1, &ranks);
    else
        idset_add_range(&ranks, 0, wire->size - 1);
    for (uint32_t stream = 1; stream <= 2; stream++) /* a rank that says nothing gets its files too */
        if (style->files[stream - 1])
            IDSET_EACH (rank, &ranks)
                on_output(out, &(Output){WIRE(output), .world = wire->id, .rank = rank, .stream = stream},
                          NULL);
    idset_clear(&ranks);
}

static void on_drained(struct job_output *out, uint32_t world)
{
    world_free(map_remove(&out->worlds, world));
    VEC_EACH (sink, &out->sinks)
        output_sink_source_closed(*sink, source(world, 0), source(world, UINT32_MAX));
}

void job_output_receive(struct job_output *out, const Msg *msg, struct blob *owner)
{
    struct output_job *job;

    if (msg->body_case == MSG__BODY_OUTPUT) {
        on_output(out, msg->output, owner);
    } else if (msg->body_case == MSG__BODY_LAUNCHED) {
        on_launched(out, msg->launched);
    } else if (msg->body_case == MSG__BODY_DRAINED) {
        on_drained(out, msg->drained->world);
    } else if (msg->body_case == MSG__BODY_FLUSH && (job = map_get(&out->jobs, msg->flush->job))) {
        job->flushing = true;
        answer_flush(out, msg->flush->job, job);
    }
}

static void on_event_written(void *ctx, struct output_sink *sink, void *ticket, int errnum)
{
    struct event_file *file = ctx;

    if (!errnum || file->failed)
        return;
    char *text = xasprintf("cannot write events to %s: %s", file->path, strerror(errnum));

    file->failed = true;
    job_output_say(file->out, text);
    free(text);
}

/* Opening it must not wait for a reader. One that comes later gets what the pipe holds. */
static int open_if_pipe(const char *path)
{
    struct stat about;

    if (stat(path, &about) < 0 || !S_ISFIFO(about.st_mode))
        return -1;
    int fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 ? fd : open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
}

static struct event_file *event_file_new(struct job_output *out, const char *path)
{
    struct event_file *file = xmalloc(sizeof *file);
    struct worker **worker = &out->workers[COUNT_OF(out->workers) - 1];
    int stream = out->log ? -1 : file_as_stream(path);

    *file = (struct event_file){out, xstrdup(path), .fd = stream < 0 ? open_if_pipe(path) : -1};
    map_put_name(&out->event_files, path, file);
    if (stream >= 0) {
        file->sink = out->streams[stream - 1];
        return file;
    }
    if (!*worker)
        *worker = worker_new(out->loop);
    file->sink = output_sink_new(out->loop, &(struct output_sink_config){.fd = file->fd,
                                                                         .path = file->fd < 0 ? path : NULL,
                                                                         .appends = true,
                                                                         .worker = *worker,
                                                                         .done = on_event_written,
                                                                         .ctx = file});
    VEC_PUSH(&out->sinks, file->sink);
    return file;
}

void job_output_event(struct job_output *out, const char *path, const char *line)
{
    struct event_file *file = map_get_name(&out->event_files, path);

    put_text((file ? file : event_file_new(out, path))->sink, line);
}

void job_output_say(struct job_output *out, const char *text)
{
    struct buf lines = {0};

    if ((fcntl(STDERR_FILENO, F_GETFL) & O_ACCMODE) == O_RDONLY) {
        say("%s", text); /* standard error was closed: this fails at once, and main() learns of it */
        return;
    }
    if (out->log)
        out->log->said(out->log->ctx, text);
    words_message(&lines, text);
    put_text(out->streams[1], buf_text(&lines));
    buf_clear(&lines);
}

void job_output_status(struct job_output *out, const char *text)
{
    char *line = xasprintf("%s%s", *text ? "tutti: " : "", text);

    output_sink_set_status(out->streams[1], line);
    free(line);
}

void job_output_hurry(struct job_output *out, bool impatient)
{
    msec_t reader_timeout = impatient ? IMPATIENT_READER_TIMEOUT_MS : READER_TIMEOUT_MS;

    if (out->log || reader_timeout >= out->reader_timeout)
        return;
    out->reader_timeout = reader_timeout;
    VEC_EACH (sink, &out->sinks)
        output_sink_is_stalled(*sink, impatient);
    timer_set(out->stall_timer, clock_now() + reader_timeout);
}
