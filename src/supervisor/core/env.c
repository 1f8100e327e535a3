/* The variables that tell a rank who it is. */
#include "supervisor/core/env.h"

#include "lib/base/buf.h"
#include "lib/wire/layout.h"
#include "supervisor/core/host_order.h"

enum {
    /* A list that grows with the job is left out past this size. exec refuses a variable of 128 KB. */
    MAX_LIST = 32768,
    JAX_PORT_SHIFT = 12,
};

static bool is_set(const struct strv *env, const char *name)
{
    return env_get(env->items, env->count, name) != NULL;
}

static bool under_slurm(const struct strv *env)
{
    return is_set(env, "SLURM_JOB_ID") || is_set(env, "SLURM_JOBID");
}

static void put_list(struct strv *env, const char *name, const char *list)
{
    if (strlen(list) < MAX_LIST)
        env_putf(env, "%s=%s", name, list);
    else
        env_put(env, name);
}

static void put_numbers(struct strv *env, const char *name, const uint32_t *numbers, size_t count,
                        const char *separator)
{
    struct buf list = {0};

    for (size_t i = 0; i < count; i++)
        buf_printf(&list, "%s%u", i ? separator : "", numbers[i]);
    put_list(env, name, buf_text(&list));
    buf_clear(&list);
}

/* How the others reach rank 0. No name server knows an emulated host, nor many a container. */
static const char *master_address(const struct env_host *host, const struct env_world *here)
{
    return host->temp_dir || here->count == here->start->world->size ? "localhost" : here->start->master_host;
}

/* Under Open MPI 4 this leads to mpirun. JAX takes the host for rank 0's, and
 * makes a port of the bits of the job's number above the twelfth. */
static void put_mpirun_uri(const struct env_host *host, const struct env_world *here, struct strv *env)
{
    const char *master = master_address(host, here);
    uint32_t port = here->start->master_port;
    bool ipv6 = strchr(master, ':');

    env_putf(env, "OMPI_MCA_orte_hnp_uri=%u.0;%s%s%s:%u", port << JAX_PORT_SHIFT,
             ipv6 ? "tcp6://[" : "tcp://", master, ipv6 ? "]" : "", port);
    /* Open MPI 4 itself would refuse to spawn or connect if it saw that. It looks for this longer name first.
     */
    env_put(env, "OMPI_MCA_orte_orte_hnp_uri=");
}

void env_for_open_mpi(const struct env_host *host, const struct env_world *here, size_t index,
                      const char *directory, struct strv *env)
{
    const World *world = here->start->world;
    const App *app = here->start->spec->apps[layout_app_of(world, here->ranks[index])];
    char *arguments = strv_join(app->argv + 1, app->n_argv - 1, " ");
    uint32_t *firsts = xcalloc(world->n_app_sizes, sizeof *firsts);

    for (size_t i = 1; i < world->n_app_sizes; i++)
        firsts[i] = firsts[i - 1] + world->app_sizes[i - 1];
    env_putf(env, "OMPI_COMM_WORLD_RANK=%u", here->ranks[index]);
    env_putf(env, "OMPI_COMM_WORLD_LOCAL_RANK=%zu", index);
    env_putf(env, "OMPI_COMM_WORLD_NODE_RANK=%u", here->slots[index]);
    env_putf(env, "OMPI_COMM_WORLD_SIZE=%u", world->size);
    env_putf(env, "OMPI_COMM_WORLD_LOCAL_SIZE=%zu", here->count);
    env_putf(env, "OMPI_UNIVERSE_SIZE=%u", world->universe_size);
    env_putf(env, "OMPI_NUM_APP_CTX=%zu", world->n_app_sizes);
    env_putf(env, "OMPI_FILE_LOCATION=%s", here->dir);
    env_putf(env, "OMPI_MCA_orte_ess_num_procs=%u", world->size);
    env_putf(env, "OMPI_MCA_num_procs=%u", world->size);
    put_mpirun_uri(host, here, env);
    put_numbers(env, "OMPI_APP_CTX_NUM_PROCS", world->app_sizes, world->n_app_sizes, " ");
    put_numbers(env, "OMPI_FIRST_RANKS", firsts, world->n_app_sizes, " ");
    env_putf(env, "OMPI_COMMAND=%s", basename(app->argv[0]));
    env_putf(env, "OMPI_MCA_initial_wdir=%s", directory);
    put_list(env, "OMPI_ARGV", arguments);
    free(arguments);
    free(firsts);
}

static void put_torch(const struct env_host *host, const struct env_world *here, uint32_t index, size_t hosts,
                      struct strv *env)
{
    const Start *start = here->start;

