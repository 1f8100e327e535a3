#include "command_line.h"

#include <signal.h>

#include "cli/options/option.h"
#include "lib/base/buf.h"

static void names_are_unique_and_aliases_lead_somewhere(void **state)
{
    for (const struct option *option = options; option->help; option++) {
        struct strv names = {0};

        strv_split(&names, option->names ? option->names : "", "|");
        for (size_t i = 0; i < names.count; i++)
            for (unsigned dialect = DIALECT_TUTTI; dialect <= DIALECT_HYDRA; dialect *= 2)
                if (option_is_in(option, dialect))
                    assert_ptr_equal(option_find(names.items[i], dialect, option->uses), option);
        if (option->effect == EFFECT_MEANS)
            assert_non_null(option_named(option->means));
        strv_clear(&names);
    }
}

static void options_take_either_dash_and_either_joint(void **state)
{
    CHECK(check_cpus, {
                          {"tutti map -np 1 -bind-to core", "0-1"},
                          {"tutti map --np=1 -bind-to=core", "0-1"},
                          {"tutti -n1 --bind-to CORE -- -x -n 5", "0-1"},
                          {"tutti -n 2 -n 1 x -n 5", "0-31"},
                          {"mpiexec.hydra -NP 1 -Bind-To core x", "0-1"},
                      });
}

static void intels_pinning_is_followed(void **state)
{
    CHECK(check_cpus,
          {
              {"I_MPI_ROOT=/i mpiexec.hydra -n 2 x", "0-15 16-31"},
              {"I_MPI_ROOT=/i I_MPI_PIN=off I_MPI_PIN_DOMAIN=core mpiexec.hydra -n 1 x", "-"},
              {"I_MPI_PIN_DOMAIN=omp OMP_NUM_THREADS=4 mpiexec.hydra -n 2 x", "0-3 4-7"},
              {"I_MPI_PIN_DOMAIN=socket mpiexec.hydra -n 2 x", "0-15 16-31"},
              {"I_MPI_PIN_DOMAIN=socket mpiexec.hydra -n 1 -bind-to core x", "0-1"},
              {"I_MPI_PIN_DOMAIN=[c,11] mpiexec.hydra -n 2 x", "2-3 0,4"},
              {"I_MPI_PIN_PROCESSOR_LIST=5,0-1 mpiexec.hydra -n 3 x", "5 0 1"},
              {"I_MPI_PIN_ORDER=scatter mpiexec.hydra -n 4 -binding pin=1 x", "0-7 16-23 8-15 24-31"},
              {"I_MPI_PIN_DOMAIN=core I_MPI_PIN_ORDER=scatter mpiexec.hydra -n 2 x", "0-1 16-17"},
              {"mpiexec.hydra -n 2 -binding map=scatter x", "0-1 16-17"},
              {"mpiexec.hydra -n 2 -cpu-bind list:0,3:8-9 x", "0,3 8-9"},
              {"mpirun -n 1 -binding domain=core x", "0-1"},
              {"mpiexec.hydra -n 1 -binding core x", "0-1"},
              {"mpiexec.hydra -binding domain=cake x", "!-binding: domain: 'cake' is not supported"},
          });
    CHECK(check_hosts, {
                           {"mpiexec.hydra -hosts a:1,b:2 -order-nodes descending x", "b b a"},
                           {"mpirun -H a,b,c --max-vm-size 2 x", "a b"},
                           {"I_MPI_HYDRA_HOSTS_GROUP=n[1-2] mpiexec.hydra x", "n1 n2"},
                           {"mpirun --forward-signals SIGUSR1,SIGWINCH x", "!not SIGWINCH"},
                           {"mpiexec.hydra -gtool gdb:0=attach x", "!'=attach' is not supported"},
                       });
}

