#include "command_line.h"

#include "lib/placement/spawn_spec.h"

static void counted_slots_fill_and_others_share(void **state)
{
    CHECK(check_hosts, {
                           {"tutti map -n 4 -H a,b", "a a b b"},
                           {"tutti map -n 5 -H a,b,c", "a a b b c"},
                           {"tutti map -n 3 -H a:2,b:2", "a a b"},
                           {"tutti map -n 2 -H a,b,b", "a b"},
                           {"tutti map -n 5 -H a:1,b,c", "a b b c c"},
                           {"tutti map -n 6 -H a:2,b:2", "a a b b a a"},
                           {"tutti map -n 6 -H a:2,b:2 --oversubscribe", "a a a b b b"},
                           {"tutti map -n 5 -H a:2,b:2 --nooversubscribe", "!slots for only 4"},
                           {"tutti map -H a --map-by slot:PE=4", "a a a a"},
                           {"tutti map -n 3 -H a:16,b:16 --map-by slot:PE=8", "a a b"},
                           {"tutti map -n 5 -H a:16,b:16 --map-by socket:PE=3", "a a a a b"},
                           {"tutti map -H a --map-by numa:PE=3", "a a a a"},
                           {"mpirun -H a,b x", "a b"},
                       });
}

static void ranks_are_dealt_and_numbered_as_asked(void **state)
{
    CHECK(check_hosts, {
                           {"tutti map -n 5 -H a:4,b:1,c:4 --map-by node", "a b c a c"},
                           {"tutti map -n 5 -H a,b --map-by node --rank-by slot", "a a a b b"},
                           {"tutti map -H a:2,b:1 --rank-by node", "a b a"},
                           {"tutti map -H a,b --ppn 2", "a a b b"},
                           {"tutti map -H a,b --ppn 1 -n 3", "a b a"},
                           {"tutti map -H a,b -N 1 -n 3", "!slots for only 2"},
                           {"tutti map -H a,b --map-by ppr:1:socket", "a a b b"},
                           {"tutti map -H a --map-by ppr:1:numa -n 5", "!only 4"},
                           {"tutti map -H a,b -n 6 --map-by socket:span", "a a a a b b"},
                           {"tutti map -H a,b -n 6 --map-by socket:span --rank-by span", "a a b b a a"},
                           {"tutti map -H a,b,a --map-by seq", "a b a"},
                       });
}

static void hydra_goes_round_its_list(void **state)
{
    CHECK(check_hosts, {
                           {"mpiexec.hydra -hosts a,b -n 4 x", "a b a b"},
                           {"mpiexec.hydra -hosts a:2,b x", "a a b"},
                           {"mpiexec.hydra -hosts a,b,a -n 4 x", "a b a a"},
                           {"mpiexec.hydra -hosts a:1,b:1 -ppn 2 -n 5 x", "a a b b a"},
                           {"mpiexec.hydra -hosts a,b x : y", "a b a b"},
                           {"mpiexec.hydra -H a,b -N 3 x", "a b a"},
                           {"TUTTI_DIALECT=hydra mpirun -hosts a x", "a"},
                       });
}

static void programs_share_the_hosts_or_name_their_own(void **state)
{
    CHECK(check_hosts, {
                           {"tutti map -H a,b -n 1 x : -n 3 y", "a a b b"},
                           {"mpiexec.hydra -ppn 2 -hosts a,b -n 1 x : -n 1 x : -n 1 x : -n 1 x", "a a b b"},
                           {"tutti map -H b -n 1 x : -H a,b -n 4 y", "b a a b b"},
                           {"tutti map -H a:2,b:2 -n 1 x : y", "a a b b"},
                           {"mpiexec -host a,a -n 2 -host b -n 1 x", "a a b"},
                       });
}

struct farm {
    HostSpec specs[3];
    HostShape shapes[3];
    struct place_host hosts[3];
};

