#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "lib/wire/layout.h"
#include "supervisor/pmi/codec.h"
#include "supervisor/pmi/mapping.h"
#include "supervisor/pmi/server.h"
#include "supervisor/pmi/space.h"

enum {
    WORLD = 7,
    RANKS = 4,
};

/* The server of node 0, which has ranks 0 and 1 of four. */
struct bench {
    struct pmi_server *server;
    struct buf heard[RANKS], last;
    int signals[RANKS];
    VEC(Msg *) sent;
};

static void on_send(void *ctx, const ProtobufCMessage *body)
{
    struct bench *bench = ctx;
    Msg msg = msg_wrap(body);

    VEC_PUSH(&bench->sent, wire_copy(&msg));
}

static void on_write(void *ctx, uint32_t world, uint32_t rank, const char *data, size_t size)
{
    buf_add(&((struct bench *)ctx)->heard[rank], data, size);
}

static void on_signal(void *ctx, uint32_t world, uint32_t rank, int signo)
{
    ((struct bench *)ctx)->signals[rank] = signo;
}

static World *world_new(const uint32_t *node_of, uint32_t size)
{
    World *world = wire_new(&world__descriptor);

    world->id = WORLD;
    world->size = size;
    wire_set(&world->name, "kvs");
    layout_encode(world, node_of);
    return world;
}

static void add_world(struct bench *bench, JobSpec *spec, Proc *parent)
{
    World *world = world_new((const uint32_t[]){0, 0, 1, 1}, RANKS);
    Pair port = {WIRE(pair), .key = "PARENT_ROOT_PORT_NAME", .value = "tag#0$"};

    WIRE_APPEND(world, app_sizes, 1);
    WIRE_APPEND(world, app_sizes, 3);
    world->universe_size = 8;
    if (parent) {
        world->parent = wire_copy(parent);
        WIRE_APPEND(world, preput, wire_copy(&port));
    }
    pmi_server_add_world(bench->server, &(Start){WIRE(start), .world = world, .spec = spec});
    wire_free(world);
}

static int setup(void **state)
{
    struct bench *bench = *state = xcalloc(1, sizeof *bench);

    bench->server = pmi_server_new(0, &(struct pmi_ops){on_send, on_write, on_signal, NULL}, bench);
    add_world(bench, NULL, NULL);
    return 0;
}

static int teardown(void **state)
{
    struct bench *bench = *state;

    pmi_server_free(bench->server);
    for (size_t i = 0; i < RANKS; i++)
        buf_clear(&bench->heard[i]);
    VEC_EACH (msg, &bench->sent)
        wire_free(*msg);
    VEC_CLEAR(&bench->sent);
    buf_clear(&bench->last);
    free(bench);
    return 0;
}

/* What the rank has been sent since the last call. */
static const char *heard(struct bench *bench, uint32_t rank)
{
    buf_clear(&bench->last);
    bench->last = bench->heard[rank];
    bench->heard[rank] = (struct buf){0};
    return buf_text(&bench->last);
}

/* Sends byte by byte, since a socket may cut anywhere. */
static const char *ask(struct bench *bench, uint32_t rank, const char *text)
{
    for (; *text; text++)
        pmi_server_input(bench->server, WORLD, rank, text, 1);
    return heard(bench, rank);
}

static const char *uncounted(const char *message)
{
    if (!*message)
        return "";
    assert_int_equal(strtoul(message, NULL, 10), strlen(message) - 6);
    return message + 6;
}

static const char *ask2(struct bench *bench, uint32_t rank, const char *body)
{
    char message[512];

    snprintf(message, sizeof message, "%-6zu%s", strlen(body), body);
    return uncounted(ask(bench, rank, message));
}

static void init(struct bench *bench, uint32_t rank)
{
    assert_string_equal(ask(bench, rank, "cmd=init pmi_version=1 pmi_subversion=1\n"),
                        "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1\n");
}

static const Msg *last_sent(const struct bench *bench, Msg__BodyCase kind)
{
    assert_true(bench->sent.count);
    assert_int_equal(bench->sent.items[bench->sent.count - 1]->body_case, kind);
    return bench->sent.items[bench->sent.count - 1];
}

