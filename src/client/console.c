#include "client/console.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/output_sink.h"
#include "client/say.h"
#include "lib/base/strv.h"
#include "lib/base/words.h"
#include "lib/os/loop.h"
#include "lib/wire/layout.h"

enum {
    READER_TIMEOUT_MS = 3000,
    IMPATIENT_READER_TIMEOUT_MS = 300,
};

struct console_job {
    const struct output_style *style;
    size_t unwritten; /* tickets */
    bool flushing, failed;
};

struct console_world {
    uint32_t job, ordinal, size, window;
    msec_t host_timeout;
    uint32_t *owed;       /* two for each rank: bytes written but not yet credited */
    uint32_t *host_index; /* these two only where output is labelled or goes to files */
    struct strv hosts;
};

/* One Output, on its way to one or two outlets. */
struct ticket {
    Credit credit;
    unsigned pending;
};

struct console {
    struct event_base *loop;
    struct sink head;
    struct worker *workers[3];      /* for files, standard output and standard error */
    struct output_sink *streams[2]; /* the same outlet if both lead to the same place */
    VEC(struct output_sink *) sinks;
    struct map files, jobs, worlds;
    struct timer *watchdog;
    msec_t patience;
    bool abandoned;
};

static void answer_flush(struct console *console, uint32_t id, struct console_job *job)
{
    if (job->flushing && job->unwritten == 0)
        sink_send(console->head, &(Flush){WIRE(flush), .job = id}.base);
}

static void report_failure(struct console *console, uint32_t job, const struct output_sink *sink, int errnum)
{
    char *text = errnum == ETIMEDOUT
                     ? xasprintf("dropped the rest of %s, which nobody reads", output_sink_name(sink))
                     : xasprintf("cannot write %s: %s", output_sink_name(sink), strerror(errnum));
    Stop stop = {WIRE(stop), .job = job, .text = text,
                 .why = errnum == EPIPE ? STOP__WHY__CLOSED_PIPE : STOP__WHY__BAD_STREAM};

    sink_send(console->head, &stop.base);
    free(text);
}

static void repay(struct console *console, Credit *credit)
{
    struct console_world *world = map_get(&console->worlds, credit->world);
    uint32_t *owed = world ? &world->owed[2 * credit->rank + credit->stream - 1] : NULL;

    if (!owed || (*owed += credit->bytes) < world->window / 2)
        return;
    credit->bytes = *owed;
    *owed = 0;
    sink_send(console->head, &credit->base);
}

static void on_done(void *ctx, struct output_sink *sink, void *arg, int errnum)
{
    struct console *console = ctx;
    struct ticket *ticket = arg;

    if (!ticket)
        return;
    struct console_job *job = map_get(&console->jobs, ticket->credit.job);
    if (job && errnum && !job->failed) {
        job->failed = true;
        report_failure(console, ticket->credit.job, sink, errnum);
    }
    if (--ticket->pending)
        return;
    repay(console, &ticket->credit);
    if (job) {
        job->unwritten--;
        answer_flush(console, ticket->credit.job, job);
    }
    free(ticket);
}

/* `fd` is 0 for a file. */
static struct output_sink *add_sink(struct console *console, int fd, const char *path, bool appends)
{
    if (!console->workers[fd])
        console->workers[fd] = worker_new(console->loop);
    struct output_sink *sink =
        output_sink_new(console->loop, &(struct output_sink_config){.fd = fd,
                                                                    .path = path,
                                                                    .appends = appends,
                                                                    .worker = console->workers[fd],
                                                                    .done = on_done,
                                                                    .ctx = console});
    VEC_PUSH(&console->sinks, sink);
    return sink;
}

static bool streams_meet(void)
{
    struct stat out, err;

    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 && out.st_dev == err.st_dev &&
           out.st_ino == err.st_ino && (!S_ISCHR(out.st_mode) || isatty(STDOUT_FILENO));
}

static void on_watchdog(void *ctx)
{
    struct console *console = ctx;

    for (size_t i = 0; i < console->sinks.count; i++) {
        if (output_sink_is_stalled(console->sinks.items[i], console->patience < READER_TIMEOUT_MS)) {
            console->abandoned = true;
            output_sink_abandon(console->sinks.items[i]);
        }
    }
    timer_set(console->watchdog, clock_now() + console->patience);
}

