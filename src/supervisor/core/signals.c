/* Signals for the ranks: the head's, and those that come from outside. */
#include <signal.h>

#include "supervisor/core/state.h"

enum {
    EXIT_DELAY_MS = 150
};

static bool is_addressed(const struct local_world *world, uint32_t job, uint32_t world_id)
{
    return world->job == job && (!world_id || world->id == world_id);
}

static bool is_held(const struct local_world *world)
{
    return world->leased && world->local->lapsed;
}

/* Without a lease nothing may continue a rank, as a signal to end it does too. */
static void signal_rank(const struct local_world *world, struct local_rank *rank, int signo, bool stop)
{
    if (stop || signo == SIGTSTP || signo == SIGSTOP || signo == SIGCONT)
        rank->suspended = !stop && signo != SIGCONT;
    if (!is_held(world) || signo == SIGKILL || (!stop && signo != SIGCONT))
        world->local->ops->signal(world->local->ctx, world->id, rank->id, signo, stop);
    else if (stop)
        rank->owed_stop = signo;
}

bool local_job_pause_leased(struct local_job *local)
{
    bool any = false;

    local->lapsed = true;
    MAP_EACH (entry, &local->worlds) {
        const struct local_world *world = entry->value;

        any |= world->leased;
        for (size_t i = 0; world->leased && i < world->count; i++)
            local->ops->signal(local->ctx, world->id, world->ranks[i].id, SIGSTOP, false);
    }
    return any;
}

static void continue_rank(const struct local_world *world, struct local_rank *rank)
{
    if (rank->owed_stop)
        signal_rank(world, rank, rank->owed_stop, true);
    else if (!rank->suspended)
        signal_rank(world, rank, SIGCONT, false);
    rank->owed_stop = 0;
}

void local_job_continue_leased(struct local_job *local)
{
    if (!local->lapsed)
        return;
    local->lapsed = false;
    MAP_EACH (entry, &local->worlds) {
        struct local_world *world = entry->value;

        for (size_t i = 0; world->leased && i < world->count; i++)
            continue_rank(world, &world->ranks[i]);
    }
}

bool local_job_has_ranks(const struct local_job *local)
{
    MAP_EACH (entry, &local->worlds)
        if (((const struct local_world *)entry->value)->unreported)
            return true;
    return false;
}

bool local_job_suspends_ranks(const struct local_job *local)
{
    MAP_EACH (entry, &local->worlds) {
        const struct local_world *world = entry->value;

        if (is_held(world) || world->pause_signal)
            return true;
    }
    return false;
}

static void signal_chosen(struct local_world *world, const Signal *signal)
{
    const struct local_job *local = world->local;

    for (size_t i = 0; i < signal->n_ranks; i++) {
        struct local_rank *rank = local_job_find(local, world->id, signal->ranks[i], &world);

        if (rank && rank->state == LOCAL_RANK_RUNNING)
            signal_rank(world, rank, (int)signal->signal, false);
    }
}

static void signal_ranks(struct local_world *world, int signo, bool stop)
{
    if (signo == SIGTSTP || signo == SIGSTOP || signo == SIGCONT)
        world->pause_signal = signo == SIGCONT ? 0 : signo;
    for (struct local_rank *rank = world->ranks; rank < world->ranks + world->count; rank++)
        if (rank->state == LOCAL_RANK_RUNNING)
            signal_rank(world, rank, signo, stop);
}

/* Every rank is looked at before any is signalled, since one's death may bring down the next. */
static void mark_stopped(struct local_world *world, int signo, msec_t now)
{
    const struct local_job *local = world->local;

    for (struct local_rank *rank = world->ranks; rank < world->ranks + world->count; rank++) {
        if (rank->state == LOCAL_RANK_STARTING)
            rank->stopped = true;
        else if (rank->state == LOCAL_RANK_RUNNING && !rank->stopped)
            rank->stopped = !local->ops->is_ending(local->ctx, world->id, rank->id);
        rank->stop_signal = signo;
    }
    if (world->starting)
        local->ops->cancel(local->ctx, world->id);
    if (world->last_exit != MSEC_NEVER)
        local_job_linger(world, true, now);
}