static void receive(struct bench *bench, const ProtobufCMessage *body)
{
    Msg borrowed = msg_wrap(body), *msg = wire_copy(&borrowed);

    pmi_server_receive(bench->server, msg);
    wire_free(msg);
}

static void release(struct bench *bench, Outcome outcome, const char *remote, size_t remote_size)
{
    const Arrive *arrive = last_sent(bench, MSG__BODY_ARRIVE)->arrive;
    struct buf data = {0};

    buf_add(&data, remote, remote_size);
    if (arrive->data.len)
        buf_add(&data, arrive->data.data, arrive->data.len);
    receive(bench, &(Release){WIRE(release), .kind = arrive->kind, .n_members = 1, .members = arrive->members,
                              .outcome = outcome, .data = {data.size, (uint8_t *)data.data}}
                        .base);
    buf_clear(&data);
}

static void reply(struct bench *bench, Reply answer)
{
    answer.id = last_sent(bench, MSG__BODY_REQUEST)->request->id;
    answer.protocol = PROTOCOL__PROTOCOL_PMI;
    receive(bench, &answer.base);
}

static void start_up_is_answered(void **state)
{
    struct bench *bench = *state;

    init(bench, 1);
    assert_true(last_sent(bench, MSG__BODY_PHASE)->phase->active);
    assert_string_equal(ask(bench, 1, "cmd=get_appnum\ncmd=get_my_kvsname\ncmd=get_universe_size\n"),
                        "cmd=appnum rc=0 appnum=1\ncmd=my_kvsname rc=0 kvsname=kvs\n"
                        "cmd=universe_size rc=0 size=8\n");
    assert_string_equal(ask(bench, 1, "cmd=get kvsname=kvs key=PMI_process_mapping\n"),
                        "cmd=get_result rc=0 value=(vector,(0,2,2))\n");
    assert_string_equal(ask(bench, 1, "cmd=get kvsname=kvs key=PMI_dead_processes\n"),
                        "cmd=get_result rc=1 msg=key_not_found\n");
    assert_string_equal(ask(bench, 1, "cmd=finalize\n"), "cmd=finalize_ack rc=0\n");
    assert_false(last_sent(bench, MSG__BODY_PHASE)->phase->active);
}

static void values_travel_with_the_barrier(void **state)
{
    struct bench *bench = *state;

    assert_string_equal(ask(bench, 0, "cmd=put kvsname=kvs key=a value=segments=9 b=c\ncmd=barrier_in\n"),
                        "cmd=put_result rc=0\n");
    assert_true(pmi_server_is_waiting(bench->server, WORLD, 0));
    assert_false(pmi_server_is_waiting(bench->server, WORLD, 1));
    assert_int_equal(bench->sent.count, 0);
    assert_string_equal(ask(bench, 1, "cmd=barrier_in\n"), "");
    release(bench, OUTCOME__OUTCOME_OK, "far\0away", sizeof "far\0away");
    assert_string_equal(heard(bench, 0), "cmd=barrier_out rc=0\n");
    assert_string_equal(ask(bench, 1, "cmd=get kvsname=kvs key=a\ncmd=get kvsname=kvs key=far\n"),
                        "cmd=barrier_out rc=0\ncmd=get_result rc=0 value=segments=9 b=c\n"
                        "cmd=get_result rc=0 value=away\n");
    assert_string_equal(ask(bench, 1, "cmd=get kvsname=other key=a\n"),
                        "cmd=get_result rc=1 msg=key_not_found\n");
}

