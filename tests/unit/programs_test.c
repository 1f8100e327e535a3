/* Jobs of several programs: what each option holds for, app files, and srun's spellings. */
#include "command_line.h"

#include "cli/options/option.h"
#include "lib/base/buf.h"
#include "lib/placement/advice.h"
#include "lib/placement/bind.h"
#include "lib/placement/spawn_spec.h"

static void each_program_has_its_own_count_per_host(void **state)
{
    CHECK(check_hosts, {
                           {"mpirun -H a:4,b:4 -N 3 x : -N 1 y", "a a a b b b a b"},
                           {"mpirun -H a:4,b:4 -N 2 x : -N 2 y", "a a b b a a b b"},
                           {"tutti -H a,b --map-by ppr:1:socket x : --ppn 1 y", "a a b b a b"},
                           {"tutti -H a,b -N 3 x : --map-by ppr:1:node y", "a a a b b b a b"},
                           {"tutti -H a,b -N 2 -n 2 x : -N 2 -n 2 y", "a a b b"},
                           {"tutti -H a,b -N 1 x : -N 1 -n 3 y", "!slots for only 4"},
                           {"tutti -H a:4,b:4 -n 2 x : -n 2 --map-by node y", "a a a b"},
                           {"tutti -H a:4,b:4 -n 6 x : -N 1 y", "a a a b b b a b"},
                           {"tutti -H a:3,b:3 x : -N 1 y", "a a b b a b"},
                           {"tutti -H a,b x : -N 1 --cpus-per-rank 14 y", "a a b b a b"},
                           {"tutti -H a,b -n 1 --cpus-per-rank 14 x : -n 2 --cpus-per-rank 4 y", "a b b"},
                           {"mpiexec.hydra -hosts a,b -ppn 1 x : -ppn 2 y", "a b a a b b"},
                           {"mpiexec.hydra -hosts a,b -n 1 x : -n 1 --cpus-per-rank 2 y", "a b"},
                       });
}

static void a_count_before_the_first_program_is_shared_while_it_suffices(void **state)
{
    CHECK(check_hosts,
          {
              {"mpirun -H a,b -N 2 -n 1 x : -n 3 y", "a a b b"},
              {"mpirun -H a,b -N 2 -n 1 x : -n 3 --cpus-per-rank 2 y", "a a b b"},
              {"mpirun -H a,b -N 2 -n 1 x : --cpus-per-rank 2 y", "a a b b"},
              {"tutti -H a,b --ppn 2 x : --cpus-per-rank 2 y", "a a b b"},
              {"mpirun -H a,b -N 2 x : -N 1 y : -n 1 z", "a a b b a b a"},
              {"mpirun -H a,b -N 1 -n 2 x : -n 2 y", "a b a b"},
              {"mpiexec.hydra -hosts a,b -ppn 2 -n 1 x : -n 2 -bind-to core y : -n 1 z", "a a b b"},
              {"mpiexec.hydra -hosts a,b -ppn 2 -n 1 x : -n 2 --cpus-per-rank 2 y : -n 1 z", "a a b b"},
          });
}

