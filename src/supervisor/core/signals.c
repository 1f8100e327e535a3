/* Signals for the ranks: the head's, and those that come from outside. */
#include <signal.h>

#include "supervisor/core/state.h"

enum {
    EXIT_DELAY = 150
};

static bool is_addressed(const struct node_world *world, uint32_t job, uint32_t world_id)
{
    return world->job == job && (!world_id || world->id == world_id);
}

static bool is_held(const struct node_world *world)
{
    return world->leased && world->node->lapsed;
}

/* Without a lease nothing may continue a rank, as a signal to end it does too. */
static void signal_rank(const struct node_world *world, struct node_rank *rank, int signo, bool stop)
{
    if (stop || signo == SIGTSTP || signo == SIGSTOP || signo == SIGCONT)
        rank->suspended = !stop && signo != SIGCONT;
    if (!is_held(world) || signo == SIGKILL || (!stop && signo != SIGCONT))
        world->node->ops->signal(world->node->ctx, world->id, rank->id, signo, stop);
    else if (stop)
        rank->owed_stop = signo;
}

bool node_pause_leased(struct node *node)
{
    bool any = false;

    node->lapsed = true;
    MAP_EACH (entry, &node->worlds) {
        const struct node_world *world = entry->value;

        any |= world->leased;
        for (size_t i = 0; world->leased && i < world->count; i++)
            node->ops->signal(node->ctx, world->id, world->ranks[i].id, SIGSTOP, false);
    }
    return any;
}

static void continue_rank(const struct node_world *world, struct node_rank *rank)
{
    if (rank->owed_stop)
        signal_rank(world, rank, rank->owed_stop, true);
    else if (!rank->suspended)
        signal_rank(world, rank, SIGCONT, false);
    rank->owed_stop = 0;
}

void node_continue_leased(struct node *node)
{
    if (!node->lapsed)
        return;
    node->lapsed = false;
    MAP_EACH (entry, &node->worlds) {
        struct node_world *world = entry->value;

        for (size_t i = 0; world->leased && i < world->count; i++)
            continue_rank(world, &world->ranks[i]);
    }
}

static void signal_chosen(struct node_world *world, const Signal *signal)
{
    const struct node *node = world->node;

    for (size_t i = 0; i < signal->n_ranks; i++) {
        struct node_rank *rank = node_find(node, world->id, signal->ranks[i], &world);

        if (rank && rank->state == NODE_RANK_RUNNING)
            signal_rank(world, rank, (int)signal->signal, false);
    }
}

static void signal_ranks(struct node_world *world, int signo, bool stop)
{
    if (signo == SIGTSTP || signo == SIGSTOP || signo == SIGCONT)
        world->pause_signal = signo == SIGCONT ? 0 : signo;
    for (struct node_rank *rank = world->ranks; rank < world->ranks + world->count; rank++)
        if (rank->state == NODE_RANK_RUNNING)
            signal_rank(world, rank, signo, stop);
}

/* Every rank is looked at before any is signalled, since one's death may bring down the next. */
static void mark_stopped(struct node_world *world, int signo, msec_t now)
{
    const struct node *node = world->node;

    for (struct node_rank *rank = world->ranks; rank < world->ranks + world->count; rank++) {
        if (rank->state == NODE_RANK_STARTING)
            rank->stopped = true;
        else if (rank->state == NODE_RANK_RUNNING && !rank->stopped)
            rank->stopped = !node->ops->is_ending(node->ctx, world->id, rank->id);
        rank->stop_signal = signo;
    }
    if (world->starting)
        node->ops->cancel(node->ctx, world->id);
    if (world->last_exit != MSEC_NEVER)
        node_linger(world, true, now);
}

void node_catch_up(struct node_world *world, struct node_rank *rank)
{
    int signo = rank->stop_signal ? rank->stop_signal : world->pause_signal;

    if (is_held(world))
        world->node->ops->signal(world->node->ctx, world->id, rank->id, SIGSTOP, false);
    if (signo)
        signal_rank(world, rank, signo, rank->stop_signal);
}

int node_stop_signal(const struct node *node, uint32_t world_id, uint32_t rank_id)
{
    struct node_world *world;
    const struct node_rank *rank = node_find(node, world_id, rank_id, &world);

    return rank ? rank->stop_signal : 0;
}

static bool is_job_control(int signo)
{
    return signo == SIGKILL || signo == SIGSTOP || signo == SIGTSTP || signo == SIGCONT;
}

/* Returns whether the ranks should get the head's signal now. */
static bool note_head_signal(struct node *node, const Signal *signal, msec_t now)
{
    int signo = (int)signal->signal;

    if (is_job_control(signo))
        return true;
    if (!signal->outside) { /* the head may be answering what a batch system has done */
        const struct occasion *known = outside_find(&node->outside, signo, WITNESS_LAUNCHER, now);

        return !(node->in_allocation && signal->stop && known);
    }
    struct occasion *occasion = outside_note(&node->outside, signo, WITNESS_LAUNCHER, now);
    occasion->job = signal->job;
    occasion->world = signal->world;
    occasion->stop = signal->stop;
    occasion->job_served = !node->in_allocation;
    node_wake_at(node, occasion->due);
    return occasion->job_served;
}

void node_take_signal(struct node *node, const Signal *signal, msec_t now)
{
    bool deliver = note_head_signal(node, signal, now);

    MAP_EACH (entry, &node->worlds) {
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
        node->ops->send(node->ctx, &(Signalled){WIRE(signalled), .job = signal->job}.base);
}

void node_signalled(struct node *node, int signo, bool at_keeper, msec_t now)
{
    enum witness witness = at_keeper ? WITNESS_KEEPER : WITNESS_NODE;
    const struct occasion *occasion = outside_note(&node->outside, signo, witness, now);

    if (node->in_allocation && (occasion->witnesses & WITNESS_HOST) == witness)
        node->ops->send(node->ctx, &(Interrupted){WIRE(interrupted), .signal = signo}.base);
    node_wake_at(node, occasion->due);
}

static void pass_on(struct node *node, struct occasion *occasion)
{
    unsigned here = occasion->witnesses & WITNESS_HOST;

    if (here == WITNESS_HOST)
        return; /* it went to every process */
    MAP_EACH (entry, &node->worlds) {
        bool addressed = is_addressed(entry->value, occasion->job, occasion->world);

        if (addressed ? !occasion->job_served : here)
            signal_ranks(entry->value, occasion->signo, addressed && occasion->stop);
    }
    occasion->job_served = true;
}

void node_tick_signals(struct node *node, msec_t now)
{
    for (struct occasion *occasion; (occasion = outside_next_due(&node->outside, now));) {
        int signo = occasion->signo;

        if (node->in_allocation)
            pass_on(node, occasion);
        else if (!(occasion->witnesses & WITNESS_LAUNCHER) &&
                 (signo == SIGTERM || signo == SIGINT || signo == SIGQUIT))
            node->ops->quit(node->ctx, signo);
    }
    node_wake_at(node, outside_deadline(&node->outside));
}

msec_t node_exit_delay(const struct node *node, const Exit *exit)
{
    bool crashed = exit->signal == SIGKILL || exit->signal == SIGSEGV || exit->signal == SIGABRT;

    return node->in_allocation && !exit->stopped && !crashed && (exit->signal || exit->code > 128)
               ? EXIT_DELAY
               : 0;
}