struct console *console_new(struct event_base *loop, struct sink head)
{
    struct console *console = xmalloc(sizeof *console);

    *console = (struct console){.loop = loop, .head = head, .patience = MSEC_NEVER};
    console->watchdog = timer_new(loop, on_watchdog, console);
    console->streams[0] = add_sink(console, STDOUT_FILENO, NULL, false);
    console->streams[1] =
        streams_meet() ? console->streams[0] : add_sink(console, STDERR_FILENO, NULL, false);
    return console;
}

static void world_free(void *value)
{
    struct console_world *world = value;

    if (!world)
        return;
    strv_clear(&world->hosts);
    free(world->host_index);
    free(world->owed);
    free(world);
}

static bool is_idle(const struct console *console)
{
    VEC_EACH (sink, &console->sinks)
        if (!output_sink_is_idle(*sink))
            return false;
    return true;
}

void console_free(struct console *console)
{
    console_status(console, "");
    VEC_EACH (sink, &console->sinks)
        output_sink_source_closed(*sink, 1, UINT64_MAX);
    while (!is_idle(console))
        event_base_loop(console->loop, EVLOOP_ONCE);
    timer_set(console->watchdog, MSEC_NEVER);
    if (console->abandoned) /* a thread is still in its write, until the process ends */
        return;
    for (size_t i = 0; i < COUNT_OF(console->workers); i++)
        worker_free(console->workers[i]);
    VEC_EACH (sink, &console->sinks)
        output_sink_free(*sink);
    VEC_CLEAR(&console->sinks);
    map_clear(&console->files, NULL);
    map_clear(&console->jobs, free);
    map_clear(&console->worlds, world_free);
    timer_free(console->watchdog);
    free(console);
}

void console_add_job(struct console *console, uint32_t job, const struct output_style *style)
{
    free(map_put(&console->jobs, job,
                 xmemdup(&(struct console_job){.style = style}, sizeof(struct console_job))));
}

void console_remove_job(struct console *console, uint32_t job)
{
    free(map_remove(&console->jobs, job));
}

static char *expand(const char *pattern, const struct console_world *world, const Output *output)
{
    uint32_t index = world->host_index[output->rank];

    return style_expand(pattern, &(struct origin){.rank = output->rank,
                                                  .size = world->size,
                                                  .ordinal = world->ordinal,
                                                  .stream = output->stream,
                                                  .host_index = index,
                                                  .host = world->hosts.items[index]});
}

static struct output_sink *file_sink(struct console *console, const struct output_style *style, char *path)
{
    struct output_sink *sink = map_get_name(&console->files, path);

    if (!sink)
        map_put_name(&console->files, path, sink = add_sink(console, 0, path, style->appends));
    free(path);
    return sink;
}

static uint64_t source(uint32_t world, uint32_t rank)
{
    return (uint64_t)world << 32 | rank;
}

static void on_output(struct console *console, const Output *output, struct blob *owner)
{
    struct console_world *world = map_get(&console->worlds, output->world);
    struct console_job *job = world ? map_get(&console->jobs, world->job) : NULL;

    if (!job || output->rank >= world->size || output->stream - 1 >= 2)
        return;
    const struct output_style *style = job->style;
    size_t stream = style->merge_errors ? 0 : output->stream - 1;
    const char *tag = world->ordinal > 1 && style->spawned_tag ? style->spawned_tag : style->tag;
    struct output_sink *sinks[] = {
        style->files[stream] ? file_sink(console, style, expand(style->files[stream], world, output)) : NULL,
        style->files[stream] && style->files_only ? NULL : console->streams[stream]};
    struct ticket *ticket = xmalloc(sizeof *ticket);
    struct blob *data = blob_part(owner, output->data.data, output->data.len);

    *ticket =
        (struct ticket){.credit = {WIRE(credit), .job = world->job, .world = output->world,
                                   .rank = output->rank, .stream = output->stream, .bytes = data->size}};
    job->unwritten++;
    for (size_t i = 0; i < COUNT_OF(sinks); i++) {
        if (!sinks[i])
            continue;
        struct output_piece piece = {.source = source(output->world, output->rank),
                                     .stream = output->stream,
                                     .ending = output->ending,
                                     .data = blob_ref(data),
                                     .tag = tag ? expand(tag, world, output) : NULL,
                                     .ticket = ticket,
                                     .host_timeout = world->host_timeout};
        ticket->pending++;
        output_sink_put(sinks[i], xmemdup(&piece, sizeof piece));
    }
    blob_unref(data);
}