static void each_program_has_its_own_cores(void **state)
{
    write_text("bound", "a binding=core\n");
    CHECK(check_cpus, {{"mpiexec.hydra -H a -n 1 x : -f bound -n 1 y", "- 0-1"}});
    CHECK(
        check_cpus,
        {
            {"tutti -n 2 --cpus-per-rank 1 x : -n 2 --cpus-per-rank 4 y", "0-1 2-3 4-11 12-19"},
            {"tutti -n 2 --cpus-per-rank 2 x : -n 1 y", "0-3 4-7 8-11"},
            {"tutti -n 2 x : -n 1 --cpus-per-rank 4 y", "8-19 20-31 0-7"},
            {"tutti -n 2 x : -n 2 --bind-to none y", "0-7 8-15 - -"},
            {"tutti -n 2 x : -n 2 --bind-to socket y", "0-15 16-31 0-15 16-31"},
            {"tutti -n 1 --bind-to core x : -n 1 --bind-to none y : -n 1 z", "0-1 - 2-3"},
            {"tutti -n 1 --bind-to hwthread x : -n 1 --bind-to core y", "0 2-3"},
            {"tutti -n 1 --cpus-per-rank 4 x : -n 1 --bind-to core:2 y", "0-7 8-11"},
            {"tutti -n 1 --map-by slot:PE=4 x : -n 1 --map-by core y", "0-7 8-9"},
            {"tutti -n 1 --bind-to core x : --map-by ppr:1:socket:PE=2 y", "4-5 0-3 16-19"},
            {"tutti -n 1 x : -n 1 --cpu-list 0-3 y", "8-31 0-7"},
            {"tutti -n 1 --bind-to user:1,3 x : -n 1 --membind bind y", "1 3@0"},
            {"tutti -n 15 x : -n 1 --cpus-per-rank 2 y", "- - - - - - - - - - - - - - - 0-3"},
            {"tutti -n 1 --cpus-per-rank 14 x : -n 1 --cpus-per-rank 4 y", "!other programs leave 2"},
            {"tutti -n 1 --cpus-per-rank 14 x : -n 1 --map-by :PE=4:oversubscribe y", "0-27 0-3,28-31"},
            {"mpiexec.hydra -n 1 x : -n 1 -bind-to core y : -n 1 --cpus-per-rank 2 z", "- 0-1 2-5"},
            {"CUDA_VISIBLE_DEVICES=4,5,6 tutti -n 2 x : -n 1 --gpus-per-rank 1 y : -n 1 --gpus-per-rank 2 z",
             "16-23 24-31 0-7+4 8-15+5,6"},
            {"CUDA_VISIBLE_DEVICES=4,5 tutti -n 1 --gpus-per-rank 1 x : -n 1 --gpus-per-rank 2 y",
             "!need 3 GPUs, but 2"},
        });
}

static void intels_variables_may_be_a_programs_own(void **state)
{
    CHECK(check_cpus,
          {
              {"mpiexec.hydra -n 1 -env I_MPI_PIN_PROCESSOR_LIST 5 x", "5"},
              {"I_MPI_PIN_DOMAIN=omp mpiexec.hydra -n 2 -env OMP_NUM_THREADS 4 x", "0-3 4-7"},
              {"I_MPI_PIN_DOMAIN=omp OMP_NUM_THREADS=2 mpiexec.hydra -n 1 x : -n 2 -env OMP_NUM_THREADS 4 y",
               "0-1 2-5 6-9"},
              {"mpiexec.hydra -n 1 -env I_MPI_PIN_DOMAIN core x : -n 1 y", "0-1 -"},
              {"I_MPI_PIN_DOMAIN=core mpiexec.hydra -n 1 x : -n 1 -env I_MPI_PIN off y", "0-1 -"},
              {"mpiexec.hydra -bind-to core -n 1 -env I_MPI_PIN_DOMAIN socket x", "0-1"},
              {"mpiexec.hydra -n 1 x : -n 1 -bind-to core -env I_MPI_PIN_DOMAIN socket y", "- 0-1"},
              {"I_MPI_PIN_DOMAIN=core mpiexec.hydra -n 1 x : -n 1 -bind-to none y", "0-1 -"},
              {"I_MPI_PIN_DOMAIN=2 mpiexec.hydra -n 1 x : -n 1 --cpus-per-rank 2 y", "0-1 2-5"},
              {"I_MPI_PIN_PROCESSOR_LIST=0 mpiexec.hydra -n 1 x : -n 1 --cpus-per-rank 2 y", "0 2-5"},
              {"mpiexec.hydra -n 1 -binding domain=core x : -n 1 -binding domain=4 y", "0-1 2-5"},
              {"mpiexec.hydra -n 1 x : -n 1 -binding core y", "- 0-1"},
              {"mpiexec.hydra -n 1 -bind-to none x : -n 1 -binding domain=core y", "- 0-1"},
              {"mpiexec.hydra -n 1 -cpu-bind 2 x : -n 1 -cpu-bind 4 y", "0-1 2-5"},
          });
}

