#include "tree/launch/slurm.h"

#include <stdio.h>
#include <unistd.h>

#include "lib/base/words.h"
#include "lib/wire/msg.h"
#include "tree/launch/remote.h"

#define NODE_FAILURE "srun: error: Node failure on "
#define EXITED "Exited with exit code "

/* srun reads these, and they describe the ranks' step rather than the daemons'. */
static const char *const batch_launch_variables[] = {
    "SLURM_ARBITRARY_NODELIST",
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPU_BIND",
    "SLURM_DIST",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_GPUS",
    "SLURM_GPU_BIND",
    "SLURM_HINT",
    "SLURM_HOSTFILE",
    "SLURM_LABELIO",
    "SLURM_MEM_BIND",
    "SLURM_NPROCS",
    "SLURM_NTASKS",
    "SLURM_STDERRMODE",
    "SLURM_STDOUTMODE",
    "SLURM_TRES_BIND",
    "SLURM_TRES_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SRUN_ERROR",
    "SRUN_OUTPUT",
};

static bool describes_a_step(const char *entry)
{
    for (size_t i = 0; i < COUNT_OF(batch_launch_variables); i++)
        if (starts_with(entry, batch_launch_variables[i]))
            return true;
    return false;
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

void slurm_command(struct strv *argv, struct strv *env, const Boot *boot, const char *options)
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
    for (char **entry = environ; *entry; entry++)
        if (!describes_a_step(*entry))
            strv_add(env, *entry);
}

bool slurm_is_node_failure(const char *line)
{
    return starts_with(line, NODE_FAILURE);
}

char *slurm_read_loss(const char *line, int *code, struct error *how)
{
    char host[256];
    int end = 0;

    *code = -1;
    if (sscanf(line, "srun: error: %255[^: ]: task %*[0-9]: %n", host, &end) == 1 && end) {
        error_set(how, "its daemon ended, and srun says: %s", line + end);
        if (starts_with(line + end, EXITED))
            *code = (int)strtol(line + end + strlen(EXITED), NULL, 10);
        return xstrdup(host);
    }
    if (sscanf(line, NODE_FAILURE "%255s", host) == 1) {
        error_set(how, "Slurm reports that the node has failed");
        return xstrdup(host);
    }
    return NULL;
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