static void next_program_leaves_a_slower_rank_its_values(void **state)
{
    struct bench *bench = *state;

    ask(bench, 0, "cmd=put key=card value=first\ncmd=barrier_in\n");
    ask(bench, 1, "cmd=barrier_in\n");
    release(bench, OUTCOME__OUTCOME_OK, "", 0);
    ask(bench, 0, "cmd=finalize\n");
    init(bench, 0);
    ask(bench, 0, "cmd=put key=card value=second\ncmd=barrier_in\n");
    heard(bench, 1);
    assert_string_equal(ask(bench, 1, "cmd=get key=card\ncmd=barrier_in\n"),
                        "cmd=get_result rc=0 value=first\n");
    release(bench, OUTCOME__OUTCOME_OK, "", 0);
    heard(bench, 1);
    assert_string_equal(ask(bench, 1, "cmd=get key=card\n"), "cmd=get_result rc=0 value=second\n");
}

static void ended_rank_does_not_hold_a_barrier(void **state)
{
    struct bench *bench = *state;

    ask(bench, 0, "cmd=barrier_in\n");
    pmi_server_rank_ended(bench->server, WORLD, 1);
    assert_int_equal(last_sent(bench, MSG__BODY_ARRIVE)->arrive->absent->rank, 1);
    release(bench, OUTCOME__OUTCOME_OK, "", 0);
    assert_string_equal(ask(bench, 0, "cmd=barrier_in\n"), "cmd=barrier_out rc=0\n");
    release(bench, OUTCOME__OUTCOME_MEMBER_GONE, "", 0);
    assert_string_equal(heard(bench, 0), "cmd=barrier_failed rc=1 msg=a_rank_has_ended\n");
}

static void new_program_gets_no_answer_meant_for_the_last(void **state)
{
    struct bench *bench = *state;

    ask(bench, 0, "cmd=lookup_name service=s\n");
    uint64_t id = last_sent(bench, MSG__BODY_REQUEST)->request->id;
    init(bench, 0);
    receive(bench, &(Reply){WIRE(reply), .id = id, .protocol = PROTOCOL__PROTOCOL_PMI}.base);
    assert_string_equal(heard(bench, 0), "");
}

static void mpich5_is_recognized_and_gets_escapes(void **state)
{
    struct bench *bench = *state;

    init(bench, 0);
    assert_false(last_sent(bench, MSG__BODY_PHASE)->phase->finalizes_at_exit);
    ask(bench, 0, "cmd=get kvsname=kvs key=PMI_hwloc_xmlfile\ncmd=put key=k value=a\\b c\n");
    assert_true(last_sent(bench, MSG__BODY_PHASE)->phase->finalizes_at_exit);
    assert_string_equal(ask(bench, 0, "cmd=get key=k\n"), "cmd=get_result rc=0 value=a\\\\b\\ c\n");
}

static void abort_kills_even_a_waiting_rank(void **state)
{
    struct bench *bench = *state;

    assert_string_equal(ask(bench, 0, "cmd=barrier_in\ncmd=abort exitcode=-7 message=abort\ncmd=finalize\n"),
                        "");
    const Abort *abort = last_sent(bench, MSG__BODY_ABORT)->abort;
    assert_int_equal(abort->code, -7);
    assert_string_equal(abort->text, "");
    assert_false(abort->broke_protocol);
    assert_int_equal(bench->signals[0], SIGKILL);

    ask2(bench, 1, "cmd=abort;isworld=TRUE;msg=out of luck;");
    assert_int_equal(last_sent(bench, MSG__BODY_ABORT)->abort->code, 1);
    assert_string_equal(last_sent(bench, MSG__BODY_ABORT)->abort->text, "out of luck");
}

static void names_go_to_the_head(void **state)
{
    struct bench *bench = *state;
    Pair found = {WIRE(pair), .key = "my svc", .value = "a;b"};

    ask(bench, 0, "cmd=publish_name service=my svc port=x=y\n");
    const Pair *name = last_sent(bench, MSG__BODY_REQUEST)->request->publish->names[0];
    assert_string_equal(name->key, "my svc");
    assert_string_equal(name->value, "x=y");
    reply(bench, (Reply){WIRE(reply), .outcome = OUTCOME__OUTCOME_DUPLICATE});
    assert_string_equal(heard(bench, 0), "cmd=publish_result rc=1 msg=name_already_published\n");

    ask2(bench, 1, "cmd=name-lookup;thrid=9;name=my svc;infokeycount=0;");
    reply(bench, (Reply){WIRE(reply), .n_names = 1, .names = (Pair *[]){&found}});
    assert_string_equal(uncounted(heard(bench, 1)),
                        "cmd=name-lookup-response;thrid=9;rc=0;found=TRUE;port=a;;b;value=a;;b;");

    found.value = "two\nlines";
    ask(bench, 0, "cmd=lookup_name service=s\n");
    reply(bench, (Reply){WIRE(reply), .n_names = 1, .names = (Pair *[]){&found}});
    assert_string_equal(heard(bench, 0), "cmd=lookup_result rc=1 msg=value_does_not_fit_the_protocol\n");
}