/* Each answer is what Intel MPI 2021.17 does, on hosts of 16 cores. */
static void to_intel_a_host_without_a_count_takes_a_rank_for_each_core(void **state)
{
    write_text("bare", "a\nb\n");
    CHECK(check_hosts,
          {
              {"I_MPI_ROOT=/i mpiexec.hydra -hosts a,b -n 17 x", "a a a a a a a a a a a a a a a a b"},
              {"I_MPI_ROOT=/i mpiexec.hydra -hosts a x", "a a a a a a a a a a a a a a a a"},
              {"I_MPI_ROOT=/i mpiexec.hydra -f bare -n 1 x : -n 2 y", "a a a"},
              {"I_MPI_ROOT=/i mpiexec.hydra -machinefile bare -n 3 x", "a b a"},
              {"I_MPI_ROOT=/i mpiexec.hydra -f bare -ppn 1 -n 3 x", "a b a"},
              {"I_MPI_ROOT=/i mpiexec.hydra -f bare -rr -n 3 x", "a b a"},
          });
}

static void what_holds_for_the_job_cannot_have_two_values(void **state)
{
    CHECK(check_hosts,
          {
              {"tutti -H a -n 1 --timeout 5 x : -n 1 --timeout 5 y", "a a"},
              {"tutti --timeout 5 x : -t 1h y", "!both '5' and '1h'"},
              {"tutti --oversubscribe x : --map-by :nooversubscribe y", "!for the whole job"},
              {"mpiexec.hydra -genv A 1 x : -genv A 2 y", "!A: it holds for the whole job"},
              {"mpirun -mca plm_rsh_args -a x : -mca plm_rsh_args -b y", "!for the whole job"},
              {"mpirun x : -mca hwloc_base_binding_policy none y", "!would change every program"},
              {"mpirun --map-by rankfile:file=a x : -rf b y", "!both 'a' and 'b'"},
              {"mpirun --recoverable x : --rtos recoverable=false y", "!for the whole job"},
              {"mpirun --output dir=a x : --output dir=b y", "!for the whole job"},
              {"mpirun x : --tune file y", "!would change every program"},
          });
    for (const struct option *option = options; option->help; option++) {
        bool plain = option->effect == EFFECT_NUMBER || option->effect == EFFECT_SECONDS ||
                     option->effect == EFFECT_TEXT;

        if (!plain || !(option->uses & USE_OF(VERB_RUN)) || option->holder == IN_APP ||
            option->holder == IN_PLACEMENT || option == option_named("prefix"))
            continue;
        int length = (int)strcspn(option->names, "|");
        char *line = xasprintf("tutti --%.*s 1 x : --%.*s 2 y", length, option->names, length, option->names);

        check_hosts(&(struct example){line, "!cannot be both '1' and '2'"}, 1);
        free(line);
    }
}

static void variables_after_a_colon_stay_with_their_program(void **state)
{
    struct command command = line_command("PATH=/bin mpirun x : --env-list 'A=1;B=2' --prefix /opt y");
    const App *second = command.job->apps[1];

    assert_int_equal(command.job->n_env_set + command.job->apps[0]->n_env, 0);
    assert_string_equal(env_get(second->env, second->n_env, "B"), "2");
    assert_string_equal(env_get(second->env, second->n_env, "PATH"), "/opt/bin:/bin");
    command_clear(&command);
}

