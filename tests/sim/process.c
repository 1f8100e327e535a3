#include "process.h"

#include <signal.h>

#include "ompi.h"
#include "oracle.h"
#include "program.h"
#include "scale.h"
#include "supervisor.h"

enum {
    PIPE_CAPACITY = 16384,
    FIRST_PID = 100000,
    PIDS = 1000000,
    SHORT_DELAY_MS = 20,
    CHECKPOINT_TIME_MS = 2000,
};

struct actor *process_actor(const struct rank *rank)
{
    return &rank->daemon->station.actor;
}

msec_t process_delay(const struct rank *rank, uint32_t most)
{
    return rank->daemon->station.sim->scale ? scale_delay(rank, most)
                                            : roughly(process_actor(rank)->agenda, 0, most);
}

static void soon(struct rank *rank, event_fn *run, void *arg)
{
    struct actor *actor = process_actor(rank);

    after(actor, process_delay(rank, SHORT_DELAY_MS), run, arg);
}

static struct rank *find_rank(const struct daemon *daemon, uint32_t world, uint32_t number)
{
    struct rank *rank = &((struct world *)map_get(&daemon->station.sim->worlds, world))->ranks[number];

    EXPECT(&daemon->station.actor, rank->daemon == daemon, "it acts on a rank of another host");
    return rank;
}

static void fill(struct pipe *pipe)
{
    uint32_t room = pipe->read + PIPE_CAPACITY;

    if (pipe->rank->life != RANK_ALIVE || pipe->written == pipe->wanted)
        return;
    pipe->written = pipe->wanted < room ? pipe->wanted : room;
    if (pipe->written == pipe->wanted)
        program_answer(pipe->rank, true);
}

static bool is_readable(const struct pipe *pipe)
{
    return pipe->read < pipe->written || (pipe->rank->life == RANK_DEAD && !pipe->held_open);
}

static void read_pipe(void *arg);

static void poll_pipe(struct pipe *pipe)
{
    if (pipe->pumping || !pipe->watched || !is_readable(pipe))
        return;
    pipe->pumping = true;
    soon(pipe->rank, read_pipe, pipe);
}

static void read_pipe(void *arg)
{
    struct pipe *pipe = arg;
    struct rank *rank = pipe->rank;
    struct daemon *daemon = rank->daemon;
    size_t room =
        rank->orphaned ? 0 : local_job_output_room(daemon->node, rank->world->id, rank->number, pipe->number);
    size_t size = pipe->written - pipe->read < room ? pipe->written - pipe->read : room;

    pipe->pumping = false;
    if (!daemon->serving || !room || !is_readable(pipe))
        return;

    const char *data = text_at(pipe->read, &size);
    pipe->read += size;
    local_job_output(daemon->node, rank->world->id, rank->number, pipe->number,
                     (struct stream_read){data, size, 0, pipe->read == pipe->written}, daemon_now(daemon));
    fill(pipe);
    poll_pipe(pipe);
}

void process_write(struct rank *rank, int stream, size_t size)
{
    struct pipe *pipe = &rank->pipes[stream - 1];

    pipe->wanted += size;
    fill(pipe);
    poll_pipe(pipe);
}

static void on_watch(void *ctx, uint32_t world, uint32_t number, int stream, bool on)
{
    struct pipe *pipe = &find_rank(ctx, world, number)->pipes[stream - 1];

    pipe->watched = on;
    poll_pipe(pipe);
}

static bool has_output(void *ctx, uint32_t world, uint32_t number, int stream)
{
    return is_readable(&find_rank(ctx, world, number)->pipes[stream - 1]);
}

static void read_input(void *arg)
{
    struct rank *rank = arg;

    if (rank->life != RANK_ALIVE || !program_waits_in(rank, STEP_READ))
        return;
    rank->input_read = rank->input_fed;
    if (!rank->input_closed) {
        local_job_input_ready(rank->daemon->node, rank->world->id);
        return;
    }
    EXPECT(process_actor(rank), rank->input_read == rank->world->job->input_size, "the input ends early");
    program_answer(rank, true);
}

void process_read_all_input(struct rank *rank)
{
    soon(rank, read_input, rank);
}

static ssize_t feed(void *ctx, uint32_t world, uint32_t number, const uint8_t *data, size_t size)
{
    struct rank *rank = find_rank(ctx, world, number);
    size_t room = PIPE_CAPACITY - (rank->input_fed - rank->input_read), taken = size < room ? size : room;

    if (rank->life != RANK_ALIVE)
        return -1;
    EXPECT(process_actor(rank), !rank->input_closed && text_matches(rank->input_fed, data, taken),
           "the input is not what the client sent");
    rank->input_fed += taken;
    rank->input_closed = !size;
    soon(rank, read_input, rank);
    return (ssize_t)taken;
}

static size_t unread(void *ctx, uint32_t world, uint32_t number)
{
    const struct rank *rank = find_rank(ctx, world, number);

    return rank->input_fed - rank->input_read;
}

static void report_end(void *arg)
{
    struct rank *rank = arg;
    struct daemon *daemon = rank->daemon;
    Refusal refusal = {WIRE(refusal), .status = STATUS_NOT_FOUND, .text = "no such program",
                       .hint = "install it"};
    Exit exit = {WIRE(exit),         .world = rank->world->id, .rank = rank->number,
                 .code = rank->code, .signal = rank->signal,   .refusal = rank->refused ? &refusal : NULL};

    exit.max_rss_kb = 500000;
    exit.cpu_ms = 5000;
    if (!daemon->serving || rank->orphaned)
        return;
    ompi_rank_ended(rank);
    supervisor_rank_ended(rank);
    local_job_rank_ended(daemon->node, &exit, daemon_now(daemon));
}

