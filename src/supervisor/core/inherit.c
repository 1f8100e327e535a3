/* Which variables ranks take from the launcher, and which from their own host. */
#include <string.h>

#include "supervisor/core/env.h"
#include "supervisor/core/host_env.h"

/* Each list holds names, or with a final '*' their beginnings. A beginning must cover nothing that users set
 * for their programs: NVIDIA_* would take NVIDIA_TF32_OVERRIDE, which changes results, from remote ranks. */

static const char *const of_the_host[] = {
    "HOSTNAME",
    "DISPLAY",
    "XAUTHORITY",
    "SSH_AGENT_PID",
    "SSH_AUTH_SOCK",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "SSH_ORIGINAL_COMMAND",
    "SSH_TTY",
    "SSH_TUNNEL",
    "SSH_USER_AUTH",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_*",
    "DBUS_SESSION_BUS_*",
    "DBUS_STARTER_*",
    "DBUS_SYSTEM_BUS_ADDRESS",
    "KRB5CCNAME",
    "NVIDIA_VISIBLE_DEVICES",
    "NVIDIA_DRIVER_CAPABILITIES",
    "NVIDIA_REQUIRE_*",
    NULL,
};

static const char *const of_the_batch_host[] = {
    "TMPDIR",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
    "SLURMD_*",
    "SLURM_CPUS_ON_NODE",
    "SLURM_GPUS_ON_NODE",
    "SLURM_STEP_GPUS",
    "SLURM_STEP_ID",
    "SLURM_STEPID",
    "SLURM_TOPOLOGY_*",
    "PBS_NODENUM",
    "PBS_VNODENUM",
    "PBS_TASKNUM",
    NULL,
};

static const char *const of_any_outer_job[] = {
    "PMI_*",
    "PMI2_*",
    "PMIX_*",
    "OMPI_COMM_WORLD_*",
    "MPI_LOCALNRANKS",
    "MPI_LOCALRANKID",
    "HYDI_CONTROL_FD",
    "SLURM_PMIX*",
    "SLURM_TASK_PID",
    "TUTTI_PRELOAD_DIR",
    "TUTTI_HEARTBEAT", /* a file on one host */
    NULL,
};

/* The exceptions to that list. */
static const char *const pmi_settings[] = {
    "PMIX_MCA_*", "PMIX_INSTALL_PREFIX", "PMIX_PREFIX", "PMIX_DEBUG", "PMI_DEBUG", "PMI2_DEBUG", NULL,
};

/* Users may set these too, so they go only where a launcher has been at work. */
static const char *const of_an_outer_launcher[] = {
    "OMPI_UNIVERSE_SIZE",
    "OMPI_NUM_APP_CTX",
    "OMPI_FIRST_RANKS",
    "OMPI_APP_CTX_NUM_PROCS",
    "OMPI_COMMAND",
    "OMPI_ARGV",
    "OMPI_FILE_LOCATION",
    "OMPI_WORLD_*",
    "OMPI_MCA_orte_*",
    "OMPI_MCA_ess*",
    "OMPI_MCA_pmix",
    "OMPI_MCA_schizo",
    "OMPI_MCA_initial_wdir",
    "OMPI_MCA_num_procs",
    "PRTE_LAUNCHED",
    "MPIR_CVAR_CH3_INTERFACE_HOSTNAME",
    NULL,
};

static const char *const of_an_outer_torch_job[] = {
    "RANK",      "WORLD_SIZE", "LOCAL_RANK",      "LOCAL_WORLD_SIZE", "GROUP_RANK",  "GROUP_WORLD_SIZE",
    "ROLE_NAME", "ROLE_RANK",  "ROLE_WORLD_SIZE", "MASTER_ADDR",      "MASTER_PORT", "TORCHELASTIC_*",
    NULL,
};

static bool is_listed(const char *entry, const char *const *list)
{
    for (; *list; list++) {
        if (entry[0] != (*list)[0])
            continue;
        size_t length = strcspn(*list, "*");
        if (strncmp(entry, *list, length) == 0 && ((*list)[length] == '*' || entry[length] == '='))
            return true;
    }
    return false;
}

static bool is_of_an_outer_job(const char *entry)
{
    return is_listed(entry, of_any_outer_job) && !is_listed(entry, pmi_settings);
}

static bool is_host_specific(const struct env_host *host, const char *entry)
{
    return !host->forked &&
           (is_listed(entry, of_the_host) || (host->in_allocation && is_listed(entry, of_the_batch_host)));
}

/* An outer job's directory exists on one host only. On any other, somebody else could put code there. */
static void drop_outer_python_dir(struct strv *env)
{
    const char *path = env_get(env->items, env->count, "PYTHONPATH");
    struct strv kept = {0};

    if (!path || !strstr(path, ENV_PYTHON_DIR))
        return;
    strv_split(&kept, path, ":");
    for (size_t i = kept.count; i--;)
        if (ends_with(kept.items[i], ENV_PYTHON_DIR))
            strv_remove(&kept, i);
    char *rest = strv_join(kept.items, kept.count, ":");
    env_putf(env, "PYTHONPATH%s%s", kept.count ? "=" : "", rest);
    free(rest);
    strv_clear(&kept);
}

void env_inherit(const struct env_host *host, const JobSpec *spec, struct strv *env)
{
    const char *outer_job = env_get(spec->env, spec->n_env, "TUTTI_JOB");
    const char *outer_run = env_get(spec->env, spec->n_env, "TORCHELASTIC_RUN_ID");
    bool in_torch_job = outer_job && outer_run && strcmp(outer_job, outer_run) == 0;
    bool in_job = outer_job || env_get(spec->env, spec->n_env, "PMIX_NAMESPACE") ||
                  env_get(spec->env, spec->n_env, "PMI_RANK");

    for (size_t i = 0; i < spec->n_env; i++) {
        const char *entry = spec->env[i];
        bool outer = is_of_an_outer_job(entry) || (in_job && is_listed(entry, of_an_outer_launcher)) ||
                     (in_torch_job && is_listed(entry, of_an_outer_torch_job));

        if (!outer && !is_host_specific(host, entry))
            strv_add(env, entry);
    }
    for (size_t i = 0; i < host->own->count; i++)
        if (is_host_specific(host, host->own->items[i]))
            strv_add(env, host->own->items[i]);
    for (size_t i = 0; i < host->of_step.count; i++)
        if (!is_of_an_outer_job(host->of_step.items[i]))
            env_put(env, host->of_step.items[i]);
    host_env_for_job(host, spec, env);
    if (host->temp_dir) {
        env_putf(env, "TMPDIR=%s", host->temp_dir);
        env_putf(env, "HOSTNAME=%s", host->name);
    }
    for (size_t i = 0; i < spec->n_env_set; i++)
        env_put(env, spec->env_set[i]);
    host_env_extend(host, spec->host_env, env);
    drop_outer_python_dir(env);
}