/* a, b and c.example.org, with two slots each; b has 2 sockets and 8 cores, the others 1 and 2. */
static void farm_init(struct farm *farm, const char *busy)
{
    static char *const names[] = {"a", "b", "c.example.org"}, *const aliases[] = {"node-a.example.org"};
    static uint32_t small[] = {1, 1, 1}, large[] = {1, 1, 2};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        farm->specs[i] = (HostSpec){WIRE(host_spec), .name = names[i], .slots = 2};
        farm->shapes[i] = (HostShape){WIRE(host_shape), .cpus = i == 1 ? 8 : 2, .cores = i == 1 ? 8 : 2,
                                      .n_parts = COUNT_OF(small), .parts = i == 1 ? large : small};
        farm->hosts[i] =
            (struct place_host){&farm->specs[i], &farm->shapes[i], aliases, i == 0, .busy = busy[i] - '0'};
    }
}

static void expect_placed(const struct farm *farm, const JobSpec *spec, enum place_mode mode,
                          const char *wanted)
{
    struct placed placed = {0};
    struct error err = {0};
    enum place_result result = place_world(spec, farm->hosts, COUNT_OF(farm->hosts), mode, &placed, &err);
    char *text = placed_text(&placed, farm->hosts);

    assert_string_equal(result == PLACE_DONE ? text : result == PLACE_LATER ? "later" : "never", wanted);
    free(text);
    placed_clear(&placed);
}

/* `others` has the slots that other launches have on each host. */
static void expect_beside(const char *others, const char *options, const char *wanted)
{
    char *line = xasprintf("tutti --pool p %s x", options);
    struct command command = line_command(line);
    struct farm farm;

    farm_init(&farm, "000");
    for (size_t i = 0; i < COUNT_OF(farm.hosts); i++)
        farm.hosts[i].others.slots = others[i] - '0';
    expect_placed(&farm, command.job, PLACE_ALONE, wanted);
    command_clear(&command);
    free(line);
}

static void launches_keep_out_of_each_others_way(void **state)
{
    expect_beside("002", "-n 3", "a a b");
    expect_beside("102", "-n 3", "a b b");
    expect_beside("200", "-n 2 --ppn 1", "b c.example.org");
    expect_beside("102", "-n 2 --ppn 2", "b b");
    expect_beside("202", "-n 2 --ppn 1", "a b");
    expect_beside("424", "-n 2", "b b");
    expect_beside("222", "", "a a b b c.example.org c.example.org");
    expect_beside("102", "-n 1 --map-by slot:PE=2", "b");
}

static void expect_in_pool(const char *busy, const char *options, const char *wanted)
{
    char *line = xasprintf("tutti --pool p %s x", options);
    struct command command = line_command(line);
    struct farm farm;

    farm_init(&farm, busy);
    expect_placed(&farm, command.job, PLACE_SHARED, wanted);
    command_clear(&command);
    free(line);
}

static void a_pool_gives_only_free_slots(void **state)
{
    expect_in_pool("210", "-n 2", "b c.example.org");
    expect_in_pool("210", "-n 4", "later");
    expect_in_pool("000", "-n 7", "never");
    expect_in_pool("100", "", "later");
    expect_in_pool("000", "-n 2 -H c,NODE-A", "c.example.org a");
    expect_in_pool("200", "-n 2 -H a:1,b:1", "later");
    expect_in_pool("200", "-n 1 -H a:1,b:1", "b");
    expect_in_pool("000", "-n 1 -H elsewhere", "never");
    expect_in_pool("100", "-n 2 --ppn 2", "b b");
    expect_in_pool("220", "-n 2 --ppn 1", "later");
    write_text("ranks", "rank 0=a slot=0\nrank 1=b slot=0\n");
    expect_in_pool("200", "-n 1 -rf ranks", "later");
}

static void programs_in_a_pool_leave_each_other_their_hosts(void **state)
{
    struct command command = line_command("prun -n 1 -H b x : -n 3 y");
    struct farm farm;

    expect_in_pool("000", "-n 3 x : -n 2 -H a", "b b c.example.org a a");
    farm_init(&farm, "000");
    expect_placed(&farm, command.job, PLACE_SHARED, "b a a b");
    command_clear(&command);
}

