#include "lib/placement/allocation.h"

#include "lib/base/buf.h"
#include "lib/placement/hostfile.h"
#include "lib/placement/limits.h"
#include "lib/placement/number.h"
#include "lib/placement/ranges.h"
#include "lib/placement/text.h"

/* NULL if it is unset or empty. */
static const char *variable(const struct strv *env, const char *name)
{
    const char *value = env_get(env->items, env->count, name);

    return value && *value ? value : NULL;
}

/* Component `group` of a heterogeneous job, counted from 1, has variables of its own. */
static const char *slurm_variable(const struct strv *env, const char *name, uint32_t group)
{
    char *full = group ? xasprintf("SLURM_%s_HET_GROUP_%u", name, group - 1) : xasprintf("SLURM_%s", name);
    const char *value = variable(env, full);

    free(full);
    return value;
}

static const char *slurm_nodes(const struct strv *env, uint32_t group)
{
    const char *nodes = slurm_variable(env, "JOB_NODELIST", group);

    return nodes ? nodes : slurm_variable(env, "NODELIST", group);
}

/* Reads "4(x2),3". False unless it gives exactly `count` numbers. */
static bool slurm_counts(const char *text, uint32_t *counts, size_t count)
{
    struct strv items = {0};
    struct error ignored;
    size_t filled = 0;
    bool ok = true;

    strv_split(&items, text ? text : "", ",)");
    for (size_t i = 0; ok && i < items.count; i++) {
        char *times = strstr(items.items[i], "(x");
        uint32_t value = 0, repeats = 1;

        if (times)
            *times = '\0';
        ok = number_parse(items.items[i], 0, MAX_RANKS_PER_HOST, &value, &ignored) &&
             (!times || number_parse(times + 2, 1, MAX_HOSTS, &repeats, &ignored)) &&
             filled + repeats <= count;
        while (ok && repeats--)
            counts[filled++] = value;
    }
    strv_clear(&items);
    return ok && filled == count;
}

/* Within a step the tasks are the step's, which may have fewer nodes; the CPUs are always the job's. */
static bool slurm_slots(const struct strv *env, uint32_t group, uint32_t cpus_per_task, uint32_t *slots,
                        size_t count, struct error *err)
{
    const char *tasks = slurm_variable(env, "TASKS_PER_NODE", group);
    const char *cpus = slurm_variable(env, "JOB_CPUS_PER_NODE", group);

    if ((!tasks && !cpus) || slurm_counts(tasks, slots, count))
        return true;
    if (!slurm_counts(cpus, slots, count))
        return error_set(err, "SLURM_%s is '%.80s', which is not a count for each of %zu nodes",
                         tasks ? "TASKS_PER_NODE" : "JOB_CPUS_PER_NODE", tasks ? tasks : cpus, count);
    for (size_t i = 0; cpus_per_task && i < count; i++)
        slots[i] = slots[i] > cpus_per_task ? slots[i] / cpus_per_task : 1;
    return true;
}

static bool expand_nodes(const char *nodes, struct strv *names, struct error *err)
{
    struct strv items = {0};
    bool ok = true;

    ranges_split(nodes, &items);
    for (size_t i = 0; ok && i < items.count; i++)
        ok = ranges_expand(items.items[i], names, err) &&
             (names->count <= MAX_HOSTS || error_set(err, "it is past the limit of %d hosts", MAX_HOSTS));
    strv_clear(&items);
    return ok || error_prefix(err, "SLURM_JOB_NODELIST: ");
}

static bool read_slurm_group(const struct strv *env, uint32_t group, struct allocation *out,
                             struct error *err)
{
    const char *per_task = slurm_variable(env, "CPUS_PER_TASK", group);
    uint32_t cpus = 0;
    struct strv names = {0};

    if (per_task && !number_parse(per_task, 0, MAX_CPU_NUMBER, &cpus, err))
        return error_prefix(err, "SLURM_CPUS_PER_TASK: ");
    out->cpus_per_task = group <= 1 || cpus == out->cpus_per_task ? cpus : 0;
    bool ok = expand_nodes(slurm_nodes(env, group), &names, err);
    uint32_t *slots = xcalloc(names.count, sizeof *slots);

    ok = ok && slurm_slots(env, group, cpus, slots, names.count, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        HostSpec host = {WIRE(host_spec), .name = names.items[i], .slots = slots[i], .het_group = group};

        ok = hostlist_add(&out->hosts, &host, err);
    }
    free(slots);
    strv_clear(&names);
    return ok;
}

static bool in_slurm(const struct strv *env)
{
    return (variable(env, "SLURM_JOB_ID") || variable(env, "SLURM_JOBID") ||
            slurm_variable(env, "JOB_ID", 1)) &&
           (slurm_nodes(env, 0) || slurm_nodes(env, 1));
}

static bool read_slurm(const struct strv *env, struct allocation *out, struct error *err)
{
    if (!slurm_nodes(env, 1))
        return read_slurm_group(env, 0, out, err);
    for (uint32_t group = 1; slurm_nodes(env, group); group++)
        if (!read_slurm_group(env, group, out, err))
            return false;
    return true;
}

static bool in_pbs(const struct strv *env)
{
    return variable(env, "PBS_JOBID") && variable(env, "PBS_NODEFILE");
}

