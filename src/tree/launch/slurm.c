#include "tree/launch/slurm.h"

#include <stdio.h>
#include <unistd.h>

#include "lib/base/map.h"
#include "lib/base/words.h"
#include "lib/placement/ranges.h"
#include "lib/wire/msg.h"
#include "tree/launch/remote.h"

#define NODE_FAILURE "srun: error: Node failure on "
#define EXITED "Exited with exit code "

/* The lists hold the beginnings of names. */

/* srun reads these, and they describe the ranks' step rather than the daemons'. */
static const char *const srun_options[] = {
    "SLURM_ARBITRARY_NODELIST",
    "SLURM_CPUS_PER_GPU",
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPU_BIND",
    "SLURM_DIST",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_EXTERNAL_LAUNCHER",
    "SLURM_GPUS",
    "SLURM_GPU_BIND",
    "SLURM_HINT",
    "SLURM_HOSTFILE",
    "SLURM_LABELIO",
    "SLURM_MEM_BIND",
    "SLURM_NPROCS",
    "SLURM_NTASKS",
    "SLURM_OOM_KILL_STEP",
    "SLURM_STDERRMODE",
    "SLURM_STDOUTMODE",
    "SLURM_TRES_BIND",
    "SLURM_TRES_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SRUN_ERROR",
    "SRUN_OUTPUT",
    NULL,
};

/* The step sets these too, but they tell of one daemon to a host, and would mislead a rank, or an srun or a
 * tutti that it runs. The last are from the shell that starts the daemon. */
static const char *const of_the_daemons[] = {
    "SLURM_EXPORT_ENV",
    "SLURM_GTIDS",
    "SLURM_HET_",
    "SLURM_JOBID",
    "SLURM_JOB_CPUS_PER_NODE",
    "SLURM_JOB_ID",
    "SLURM_JOB_NAME",
    "SLURM_JOB_NODELIST",
    "SLURM_JOB_NUM_NODES",
    "SLURM_LOCALID",
    "SLURM_MPI_TYPE",
    "SLURM_NNODES",
    "SLURM_NODEID",
    "SLURM_NODELIST",
    "SLURM_OVERLAP",
    "SLURM_PACK_",
    "SLURM_PROCID",
    "SLURM_SRUN_COMM_",
    "SLURM_STEP_LAUNCHER_PORT",
    "SLURM_STEP_NODELIST",
    "SLURM_STEP_NUM_",
    "SLURM_STEP_TASKS_PER_NODE",
    "SLURM_TASKS_PER_NODE",
    "SLURM_WHOLE",
    "OLDPWD=",
    "PWD=",
    "SHLVL=",
    "_=",
    NULL,
};

static bool is_listed(const char *entry, const char *const *list)
{
    while (*list && !starts_with(entry, *list))
        list++;
    return *list != NULL;
}

static char *node_list(const Boot *boot)
{
    VEC(const char *) names = {0};
    struct strv runs = {0};

    for (size_t i = 0; i < boot->n_assignments; i++)
        VEC_PUSH(&names, boot->assignments[i]->host);
    char *folded = words_hosts(names.items, names.count);
    strv_split(&runs, folded, " ");
    char *list = strv_join(runs.items, runs.count, "");
    strv_clear(&runs);
    free(folded);
    VEC_CLEAR(&names);
    return list;
}

char *slurm_job_id(void)
{
    return getenv("SLURM_JOB_ID") ? getenv("SLURM_JOB_ID") : getenv("SLURM_JOBID");
}

bool slurm_args_name_gpus(const PoolSpec *pool)
{
    for (size_t i = 0; i < pool->n_agent_args; i++)
        if (strstr(pool->agent_args[i], "gpu") || strstr(pool->agent_args[i], "--gres="))
            return true;
    return false;
}

/* Such a step ignores --no-kill, and any request for resources that the user has added. */
bool slurm_wants_external_step(const PoolSpec *pool)
{
    for (size_t i = 0; i < pool->n_agent_args; i++)
        if (is_listed(pool->agent_args[i], (const char *[]){"--mem=", "--mem-per", "--cpus", NULL}))
            return false;
    return !pool->outlives_hosts && !slurm_args_name_gpus(pool);
}