static void assert_spawn_of_two(const struct bench *bench)
{
    const Spawn *spawn = last_sent(bench, MSG__BODY_REQUEST)->request->spawn;

    assert_int_equal(spawn->n_apps, 2);
    assert_int_equal(spawn->apps[0]->count, 3);
    assert_int_equal(spawn->apps[0]->n_argv, 4);
    assert_string_equal(spawn->apps[0]->argv[1], "a b=c");
    assert_string_equal(spawn->apps[0]->argv[2], "");
    assert_string_equal(spawn->apps[0]->argv[3], "x=1\ny=2;");
    assert_string_equal(spawn->apps[1]->program, "./two");
    assert_string_equal(spawn->apps[1]->info[0]->key, "wdir");
    assert_string_equal(spawn->apps[1]->info[0]->value, "/tmp");
    assert_string_equal(spawn->preput[0]->value, "port");
}

static void spawn_blocks_form_one_request(void **state)
{
    struct bench *bench = *state;

    ask(bench, 0,
        "mcmd=spawn\nnprocs=3\nexecname=./one\ntotspawns=2\nspawnssofar=1\nargcnt=3\narg1=a b=c\narg2=\n"
        "arg3=x=1\ny=2;\npreput_num=1\npreput_key_0=P\npreput_val_0=port\ninfo_num=0\nendcmd\n");
    assert_int_equal(bench->sent.count, 0);
    ask(bench, 0,
        "mcmd=spawn\nnprocs=1\nexecname=./two\ntotspawns=2\nspawnssofar=2\nargcnt=0\ninfo_num=1\n"
        "info_key_0=wdir\ninfo_val_0=/tmp\nendcmd\n");
    assert_spawn_of_two(bench);
    reply(bench, (Reply){WIRE(reply), .world = "child"});
    assert_string_equal(heard(bench, 0), "cmd=spawn_result rc=0\n");

    ask2(
        bench, 1,
        "cmd=spawn;ncmds=2;preputcount=1;ppkey0=P;ppval0=port;subcmd=./one;maxprocs=3;argc=3;argv0=a b=c;"
        "argv1=;argv2=x=1\ny=2;;;subcmd=./two;maxprocs=1;argc=0;infokeycount=1;infokey0=wdir;infoval0=/tmp;");
    assert_spawn_of_two(bench);
    reply(bench, (Reply){WIRE(reply), .world = "child"});
    assert_string_equal(uncounted(heard(bench, 1)), "cmd=spawn-response;rc=0;jobid=child;");
}

static void spawned_ranks_know_their_parent(void **state)
{
    struct bench *bench = *state;
    struct strv env = {0};

    add_world(bench, NULL, &(Proc){WIRE(proc), .world = "parent"});
    pmi_server_rank_env(bench->server, WORLD, 1, 5, &env);
    assert_string_equal(env_get(env.items, env.count, "PMI_SPAWNED"), "1");
    assert_string_equal(env_get(env.items, env.count, "MPI_LOCALRANKID"), "1");
    assert_string_equal(ask(bench, 1, "cmd=get key=PARENT_ROOT_PORT_NAME\n"),
                        "cmd=get_result rc=0 value=tag#0$\n");
    assert_string_equal(ask2(bench, 1, "cmd=fullinit;pmirank=1;"),
                        "cmd=fullinit-response;rc=0;pmi-version=2;pmi-subversion=0;rank=1;size=4;appnum=1;"
                        "spawner-jobid=parent;debugged=FALSE;pmiverbose=FALSE;");
    strv_clear(&env);
}

