#include "scale.h"

#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

enum {
    FRAME_NS = 1000,
    START_NS = 200 * NS_PER_MS,
    FETCH_NS = 50000,
    VALUE_BYTE_NS = 10,
    HOST_BYTES = 48000, /* of the heap, roughly */
    PAGE_BYTES = 4096,
    CLOCK_TRIALS = 1000,
    GROUP_SIZE = 16,
    LEAST_SET_UP_MS = 200,
    MOST_SET_UP_MS = 400,
    COMPUTE_MS = 5000, /* so that at every size the links move from ssh to TCP */
};

struct scale {
    int64_t head_cpu_ns, timed_since;
    int64_t clock_ns; /* what reading the clock adds to each time taken */
    bool timing;
    msec_t started; /* when the last rank left MPI_Init */
};

/* The head shares its heap with all the hosts, and its time should not count their page tables. So the heap
 * gets huge pages, where the system allows them. */
static void prepare_heap(size_t size)
{
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    mallopt(M_MXFAST, 0);

    char *heap = xmalloc(size);
    madvise(heap - (uintptr_t)heap % PAGE_BYTES, size, MADV_HUGEPAGE);
    free(heap);
}

static int64_t cpu_time_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000 * NS_PER_MS + time.tv_nsec;
}

static int64_t least_clock_ns(void)
{
    int64_t least = INT64_MAX;

    for (int i = 0; i < CLOCK_TRIALS; i++) {
        int64_t before = cpu_time_ns(), taken = cpu_time_ns() - before;

        least = taken < least ? taken : least;
    }
    return least;
}

void scale_prepare(struct sim *sim)
{
    prepare_heap(sim->pool->n_hosts * HOST_BYTES);
    sim->scale = agenda_keep(&sim->agenda, xcalloc(1, sizeof *sim->scale), free);
    sim->scale->clock_ns = least_clock_ns();
    sim->network.frame_ns = FRAME_NS;
}

bool scale_time_head(struct launcher *launcher, bool runs)
{
    struct scale *scale = launcher->station.sim->scale;

    if (!scale || scale->timing == runs)
        return runs;

    int64_t now = cpu_time_ns(), spent = runs ? 0 : now - scale->timed_since - scale->clock_ns;
    scale->head_cpu_ns += spent;
    actor_work(&launcher->station.actor, spent);
    scale->timed_since = now;
    scale->timing = runs;
    return !runs;
}

void scale_take_time(struct daemon *daemon, const Msg *msg)
{
    if (msg->body_case == MSG__BODY_START)
        actor_work(&daemon->station.actor, START_NS);
    else if (msg->body_case == MSG__BODY_FETCH)
        actor_work(&daemon->station.actor, FETCH_NS);
    else if (msg->body_case == MSG__BODY_RELEASE)
        actor_work(&daemon->station.actor, (int64_t)msg->release->data.len * VALUE_BYTE_NS);
}

msec_t scale_delay(const struct rank *rank, uint32_t most)
{
    struct agenda dice = {.random = (uint64_t)(rank->number / GROUP_SIZE) << 8 | rank->step};

    return between(&dice, 0, most);
}

msec_t scale_begin_step(const struct rank *rank, enum step step)
{
    struct sim *sim = rank->daemon->station.sim;

    if (step == STEP_SET_UP)
        return LEAST_SET_UP_MS + scale_delay(rank, MOST_SET_UP_MS - LEAST_SET_UP_MS);
    sim->scale->started = sim->agenda.now;
    return COMPUTE_MS;
}

/* libpmix asks once for all of a host's ranks. */
uint32_t scale_peer(const struct rank *rank)
{
    bool asks = !rank->daemon->has_values && rank->number && rank->number % SCALE_RANKS_PER_HOST == 0;

    return asks ? 0 : ID_NONE;
}

static unsigned tree_depth(const struct sim *sim)
{
    unsigned deepest = 0;

    VEC_EACH (host, &sim->hosts) {
        unsigned depth = 1;

        for (const struct agent *agent = (*host)->daemon->agent; agent->starter->listener.node != NODE_HEAD;
             depth++)
            agent = ((const struct daemon *)agent->starter)->agent;
        deepest = depth > deepest ? depth : deepest;
    }
    return deepest;
}

void scale_report(const struct sim *sim)
{
    const struct launcher *launcher = sim->launcher;
    const struct world *world = sim->jobs.items[0]->worlds.items[0];

    for (const struct rank *rank = world->ranks; rank < world->ranks + world->size; rank++)
        EXPECT(&sim->fate, rank->step == world->program->steps.count && !rank->code && !rank->signal,
               "rank %u has not run to its end", rank->number);
    printf("hosts=%zu ranks=%u head_messages=%llu head_frames=%llu head_bytes=%llu depth=%u modelled_ms=%lld "
           "modelled_end_ms=%lld head_cpu_ms=%lld\n",
           sim->hosts.count, world->size, (unsigned long long)launcher->messages,
           (unsigned long long)launcher->station.frames, (unsigned long long)launcher->station.bytes,
           tree_depth(sim), (long long)sim->scale->started,
           (long long)(sim->agenda.now - sim->scale->started - COMPUTE_MS),
           (long long)sim->scale->head_cpu_ns / NS_PER_MS);
}
