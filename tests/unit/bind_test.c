#include "command_line.h"

#include "lib/base/buf.h"
#include "lib/placement/advice.h"
#include "lib/placement/bind.h"

static void cores_are_split_evenly_by_default(void **state)
{
    CHECK(check_cpus, {
                          {"tutti map -n 1", "0-31"},
                          {"tutti map -n 2", "0-15 16-31"},
                          {"tutti map -n 3", "0-9 10-19 20-31"},
                          {"tutti map -n 2 --map-by node", "0-15 16-31"},
                          {"tutti map -n 17", "- - - - - - - - - - - - - - - - -"},
                          {"tutti map -n 2 --bind-to none", "- -"},
                          {"mpiexec.hydra -n 2 x", "- -"},
                          {"OMPI_MCA_hwloc_base_binding_policy=none mpirun -n 1 x", "-"},
                          {"OMPI_MCA_hwloc_base_binding_policy=none mpirun -n 1 --bind-to core x", "0-1"},
                      });
}

static void open_mpi_policies_are_followed(void **state)
{
    CHECK(check_cpus,
          {
              {"tutti map -n 3 --map-by socket", "0-15 16-31 0-15"},
              {"tutti map -n 3 --map-by package --rank-by fill", "0-15 0-15 16-31"},
              {"tutti map -n 3 --map-by socket --bind-to core", "0-1 16-17 2-3"},
              {"tutti map -n 3 --map-by socket --rank-by core --bind-to core", "0-1 2-3 16-17"},
              {"tutti map -n 3 --map-by core --bind-to socket", "0-15 0-15 0-15"},
              {"tutti map -n 2 --map-by hwthread", "0 1"},
              {"tutti map -n 2 --cpus-per-rank 3", "0-5 6-11"},
              {"tutti map -n 2 --map-by numa:hwtcpus:pe=3 --bind-to hwthread", "0-2 8-10"},
              {"tutti map -n 2 --map-by slot:PE=2 --bind-to none", "- -"},
              {"tutti map -npersocket 1", "0-15 16-31"},
              {"tutti map -n 3 --map-by slot:PE=6", "!cannot give 3 ranks 6 cores each: the host has 16"},
              {"tutti map -n 3 --map-by slot:PE=6:oversubscribe", "0-11 12-23 0-3,24-31"},
              {"tutti map -n 1 --bind-to l1cache", "!hwloc finds none"},
          });
}

/* Open MPI 4.1.4 and 5.0.11 both gave these maps for TEST_TOPOLOGY. */
static void maps_agree_with_both_open_mpis(void **state)
{
    CHECK(check_cpus,
          {
              {"mpirun -n 4 --bind-to socket x", "0-15 0-15 16-31 16-31"},
              {"mpirun -n 4 --map-by slot --bind-to core x", "0-1 2-3 4-5 6-7"},
              {"mpirun -n 4 --map-by numa:PE=3 --bind-to core x", "0-5 8-13 16-21 24-29"},
              {"mpirun -n 3 --map-by slot:PE=3 --use-hwthread-cpus x", "0-2 3-5 6-8"},
              {"mpirun -n 4 --map-by core --bind-to hwthread --use-hwthread-cpus x", "0 2 4 6"},
              {"mpirun -n 4 --map-by socket --rank-by slot --bind-to core x", "0-1 16-17 2-3 18-19"},
              {"mpirun -n 5 --map-by l3cache --rank-by slot --bind-to core x", "0-1 8-9 16-17 24-25 2-3"},
              {"mpirun -n 3 --map-by l2cache --bind-to core x", "0-1 2-3 4-5"},
              {"mpirun --map-by ppr:2:socket --bind-to core x", "0-1 2-3 16-17 18-19"},
              {"mpirun --map-by ppr:1:numa:PE=2 x", "0-3 8-11 16-19 24-27"},
              {"mpirun --map-by ppr:2:node:PE=3 x", "0-5 6-11"},
              {"mpirun --map-by ppr:3:socket:PE=3 x", "!the socket has 8"},
              {"mpirun -n 2 --map-by numa:PE=5 x", "!the NUMA domain has 4"},
          });
}

static void cpu_lists_confine_ranks(void **state)
{
    CHECK(check_cpus, {
                          {"tutti map -n 2 --cpu-set 2,8", "4-5,16-17 4-5,16-17"},
                          {"tutti map -n 2 --cpu-set 2,8 --bind-to core", "4-5 16-17"},
                          {"tutti map -n 1 --cpu-set 2 --map-by core --bind-to none", "4-5"},
                          {"tutti map -n 3 --cpu-list 8,2-3 --bind-to cpu-list:ordered", "16-17 4-5 6-7"},
                          {"tutti map -n 2 --map-by pe-list=8,2:ordered", "16-17 4-5"},
                          {"tutti map -n 1 --cpu-list 16", "!there is no core 16"},
                      });
}