static void mistakes_are_explained(void **state)
{
    CHECK(check_hosts, {
                           {"tutti --bindto core x", "!did you mean --bind-to?"},
                           {"tutti --hostfiel h x", "!--hostfile?"},
                           {"tutti --tag x", "!--tag-output?"},
                           {"tutti --qqqqqq x", "!'tutti run --help'"},
                           {"tutti -n", "!-n: it needs N"},
                           {"tutti -mca btl", "!needs KEY VALUE"},
                           {"tutti -n two x", "!'two' is not a whole number"},
                           {"tutti -n 2", "!no program"},
                           {"mpirun \u2013np 2 x", "!typographic dash"},
                           {"mpirun --append-env A[:: 1 x", "!such as PATH[:]"},
                           {"tutti x : : y", "!beside one of the colons"},
                           {"tutti --tag-output=yes x", "!takes no value"},
                           {"tutti --timeout soon x", "!not a time"},
                           {"tutti --timeout -1 x", "!not a time"},
                           {"tutti --timeout 1e3 x", "!not a time"},
                           {"tutti --json x", "!not an option of 'tutti run'"},
                           {"mpirun --xterm 0 x", "!not supported"},
                           {"tutti --map-by dist x", "!not supported"},
                           {"tutti -n 2 --stdin 2 x", "!the last is rank 1"},
                           {"tutti --name ../x x", "!cannot be a name"},
                           {"tutti --name 0123abcd.2 x", "!looks like a job's id"},
                           {"tutti --pool p --fanout 2 x", "!already up"},
                           {"tutti -H a,b --spares 2 x", "!leaves none"},
                           {"tutti pool", "!start, stop"},
                           {"tutti pool add p", "!a pool's name and hosts"},
                           {"tutti kill", "!needs a job"},
                           {"tutti kill j --signal SOON", "!not a signal"},
                           {"tutti ps a b", "!one argument too many"},
                           {"tutti batch --resume f", "!needs --log"},
                           {"TUTTI_DIALECT=lam tutti x", "!openmpi or hydra"},
                           {"MPIEXEC_TIMEOUT=x tutti x", "!MPIEXEC_TIMEOUT: "},
                           {"mpirun -mca rmaps_dist_device ib x", "!not supported"},
                           {"prun --dvm-uri 'prte-n1-7@0.0;tcp://10.0.0.1:1' x", "!tutti's own prte"},
                       });
}

static void defaults_are_filled_in(void **state)
{
    struct command command = line_command("A=1 tutti x");

    assert_int_equal(command.pool->n_hosts, 1);
    assert_int_equal(command.pool->fanout, 32);
    assert_int_equal(command.pool->start_timeout_ms, 60000);
    assert_int_equal(command.pool->host_timeout_ms, 60000);
    assert_int_equal(command.job->grace_ms, -1);
    assert_int_equal(command.job->stdin_rank, 0);
    assert_int_equal(command.job->n_limits, 4);
    assert_string_equal(env_get(command.job->env, command.job->n_env, "A"), "1");
    assert_int_equal(*command.job->cwd, '/');
    command_clear(&command);
}

static void a_pool_has_all_cores_of_bare_names_in_every_dialect(void **state)
{
    struct command command = line_command("TUTTI_DIALECT=openmpi tutti pool start p -H a,b");

    assert_int_equal(command.pool->hosts[0]->slots, 0);
    command_clear(&command);
}

static void the_other_verbs_take_options_anywhere(void **state)
{
    struct command kill = line_command("tutti kill solver --signal sigusr1");
    struct command wait = line_command("tutti wait --timeout 1:01.5 solver --next");
    struct command add = line_command("tutti pool add p a:2 n[1-2]");
    struct command stop = line_command("prun --hnp tutti://p --terminate");
    struct command by_pid = line_command("pterm --pid 4711");

    assert_string_equal(by_pid.pool_name, "dvm-4711");
    command_clear(&by_pid);
    assert_int_equal(kill.signal, SIGUSR1);
    assert_string_equal(kill.target, "solver");
    assert_true(wait.next && wait.timeout == 61500 && !wait.job && !wait.pool);
    assert_true(add.verb == VERB_POOL_ADD && add.pool->n_hosts == 3);
    assert_true(stop.verb == VERB_POOL_STOP && strcmp(stop.pool_name, "p") == 0);
    command_clear(&kill);
    command_clear(&wait);
    command_clear(&add);
    command_clear(&stop);
}

/* What the last program gets of A, B and the MCA parameters btl and plm_rsh_args, in that order. */
static void expect_variables(const char *line, const char *wanted)
{
    static const char *const names[] = {"A", "B", "OMPI_MCA_btl", "OMPI_MCA_plm_rsh_args"};
    struct command command = line_command(line);
    const App *app = command.job->apps[command.job->n_apps - 1];
    struct strv env = {0};
    struct buf text = {0};

    strv_extend(&env, command.job->env, command.job->n_env);
    strv_extend(&env, command.job->env_set, command.job->n_env_set);
    for (size_t i = 0; i < app->n_env; i++)
        env_put(&env, app->env[i]);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        buf_puts(&text,
                 env_get(env.items, env.count, names[i]) ? env_get(env.items, env.count, names[i]) : "-");
    assert_string_equal(buf_text(&text), wanted);
    buf_clear(&text);
    strv_clear(&env);
    command_clear(&command);
}