static void threads_are_compared_with_each_programs_cores(void **state)
{
    struct command fits =
        line_command("tutti --cpus-per-rank 1 x : --cpus-per-rank 4 -x OMP_NUM_THREADS=4 y");
    struct command crowds = line_command("OMP_NUM_THREADS=4 tutti --cpus-per-rank 4 x : --cpus-per-rank 1 y");
    HostShape shape = {WIRE(host_shape), .cpus = 8, .cores = 8};
    char *advice = advise_on_threads(crowds.job, &shape, 2);

    assert_null(advise_on_threads(fits.job, &shape, 2));
    assert_non_null(strstr(advice, "each rank of y is bound to 1 CPU"));
    free(advice);
    command_clear(&fits);
    command_clear(&crowds);
}

static void spawned_programs_have_their_own_info_keys(void **state)
{
    struct command parent = line_command("tutti x");
    Pair *counts[] = {&(Pair){WIRE(pair), .key = "npernode", .value = "2"},
                      &(Pair){WIRE(pair), .key = "npernode", .value = "1"}};
    SpawnApp *apps[] = {
        &(SpawnApp){WIRE(spawn_app), .program = "y", .count = 4, .n_info = 1, .info = counts},
        &(SpawnApp){WIRE(spawn_app), .program = "z", .count = 2, .n_info = 1, .info = counts + 1}};
    struct place_host hosts[] = {{.spec = &(HostSpec){WIRE(host_spec), .name = "a"}},
                                 {.spec = &(HostSpec){WIRE(host_spec), .name = "b"}}};
    struct error err = {0};
    struct placed placed = {0};
    JobSpec *spec = spawn_translate(parent.job, 0, &(Spawn){WIRE(spawn), .n_apps = 2, .apps = apps}, &err);

    assert_int_equal(place_world(spec, hosts, 2, PLACE_SPAWN, &placed, &err), PLACE_DONE);
    char *text = placed_text(&placed, hosts);

    assert_string_equal(text, "a a b b a b");
    free(text);
    placed_clear(&placed);
    wire_free(spec);
    command_clear(&parent);
}

static void app_file_lines_can_be_continued(void **state)
{
    static const struct example files[] = {
        {"# two\n-n 1 \\\n  x a\n-n 1 y \\\n  b\n", "x|a;y|b;"},
        {"\xef\xbb\xbf-n 1 \\ \t\r\n x \\\r\n a\r\ny b \\", "x|a;y|b;"},
        {"x \\ # why\n# -old \\\n  a # not continued \\\ny", "x|a;y;"},
        {"x a\\\nb 'c \\\nd' \"#\" \\\n e\\\\\ny", "x|ab|c d|#|e\\;y;"},
        {"x \\\n\ny", "x;y;"},
        {"-genv A 1 : -n 1 x\n:\ny\n:\n", "x;y;"},
        {"-genv A 1\n-n 1 x : \\\n -n 1 y :\n: z", "x;y;z;"},
    };

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        write_text("apps", files[i].line);
        struct command command = line_command("mpiexec.hydra -configfile apps");
        struct buf text = {0};

        for (size_t k = 0; k < command.job->n_apps; k++) {
            char *words = strv_join(command.job->apps[k]->argv, command.job->apps[k]->n_argv, "|");

            buf_printf(&text, "%s;", words);
            free(words);
        }
        assert_string_equal(text.data, files[i].result);
        buf_clear(&text);
        command_clear(&command);
    }
    write_text("apps", "x \\\n a\n-n 1 \\\n --bind-to nothing y\n");
    CHECK(check_hosts, {{"mpirun --app apps", "!apps:3: --bind-to: "}});
    write_text("apps", "-n 1 --bind-to none x\n-n 1 y\n");
    CHECK(check_cpus, {{"mpirun --bind-to core --app apps", "- 0-1"}, {"mpirun --app apps", "- -"}});
}