static void a_wide_rank_takes_the_slots_of_its_cores(void **state)
{
    expect_in_pool("000", "--map-by slot:PE=2", "a b b c.example.org");
    expect_in_pool("110", "-n 2 --map-by slot:PE=2", "b c.example.org");
    expect_in_pool("121", "-n 1 --bind-to core:2", "later");
    expect_in_pool("010", "-n 1 --cpus-per-rank 5", "later");
    expect_in_pool("000", "-n 1 --cpus-per-rank 9", "never");
    expect_in_pool("122", "-n 1 --cpus-per-rank 9 --oversubscribe", "a");
}

static void hosts_that_differ_get_different_shares(void **state)
{
    struct command command = line_command("tutti --map-by ppr:1:socket x");
    struct farm farm;

    farm_init(&farm, "000");
    expect_placed(&farm, command.job, PLACE_ALONE, "a b b c.example.org");
    command_clear(&command);
}

static JobSpec *spawn_with(uint32_t count, char *key, char *value, struct error *err)
{
    struct command parent = line_command("tutti -x A=1 --bind-to core -n 1 x : -x B=2 --wdir /tmp y");
    Pair pair = {WIRE(pair), .key = key, .value = value}, *info = &pair;
    SpawnApp app = {WIRE(spawn_app), .program = "child", .count = count, .n_info = 1, .info = &info},
             *apps = &app;
    JobSpec *spec = spawn_translate(parent.job, 1, &(Spawn){WIRE(spawn), .n_apps = 1, .apps = &apps}, err);

    command_clear(&parent);
    return spec;
}

static void expect_spawned(const char *busy, uint32_t count, char *key, char *value, const char *wanted)
{
    struct error err = {0};
    JobSpec *spec = spawn_with(count, key, value, &err);
    struct farm farm;

    farm_init(&farm, busy);
    farm.specs[0].max_slots = 3;
    expect_placed(&farm, spec, PLACE_SPAWN, wanted);
    wire_free(spec);
}

static void spawned_ranks_take_free_slots_first(void **state)
{
    expect_spawned("210", 2, "unknown", "", "b c.example.org");
    expect_spawned("222", 4, "unknown", "", "a b b c.example.org");
    expect_spawned("020", 3, "host", "b,b,node-a", "b b a");
    expect_spawned("200", 2, "host", "a,c", "a c.example.org");
    expect_spawned("200", 2, "host", "a", "never");
    expect_spawned("000", 2, "map_by", "node", "a b");
}

static void spawned_ranks_inherit_from_their_parent(void **state)
{
    struct error err = {0};
    JobSpec *spec = spawn_with(1, "env", "C=3\nD=4", &err);

    assert_string_equal(spec->cwd, "/tmp");
    assert_string_equal(env_get(spec->env_set, spec->n_env_set, "A"), "1");
    assert_string_equal(env_get(spec->apps[0]->env, spec->apps[0]->n_env, "B"), "2");
    assert_string_equal(env_get(spec->apps[0]->env, spec->apps[0]->n_env, "D"), "4");
    assert_string_equal(spec->apps[0]->argv[0], "child");
    assert_int_equal(spec->placement->bind, LEVEL__UNSET);
    assert_int_equal(spec->stdin_rank, -1);
    wire_free(spec);
    assert_null(spawn_with(1, "bind_to", "nothing", &err));
    assert_non_null(strstr(err.text, "bind_to"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counted_slots_fill_and_others_share),
        cmocka_unit_test(ranks_are_dealt_and_numbered_as_asked),
        cmocka_unit_test(hydra_goes_round_its_list),
        cmocka_unit_test(programs_share_the_hosts_or_name_their_own),
        cmocka_unit_test(a_pool_gives_only_free_slots),
        cmocka_unit_test(launches_keep_out_of_each_others_way),
        cmocka_unit_test(programs_in_a_pool_leave_each_other_their_hosts),
        cmocka_unit_test(a_wide_rank_takes_the_slots_of_its_cores),
        cmocka_unit_test(hosts_that_differ_get_different_shares),
        cmocka_unit_test(spawned_ranks_take_free_slots_first),
        cmocka_unit_test(spawned_ranks_inherit_from_their_parent),
    };

    return cmocka_run_group_tests(tests, enter_scratch_dir, leave_scratch_dir);
}
