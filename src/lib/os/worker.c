#include "lib/os/worker.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/mem.h"
#include "lib/os/loop.h"

enum {
    STACK_SIZE = 4 << 20
}; /* not ulimit -s, which users set to gigabytes for their ranks */

struct task {
    STAILQ_ENTRY(task) link;
    task_fn *run, *then;
    void *arg;
};

struct queue {
    pthread_mutex_t lock;
    STAILQ_HEAD(, task) tasks;
};

struct inbox {
    struct queue queue;
    struct event *event;
    int fd;
};

struct worker {
    struct queue queue;
    pthread_cond_t wake;
    pthread_t thread;
    bool started;
    struct inbox *finished;
};

static void queue_init(struct queue *queue)
{
    pthread_mutex_init(&queue->lock, NULL);
    STAILQ_INIT(&queue->tasks);
}

/* Returns whether the queue was empty. */
static bool queue_push(struct queue *queue, task_fn *run, task_fn *then, void *arg)
{
    struct task *task = xmalloc(sizeof *task);

    *task = (struct task){.run = run, .then = then, .arg = arg};
    pthread_mutex_lock(&queue->lock);
    bool was_empty = STAILQ_EMPTY(&queue->tasks);
    STAILQ_INSERT_TAIL(&queue->tasks, task, link);
    pthread_mutex_unlock(&queue->lock);
    return was_empty;
}

/* Waits on `wake` for a task, unless it is NULL. */
static bool queue_pop(struct queue *queue, pthread_cond_t *wake, struct task *out)
{
    pthread_mutex_lock(&queue->lock);
    while (wake && STAILQ_EMPTY(&queue->tasks))
        pthread_cond_wait(wake, &queue->lock);
    struct task *task = STAILQ_FIRST(&queue->tasks);
    if (task)
        STAILQ_REMOVE_HEAD(&queue->tasks, link);
    pthread_mutex_unlock(&queue->lock);
    if (!task)
        return false;
    *out = *task;
    free(task);
    return true;
}

static void on_post(evutil_socket_t fd, short what, void *arg)
{
    eventfd_t count;

    eventfd_read(fd, &count);
    inbox_drain(arg);
}

struct inbox *inbox_new(struct event_base *loop)
{
    struct inbox *inbox = xcalloc(1, sizeof *inbox);

    queue_init(&inbox->queue);
    inbox->fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (inbox->fd < 0)
        die_of_errno("make an eventfd");
    inbox->event = event_new(loop, inbox->fd, EV_READ | EV_PERSIST, on_post, inbox);
    event_add(inbox->event, NULL);
    return inbox;
}

void inbox_free(struct inbox *inbox)
{
    if (!inbox)
        return;
    for (struct task task; queue_pop(&inbox->queue, NULL, &task);)
        continue;
    event_free(inbox->event);
    close(inbox->fd);
    free(inbox);
}

void inbox_post(struct inbox *inbox, task_fn *task, void *arg)
{
    if (queue_push(&inbox->queue, task, NULL, arg))
        eventfd_write(inbox->fd, 1);
}

void inbox_drain(struct inbox *inbox)
{
    for (struct task task; queue_pop(&inbox->queue, NULL, &task);)
        task.run(task.arg);
}

static void *work(void *arg)
{
    struct worker *worker = arg;

    for (struct task task; queue_pop(&worker->queue, &worker->wake, &task) && task.run;) {
        task.run(task.arg);
        if (task.then)
            inbox_post(worker->finished, task.then, task.arg);
    }
    return NULL;
}

struct worker *worker_new(struct event_base *loop)
{
    struct worker *worker = xcalloc(1, sizeof *worker);

    queue_init(&worker->queue);
    pthread_cond_init(&worker->wake, NULL);
    worker->finished = inbox_new(loop);
    return worker;
}

static void start_thread(struct worker *worker)
{
    pthread_attr_t attributes;
    sigset_t all, old;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    errno = pthread_create(&worker->thread, &attributes, work, worker);
    if (errno)
        die_of_errno("start a thread");
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    pthread_attr_destroy(&attributes);
    worker->started = true;
}

void worker_run(struct worker *worker, task_fn *work, task_fn *done, void *arg)
{
    if (queue_push(&worker->queue, work, done, arg))
        pthread_cond_signal(&worker->wake);
    if (!worker->started)
        start_thread(worker);
}

uint64_t worker_effort(const struct worker *worker)
{
    struct timespec used = {0};
    clockid_t clock;

    if (worker->started && pthread_getcpuclockid(worker->thread, &clock) == 0)
        clock_gettime(clock, &used);
    return (uint64_t)used.tv_sec * 1000000000 + used.tv_nsec;
}

void worker_free(struct worker *worker)
{
    if (!worker)
        return;
    while (worker->started) { /* a `done` may queue more */
        worker_run(worker, NULL, NULL, NULL);
        pthread_join(worker->thread, NULL);
        worker->started = false;
        inbox_drain(worker->finished);
    }
    inbox_free(worker->finished);
    free(worker);
}
