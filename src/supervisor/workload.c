#include "supervisor/workload.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "lib/os/procfs.h"
#include "lib/os/sockets.h"

/* A loop that runs ps or nvidia-smi every second stays well below each of the limits. */
enum {
    PERIOD_MS = 5000,
    LONGEST_PAUSE_MS = 30000, /* of one that has worked: a server may be slow to answer */
    BUSY_CPU_PERCENT = 25,
    BUSY_POLLER_CPU_PERCENT = 50,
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
    bool polls;       /* it, or a child, has slept for a set time */
    uint64_t moved;   /* through its files and connections, also by send(2) or by an ssh control master */
    struct map marks; /* descriptor -> its position or traffic at the last sample */
    msec_t busy_until;
};

struct file_sample {
    struct process_usage *usage;
    struct map marks, sockets;
};

static uint64_t field(const char *text, const char *label)
{
    const char *at = strstr(text, label);

    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

static uint64_t growth(uint64_t before, uint64_t after)
{
    return after > before ? after - before : 0;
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

static void usage_free(void *usage)
{
    map_clear(&((struct process_usage *)usage)->marks, free);
    free(usage);
}

static void begin_period(struct workload *workload, const struct map *table, msec_t now)
{
    workload->began = now;
    workload->samples = 0;
    MAP_EACH (entry, &workload->usage)
        if (!map_get(table, entry->id))
            usage_free(map_remove(&workload->usage, entry->id));
    MAP_EACH (entry, table) {
        struct process_usage *usage = usage_of(workload, (pid_t)entry->id);

        *usage = (struct process_usage){
            .before = count(entry->value), .marks = usage->marks, .busy_until = usage->busy_until};
    }
}

static bool sleeps(pid_t pid)
{
    char text[64], *rest;

    procfs_read(text, sizeof text, "/proc/%d/syscall", pid);
    long call = strtol(text, &rest, 10);
    bool selects = call == SYS_pselect6;
#ifdef SYS_select
    selects |= call == SYS_select;
#endif
    return call == SYS_nanosleep || call == SYS_clock_nanosleep || (selects && strtoull(rest, NULL, 16) == 0);
}

static void sample_file(void *ctx, const struct procfs_stat *process, const struct procfs_file *file)
{
    struct file_sample *sample = ctx;
    uint64_t mark = 0, key = hash_bytes(file->target, strlen(file->target)) + file->fd;
    char text[64];

    if (file->socket && !sample->sockets.count)
        sockets_list(&sample->sockets);
    const struct socket_info *socket = map_get(&sample->sockets, file->socket);
    const uint64_t *last = map_get(&sample->usage->marks, key);

    if (file->socket && socket)
        mark = socket->traffic;
    else if (file->target[0] == '/' &&
             procfs_read(text, sizeof text, "/proc/%d/fdinfo/%d", process->pid, file->fd))
        mark = field(text, "pos:");
    sample->usage->moved += last ? growth(*last, mark) : 0;
    free(map_put(&sample->marks, key, xmemdup(&mark, sizeof mark)));
}

static void take_sample(struct workload *workload, const struct map *table)
{
    struct file_sample sample = {0};

    workload->samples++;
    MAP_EACH (entry, table) {
        const struct procfs_stat *process = entry->value;
        struct process_usage *usage = sample.usage = usage_of(workload, process->pid);

        usage->active_samples += process->runnable || process->uninterruptible;
        if (sleeps(process->pid)) {
            usage->polls = true;
            if (map_get(table, process->parent))
                usage_of(workload, process->parent)->polls = true;
        }
        sample.marks = (struct map){0};
        procfs_each_file(process, sample_file, &sample);
        map_clear(&usage->marks, free);
        usage->marks = sample.marks;
    }
    map_clear(&sample.sockets, free);
}

/* What a polling loop reads and computes is mostly the start of its programs, such as Python's imports. */
static bool is_busy(const struct workload *workload, const struct procfs_stat *process, uint64_t period_ms)
{
    const struct process_usage *usage = map_get(&workload->usage, process->pid),
                               *parent = map_get(&workload->usage, process->parent);
    struct counters now = count(process);
    bool polls = usage->polls || (parent && parent->polls);
    uint64_t read = growth(usage->before.read, now.read), bytes = growth(usage->before.written, now.written);

    if (!polls && read >= BULK_READ_SIZE * growth(usage->before.reads, now.reads))
        bytes += read;
    return growth(usage->before.cpu_ms, now.cpu_ms) * 100 >=
               (polls ? BUSY_POLLER_CPU_PERCENT : BUSY_CPU_PERCENT) * period_ms ||
           (bytes > usage->moved ? bytes : usage->moved) * 1000 >= BUSY_BYTES_PER_SECOND * period_ms ||
           usage->active_samples * 100 >= BUSY_SAMPLES_PERCENT * workload->samples;
}

bool workload_sample(struct workload *workload, const struct map *table, msec_t now, struct idset *busy)
{
    if (!workload->began)
        begin_period(workload, table, now);
    take_sample(workload, table);
    if (now < workload->began + PERIOD_MS)
        return false;
    MAP_EACH (entry, table) {
        struct process_usage *usage = usage_of(workload, (pid_t)entry->id);

        if (is_busy(workload, entry->value, now - workload->began))
            usage->busy_until = now + LONGEST_PAUSE_MS;
        if (now < usage->busy_until)
            idset_add(busy, entry->id);
    }
    begin_period(workload, table, now);
    return true;
}

void workload_clear(struct workload *workload)
{
    map_clear(&workload->usage, usage_free);
    *workload = (struct workload){0};
}