void local_job_catch_up(struct local_world *world, struct local_rank *rank)
{
    int signo = rank->stop_signal ? rank->stop_signal : world->pause_signal;

    if (is_held(world))
        world->local->ops->signal(world->local->ctx, world->id, rank->id, SIGSTOP, false);
    if (signo)
        signal_rank(world, rank, signo, rank->stop_signal);
}

int local_job_stop_signal(const struct local_job *local, uint32_t world_id, uint32_t rank_id)
{
    struct local_world *world;
    const struct local_rank *rank = local_job_find(local, world_id, rank_id, &world);

    return rank ? rank->stop_signal : 0;
}

static bool is_job_control(int signo)
{
    return signo == SIGKILL || signo == SIGSTOP || signo == SIGTSTP || signo == SIGCONT;
}

/* Returns whether the ranks should get the head's signal now. */
static bool note_head_signal(struct local_job *local, const Signal *signal, msec_t now)
{
    int signo = (int)signal->signal;

    if (is_job_control(signo))
        return true;
    if (!signal->outside) { /* the head may be answering what a batch system has done */
        const struct signal_event *known = signal_dedup_find(&local->dedup, signo, RECEIVER_LAUNCHER, now);

        return !(local->in_allocation && signal->stop && known);
    }
    struct signal_event *event = signal_dedup_note(&local->dedup, signo, RECEIVER_LAUNCHER, now);
    event->job = signal->job;
    event->world = signal->world;
    event->stop = signal->stop;
    event->job_served = !local->in_allocation;
    local_job_wake_at(local, event->due);
    return event->job_served;
}

void local_job_take_signal(struct local_job *local, const Signal *signal, msec_t now)
{
    bool deliver = note_head_signal(local, signal, now);

    MAP_EACH (entry, &local->worlds) {
        if (!is_addressed(entry->value, signal->job, signal->world))
            continue;
        if (signal->n_ranks) {
            signal_chosen(entry->value, signal);
            continue;
        }
        if (signal->stop)
            mark_stopped(entry->value, (int)signal->signal, now);
        if (deliver)
            signal_ranks(entry->value, (int)signal->signal, signal->stop);
    }
    if (signal->confirm)
        local->ops->send(local->ctx, &(Signalled){WIRE(signalled), .job = signal->job}.base);
}

void local_job_signalled(struct local_job *local, int signo, bool at_node, msec_t now)
{
    enum receiver receiver = at_node ? RECEIVER_NODE : RECEIVER_SUPERVISOR;
    const struct signal_event *event = signal_dedup_note(&local->dedup, signo, receiver, now);

    if (local->in_allocation && (event->receivers & RECEIVER_HOST) == receiver)
        local->ops->send(local->ctx, &(Interrupted){WIRE(interrupted), .signal = signo}.base);
    local_job_wake_at(local, event->due);
}

static void pass_on(struct local_job *local, struct signal_event *event)
{
    unsigned here = event->receivers & RECEIVER_HOST;

    if (here == RECEIVER_HOST)
        return; /* it went to every process */
    MAP_EACH (entry, &local->worlds) {
        bool addressed = is_addressed(entry->value, event->job, event->world);

        if (addressed ? !event->job_served : here)
            signal_ranks(entry->value, event->signo, addressed && event->stop);
    }
    event->job_served = true;
}

void local_job_tick_signals(struct local_job *local, msec_t now)
{
    for (struct signal_event *event; (event = signal_dedup_next_due(&local->dedup, now));) {
        int signo = event->signo;

        if (local->in_allocation)
            pass_on(local, event);
        else if (!(event->receivers & RECEIVER_LAUNCHER) &&
                 (signo == SIGTERM || signo == SIGINT || signo == SIGQUIT))
            local->ops->quit(local->ctx, signo);
    }
    local_job_wake_at(local, signal_dedup_deadline(&local->dedup));
}

msec_t local_job_exit_delay(const struct local_job *local, const Exit *exit)
{
    bool crashed = exit->signal == SIGKILL || exit->signal == SIGSEGV || exit->signal == SIGABRT;

    return local->in_allocation && !exit->stopped && !crashed && (exit->signal || exit->code > 128)
               ? EXIT_DELAY_MS
               : 0;
}