void process_vanish(struct rank *rank)
{
    rank->host->running -= rank->life == RANK_ALIVE;
    rank->life = RANK_DEAD;
}

void process_end(struct rank *rank, uint32_t code, uint32_t signal)
{
    if (rank->life != RANK_ALIVE)
        return;
    trace(process_actor(rank), "rank %u of world %u ends at step %u with code %u, signal %u", rank->number,
          rank->world->id, rank->step, code, signal);
    /* A signal to end it may have been waiting for the lease. */
    rank->stopped |= rank->paused && local_job_stop_signal(rank->daemon->node, rank->world->id, rank->number);
    process_vanish(rank);
    rank->code = code;
    rank->signal = signal;
    soon(rank, report_end, rank);
    poll_pipe(&rank->pipes[0]);
    poll_pipe(&rank->pipes[1]);
}

static void exec(void *arg)
{
    struct rank *rank = arg;
    struct daemon *daemon = rank->daemon;
    struct sim *sim = daemon->station.sim;

    if (!daemon->serving || rank->orphaned)
        return;
    rank->refused = !rank->cancelled && program_is_missing(rank);
    if (rank->cancelled || rank->refused) {
        rank->life = RANK_DEAD;
        rank->stopped = rank->cancelled;
        report_end(rank);
        return;
    }
    rank->life = RANK_ALIVE;
    rank->host->running++;
    rank->pipes[0].held_open = sim->weather != WEATHER_CALM && percent(&sim->agenda, 1); /* by a child */
    oracle_rank_started(rank);
    local_job_rank_started(daemon->node, rank->world->id, rank->number,
                           &(struct local_process){.pid = FIRST_PID + ++sim->last_pid % PIDS},
                           daemon_now(daemon));
    oracle_rank_may_run(rank);
    program_wake(rank);
}

static void launch(void *ctx, const struct local_launch *launch)
{
    struct daemon *daemon = ctx;
    struct world *world = map_get(&daemon->station.sim->worlds, launch->start->world->id);

    for (size_t i = 0; i < launch->count; i++) {
        struct rank *rank = &world->ranks[launch->ranks[i]];

        EXPECT(&daemon->station.actor, !rank->daemon && rank->host == daemon->host,
               "a rank is launched twice, or on the wrong host");
        rank->daemon = daemon;
        VEC_PUSH(&daemon->ranks, rank);
        soon(rank, exec, rank);
    }
}

static void cancel(void *ctx, uint32_t world)
{
    struct daemon *daemon = ctx;

    VEC_EACH (rank, &daemon->ranks)
        if ((*rank)->world->id == world && (*rank)->life == RANK_UNBORN)
            (*rank)->cancelled = percent(daemon->station.actor.agenda, 70); /* or it is too late */
}

static void end_in_good_order(void *rank)
{
    process_end(rank, 0, 0);
}

static void on_signal(void *ctx, uint32_t world, uint32_t number, int signo, bool stop)
{
    struct rank *rank = find_rank(ctx, world, number);
    struct actor *actor = process_actor(rank);

    if (rank->life != RANK_ALIVE)
        return;
    rank->stopped |= stop;
    rank->paused = signo == SIGSTOP || (rank->paused && signo != SIGCONT && (!stop || signo == SIGKILL));
    if (signo != SIGKILL)
        oracle_rank_may_run(rank);
    if (rank->stuck)
        return;
    if (signo == SIGCONT)
        program_wake(rank);
    else if (signo == SIGKILL || (signo != SIGSTOP && percent(actor->agenda, 90)))
        process_end(rank, 0, signo);
    else if (signo != SIGSTOP && percent(actor->agenda, 80)) /* or it ignores the signal */
        after(actor, roughly(actor->agenda, 0, CHECKPOINT_TIME_MS), end_in_good_order, rank);
}

static bool is_ending(void *ctx, uint32_t world, uint32_t number)
{
    return find_rank(ctx, world, number)->life == RANK_DEAD;
}

static void release(void *ctx, uint32_t world)
{
}

static void quit(void *daemon, int signo)
{
    violated(daemon, "it quits, though nobody has signalled it");
}

const struct local_job_ops process_node_ops = {
    .send = daemon_send,
    .launch = launch,
    .cancel = cancel,
    .signal = on_signal,
    .is_ending = is_ending,
    .watch = on_watch,
    .has_output = has_output,
    .feed = feed,
    .unread = unread,
    .release = release,
    .quit = quit,
};

static void on_pmi_answer(void *ctx, uint32_t world, uint32_t number, const char *data, size_t size)
{
    struct rank *rank = find_rank(ctx, world, number);

    free(rank->answer);
    rank->answer = xstrndup(data, size);
    program_answer(rank, strstr(rank->answer, " rc=0"));
}

static void on_pmi_signal(void *ctx, uint32_t world, uint32_t number, int signo)
{
    if (signo == SIGKILL)
        process_end(find_rank(ctx, world, number), 0, SIGKILL);
}

const struct pmi_ops process_pmi_ops = {daemon_send, on_pmi_answer, on_pmi_signal, NULL};
