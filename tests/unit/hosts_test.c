#include "command_line.h"

#define SLURM "SLURM_JOB_ID=1 SLURM_JOB_NODELIST=c[08-10] 'SLURM_TASKS_PER_NODE=2(x2),1' "

static void lists_take_ranges_counts_and_repeats(void **state)
{
    CHECK(check_hosts, {
                           {"tutti map -H n[08-10]:1", "n08 n09 n10"},
                           {"tutti map -H r[1-2]c[1,3]:1,x:2", "r1c1 r1c3 r2c1 r2c3 x x"},
                           {"tutti map -H a,A,b:1,a.example.org", "a a a b"},
                           {"tutti map -H a.one:1,a.two:1", "a.one a.two"},
                           {"tutti map -H 10.0.0.1:1,10.0.0.2:1", "10.0.0.1 10.0.0.2"},
                           {"tutti map -n 3 -H [fd00::1]:2,fd00::2", "fd00::1 fd00::1 fd00::2"},
                           {"tutti map -H n[1-3]:1,^n2", "n1 n3"},
                           {"tutti map -H a:1 -H b:1", "a b"},
                       });
}

static void names_that_ssh_or_a_shell_would_act_on_are_refused(void **state)
{
    CHECK(check_hosts, {
                           {"tutti map -H -oProxyCommand=x", "!not a host name"},
                           {"tutti map -H me@-v", "!not a host name"},
                           {"tutti map -H -l@a", "!not a user name"},
                           {"tutti map -H 'a;b'", "!not a host name"},
                           {"tutti map -H '$(x)'", "!not a host name"},
                           {"tutti map -H ''", "!empty"},
                           {"tutti map -H a:two", "!'two' is not a whole number"},
                           {"tutti map -H n[3-1]", "!backwards"},
                           {"tutti map -H n[1-3", "!not closed"},
                           {"tutti map -H me@a,you@a", "!another user"},
                       });
}

static void limits_are_stated(void **state)
{
    write_text("hosts", "^n[1-100000]\n^n[1-100000]\n");
    CHECK(check_hosts, {{"tutti map --hostfile hosts", "!hosts:2: the list is past the limit"}});
    CHECK(check_hosts, {
                           {"tutti map -H n[1-999999999]", "!limit of 100000 hosts"},
                           {"tutti map -H n[1-1000]c[1-1000]", "!limit of 100000 hosts"},
                           {"tutti map -H a:65536", "!limit of 65535"},
                           {"tutti map -n 99999999999999999999999", "!limit of 10000000"},
                           {"tutti map -n 70000 -H a", "!limit of 65535 on each host"},
                           {"tutti map -n 9000000 a : -n 9000000 b", "!limit of 10000000"},
                       });
}

static void host_files_are_read_as_people_write_them(void **state)
{
    static const char *const files[] = {
        "a slots=2\nb slots=1\n",
        "a:2\nb:1",
        "a\na\nb slots=1\n",
        "a slots=2\r\nb slots=1\r\n",
        "a slots=2\rb slots=1\r",
        "\357\273\277a slots=1\nA SLOTS=1\nb : 1\n",
        "# cluster\n\n\t a   slots = 2  # first\nb cpu=1 max-slots=4 // second\n",
        "/* two\nlines */ a count=2 sockets=2\nc slots=0\nb max_slots=1\n",
        "me@a:2 port=2222\nb slots=1 user=you\nc\n^c\n",
    };

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        write_text("hosts", files[i]);
        CHECK(check_hosts, {{"tutti map --hostfile hosts", "a a b"}});
    }
    struct command command = line_command("tutti map --hostfile hosts");

    assert_string_equal(command.pool->hosts[0]->user, "me");
    assert_int_equal(command.pool->hosts[0]->port, 2222);
    assert_string_equal(command.pool->hosts[1]->user, "you");
    command_clear(&command);
}

static void a_wrong_line_is_named(void **state)
{
    static const struct example files[] = {
        {"a slots=2\r\n\r\nb slots=two\r\n", "!hosts:3: slots: 'two'"},
        {"a slot=2", "!hosts:1: unknown setting 'slot'"},
        {"a 4", "!hosts:1: '4' is not a setting"},
        {"a,4", "!hosts:1: write the count"},
        {"a slots=4 max_slots=2", "!hosts:1: a has 4 slots"},
        {"a:2 slots=3", "!hosts:1: a has two counts"},
        {"a binding=core\nb binding=none", "!hosts:2: a binding="},
        {"# nothing\n\n", "!'hosts' is empty"},
        {"a\n/* b\n", "!hosts:2: a comment"},
        {"+n0", "!there is none"},
    };

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        write_text("hosts", files[i].line);
        CHECK(check_hosts, {{"tutti map --hostfile hosts", files[i].result}});
    }
    CHECK(check_hosts, {
                           {"tutti map --hostfile missing", "!'missing': No such file"},
                           {"tutti map --hostfile .", "!Is a directory"},
                       });
}