static void variables_reach_the_right_programs(void **state)
{
    expect_variables("tutti -x A=1 -x B=1 x : -x B=2 y", "12--");
    expect_variables("mpiexec.hydra -genv A=1 -env B 2 x : y", "1---");
    expect_variables("mpiexec.hydra x : -genv A 1 -env B=2 y", "12--");
    expect_variables("A=1 B=2 mpiexec.hydra -genvlist B x", "-2--");
    expect_variables("A=1 B=2 mpiexec.hydra -envnone -genv A 3 x", "3---");
    expect_variables("A=1 B=2 mpiexec.hydra -envnone x : y", "12--");
    expect_variables("A=1 B=2 tutti --unset-env 'A*' x", "-2--");
    expect_variables("OMPI_MCA_btl=1 OMPI_MCA_plm_rsh_args=-4 mpirun -mca btl 2 x", "--2-");
    expect_variables("mpirun -mca mca_base_env_list 'A=1;B=2' x", "12--");
    expect_variables("A=1 mpirun --prepend-env A[,] 0 --append-env A 2 --append-env B[:] 3 x", "0,1:23--");
    expect_variables("mpirun --set-env A=1 x : -x B=2 --append-env B[+] 3 y", "12+3--");
    write_text("tune", "btl = a#b  # why\n");
    expect_variables("mpirun --tune tune x", "--a#b-");
    write_text("tune", "btl = 'a #b' # why\n");
    expect_variables("mpirun --tune tune x", "--a #b-");
    write_text("tune", "#\u00a0why\n//\u00a0why\nbtl = 'a\u00a0b' # why\u00a0so\n");
    expect_variables("mpirun --tune tune x", "--a\u00a0b-");
    write_text("tune", "# tuned\n-x A=1 --mca btl 1\nplm_rsh_args = \"-4\"\n");
    expect_variables("mpirun --tune tune x", "1-1-");
    expect_variables("OMPI_MCA_btl=2 mpirun --tune tune -x A=3 x", "3-2-");
}

static void the_launchers_parameters_become_options(void **state)
{
    write_text("params", "btl = self\nplm_rsh_agent = rsh : ssh\nplm_rsh_args = -6\n");
    struct command command = line_command(
        "OMPI_MCA_mca_base_param_files=params OMPI_MCA_plm_rsh_args=-4 OMPI_MCA_orte_tag_output=1 "
        "MPIEXEC_UNIVERSE_SIZE=17 mpirun -mca orte_tag_output 0 --prtemca plm_ssh_no_tree_spawn true "
        "-mca orte_abort_on_non_zero_status 0 -mca oob_tcp_if_include eth0,10.0.0.0/8 x");

    assert_string_equal(command.pool->agent[0], "rsh");
    assert_string_equal(command.pool->agent_args[0], "-4");
    assert_string_equal(command.pool->interfaces[1], "10.0.0.0/8");
    assert_string_equal(command.pool->daemon_name, "orted");
    assert_true(command.pool->n_agent == 1 && command.pool->fanout == 0 && !command.output.tag);
    assert_true(command.job->keep_going && command.job->universe_size == 17);
    command_clear(&command);
    command = line_command("mpirun -mca mca_base_param_files params x");
    assert_string_equal(command.pool->agent_args[0], "-6");
    command_clear(&command);
}

static void x_forwarding_is_asked_of_ssh(void **state)
{
    struct command command = line_command("mpiexec.hydra -enable-x x");

    assert_string_equal(command.pool->agent_args[0], "-X");
    command_clear(&command);
}

