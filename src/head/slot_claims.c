#include "head/slot_claims.h"

#include "lib/control/claims.h"

struct slot_claims {
    void (*step)(void *ctx, const struct head_event *event);
    void *ctx;
    struct worker *worker;
    bool released; /* since the last lock */
    /* These are the worker's. The loop reads `others` only between a lock and the call that asks to unlock.
     */
    struct claims *claims;
    const Claims *others; /* NULL unless they are locked */
};

struct release_task {
    struct slot_claims *slots;
    Claim *own;
};

static void take_lock(void *arg)
{
    struct slot_claims *slots = arg;

    slots->others = claims_lock(slots->claims);
}

static void write_and_unlock(void *arg)
{
    struct release_task *task = arg;

    if (!task->slots->others)
        take_lock(task->slots);
    claims_unlock(task->slots->claims, task->own);
    task->slots->others = NULL;
    wire_free(task->own);
    free(task);
}

static void release(void *ctx, const Claim *own)
{
    struct release_task task = {ctx, own ? wire_copy(own) : NULL};

    task.slots->released = true;
    worker_run(task.slots->worker, write_and_unlock, NULL, xmemdup(&task, sizeof task));
}

static void on_locked(void *arg)
{
    struct slot_claims *slots = arg;

    slots->released = false;
    slots->step(slots->ctx, &(struct head_event){HEAD_CLAIMS_LOCKED, .claims = slots->others});
    if (!slots->released) /* a head that is closing takes no more steps */
        release(slots, NULL);
}

static void lock(void *ctx)
{
    worker_run(((struct slot_claims *)ctx)->worker, take_lock, on_locked, ctx);
}

struct neighbours_ops slot_claims_new(const char *allocation, struct worker *worker,
                                      void (*step)(void *ctx, const struct head_event *event), void *ctx)
{
    struct slot_claims slots = {step, ctx, worker, .claims = claims_new("slots", allocation)};

    return (struct neighbours_ops){lock, release, xmemdup(&slots, sizeof slots)};
}

void slot_claims_free(struct neighbours_ops ops)
{
    struct slot_claims *slots = ops.ctx;

    if (slots)
        claims_free(slots->claims);
    free(slots);
}
