#include "supervisor/workload.h"

#include <stdlib.h>
#include <string.h>

#include "lib/os/procfs.h"

/* A loop that runs ps or nvidia-smi every second stays well below each of these. */
enum {
    BUSY_CPU_PERCENT = 25,
    BUSY_SAMPLES_PERCENT = 90, /* in which it wanted a processor or waited for a disk, as on a crowded host */
    BUSY_BYTES_PER_SECOND = 64 << 10,
    /* smaller reads, on average, are those of programs that start or look into /proc */
    BULK_READ_SIZE = 2048,
};

/* These include the children that the process has waited for. */
struct counters {
    uint64_t cpu_ms, read, reads, written;
};

struct process_usage {
    struct counters before;
    unsigned active_samples;
};

static uint64_t field(const char *text, const char *label)
{
    const char *at = strstr(text, label);

    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

static struct counters count(const struct procfs_stat *process)
{
    char text[512];

    procfs_read(text, sizeof text, "/proc/%d/io", process->pid);
    return (struct counters){process->cpu_ms, field(text, "rchar:"), field(text, "syscr:"),
                             field(text, "wchar:")};
}

/* A process that is new in the period has done all in it. */
static struct process_usage *usage_of(struct workload *workload, pid_t pid)
{
    struct process_usage *usage = map_get(&workload->usage, pid);

    if (!usage)
        map_put(&workload->usage, pid, usage = xcalloc(1, sizeof *usage));
    return usage;
}

void workload_begin(struct workload *workload, const struct map *table, msec_t now)
{
    workload_clear(workload);
    workload->began = now;
    MAP_EACH (entry, table)
        usage_of(workload, (pid_t)entry->id)->before = count(entry->value);
}

void workload_sample(struct workload *workload, const struct map *table)
{
    workload->samples++;
    MAP_EACH (entry, table) {
        const struct procfs_stat *process = entry->value;

        usage_of(workload, process->pid)->active_samples += process->runnable || process->uninterruptible;
    }
}

static uint64_t growth(uint64_t before, uint64_t after)
{
    return after > before ? after - before : 0;
}

static bool is_busy(const struct workload *workload, const struct process_usage *usage, struct counters now,
                    uint64_t period_ms)
{
    uint64_t read = growth(usage->before.read, now.read), bytes = growth(usage->before.written, now.written);

    if (read >= BULK_READ_SIZE * growth(usage->before.reads, now.reads))
        bytes += read;
    return growth(usage->before.cpu_ms, now.cpu_ms) * 100 >= BUSY_CPU_PERCENT * period_ms ||
           bytes * 1000 >= BUSY_BYTES_PER_SECOND * period_ms ||
           usage->active_samples * 100 >= BUSY_SAMPLES_PERCENT * workload->samples;
}

void workload_find_busy(const struct workload *workload, const struct map *table, msec_t now,
                        struct idset *busy)
{
    MAP_EACH (entry, table) {
        const struct process_usage *usage = map_get(&workload->usage, entry->id);

        if (usage && is_busy(workload, usage, count(entry->value), now - workload->began))
            idset_add(busy, entry->id);
    }
}

void workload_clear(struct workload *workload)
{
    map_clear(&workload->usage, free);
    workload->samples = 0;
}