static void node_attribute_is_awaited_while_it_can_come(void **state)
{
    struct bench *bench = *state;

    assert_string_equal(ask2(bench, 0, "cmd=info-getnodeattr;key=k;wait=TRUE;"), "");
    ask2(bench, 1, "cmd=info-putnodeattr;key=k;value=v;");
    assert_string_equal(uncounted(heard(bench, 0)), "cmd=info-getnodeattr-response;rc=0;found=TRUE;value=v;");

    init(bench, 0);
    assert_string_equal(ask2(bench, 0, "cmd=info-getnodeattr;key=k;wait=TRUE;"), "");
    pmi_server_rank_ended(bench->server, WORLD, 1);
    assert_string_equal(uncounted(heard(bench, 0)), "cmd=info-getnodeattr-response;rc=0;found=FALSE;");
    assert_string_equal(ask2(bench, 0, "cmd=ring;"), "cmd=ring-response;rc=1;errmsg=not_supported;");
}

static void loss_is_announced_to_active_ranks(void **state)
{
    struct bench *bench = *state;

    init(bench, 0);
    receive(bench, &(Gone){WIRE(gone), .world = WORLD, .n_ranks = 1, .ranks = (uint32_t[]){1}}.base);
    assert_int_equal(bench->signals[0], 0);
    receive(
        bench,
        &(Gone){WIRE(gone), .world = WORLD, .n_ranks = 2, .ranks = (uint32_t[]){2, 3}, .lost = true}.base);
    assert_int_equal(bench->signals[0], SIGUSR1);
    assert_int_equal(bench->signals[1], 0);
    assert_string_equal(ask(bench, 0, "cmd=get key=PMI_dead_processes\n"), "cmd=get_result rc=0 value=2,3\n");
}

static void singleton_is_greeted(void **state)
{
    struct bench *bench = *state;

    add_world(bench, &(JobSpec){WIRE(job_spec), .singleton_port = 1}, NULL);
    pmi_server_greet_singleton(bench->server, WORLD);
    assert_string_equal(
        ask(bench, 0, "cmd=singinit pmi_version=1 pmi_subversion=1 stdio=yes authtype=none\n"),
        "cmd=singinit authtype=none\ncmd=singinit_info rc=0 versionok=yes stdio=no kvsname=kvs\n");
    assert_string_equal(ask(bench, 0, "cmd=put kvsname=singinit_kvs_1 key= value=\n"),
                        "cmd=put_result rc=0\n");
}

static void broken_protocol_fails_the_job_with_its_cause(void **state)
{
    static const char *const cases[][2] = {
        {"hello\n", "'h' is no PMI message"},
        {"cmd=dance\n", "'dance' is no PMI-1 command"},
        {"cmd=put key=k\n", "'put' came without its field 'value'"},
        {"cmd=barrier_in\ncmd=barrier_in\n", "an earlier request was unanswered"},
        {"cmd=barrier_in group=0,2:1\n", "PMI 1.2"},
        {"0     ", "is no PMI message"},
        {"3     cmd", "is no PMI message"},
        {"mcmd=spawn\nexecname=x\ntotspawns=2\nspawnssofar=2\nendcmd\n", "out of order"},
        {"10    cmd=spawn;", "names no program"},
    };
    struct bench *bench = *state;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        add_world(bench, NULL, NULL);
        ask(bench, 0, cases[i][0]);
        assert_true(last_sent(bench, MSG__BODY_ABORT)->abort->broke_protocol);
        assert_non_null(strstr(last_sent(bench, MSG__BODY_ABORT)->abort->text, cases[i][1]));
        assert_int_equal(bench->sent.count, i + 1);
    }
}

