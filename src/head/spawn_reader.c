#include "head/spawn_reader.h"

#include "lib/base/mem.h"
#include "lib/os/worker.h"
#include "lib/placement/spawn_spec.h"

struct spawn_reader {
    struct event_base *loop;
    VEC(struct worker *) idle;
    void (*done)(void *ctx, const struct head_event *event);
    void *ctx;
};

/* Has its own copies, because the job may end while the thread works. */
struct spawn_task {
    struct spawn_reader *reader;
    struct worker *worker;
    uint32_t job, id, app;
    JobSpec *parent, *result;
    Spawn *spawn;
    struct error err;
};

struct spawn_reader *spawn_reader_new(struct event_base *loop,
                                      void (*done)(void *ctx, const struct head_event *event), void *ctx)
{
    struct spawn_reader reader = {.loop = loop, .done = done, .ctx = ctx};

    return xmemdup(&reader, sizeof reader);
}

void spawn_reader_free(struct spawn_reader *reader)
{
    if (!reader)
        return;
    VEC_EACH (worker, &reader->idle)
        worker_free(*worker);
    VEC_CLEAR(&reader->idle);
    free(reader);
}

static void translate(void *arg)
{
    struct spawn_task *task = arg;

    task->result = spawn_translate(task->parent, task->app, task->spawn, &task->err);
}

static void on_translated(void *arg)
{
    struct spawn_task *task = arg;
    struct spawn_reader *reader = task->reader;

    VEC_PUSH(&reader->idle, task->worker);
    reader->done(reader->ctx, &(struct head_event){HEAD_SPAWN_TRANSLATED, .job = task->job, .spawn = task->id,
                                                   .spec = task->result, .detail = task->err.text,
                                                   .hint = task->err.hint});
    wire_free(task->result);
    wire_free(task->parent);
    wire_free(task->spawn);
    free(task);
}

void spawn_reader_translate(struct spawn_reader *reader, const struct spawn_order *order)
{
    struct spawn_task task = {.reader = reader,
                              .worker = reader->idle.count ? reader->idle.items[--reader->idle.count]
                                                           : worker_new(reader->loop),
                              .job = order->job,
                              .id = order->id,
                              .app = order->app,
                              .parent = wire_copy(order->parent),
                              .spawn = wire_copy(order->spawn)};

    worker_run(task.worker, translate, on_translated, xmemdup(&task, sizeof task));
}