static void nothing_is_dropped_silently(void **state)
{
    static const struct example cases[] = {
        {"prun --libpmix l.so x", "--libpmix has no effect"},
        {"prun --map-by slot:nolocal x", "NOLOCAL has no effect"},
        {"mpirun -n 1 -n 2 x", "-n is given twice"},
        {"mpirun -mca btl a -mca btl b x", "btl is given twice"},
        {"mpirun --bind-to core --bind-to none x", "'none' holds, not 'core'"},
        {"mpirun x : --bind-to core --bind-to none y", "'none' holds, not 'core'"},
        {"mpiexec.hydra -genv I_MPI_PIN_DOMAIN omp:platform x", "I_MPI_PIN_DOMAIN has no effect"},
        {"mpirun -x NOT_SET x", "NOT_SET is not set"},
        {"mpirun -mca orte_novelty 1 x", "orte_novelty has no effect"},
        {"mpirun -mca mtl ofi -mca mtl ofi -x A=1 -x A=2 --wdir a x : --wdir b y", ""},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct command command;
        struct error warning = {0};

        assert_true(line_parse(cases[i].line, &command, &warning));
        assert_true(*cases[i].result ? strstr(warning.text, cases[i].result) != NULL : !*warning.text);
        command_clear(&command);
    }
}

static void app_files_hold_a_program_on_each_line(void **state)
{
    write_text("apps",
               "\xef\xbb\xbf# two\r\n-genv A 1\r\n\r\n\t-n 1 -H a  x 'one word' # first\r\n-n 2 -H b y :");
    struct command command = line_command("mpirun --app apps");

    assert_true(command.job->n_apps == 2 && command.job->apps[0]->n_argv == 2);
    assert_string_equal(command.job->apps[0]->argv[1], "one word");
    command_clear(&command);
    CHECK(check_hosts, {
                           {"mpiexec.hydra -configfile apps", "a b b"},
                           {"HYDRA_CONFIG_FILE=apps mpiexec.hydra", "a b b"},
                       });
    write_text("apps", "-n 1 x\n--hots a y\n");
    CHECK(check_hosts, {{"mpirun --app apps", "!apps:2: unknown option '--hots'"}});
    write_text("apps", "--app apps\n");
    CHECK(check_hosts, {{"mpirun --app apps", "!apps:1: --app cannot"}});
    write_text("apps", "# nothing\n");
    CHECK(check_hosts, {{"mpirun --app apps", "!'apps' is empty"}});
}

static void batch_lines_are_split_but_not_expanded(void **state)
{
    static const struct example cases[] = {
        {"\xef\xbb\xbf"
         "echo $HOME * `x` >f\r\n",
         "1|echo|$HOME|*|`x`|>f"},
        {"-n 2 sh -c 'a \"b\"' \"c\\\"\\d\" e\\ f '' g#h # comment", "2|sh|-c|a \"b\"|c\"\\d|e f||g#h"},
        {"--ppn 1 x", "0|x"},
        {"  # comment", ""},
        {"echo 'open", "the quote mark ' is not closed"},
        {"--fanout 2 x", "--fanout cannot be given for a single line"},
        {"-n 2", "no program is given"},
    };
    struct command batch = line_command("tutti batch -x A=1 --timeout 5 --ppn 2 tasks");

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct command line;
        struct error err = {0};

        if (command_parse_batch_line(&batch, cases[i].line, &line, &err) && line.job) {
            char *words = strv_join(line.job->apps[0]->argv, line.job->apps[0]->n_argv, "|");

            error_set(&err, "%u|%s", line.job->apps[0]->count, words);
            assert_true(line.job->timeout_ms == 5000 && line.job->stdin_rank == -1 && !line.pool);
            assert_string_equal(env_get(line.job->env_set, line.job->n_env_set, "A"), "1");
            free(words);
        }
        assert_string_equal(err.text, cases[i].result);
        command_clear(&line);
    }
    command_clear(&batch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_unique_and_aliases_lead_somewhere),
        cmocka_unit_test(options_take_either_dash_and_either_joint),
        cmocka_unit_test(intels_pinning_is_followed),
        cmocka_unit_test(mistakes_are_explained),
        cmocka_unit_test(defaults_are_filled_in),
        cmocka_unit_test(a_pool_has_all_cores_of_bare_names_in_every_dialect),
        cmocka_unit_test(the_other_verbs_take_options_anywhere),
        cmocka_unit_test(variables_reach_the_right_programs),
        cmocka_unit_test(the_launchers_parameters_become_options),
        cmocka_unit_test(x_forwarding_is_asked_of_ssh),
        cmocka_unit_test(nothing_is_dropped_silently),
        cmocka_unit_test(app_files_hold_a_program_on_each_line),
        cmocka_unit_test(batch_lines_are_split_but_not_expanded),
    };

    return cmocka_run_group_tests(tests, enter_scratch_dir, leave_scratch_dir);
}