static void locate_ranks(struct console_world *world, const World *wire)
{
    struct idset nodes = {0};
    uint32_t *index_of = NULL, count = 0;

    layout_nodes(wire, &nodes);
    index_of = xcalloc(nodes.ranges.items[nodes.ranges.count - 1].last + 1, sizeof *index_of);
    IDSET_EACH (node, &nodes)
        index_of[node] = count++;
    strv_split(&world->hosts, wire->hosts, ",");
    world->host_index = layout_expand(wire);
    for (uint32_t rank = 0; rank < wire->size; rank++)
        world->host_index[rank] = index_of[world->host_index[rank]];
    idset_clear(&nodes);
    free(index_of);
}

static void on_launched(struct console *console, const Launched *launched)
{
    const World *wire = launched->world;
    const struct console_job *job = wire ? map_get(&console->jobs, wire->job) : NULL;

    if (!job)
        return;
    const struct output_style *style = job->style;
    struct console_world *world = xmalloc(sizeof *world);
    *world = (struct console_world){.job = wire->job,
                                    .ordinal = launched->ordinal,
                                    .size = wire->size,
                                    .window = launched->output_window,
                                    .host_timeout = (msec_t)launched->host_timeout_ms,
                                    .owed = xcalloc(wire->size, 2 * sizeof(uint32_t))};
    map_put(&console->worlds, wire->id, world);
    if (style->tag || style->spawned_tag || style->files[0] || style->files[1])
        locate_ranks(world, wire);
    for (uint32_t stream = 1; stream <= 2; stream++) /* a rank that says nothing gets its files too */
        for (uint32_t rank = 0; style->files[stream - 1] && rank < wire->size; rank++)
            on_output(console, &(Output){WIRE(output), .world = wire->id, .rank = rank, .stream = stream},
                      NULL);
}

static void on_drained(struct console *console, uint32_t world)
{
    world_free(map_remove(&console->worlds, world));
    VEC_EACH (sink, &console->sinks)
        output_sink_source_closed(*sink, source(world, 0), source(world, UINT32_MAX));
}

void console_receive(struct console *console, const Msg *msg, struct blob *owner)
{
    struct console_job *job;

    if (msg->body_case == MSG__BODY_OUTPUT) {
        on_output(console, msg->output, owner);
    } else if (msg->body_case == MSG__BODY_LAUNCHED) {
        on_launched(console, msg->launched);
    } else if (msg->body_case == MSG__BODY_DRAINED) {
        on_drained(console, msg->drained->world);
    } else if (msg->body_case == MSG__BODY_FLUSH && (job = map_get(&console->jobs, msg->flush->job))) {
        job->flushing = true;
        answer_flush(console, msg->flush->job, job);
    }
}

void console_say(struct console *console, const char *text)
{
    struct buf lines = {0};

    if ((fcntl(STDERR_FILENO, F_GETFL) & O_ACCMODE) == O_RDONLY) {
        say("%s", text); /* standard error was closed: this fails at once, and main() learns of it */
        return;
    }
    words_message(&lines, text);
    struct output_piece piece = {.data = blob_of(lines.data, lines.size)};
    output_sink_put(console->streams[1], xmemdup(&piece, sizeof piece));
    buf_clear(&lines);
}

void console_status(struct console *console, const char *text)
{
    char *line = xasprintf("%s%s", *text ? "tutti: " : "", text);

    output_sink_set_status(console->streams[1], line);
    free(line);
}

void console_hurry(struct console *console, bool impatient)
{
    msec_t patience = impatient ? IMPATIENT_READER_TIMEOUT_MS : READER_TIMEOUT_MS;

    if (patience >= console->patience)
        return;
    console->patience = patience;
    VEC_EACH (sink, &console->sinks)
        output_sink_is_stalled(*sink, impatient);
    timer_set(console->watchdog, clock_now() + patience);
}