static void sruns_options_work_or_are_explained(void **state)
{
    static const struct {
        const char *line, *warning;
        uint64_t seconds;
    } cases[] = {
        {"tutti -t 1-00:00:00 x", "", 86400},
        {"tutti --timeout 1-2 x", "", 93600},
        {"tutti --time=0-1:30 x", "", 5400},
        {"tutti --time 1:30:00 --label x", "", 5400},
        {"tutti -t UNLIMITED x", "", 0},
        {"tutti -t10 x", "taken as minutes, as by srun", 600},
        {"tutti --timeout 1:30 x", "taken as minutes and seconds", 90},
        {"tutti -H a,b,c,d -N 2 -n 8 x", "give --ppn 4", 0},
        {"tutti -H a,b -N 8 -n 16 x", "", 0},
        {"mpirun -H a,b,c,d -N 2 -n 8 x", "", 0},
        {"mpirun -n 4 -c 2 x", "each rank gets 2 cores", 0},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct command command;
        struct error warning = {0};

        assert_true(line_parse(cases[i].line, &command, &warning));
        assert_true(*cases[i].warning ? strstr(warning.text, cases[i].warning) != NULL : !*warning.text);
        assert_int_equal(command.job->timeout_ms, cases[i].seconds * 1000);
        command_clear(&command);
    }
    CHECK(check_cpus, {
                          {"tutti -n 4 -c 2 x", "0-3 4-7 8-11 12-15"},
                          {"tutti -c2 --ntasks-per-node=2 x", "0-3 4-7"},
                          {"tutti --ntasks 1 --cpus-per-task 2 x : -c 3 -n 1 y", "0-3 4-9"},
                          {"mpirun -c 4 x", "0-7 8-15 16-23 24-31"},
                      });
    CHECK(check_hosts, {
                           {"tutti --nodelist n[1-2] --ntasks-per-node 2 x", "n1 n1 n2 n2"},
                           {"mpirun -H a,b -N 2 -n 8 x", "!not hosts"},
                           {"tutti -N2 --ntasks-per-node 4 x", "!not srun's number of hosts"},
                           {"tutti --timeout 1-2h x", "!not a time"},
                           {"tutti --timeout 1:2:3:4 x", "!not a time"},
                       });
}

enum {
    HOSTS = 3,
    CORES = 16, /* of TEST_TOPOLOGY */
    MOST_PROGRAMS = 4,
    MOST_RANKS = HOSTS * CORES,
};

struct program {
    uint32_t per_host, count;
    uint32_t width; /* 0: an even share */
};

/* Programs that fit on the hosts however their ranks are spread. Returns how many. */
static size_t draw_programs(unsigned seed, struct program *programs, struct buf *line)
{
    static const char *const counts[][2] = {
        {"-N ", ""}, {"--ppn ", ""}, {"--map-by ppr:", ":node"}, {"-n ", ""}};
    static const char *const widths[] = {"--cpus-per-rank ", "--bind-to core:"};
    size_t count = 1;
    uint32_t left = CORES - 1;

    /* The first asks for nothing that the others would inherit. */
    programs[0] = (struct program){.count = 1};
    buf_printf(line, "%s -H a:16,b:16,c:16 -n 1 x", rand_r(&seed) % 2 ? "tutti" : "mpirun");
    for (int tries = 0; tries < 6 && count < MOST_PROGRAMS; tries++) {
        uint32_t ranks = 1 + rand_r(&seed) % 3, width = rand_r(&seed) % 4, need = ranks * (width ? width : 1);
        bool per_host = rand_r(&seed) % 2;

        if (need > left)
            continue;
        left -= need;
        programs[count++] = (struct program){per_host ? ranks : 0, per_host ? ranks * HOSTS : ranks, width};
        size_t last = COUNT_OF(counts) - 1, form = per_host ? rand_r(&seed) % last : last;

        buf_printf(line, " : %s%u%s ", counts[form][0], ranks, counts[form][1]);
        if (width)
            buf_printf(line, "%s%u", widths[rand_r(&seed) % COUNT_OF(widths)], width);
        buf_puts(line, " x");
    }
    return count;
}