static void input_is_bounded(void **state)
{
    struct bench *bench = *state;
    char *put = xasprintf("cmd=put key=k value=%0*d\n", PMI_MAX_MESSAGE / 2, 0);

    for (size_t sent = 0; sent <= PMI_MAX_UNSENT + PMI_MAX_MESSAGE; sent += strlen(put)) {
        heard(bench, 0);
        pmi_server_input(bench->server, WORLD, 0, put, strlen(put));
    }
    assert_string_equal(heard(bench, 0), "cmd=put_result rc=1 msg=key_value_space_is_full\n");
    for (int i = 0; i < 3; i++)
        pmi_server_input(bench->server, WORLD, 1, put, strlen(put) - 1);
    assert_non_null(strstr(last_sent(bench, MSG__BODY_ABORT)->abort->text, "longer than"));
    free(put);
}

/* Reads the mapping as MPICH does, and checks that it groups the ranks as `node_of` does. */
static void assert_mapping_groups(const char *mapping, const uint32_t *node_of, uint32_t size)
{
    uint32_t *number = xcalloc(size, sizeof *number), rank = 0;

    assert_in_range(strlen(mapping), 1, PMI_MAX_ATTRIBUTE);
    while (rank < size) {
        for (char *at = strchr(mapping + 1, '('); at; at = strchr(at, '(')) {
            uint32_t first = strtoul(at + 1, &at, 10), nodes = strtoul(at + 1, &at, 10);
            uint32_t each = strtoul(at + 1, &at, 10);

            for (uint32_t i = 0; i < nodes * each && rank < size; i++)
                number[rank++] = first + i / each;
        }
    }
    assert_int_equal(number[0], 0);
    for (uint32_t a = 0; a < size; a++)
        for (uint32_t b = 0; b < a; b++)
            assert_int_equal(number[a] == number[b], node_of[a] == node_of[b]);
    free(number);
}

static void mapping_is_right_or_missing(void **state)
{
    uint32_t node_of[500] = {0};
    unsigned seed = 1, missing = 0;

    for (int round = 0; round < 100; round++) {
        uint32_t size = 1 + rand_r(&seed) % COUNT_OF(node_of),
                 period = round % 2 ? 1 + (uint32_t)rand_r(&seed) % 40 : size;

        for (uint32_t rank = 0; rank < size; rank++)
            node_of[rank] = rank < period ? 3 + (uint32_t)rand_r(&seed) % 5 : node_of[rank - period];

        World *world = world_new(node_of, size);
        char *mapping = pmi_mapping(world);
        if (*mapping || period <= 40)
            assert_mapping_groups(mapping, node_of, size);
        missing += !*mapping;
        free(mapping);
        wire_free(world);
    }
    assert_true(missing);
}

static void shm_names_use_mpichs_node_number(void **state)
{
    World *world = world_new((const uint32_t[]){9, 4, 9}, 3);
    struct strv names = {0};

    wire_set(&world->name, "a");
    pmi_mapping_shm_names(world, 4, 1, &names);
    assert_string_equal(names.items[0], "mpich_shm_e40c292c_1");
    strv_clear(&names);
    wire_free(world);
}

#define BENCH_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(start_up_is_answered),
        BENCH_TEST(values_travel_with_the_barrier),
        BENCH_TEST(next_program_leaves_a_slower_rank_its_values),
        BENCH_TEST(ended_rank_does_not_hold_a_barrier),
        BENCH_TEST(new_program_gets_no_answer_meant_for_the_last),
        BENCH_TEST(mpich5_is_recognized_and_gets_escapes),
        BENCH_TEST(abort_kills_even_a_waiting_rank),
        BENCH_TEST(names_go_to_the_head),
        BENCH_TEST(spawn_blocks_form_one_request),
        BENCH_TEST(spawned_ranks_know_their_parent),
        BENCH_TEST(node_attribute_is_awaited_while_it_can_come),
        BENCH_TEST(loss_is_announced_to_active_ranks),
        BENCH_TEST(singleton_is_greeted),
        BENCH_TEST(broken_protocol_fails_the_job_with_its_cause),
        BENCH_TEST(input_is_bounded),
        cmocka_unit_test(mapping_is_right_or_missing),
        cmocka_unit_test(shm_names_use_mpichs_node_number),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