/* What newer versions offer is asked for by variables, which older ones ignore. */
static void set_srun_env(Boot *boot)
{
    while (boot->n_srun_env)
        free(boot->srun_env[--boot->n_srun_env]);
    free(boot->srun_env);
    boot->srun_env = NULL;
    for (char **entry = environ; *entry; entry++)
        if (!is_listed(*entry, srun_options))
            WIRE_APPEND(boot, srun_env, xstrdup(*entry));
    /* Otherwise one rank that runs out of memory may have every daemon killed, with nobody left to say why.
     */
    WIRE_APPEND(boot, srun_env, xstrdup("SLURM_OOM_KILL_STEP=0"));
    if (slurm_wants_external_step(boot->pool))
        WIRE_APPEND(boot, srun_env, xstrdup("SLURM_EXTERNAL_LAUNCHER=1"));
}

void slurm_command(struct strv *argv, Boot *boot, const char *options)
{
    char *hosts = node_list(boot);

    remote_add_agent(argv, METHOD_SLURM, boot->pool);
    if (boot->host->het_group)
        strv_addf(argv, "--het-group=%u", boot->host->het_group - 1);
    strv_addf(argv, "--nodelist=%s", hosts);
    strv_addf(argv, "--nodes=%zu", boot->n_assignments);
    strv_addf(argv, "--ntasks=%zu", boot->n_assignments);
    strv_split(argv, options, " ");
    strv_split(argv,
               "--ntasks-per-node=1 --job-name=tutti --mpi=none --cpu-bind=none --input=all --export=ALL "
               "--overlap --whole --kill-on-bad-exit=0 --no-kill --wait=0",
               " ");
    remote_add_daemon(argv, boot);
    free(hosts);
    set_srun_env(boot);
}

void slurm_step_changes(const Boot *boot, struct strv *changes)
{
    struct map given = {0};

    for (size_t i = 0; i < boot->n_srun_env; i++)
        map_put_name(&given, boot->srun_env[i], &given);
    for (char **entry = environ; boot->n_srun_env && *entry; entry++)
        if (!map_get_name(&given, *entry) && !is_listed(*entry, srun_options) &&
            !is_listed(*entry, of_the_daemons))
            strv_add(changes, *entry);
    map_clear(&given, NULL);
}

void slurm_expand_hosts(const char *list, struct strv *hosts)
{
    struct strv items = {0};
    struct error ignored;

    ranges_split(list, &items);
    for (size_t i = 0; i < items.count; i++)
        ranges_expand(items.items[i], hosts, &ignored);
    strv_clear(&items);
}

bool slurm_is_node_failure(const char *line)
{
    return starts_with(line, NODE_FAILURE);
}

char *slurm_read_loss(const char *line, int *code, struct error *how)
{
    int first = 0, last = 0, end = 0;

    *code = -1;
    sscanf(line, "srun: error: %n%*[^: ]%n: task%*[-s0-9, ]: %n", &first, &last, &end);
    if (end) {
        error_set(how, "its daemon ended, and srun says: %s", line + end);
        if (starts_with(line + end, EXITED))
            *code = (int)strtol(line + end + strlen(EXITED), NULL, 10);
        return xstrndup(line + first, last - first);
    }
    if (!slurm_is_node_failure(line))
        return NULL;
    error_set(how, "Slurm reports that the node has failed");
    return xstrdup(line + strlen(NODE_FAILURE));
}

char *slurm_read_refusal(const char *line, struct error *why)
{
    char host[256];
    int end = 0;

    if (sscanf(line, "srun: error: Task launch for %*s failed on node %255[^: ]: %n", host, &end) != 1 ||
        !end)
        return NULL;
    error_set(why, "srun could not launch its daemon: %s", line + end);
    return xstrdup(host);
}

static const NodeAssignment *find_assignment(const Boot *boot, const char *name)
{
    const NodeAssignment *alike = NULL;

    for (size_t i = 0; i < boot->n_assignments; i++) {
        if (strcmp(boot->assignments[i]->host, name) == 0)
            return boot->assignments[i];
        if (same_host_name(boot->assignments[i]->host, name))
            alike = boot->assignments[i];
    }
    return alike;
}

bool slurm_take_assignment(Boot *boot, struct error *err)
{
    const char *name = getenv("SLURMD_NODENAME");
    const NodeAssignment *assignment = name ? find_assignment(boot, name) : NULL;

    if (!assignment)
        return error_set(err, "Slurm calls this node '%s', which is none of the hosts asked for",
                         name ? name : "");
    boot->node = assignment->node;
    if (boot->host)
        wire_set(&boot->host->name, assignment->host);
    return true;
}
