#include "supervisor/sampler.h"

#include "lib/base/strv.h"
#include "lib/os/loop.h"
#include "supervisor/real_process.h"
#include "supervisor/unwinder.h"

/* Programs start and load libraries mostly at first. So what may have changed is looked at again after a part
 * of the time that it has been known for. */
enum {
    AGE_PER_DELAY = 4,
    MAX_DELAY_MS = 10000,
};

struct program {
    pid_t pid, parent; /* 0: none */
    bool communicates;
};

/* A rank. */
struct target {
    struct program program;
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

static bool is_alive(const struct program *program)
{
    struct procfs_stat stat;

    return program->pid && procfs_stat(program->pid, &stat) && stat.parent == program->parent && !stat.dead;
}

static void set_program(struct target *target, const struct real_process *found, msec_t now)
{
    struct procfs_stat stat;
    struct program program = {0};

    if (procfs_stat(found->pid, &stat) && !stat.ending)
        program = (struct program){found->pid, stat.parent, found->communicates};
    if (program.pid != target->program.pid || program.communicates != target->program.communicates) {
        unwinder_close(target->process);
        target->process = NULL;
        target->since = target->reopen_at = now;
    }
    target->program = program;
}

/* A search reads all of /proc, so a rank whose MPI program still runs needs none. */
static void find_programs(struct sampler *sampler, msec_t now)
{
    VEC(struct real_process) unsettled = {0};

    MAP_EACH (entry, &sampler->targets) {
        const struct program *program = &((struct target *)entry->value)->program;

        if (!is_alive(program) || (!program->communicates && now >= sampler->search_at))
            VEC_PUSH(&unsettled, (struct real_process){.first = (pid_t)entry->id, .follow_waits = true});
    }
    if (now >= sampler->search_at)
        sampler->search_at = next_time(sampler->since, now);
    if (unsettled.count)
        real_processes_find(unsettled.items, unsettled.count);
    VEC_EACH (found, &unsettled)
        set_program(map_get(&sampler->targets, found->first), found, now);
    VEC_CLEAR(&unsettled);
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
