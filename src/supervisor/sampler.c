#include "supervisor/sampler.h"

#include <stdio.h>

#include "lib/base/strv.h"
#include "lib/os/loop.h"
#include "lib/os/procfs.h"
#include "supervisor/unwinder.h"

/* Programs start and load libraries mostly at first. So what may have changed is looked at again after a part
 * of the time that it has been known for. */
enum {
    AGE_PER_DELAY = 4,
    MAX_DELAY_MS = 10000,
};

struct program {
    pid_t pid, parent; /* 0: none */
    bool uses_mpi;
    uint64_t rss_kb;
};

/* A rank. */
struct target {
    struct program program, candidate;
    struct unwound_process *process;
    msec_t since, reopen_at;
};

struct sampler {
    struct unwinder *unwinder; /* NULL without elfutils */
    struct map targets;        /* by the rank's first process */
    msec_t since, search_at;
    struct snapshot snapshot;
    struct unwound_stack stack;
};

struct sampler *sampler_new(void)
{
    struct sampler *sampler = xcalloc(1, sizeof *sampler);

    sampler->unwinder = unwinder_new();
    return sampler;
}

static void target_free(void *target)
{
    unwinder_close(((struct target *)target)->process);
    free(target);
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    map_clear(&sampler->targets, target_free);
    unwinder_free(sampler->unwinder);
    VEC_CLEAR(&sampler->stack.frames);
    free(sampler);
}

static msec_t next_time(msec_t since, msec_t now)
{
    return now + msec_min((now - since) / AGE_PER_DELAY, MAX_DELAY_MS);
}

static bool has_mpi_mapped(pid_t pid)
{
    char *path = xasprintf("/proc/%d/maps", pid), *line = NULL;
    FILE *maps = fopen(path, "re");
    size_t capacity = 0;
    bool found = false;

    while (maps && !found && getline(&line, &capacity, maps) > 0)
        found = strstr(line, "/libmpi");
    if (maps)
        fclose(maps);
    free(line);
    free(path);
    return found;
}

/* A rank's program is the process that has MPI, or else the largest: wrappers are small. */
static void consider(void *arg, const struct procfs_stat *stat)
{
    struct program *best = &((struct target *)arg)->candidate;

    if (stat->ending || stat->dead)
        return;
    bool uses_mpi = has_mpi_mapped(stat->pid);
    if (!best->pid || (uses_mpi != best->uses_mpi ? uses_mpi : stat->rss_kb > best->rss_kb))
        *best = (struct program){stat->pid, stat->parent, uses_mpi, stat->rss_kb};
}

static bool is_alive(const struct program *program)
{
    struct procfs_stat stat;

    return program->pid && procfs_stat(program->pid, &stat) && stat.parent == program->parent && !stat.dead;
}

/* A search reads all of /proc, so a rank whose MPI program still runs needs none. */
static void find_programs(struct sampler *sampler, msec_t now)
{
    struct map unsettled = {0};

    MAP_EACH (entry, &sampler->targets) {
        struct target *target = entry->value;

        target->candidate = (struct program){0};
        if (!is_alive(&target->program) || (!target->program.uses_mpi && now >= sampler->search_at))
            map_put(&unsettled, entry->id, target);
    }
    if (unsettled.count)
        procfs_each_below(&unsettled, consider);
    if (now >= sampler->search_at)
        sampler->search_at = next_time(sampler->since, now);
    MAP_EACH (entry, &unsettled) {
        struct target *target = entry->value;

        if (target->candidate.pid != target->program.pid ||
            target->candidate.uses_mpi != target->program.uses_mpi) {
            unwinder_close(target->process);
            target->process = NULL;
            target->since = target->reopen_at = now;
        }
        target->program = target->candidate;
    }
    map_clear(&unsettled, NULL);
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (text && *prefixes)
        if (starts_with(text, *prefixes++))
            return true;
    return false;
}

/* The libraries below MPI's own tell where a stack cannot be followed to its end, and the names where MPI is
 * linked statically. */