    env_putf(env, "WORLD_SIZE=%u", start->world->size);
    env_put(env, "ROLE_NAME=default");
    env_putf(env, "ROLE_WORLD_SIZE=%u", start->world->size);
    env_putf(env, "LOCAL_WORLD_SIZE=%zu", here->count);
    env_putf(env, "GROUP_RANK=%u", index);
    env_putf(env, "GROUP_WORLD_SIZE=%zu", hosts);
    env_putf(env, "TORCHELASTIC_RUN_ID=%s", start->job_id);
    env_putf(env, "TORCHELASTIC_RESTART_COUNT=%u", start->restart_count);
    env_putf(env, "TORCHELASTIC_MAX_RESTARTS=%u",
             start->spec->restarts_for_hosts_only ? 0 : start->spec->restarts);
    env_put(env, "TORCHELASTIC_USE_AGENT_STORE=False"); /* rank 0 serves the store */
    if (!is_set(env, "TORCH_NCCL_ASYNC_ERROR_HANDLING"))
        env_put(env, "TORCH_NCCL_ASYNC_ERROR_HANDLING=1");
    if (!is_set(env, "MASTER_ADDR") || start->master_moved)
        env_putf(env, "MASTER_ADDR=%s", master_address(host, here));
    if (!is_set(env, "MASTER_PORT"))
        env_putf(env, "MASTER_PORT=%u", start->master_port);
}

/* In Slurm's form: "4(x2),3". */
static void put_tasks_per_node(const uint32_t *counts, struct strv *env)
{
    struct buf list = {0};
    uint32_t most = 0;

    for (size_t i = 0; counts[i]; i++)
        most = counts[i] > most ? counts[i] : most;
    /* PyTorch Lightning insists on it for more than one rank. It would only hinder a lone rank's srun. */
    if (most > 1 || counts[1] || is_set(env, "SLURM_NTASKS_PER_NODE"))
        env_putf(env, "SLURM_NTASKS_PER_NODE=%u", most);
    for (size_t i = 0, run; counts[i]; i += run) {
        for (run = 1; counts[i + run] == counts[i];)
            run++;
        buf_printf(&list, "%s%u", i ? "," : "", counts[i]);
        if (run > 1)
            buf_printf(&list, "(x%zu)", run);
    }
    put_list(env, "SLURM_STEP_TASKS_PER_NODE", buf_text(&list));
    buf_clear(&list);
}

/* The variables of the allocation stay, for a tutti or an srun that a rank starts. */
static void put_slurm(const struct env_world *here, const struct host_order *hosts, struct strv *env)
{
    const World *world = here->start->world;

    env_putf(env, "SLURM_NTASKS=%u", world->size);
    env_putf(env, "SLURM_NPROCS=%u", world->size);
    env_putf(env, "SLURM_STEP_NUM_TASKS=%u", world->size);
    env_putf(env, "SLURM_STEP_NUM_NODES=%u", hosts->count);
    env_putf(env, "SLURM_NNODES=%u", hosts->count);
    env_putf(env, "SLURM_NODEID=%u", hosts->own);
    put_list(env, "SLURM_STEP_NODELIST", hosts->names);
    /* PyTorch Lightning takes the first host of this list for rank 0's. tutti and srun read the allocation
     * from SLURM_JOB_NODELIST. */
    if (strlen(hosts->names) < MAX_LIST && is_set(env, "SLURM_JOB_NODELIST"))
        env_putf(env, "SLURM_NODELIST=%s", hosts->names);
    put_numbers(env, "SLURM_GTIDS", here->ranks, here->count, ",");
    put_tasks_per_node(hosts->ranks, env);
}

void env_for_world(const struct env_host *host, const struct env_world *world, struct strv *env)
{
    const Start *start = world->start;

    env_inherit(host, start->spec, env);
    env_putf(env, "TUTTI_JOB=%s", start->job_id);
    env_putf(env, "TUTTI_HOST=%s", host->name);
    env_putf(env, "TUTTI_SIZE=%u", start->world->size);
    env_putf(env, "TUTTI_LOCAL_SIZE=%zu", world->count);
    env_putf(env, "TUTTI_RESTART_COUNT=%u", start->restart_count);
    if (world->preloaded)
        env_putf(env, "TUTTI_PRELOAD_DIR=%s", world->preloaded);
    if (!start->spec->torch_env && !under_slurm(env))
        return;
    struct host_order hosts = host_order_of(start->world, host->node);
    if (start->spec->torch_env)
        put_torch(host, world, hosts.own, hosts.count, env);
    if (under_slurm(env))
        put_slurm(world, &hosts, env);
    host_order_clear(&hosts);
}

static void put_threads(const struct env_world *world, size_t index, struct strv *env)
{
    const Start *start = world->start;

    if (is_set(env, "OMP_NUM_THREADS"))
        return;
    if (start->spec->as_torchrun && world->count > 1)
        env_put(env, "OMP_NUM_THREADS=1");
    else if (!start->spec->as_torchrun && start->allotment)
        env_putf(env, "OMP_NUM_THREADS=%u", start->allotment->ranks[index]->cores);
}

void env_for_rank(const struct env_world *world, size_t index, struct strv *env)
{
    const JobSpec *spec = world->start->spec;
    uint32_t rank = world->ranks[index];

    env_putf(env, "TUTTI_RANK=%u", rank);
    env_putf(env, "TUTTI_LOCAL_RANK=%zu", index);
    if (spec->torch_env) {
        env_putf(env, "RANK=%u", rank);
        env_putf(env, "ROLE_RANK=%u", rank);
        env_putf(env, "LOCAL_RANK=%zu", index);
        put_threads(world, index, env);
    }
    if (under_slurm(env)) {
        env_putf(env, "SLURM_PROCID=%u", rank);
        env_putf(env, "SLURM_LOCALID=%zu", index);
    }
}
