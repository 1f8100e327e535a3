#include "supervisor/cleared_env.h"

#include "lib/os/boot_clock.h"
#include "lib/os/descendants.h"
#include "lib/os/file_lines.h"
#include "lib/os/procfs.h"
#include "lib/os/worker.h"
#include "supervisor/state.h"

enum {
    SHORTEST_PAUSE_MS = 20, /* between looks; it grows with the rank's age */
    LONGEST_PAUSE_MS = 1000,
    AGE_PER_PAUSE = 10,
    MAX_PROCESSES = 64, /* of a rank, in one look */
};

/* It names the world by its id, since that may be gone before the worker is done. */
struct env_look {
    struct supervisor *supervisor;
    uint32_t world, rank;
    pid_t pid;
    msec_t age;
    char *program; /* the result, or NULL */
};

static void tell_head(struct supervised_world *world, uint32_t rank, char *program)
{
    cleared_env_stop(world);
    supervisor_send(world->supervisor,
                    &(Phase){WIRE(phase), .world = world->id, .rank = rank, .alone = program}.base);
}

static bool has_variable(pid_t pid, const char *name)
{
    char *value = procfs_getenv(pid, name);
    bool found = value != NULL;

    free(value);
    return found;
}

/* A program that sets its title overwrites what /proc shows of its environment, and that proves nothing. */
static bool lacks_variables(pid_t pid)
{
    char first[256];

    return (!procfs_read(first, sizeof first, "/proc/%d/environ", pid) || strchr(first, '=')) &&
           !has_variable(pid, "PMI_RANK") && !has_variable(pid, "PMIX_NAMESPACE");
}

/* Many builds of PyTorch load an MPI library that they do not use. */
static bool uses_mpi(pid_t pid)
{
    struct file_lines maps = file_lines_open('\n', "/proc/%d/maps", pid);
    bool mpi = false, torch = false;

    while (file_lines_next(&maps)) {
        mpi |= strstr(maps.line, "/libmpi.so") || strstr(maps.line, "/libmpich") ||
               strstr(maps.line, "/libmpi_");
        torch |= strstr(maps.line, "/libtorch") != NULL;
    }
    file_lines_close(&maps);
    return mpi && !torch;
}

/* A process shows no environment during its exec and after its exit, so both are checked twice. One that
 * waits in the kernel may hold the lock that these files need. */
static bool is_alone(pid_t pid, const void *unused)
{
    struct procfs_stat stat;
    bool alone = procfs_stat(pid, &stat) && !stat.uninterruptible;

    for (int i = 0; i < 2; i++)
        alone = alone && lacks_variables(pid) && uses_mpi(pid);
    return alone;
}

/* On the worker. */
static void look_at_rank(void *arg)
{
    struct env_look *look = arg;
    pid_t alone = descendants_find(look->pid, MAX_PROCESSES, is_alone, NULL);
    struct procfs_stat stat;
    char name[32];

    if (procfs_stat(look->pid, &stat))
        look->age = boot_clock_now() - stat.started;
    if (alone && procfs_read(name, sizeof name, "/proc/%d/comm", alone))
        look->program = xstrndup(name, strcspn(name, "\n"));
}

static void on_looked(void *arg)
{
    struct env_look *look = arg;
    const struct supervised_rank *rank = supervisor_find_rank(look->supervisor, look->world, look->rank);
    struct timer *timer = rank ? rank->world->env_watch : NULL;

    if (timer && look->program && !rank->initialized)
        tell_head(rank->world, rank->id, look->program);
    else if (timer)
        timer_set(timer,
                  clock_now() + msec_min(SHORTEST_PAUSE_MS + look->age / AGE_PER_PAUSE, LONGEST_PAUSE_MS));
    free(look->program);
    free(look);
}

static bool is_suspect(const struct supervised_rank *rank)
{
    bool may_be_wrapped = !rank->app->links_mpi || rank->world->start->spec->n_wrappers;

    return may_be_wrapped && !rank->initialized && rank->state <= RANK_RUNNING;
}

/* The ranks that have not initialized take turns, so that a look costs the same in a job of any size. */
static void on_timer(void *arg)
{
    struct supervised_world *world = arg;

    if (world->unstarted) {
        timer_set(world->env_watch, clock_now() + SHORTEST_PAUSE_MS);
        return;
    }
    for (size_t i = 0; i < world->count; i++) {
        const struct supervised_rank *rank = &world->ranks[world->env_looks++ % world->count];

        if (is_suspect(rank)) {
            struct env_look look = {world->supervisor, world->id, rank->id, rank->pid, 0, NULL};

            worker_run(world->supervisor->spawners[0], look_at_rank, on_looked, xmemdup(&look, sizeof look));
            return;
        }
    }
}

void cleared_env_watch(struct supervised_world *world)
{
    if (world->start->world->size == 1)
        return;
    world->env_watch = timer_new(world->supervisor->loop, on_timer, world);
    timer_set(world->env_watch, clock_now() + SHORTEST_PAUSE_MS);
}

void cleared_env_stop(struct supervised_world *world)
{
    if (world->env_watch)
        timer_free(world->env_watch);
    world->env_watch = NULL;
}

void cleared_env_rank_ended(const struct supervised_rank *rank)
{
    bool ran = rank->pid && !rank->exit.signal && rank->exit.code != STATUS_NOT_FOUND &&
               rank->exit.code != STATUS_NOT_EXECUTABLE;

    if (rank->world->env_watch && rank->app->cleared && ran && !rank->initialized)
        tell_head(rank->world, rank->id, rank->app->cleared);
}