static bool is_mpi(const struct unwound_frame *frame)
{
    static const char *const files[] = {"libmpi", "libopen-pal", "mca_", "libpmix", "libnccl", NULL};
    static const char *const symbols[] = {"MPI_", "PMPI_", "MPIR_", "_ZN4c10d", "_ZN4gloo", NULL};

    return starts_with_any(frame->file, files) || starts_with_any(frame->symbol, symbols);
}

static bool is_finalize(const struct unwound_frame *frame)
{
    static const char *const symbols[] = {"MPI_Finalize", "PMPI_Finalize", "MPII_Finalize",
                                          "ompi_mpi_finalize", NULL};

    return starts_with_any(frame->symbol, symbols) && !ends_with(frame->symbol, "Finalized");
}

/* Nobody learns anything from "memset". */
static bool is_system(const struct unwound_frame *frame)
{
    static const char *const files[] = {
        "[vdso",      "ld-",       "libc.so", "libc-",   "libm.so", "libm-",       "libmvec", "libgcc_s",
        "libpthread", "libstdc++", "libc++",  "libgomp", "libomp",  "libgfortran", "libiomp", NULL};

    return !frame->file || starts_with_any(frame->file, files);
}

static bool is_interpreter(const struct unwound_frame *frame)
{
    return starts_with_any(frame->file, (const char *const[]){"python", "libpython", NULL});
}

/* A function without a symbol goes by its caller in the same file, or else by the file. */
static const char *function_of(const struct unwound_stack *stack)
{
    const char *file = NULL;

    VEC_EACH (frame, &stack->frames) {
        if (file && frame->file != file)
            break;
        if (is_system(frame))
            continue;
        if (is_interpreter(frame))
            return "Python code";
        if (frame->symbol)
            return frame->symbol;
        file = frame->file;
    }
    return file;
}

static bool has_unknown_file(const struct unwound_stack *stack)
{
    VEC_EACH (frame, &stack->frames)
        if (!frame->file)
            return true;
    return stack->frames.count == 0;
}

static void walk(struct sampler *sampler, struct target *target, msec_t now)
{
    sampler->stack.frames.count = 0;
    if (target->process)
        unwinder_walk(target->process, &sampler->snapshot, &sampler->stack);
    if (!has_unknown_file(&sampler->stack) || now < target->reopen_at)
        return;
    sampler->stack.frames.count = 0;
    unwinder_close(target->process);
    target->process = unwinder_open(sampler->unwinder, target->program.pid);
    target->reopen_at = next_time(target->since, now);
    if (target->process)
        unwinder_walk(target->process, &sampler->snapshot, &sampler->stack);
}

static void judge(const struct unwound_stack *stack, struct activity *activity)
{
    VEC_EACH (frame, &stack->frames) {
        activity->seen = true;
        activity->in_mpi |= is_mpi(frame);
        activity->finalizing |= is_finalize(frame);
        activity->in_python |= is_interpreter(frame);
    }
    const char *function = activity->in_mpi ? NULL : function_of(stack);
    activity->function = function ? xstrdup(function) : NULL;
}

static void follow_ranks(struct sampler *sampler, const struct map *ranks, msec_t now)
{
    MAP_EACH (entry, &sampler->targets)
        if (!map_get(ranks, entry->id))
            target_free(map_remove(&sampler->targets, entry->id));
    MAP_EACH (entry, ranks) {
        if (map_get(&sampler->targets, entry->id))
            continue;
        map_put(&sampler->targets, entry->id, xcalloc(1, sizeof(struct target)));
        sampler->since = sampler->search_at = now;
    }
}

int64_t sampler_take(struct sampler *sampler, const struct map *ranks)
{
    int64_t cost = -snapshot_thread_cpu_us();
    msec_t now = clock_now();

    if (!sampler->unwinder)
        return 0;
    follow_ranks(sampler, ranks, now);
    find_programs(sampler, now);
    MAP_EACH (entry, ranks) {
        struct target *target = map_get(&sampler->targets, entry->id);

        if (!target->program.pid)
            continue;
        if (snapshot_take(target->program.pid, &sampler->snapshot)) {
            walk(sampler, target, now);
            judge(&sampler->stack, entry->value);
        }
        cost += sampler->snapshot.helper_cpu_us;
    }
    return cost + snapshot_thread_cpu_us();
}