static void a_list_chooses_within_a_file(void **state)
{
    write_text("hosts", "a slots=2\nb slots=2 max_slots=2\nc slots=1\n");
    CHECK(check_hosts, {
                           {"tutti map --hostfile hosts -H c,a", "c a a"},
                           {"tutti map --hostfile hosts -H a:3", "a a a"},
                           {"tutti map --hostfile hosts -H a,b -n 2", "a b"},
                           {"tutti map --hostfile hosts -H ^a", "b b c"},
                           {"tutti map --hostfile hosts -H +n2,+e:1", "c a a"},
                           {"tutti map --hostfile hosts -H b:3", "!only 2 there"},
                           {"tutti map --hostfile hosts -H d", "!d is not in the host file"},
                           {"mpirun --hostfile hosts -H c -n 1 x : -H +e -n 2 y", "c a b"},
                           {"OMPI_MCA_orte_default_hostfile=hosts mpirun x", "a a b b c"},
                           {"OMPI_MCA_orte_default_hostfile=hosts mpirun -H d:1 x", "d"},
                           {"HYDRA_HOST_FILE=hosts mpiexec.hydra -n 3 x", "a a b"},
                           {"I_MPI_HYDRA_HOST_FILE=hosts I_MPI_PERHOST=1 mpiexec.hydra -n 4 x", "a b c a"},
                           {"OMPI_MCA_orte_set_default_slots=2 mpirun -H a,b x", "a a b b"},
                       });
}

static void rank_files_give_each_rank_its_host(void **state)
{
    write_text(
        "ranks",
        "\xef\xbb\xbf# out of order\r\nRANK 2 = a  Slot = 1:0-1\r\nrank 0=a slot=3\r\nrank 1=b slot=0, 4");
    CHECK(check_hosts, {
                           {"tutti map --rankfile ranks", "a b a"},
                           {"tutti map --map-by rankfile:file=ranks -n 2", "a b"},
                           {"tutti map -rf ranks --map-by slot", "a b a"},
                           {"OMPI_MCA_rmaps_base_mapping_policy=core mpirun -rf ranks x", "a b a"},
                           {"tutti map -rf ranks -n 4", "!leaves out rank 3"},
                           {"tutti map -rf ranks -H a", "!b is not in"},
                       });
    CHECK(check_cpus, {
                          {"tutti map -rf ranks", "6-7 16-19"},
                          {"tutti map -rf ranks --use-hwthread-cpus", "3 16-17"},
                      });
    static const struct example files[] = {
        {"rank 0=+n1 slot=0:*;1:7", "0-15,30-31"},
        {"rank 0=a slot=1:0,2", "16-17,20-21"},
        {"rank 0=a slot=S1", "16-31"},
        {"rank 0=a slot=P0:C1-2;s1:c0", "2-5,16-17"},
        {"/* two\nlines */ rank 0=a slot=1 // second core", "2-3"},
        {"rank 0=a", "-"},
        {"rank 0=a slot=16", "!there is no core 16"},
        {"rank 0=a slot=2:0", "!there is no socket 2"},
        {"rank 0=a slot=0\nrank 0=a slot=1", "!ranks:2: rank 0 is placed a second time"},
        {"rank 0=a slot=0\nrank 2=a slot=1", "!leaves out rank 1"},
        {"\nrank 0=a slot=x", "!ranks:2: in the slot list"},
        {"a slots=2", "!ranks:1: the line is not of the form"},
    };

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        write_text("ranks", files[i].line);
        CHECK(check_cpus, {{"tutti map -H a,b -rf ranks", files[i].result}});
    }
    CHECK(check_hosts, {
                           {"mpiexec.hydra -hosts a,b -rankmap 1,0,0 x", "b a a"},
                           {"mpiexec.hydra -hosts a,b -n 5 -rankmap (vector,(0,2,2)) x", "a a b b a"},
                       });
}