static void hydra_policies_are_followed(void **state)
{
    CHECK(check_cpus, {
                          {"mpiexec.hydra -n 2 -bind-to core:2 x", "0-3 4-7"},
                          {"mpiexec.hydra -n 3 -bind-to socket x", "0-15 16-31 0-15"},
                          {"mpiexec.hydra -n 3 -bind-to core:2 -map-by socket x", "0-3 16-19 4-7"},
                          {"mpiexec.hydra -n 2 -bind-to numa:2 x", "0-15 16-31"},
                          {"mpiexec.hydra -n 3 -bind-to user:0+2,5 x", "0,2 5 0,2"},
                          {"mpiexec.hydra -n 2 -bind-to rr x", "0 1"},
                          {"mpiexec.hydra -n 1 -bind-to user:32 x", "!may use only 0-31"},
                          {"HYDRA_BINDING=numa mpiexec.hydra -n 2 -membind bind x", "0-7@0 8-15@1"},
                          {"mpiexec.hydra -n 1 -membind interleave:0,2 x", "-@0,2"},
                          {"mpiexec.hydra -n 1 -membind bind:4 x", "!memory node 4"},
                          {"mpiexec.hydra -membind nexttouch x", "!not supported"},
                          {"mpiexec.hydra -bind-to ib0 x", "!not supported"},
                      });
}

/* Two sockets of two cores. GPUs 0 and 1 are on the second socket, and GPU 2 is on the first. */
static void write_gpu_topology(const char *path)
{
    static const char *const buses[] = {"c", "ab"};
    struct buf xml = {0};

    buf_puts(
        &xml,
        "<?xml version=\"1.0\"?>\n<topology version=\"2.0\">\n<object type=\"Machine\" cpuset=\"0xf\" "
        "complete_cpuset=\"0xf\" nodeset=\"0x1\" complete_nodeset=\"0x1\">\n<object type=\"NUMANode\" "
        "os_index=\"0\" cpuset=\"0xf\" complete_cpuset=\"0xf\" nodeset=\"0x1\" complete_nodeset=\"0x1\"/>\n");
#define SETS "cpuset=\"0x%x\" complete_cpuset=\"0x%x\" nodeset=\"0x1\" complete_nodeset=\"0x1\""
    for (unsigned socket = 0; socket < 2; socket++) {
        buf_printf(&xml, "<object type=\"Package\" " SETS ">\n", 3U << 2 * socket, 3U << 2 * socket);
        for (unsigned cpu = 2 * socket; cpu < 2 * socket + 2; cpu++)
            buf_printf(&xml, "<object type=\"PU\" os_index=\"%u\" " SETS "/>\n", cpu, 1U << cpu, 1U << cpu);
        for (const char *bus = buses[socket]; *bus; bus++)
            buf_printf(&xml,
                       "<object type=\"PCIDev\" pci_busid=\"0000:0%c:00.0\" "
                       "pci_type=\"0302 [10de:2330] [10de:16c1] a1\"/>\n",
                       *bus);
        buf_puts(&xml, "</object>\n");
    }
    buf_puts(&xml, "</object>\n</topology>\n");
    write_text(path, buf_text(&xml));
    buf_clear(&xml);
}

static void ranks_get_gpus_and_the_cores_near_them(void **state)
{
    CHECK(check_cpus, {
                          {"CUDA_VISIBLE_DEVICES=4,5,GPU-1f,7 tutti map -n 2 --gpus-per-rank 2",
                           "0-15+4,5 16-31+GPU-1f,7"},
                          {"ROCR_VISIBLE_DEVICES=3 tutti map -n 1 --gpus-per-rank 1", "0-31+3"},
                          {"tutti map -n 1 --gpus-per-rank 1", "!need 1 GPU, but 0 are visible"},
                      });
    write_gpu_topology("gpus.xml");
    unsetenv("HWLOC_SYNTHETIC");
    setenv("HWLOC_XMLFILE", "gpus.xml", 1);
    CHECK(check_cpus, {
                          {"tutti map -n 3 --gpus-per-rank 1", "2+0 3+1 0-1+2"},
                          {"CUDA_VISIBLE_DEVICES=2,0 tutti map -n 2 --gpus-per-rank 1", "0-1+2 2-3+0"},
                          {"tutti map -n 1 --gpus-per-rank 1 --bind-to core", "2+0"},
                          {"tutti map -n 1 --gpus-per-rank 2 --bind-to none", "-+0,1"},
                          {"tutti map -n 3 --bind-to gpu", "2 3 0-1"},
                          {"tutti map -n 3 --bind-to gpu --map-by slot", "2 3 0-1"},
                          {"CUDA_VISIBLE_DEVICES= tutti map -n 1 --gpus-per-rank 1", "!0 are visible"},
                          {"tutti map -n 2 --gpus-per-rank 2", "!need 4 GPUs, but 3 are visible"},
                      });
    unsetenv("HWLOC_XMLFILE");
    setenv("HWLOC_SYNTHETIC", TEST_TOPOLOGY, 1);
}