/* A file with a line for each slot. */
static bool read_node_file(const char *path, uint32_t slots_of_a_lone_line, struct hostlist *hosts,
                           struct error *err)
{
    char *binding = NULL;
    bool ok = hostfile_read(path, hosts, &binding, err);

    VEC_EACH (host, &hosts->hosts)
        if (!(*host)->slots)
            (*host)->slots = slots_of_a_lone_line;
    free(binding);
    return ok;
}

static bool read_pbs(const struct strv *env, struct allocation *out, struct error *err)
{
    const char *per_node = variable(env, "PBS_PPN");
    uint32_t slots = 1;

    if (per_node && !number_parse(per_node, 1, MAX_RANKS_PER_HOST, &slots, err))
        return error_prefix(err, "PBS_PPN: ");
    return read_node_file(variable(env, "PBS_NODEFILE"), slots, &out->hosts, err);
}

static bool add_counted(struct hostlist *hosts, char *name, const char *count, struct error *err)
{
    HostSpec host = {WIRE(host_spec), .name = name};

    if (!number_parse(count ? count : "", 0, MAX_RANKS_PER_HOST, &host.slots, err))
        return error_prefix(err, "the slots of %.80s: ", name);
    return host.slots == 0 || hostlist_add(hosts, &host, err);
}

static bool in_lsf(const struct strv *env)
{
    return variable(env, "LSB_JOBID") && (variable(env, "LSB_MCPU_HOSTS") ||
                                          variable(env, "LSB_DJOB_HOSTFILE") || variable(env, "LSB_HOSTS"));
}

static bool read_lsf(const struct strv *env, struct allocation *out, struct error *err)
{
    const char *counted = variable(env, "LSB_MCPU_HOSTS"), *file = variable(env, "LSB_DJOB_HOSTFILE");
    struct strv words = {0};
    bool ok = true;

    if (!counted && file)
        return read_node_file(file, 1, &out->hosts, err);
    strv_split(&words, counted ? counted : variable(env, "LSB_HOSTS"), BLANKS);
    for (size_t i = 0; ok && i < words.count; i += counted ? 2 : 1)
        ok = add_counted(&out->hosts, words.items[i], counted ? words.items[i + 1] : "1", err);
    strv_clear(&words);
    return ok;
}

static bool in_grid_engine(const struct strv *env)
{
    return variable(env, "JOB_ID") && variable(env, "SGE_ROOT") && variable(env, "PE_HOSTFILE");
}

/* HOST SLOTS QUEUE BINDING */
static bool read_grid_engine_line(void *hosts, size_t number, char *line, struct error *err)
{
    struct strv words = {0};

    strv_split(&words, line, BLANKS);
    bool ok = add_counted(hosts, words.items[0], words.items[1], err);

    strv_clear(&words);
    return ok;
}

static bool read_grid_engine(const struct strv *env, struct allocation *out, struct error *err)
{
    return text_read_lines(variable(env, "PE_HOSTFILE"), "host file", read_grid_engine_line, &out->hosts,
                           err);
}

static const struct batch_system {
    const char *name;
    Launcher launcher;
    bool (*detect)(const struct strv *env);
    bool (*read)(const struct strv *env, struct allocation *out, struct error *err);
    const char *id_variables[3]; /* tasks of an array may have the same job id */
} systems[] = {
    {"Slurm",
     LAUNCHER__LAUNCHER_SLURM,
     in_slurm,
     read_slurm,
     {"SLURM_JOB_ID", "SLURM_JOBID", "SLURM_JOB_ID_HET_GROUP_0"}},
    {"PBS", LAUNCHER__LAUNCHER_PBS, in_pbs, read_pbs, {"PBS_JOBID"}},
    {"LSF", LAUNCHER__LAUNCHER_LSF, in_lsf, read_lsf, {"LSB_JOBID", "LSB_JOBINDEX"}},
    {"Grid Engine",
     LAUNCHER__LAUNCHER_GRID_ENGINE,
     in_grid_engine,
     read_grid_engine,
     {"JOB_ID", "SGE_TASK_ID"}},
};

static char *identify(const struct batch_system *system, const struct strv *env)
{
    struct buf id = {0};

    buf_puts(&id, system->name);
    for (size_t i = 0; i < COUNT_OF(system->id_variables) && system->id_variables[i]; i++)
        if (variable(env, system->id_variables[i]))
            buf_printf(&id, " %s", variable(env, system->id_variables[i]));
    return buf_take(&id);
}

bool allocation_read(const struct strv *env, unsigned ignored, struct allocation *allocation,
                     struct error *err)
{
    for (const struct batch_system *system = systems; system < systems + COUNT_OF(systems); system++) {
        if (ignored & 1U << system->launcher || !system->detect(env))
            continue;
        allocation->system = system->name;
        allocation->id = identify(system, env);
        allocation->launcher = system->launcher;
        if (!system->read(env, allocation, err)) {
            error_prefix(err, "in the %s allocation: ", system->name);
            return error_hint(err, "'--rmk user' runs without the allocation");
        }
        VEC_EACH (host, &allocation->hosts.hosts)
            (*host)->max_slots = (*host)->slots;
        return allocation->hosts.hosts.count > 0 ||
               error_set(err, "the %s allocation has no host", system->name);
    }
    return true;
}