/* Whether each program has its count and width on the host, and no core serves two ranks. */
static bool host_is_right(hwloc_topology_t topology, const JobSpec *job, const struct program *programs,
                          const struct placed *placed, uint32_t host, bool shared)
{
    uint32_t ranks[MOST_RANKS], apps[MOST_RANKS], slots[MOST_RANKS];
    struct binding bindings[MOST_RANKS] = {0};
    struct bind_request request = {
        .spec = job, .ranks = ranks, .apps = apps, .slots = slots, .host_slots = CORES, .shared = shared};
    struct error err = {0};
    bool right = true, crowded = false;

    for (uint32_t app = 0, rank = 0; app < job->n_apps; app++) {
        size_t before = request.count;

        for (uint32_t end = rank + placed->app_sizes[app]; rank < end; rank++) {
            ranks[request.count] = rank;
            apps[request.count] = app;
            slots[request.count] = request.count;
            request.count += placed->host_of[rank] == host;
        }
        right &= placed->app_sizes[app] == programs[app].count &&
                 (!programs[app].per_host || request.count - before == programs[app].per_host);
    }
    right &= bind_ranks(topology, &request, bindings, &crowded, &err) && !crowded;
    for (size_t i = 0; right && i < request.count; i++) {
        uint32_t width = programs[apps[i]].width;

        right =
            bindings[i].cpus && (!width || topology_count(topology, LEVEL__CORE, bindings[i].cpus) == width);
        for (size_t k = 0; right && k < i; k++)
            right = !hwloc_bitmap_intersects(bindings[i].cpus, bindings[k].cpus);
    }
    for (size_t i = 0; i < request.count; i++)
        binding_clear(&bindings[i]);
    return right;
}

static void random_programs_get_what_they_ask_for_and_share_no_core(void **state)
{
    struct error err = {0};
    hwloc_topology_t topology = topology_load(&err);
    HostShape *shape = topology_shape(topology);

    for (unsigned seed = 1; seed <= 1000; seed++) {
        struct program programs[MOST_PROGRAMS];
        struct place_host hosts[HOSTS];
        struct placed placed = {0};
        struct buf line = {0};
        size_t count = draw_programs(seed, programs, &line);
        struct command command = line_command(line.data);
        bool shared = seed % 2;

        assert_int_equal(command.job->n_apps, count);
        for (size_t i = 0; i < HOSTS; i++)
            hosts[i] = (struct place_host){.spec = command.pool->hosts[i], .shape = shape};
        if (place_world(command.job, hosts, HOSTS, shared ? PLACE_SHARED : PLACE_ALONE, &placed, &err) !=
            PLACE_DONE)
            fail_msg("seed %u: %s: %s", seed, line.data, err.text);
        for (uint32_t host = 0; host < HOSTS; host++)
            if (!host_is_right(topology, command.job, programs, &placed, host, shared))
                fail_msg("seed %u: %s: wrong on host %u", seed, line.data, host);
        placed_clear(&placed);
        command_clear(&command);
        buf_clear(&line);
    }
    wire_free(shape);
    hwloc_topology_destroy(topology);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_program_has_its_own_count_per_host),
        cmocka_unit_test(a_count_before_the_first_program_is_shared_while_it_suffices),
        cmocka_unit_test(each_program_has_its_own_cores),
        cmocka_unit_test(intels_variables_may_be_a_programs_own),
        cmocka_unit_test(to_intel_a_host_without_a_count_takes_a_rank_for_each_core),
        cmocka_unit_test(what_holds_for_the_job_cannot_have_two_values),
        cmocka_unit_test(variables_after_a_colon_stay_with_their_program),
        cmocka_unit_test(threads_are_compared_with_each_programs_cores),
        cmocka_unit_test(spawned_programs_have_their_own_info_keys),
        cmocka_unit_test(app_file_lines_can_be_continued),
        cmocka_unit_test(sruns_options_work_or_are_explained),
        cmocka_unit_test(random_programs_get_what_they_ask_for_and_share_no_core),
    };

    return cmocka_run_group_tests(tests, enter_scratch_dir, leave_scratch_dir);
}