static void slurm_gives_hosts_and_counts(void **state)
{
    CHECK(check_hosts,
          {
              {SLURM "tutti map", "c08 c08 c09 c09 c10"},
              {SLURM "tutti map -n 3", "c08 c08 c09"},
              {SLURM "tutti map -n 2 -H c09.example.org,c08", "c09 c08"},
              {SLURM "tutti map -H c09", "c09 c09"},
              {SLURM "tutti map -n 6", "!slots for only 5"},
              {SLURM "tutti map -H c10:2", "!allocation has only 1"},
              {SLURM "tutti map -H x", "!x is not in the allocation"},
              {SLURM "tutti map --ppn 2", "!c10, which has only 1"},
              {SLURM "tutti map -n 6 --oversubscribe", "c08 c08 c08 c09 c09 c10"},
              {SLURM "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe mpirun -n 6 --map-by node x",
               "c08 c09 c10 c08 c09 c08"},
              {SLURM "tutti map --launcher local -H x:1", "x"},
              {SLURM "tutti map --rmk user -H x:1", "x"},
              {SLURM "mpirun -mca ras ^gridengine -n 1 x", "c08"},
              {"SLURM_JOBID=1 SLURM_NODELIST=a,b SLURM_TASKS_PER_NODE=1 SLURM_JOB_CPUS_PER_NODE=4,2 "
               "SLURM_CPUS_PER_TASK=2 tutti map",
               "a a b"},
              {"SLURM_JOB_ID=1 SLURM_JOB_NODELIST=a,b SLURM_TASKS_PER_NODE=1,x tutti map",
               "!SLURM_TASKS_PER_NODE"},
              {"SLURM_JOB_ID=1 SLURM_JOB_NODELIST=a SLURM_JOB_NODELIST_HET_GROUP_0=a "
               "SLURM_TASKS_PER_NODE_HET_GROUP_0=1 "
               "SLURM_JOB_NODELIST_HET_GROUP_1=b[1-2] 'SLURM_TASKS_PER_NODE_HET_GROUP_1=2(x2)' tutti map",
               "a b1 b1 b2 b2"},
              {"tutti map --launcher slurm", "!needs an allocation"},
          });
    CHECK(check_cpus,
          {
              {"SLURM_CPUS_PER_TASK=3 " SLURM "tutti map", "0-5 6-11"},
              {"SLURM_CPUS_PER_TASK=16 " SLURM "tutti map -n 5 --map-by slot:PE=16", "0-15 16-31"},
              {"SLURM_CPUS_PER_TASK=99 " SLURM "tutti map", "0-15 16-31"},
          });
}

static void other_batch_systems_give_hosts_and_counts(void **state)
{
    write_text("nodes", "a.example.org\nb.example.org\na.example.org\n");
    write_text("once", "a\nb\n");
    write_text("queues", "a 1 all.q@a UNDEFINED\nb 1 all.q@b 0,0\na 1 long.q@a UNDEFINED\n");
    CHECK(check_hosts,
          {
              {"PBS_JOBID=1 PBS_NODEFILE=nodes tutti map", "a.example.org a.example.org b.example.org"},
              {"PBS_JOBID=1 PBS_NODEFILE=once PBS_PPN=2 tutti map", "a a b b"},
              {"PBS_JOBID=1 PBS_NODEFILE=once PBS_PPN=8 mpiexec --hostfile once -n 4 x", "a a b b"},
              {"LSB_JOBID=1 'LSB_MCPU_HOSTS=a 2 b 1 ' tutti map", "a a b"},
              {"LSB_JOBID=1 'LSB_MCPU_HOSTS=a 2 b' tutti map", "!LSF allocation: the slots of b"},
              {"LSB_JOBID=1 LSB_DJOB_HOSTFILE=once tutti map", "a b"},
              {"LSB_JOBID=1 'LSB_HOSTS=a a b' tutti map", "a a b"},
              {"JOB_ID=1 SGE_ROOT=/sge PE_HOSTFILE=queues tutti map", "a a b"},
          });
}

static void the_launcher_follows_the_allocation(void **state)
{
    static const struct {
        const char *line, *args;
        Launcher launcher;
    } cases[] = {
        {SLURM "OMPI_MCA_plm_rsh_args=-4 OMPI_MCA_plm_slurm_args='--external-launcher -Q' mpirun x", "-Q",
         LAUNCHER__LAUNCHER_SLURM},
        {SLURM "mpirun -mca plm ^slurm -mca plm_rsh_args '-p 22' x", "-p 22", LAUNCHER__LAUNCHER_SSH},
        {SLURM "HYDRA_BOOTSTRAP=slurm HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher tutti --agent rsh x", "",
         LAUNCHER__LAUNCHER_SSH},
        {"LSB_JOBID=1 LSB_HOSTS=a tutti x", "", LAUNCHER__LAUNCHER_LSF},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct command command = line_command(cases[i].line);
        char *args = strv_join(command.pool->agent_args, command.pool->n_agent_args, " ");

        assert_true(command.pool->in_allocation);
        assert_int_equal(command.pool->launcher, cases[i].launcher);
        assert_string_equal(args, cases[i].args);
        free(args);
        command_clear(&command);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_take_ranges_counts_and_repeats),
        cmocka_unit_test(names_that_ssh_or_a_shell_would_act_on_are_refused),
        cmocka_unit_test(limits_are_stated),
        cmocka_unit_test(host_files_are_read_as_people_write_them),
        cmocka_unit_test(a_wrong_line_is_named),
        cmocka_unit_test(a_list_chooses_within_a_file),
        cmocka_unit_test(rank_files_give_each_rank_its_host),
        cmocka_unit_test(slurm_gives_hosts_and_counts),
        cmocka_unit_test(other_batch_systems_give_hosts_and_counts),
        cmocka_unit_test(the_launcher_follows_the_allocation),
    };

    return cmocka_run_group_tests(tests, enter_scratch_dir, leave_scratch_dir);
}
