#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/wire/layout.h"
#include "supervisor/core/env.h"

/* Rank 3 of 5, the second on the second of three hosts. */
struct bench {
    struct env_host host;
    JobSpec spec;
    struct strv launcher, own, asked, env;
};

static int setup(void **state)
{
    struct bench *bench = xcalloc(1, sizeof *bench);

    bench->host = (struct env_host){.name = "n4", .node = 4, .own = &bench->own};
    bench->spec = (JobSpec)JOB_SPEC__INIT;
    *state = bench;
    return 0;
}

static int teardown(void **state)
{
    struct bench *bench = *state;

    strv_clear(&bench->launcher);
    strv_clear(&bench->own);
    strv_clear(&bench->asked);
    strv_clear(&bench->env);
    free(bench);
    return 0;
}

static void build(struct bench *bench, const char *launcher, const char *own, const char *asked)
{
    World world = {WIRE(world),         .size = 5,    .n_app_sizes = 1, .app_sizes = (uint32_t[]){5},
                   .hosts = "n1,n4,n5", .aliases = ""};
    Start start = {WIRE(start),    .world = &world,     .spec = &bench->spec,
                   .job_id = "j7", .master_host = "n1", .master_port = 29500};
    struct env_world here = {&start, 2, (uint32_t[]){2, 3}, (uint32_t[]){0, 6}, "/tmp/job", NULL};

    layout_encode(&world, (const uint32_t[]){1, 1, 4, 4, 5});
    strv_split(&bench->launcher, launcher, " ");
    strv_split(&bench->own, own, " ");
    strv_split(&bench->asked, asked, " ");
    bench->spec.apps = (App *[]){&(App){WIRE(app), .n_argv = 2, .argv = (char *[]){"bin/solver", "-v"}}};
    bench->spec.env = bench->launcher.items;
    bench->spec.n_env = bench->launcher.count;
    bench->spec.env_set = bench->asked.items;
    bench->spec.n_env_set = bench->asked.count;
    env_for_world(&bench->host, &here, &bench->env);
    env_for_rank(&here, 1, &bench->env);
    if (!bench->spec.omit_ompi_env)
        env_for_open_mpi(&bench->host, &here, 1, "/work", &bench->env);
    free(world.layout);
}

/* NAME=VALUE must be set, and a bare NAME must not. */
static void expect(const struct bench *bench, const char *entries)
{
    struct strv wanted = {0};

    strv_split(&wanted, entries, " ");
    for (size_t i = 0; i < wanted.count; i++) {
        char *name = xstrndup(wanted.items[i], strcspn(wanted.items[i], "="));
        const char *value = env_get(bench->env.items, bench->env.count, name);
        char *got = xasprintf("%s%s%s", name, value ? "=" : "", value ? value : "");

        assert_string_equal(got, wanted.items[i]);
        free(got);
        free(name);
    }
    strv_clear(&wanted);
}

static void a_rank_learns_its_place(void **state)
{
    build(*state, "", "", "");
    expect(*state,
           "OMPI_COMMAND=solver OMPI_ARGV=-v TUTTI_RANK=3 TUTTI_SIZE=5 TUTTI_LOCAL_RANK=1 TUTTI_LOCAL_SIZE=2 "
           "TUTTI_JOB=j7 TUTTI_HOST=n4 "
           "TUTTI_RESTART_COUNT=0 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_NODE_RANK=6 RANK SLURM_PROCID");
}

static void a_remote_host_keeps_its_own_unless_asked(void **state)
{
    build(*state,
          "A=1 DISPLAY=:0 SSH_TTY=x HOSTNAME=head NVIDIA_VISIBLE_DEVICES= TMPDIR=/a CUDA_VISIBLE_DEVICES=1",
          "B=2 HOSTNAME=n4 NVIDIA_VISIBLE_DEVICES=all KRB5CCNAME=own TMPDIR=/b", "KRB5CCNAME=asked");
    expect(*state, "A=1 B DISPLAY SSH_TTY HOSTNAME=n4 NVIDIA_VISIBLE_DEVICES=all KRB5CCNAME=asked TMPDIR=/a "
                   "CUDA_VISIBLE_DEVICES=1");
}

static void slurm_describes_the_rank_and_still_the_allocation(void **state)
{
    struct bench *bench = *state;

    bench->host.in_allocation = true;
    build(
        bench,
        "SLURM_JOB_ID=9 SLURM_TASKS_PER_NODE=8(x5) SLURM_LOCALID=0 SLURMD_NODENAME=n1 CUDA_VISIBLE_DEVICES=1",
        "SLURM_TASKS_PER_NODE=1(x5) SLURM_CPU_BIND=none SLURMD_NODENAME=n4 CUDA_VISIBLE_DEVICES=2,3", "");
    expect(bench,
           "SLURM_PROCID=3 SLURM_LOCALID=1 SLURM_NODEID=1 SLURM_NTASKS=5 SLURM_GTIDS=2,3 "
           "SLURM_STEP_TASKS_PER_NODE=2(x2),1 SLURM_TASKS_PER_NODE=8(x5) SLURM_CPU_BIND SLURMD_NODENAME=n4 "
           "CUDA_VISIBLE_DEVICES=2,3");
}

static void an_outer_job_leaves_only_the_users_settings(void **state)
{
    struct bench *bench = *state;

    bench->spec.omit_ompi_env = true;
    build(bench,
          "PMI_FD=5 PMIX_NAMESPACE=x PMIX_MCA_gds=hash OMPI_COMM_WORLD_SIZE=9 OMPI_MCA_ess=pmi "
          "OMPI_MCA_pml=ob1 "
          "OMPI_MCA_pmix=/x TUTTI_JOB=j1 TORCHELASTIC_RUN_ID=j1 MASTER_PORT=1 PMIN=1",
          "", "");
    expect(bench,
           "PMI_FD PMIX_NAMESPACE PMIX_MCA_gds=hash OMPI_COMM_WORLD_SIZE OMPI_MCA_ess OMPI_MCA_pml=ob1 "
           "OMPI_MCA_pmix TUTTI_JOB=j7 MASTER_PORT PMIN=1");
}

static void without_an_outer_job_such_settings_are_the_users(void **state)
{
    build(*state, "OMPI_MCA_pmix=/x", "", "");
    expect(*state, "OMPI_MCA_pmix=/x");
}

static void torch_gets_its_set_but_keeps_the_users_master(void **state)
{
    struct bench *bench = *state;

    bench->spec.torch_env = true;
    build(bench, "MASTER_ADDR=10.0.0.1", "", "");
    expect(bench, "RANK=3 WORLD_SIZE=5 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 GROUP_RANK=1 MASTER_ADDR=10.0.0.1 "
                  "MASTER_PORT=29500");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_rank_learns_its_place),
        TEST(a_remote_host_keeps_its_own_unless_asked),
        TEST(slurm_describes_the_rank_and_still_the_allocation),
        TEST(an_outer_job_leaves_only_the_users_settings),
        TEST(without_an_outer_job_such_settings_are_the_users),
        TEST(torch_gets_its_set_but_keeps_the_users_master),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