/* Binds one rank that has `slot` of 4 slots. */
static void expect_in_slot(const char *line, uint32_t slot, bool shared, const char *wanted, bool crowded)
{
    struct command command = line_command(line);
    struct error err = {0};
    hwloc_topology_t topology = topology_load(&err);
    struct bind_request request = {.spec = command.job,
                                   .count = 1,
                                   .ranks = (uint32_t[]){0},
                                   .slots = &slot,
                                   .host_slots = 4,
                                   .shared = shared,
                                   .spawned = !shared};
    struct binding binding = {0};
    bool oversubscribed = !crowded;

    assert_true(bind_ranks(topology, &request, &binding, &oversubscribed, &err));
    char *text = binding_describe(topology, &binding);

    assert_true(starts_with(text, wanted));
    assert_int_equal(oversubscribed, crowded);
    free(text);
    binding_clear(&binding);
    hwloc_topology_destroy(topology);
    command_clear(&command);
}

static void ranks_of_other_worlds_keep_to_their_slots(void **state)
{
    expect_in_slot("tutti --bind-to socket x", 3, true, "CPUs 16-31 ", false);
    expect_in_slot("tutti x", 2, false, "not bound", false);
    expect_in_slot("tutti x", 16, false, "not bound", true);
    expect_in_slot("tutti --map-by core x", 2, false, "CPUs 4-5 ", false);
}

static void jobs_in_a_pool_get_free_cores_and_gpus(void **state)
{
    static const struct example jobs[] = {
        {"tutti x", "CPUs 0-3 [##/##/../../../../../..][../"},
        {"tutti --map-by slot:PE=3 x", "CPUs 4-9 "},
        {"tutti --bind-to core x", "CPUs 10-11 "},
        {"CUDA_VISIBLE_DEVICES=4,5,6 tutti --gpus-per-rank 1 x",
         "CPUs 12-15 [../../../../../../##/##][../../../../../../../..], CUDA_VISIBLE_DEVICES=4"},
        {"CUDA_VISIBLE_DEVICES=4,5,6 tutti --gpus-per-rank 2 x", "CUDA_VISIBLE_DEVICES=5,6"},
        {"CUDA_VISIBLE_DEVICES=4,5,6 tutti --gpus-per-rank 1 x", "other jobs have 3 of the 3"},
        {"tutti --bind-to core:2 x", "CPUs 20-23 "},
    };
    struct binding bindings[COUNT_OF(jobs)] = {0};
    struct error err = {0};
    hwloc_topology_t topology = topology_load(&err);
    struct bind_request request = {.count = 1, .ranks = (uint32_t[]){0}, .host_slots = 8, .shared = true};

    for (uint32_t i = 0; i < COUNT_OF(jobs); i++) {
        struct command command = line_command(jobs[i].line);
        struct strv env = {.items = command.job->env, .count = command.job->n_env};
        bool crowded;

        request.spec = command.job;
        request.env = &env;
        request.slots = &i;
        char *text = bind_ranks(topology, &request, &bindings[i], &crowded, &err)
                         ? binding_describe(topology, &bindings[i])
                         : xstrdup(err.text);

        if (!strstr(text, jobs[i].result))
            fail_msg("%s: %s", jobs[i].line, text);
        VEC_PUSH(&request.others, &bindings[i]);
        free(text);
        command_clear(&command);
    }
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        binding_clear(&bindings[i]);
    VEC_CLEAR(&request.others);
    hwloc_topology_destroy(topology);
}

static void more_threads_than_cpus_are_mentioned(void **state)
{
    static const struct example cases[] = {
        {"OMP_NUM_THREADS=16 tutti x", NULL},
        {"OMP_NUM_THREADS=17 tutti x", "bound to 16 CPUs"},
        {"tutti -x OMP_NUM_THREADS=4 --bind-to core x", "bound to 2 CPUs"},
        {"OMP_NUM_THREADS=99 tutti --bind-to none x", NULL},
    };
    struct error err = {0};
    hwloc_topology_t topology = topology_load(&err);
    HostShape *shape = topology_shape(topology);

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct command command = line_command(cases[i].line);
        char *advice = advise_on_threads(command.job, shape, 2);

        assert_true(cases[i].result ? advice && strstr(advice, cases[i].result) : !advice);
        free(advice);
        command_clear(&command);
    }
    wire_free(shape);
    hwloc_topology_destroy(topology);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cores_are_split_evenly_by_default),
        cmocka_unit_test(open_mpi_policies_are_followed),
        cmocka_unit_test(maps_agree_with_both_open_mpis),
        cmocka_unit_test(cpu_lists_confine_ranks),
        cmocka_unit_test(hydra_policies_are_followed),
        cmocka_unit_test(ranks_get_gpus_and_the_cores_near_them),
        cmocka_unit_test(ranks_of_other_worlds_keep_to_their_slots),
        cmocka_unit_test(jobs_in_a_pool_get_free_cores_and_gpus),
        cmocka_unit_test(more_threads_than_cpus_are_mentioned),
    };

    return cmocka_run_group_tests(tests, enter_scratch_dir, leave_scratch_dir);
}
