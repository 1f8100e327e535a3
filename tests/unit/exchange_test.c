#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#include <cmocka.h>

#include "head/exchange/exchange.h"
#include "lib/base/map.h"
#include "lib/wire/layout.h"
#include "lib/wire/procs.h"

struct sent {
    char *nodes;
    Msg *msg;
};

/* An exchange with the hosts n0, n1 and n2, and what it has sent. */
struct bench {
    struct exchange *exchange;
    VEC(struct sent) sent;
    size_t taken, misses, explanations;
    const char *advice; /* what every explanation holds */
    uint32_t missed_rank;
    msec_t now;
};

static void on_send(void *ctx, const struct idset *nodes, const ProtobufCMessage *body)
{
    struct bench *bench = ctx;
    Msg msg = msg_wrap(body);

    VEC_PUSH(&bench->sent, (struct sent){idset_format(nodes), wire_copy(&msg)});
}

static void on_missed(void *ctx, uint32_t world, uint32_t rank)
{
    struct bench *bench = ctx;

    bench->misses++;
    bench->missed_rank = rank;
}

static void on_explain(void *ctx, uint32_t job, const char *text)
{
    assert_non_null(strstr(text, ((struct bench *)ctx)->advice));
    ((struct bench *)ctx)->explanations++;
}

static int set_up(void **state)
{
    static const struct exchange_ops ops = {.send = on_send, .missed = on_missed, .explain = on_explain};
    struct bench *bench = *state = xcalloc(1, sizeof *bench);

    bench->advice = "512";
    bench->exchange = exchange_new(&ops, bench);
    exchange_add_node(bench->exchange, 0, "n0", NULL, 0);
    exchange_add_node(bench->exchange, 1, "n1", (char *[]){"n1", "big.example"}, 2);
    exchange_add_node(bench->exchange, 2, "n2.example", NULL, 0);
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    bool all_seen = bench->taken == bench->sent.count;

    VEC_EACH (sent, &bench->sent) {
        free(sent->nodes);
        wire_free(sent->msg);
    }
    VEC_CLEAR(&bench->sent);
    exchange_free(bench->exchange);
    free(bench);
    return all_seen ? 0 : -1;
}

static const Msg *take(struct bench *bench, Msg__BodyCase kind, const char *nodes)
{
    assert_true(bench->taken < bench->sent.count);
    const struct sent *sent = &bench->sent.items[bench->taken++];

    assert_int_equal(sent->msg->body_case, kind);
    assert_string_equal(sent->nodes, nodes);
    return sent->msg;
}

static void assert_quiet(const struct bench *bench)
{
    assert_int_equal(bench->taken, bench->sent.count);
}

static const Release *take_release(struct bench *bench, const char *nodes, Outcome outcome)
{
    const Release *release = take(bench, MSG__BODY_RELEASE, nodes)->release;

    assert_int_equal(release->outcome, outcome);
    return release;
}

static const Reply *take_reply(struct bench *bench, const char *node, Outcome outcome)
{
    const Reply *reply = take(bench, MSG__BODY_REPLY, node)->reply;

    assert_int_equal(reply->outcome, outcome);
    return reply;
}

/* Adds the world "wID"; `nodes` has a digit for each rank. */
static void add_world(struct bench *bench, World world, const char *nodes)
{
    uint32_t node_of[16];
    char name[16];

    snprintf(name, sizeof name, "w%u", world.id);
    world.name = name;
    for (; nodes[world.size]; world.size++)
        node_of[world.size] = nodes[world.size] - '0';
    layout_encode(&world, node_of);
    exchange_add_world(bench->exchange, &world);
    free(world.layout);
}

#define WORLD(...) ((World){WIRE(world), __VA_ARGS__})
#define PROC(name, ...) (&(Proc){WIRE(proc), .world = (name), .rank = __VA_ARGS__})
#define ALL(name) PROC(name, RANK_ALL)
#define LIST(type, field, ...) \
    .field = (type[]){__VA_ARGS__}, .n_##field = sizeof((type[]){__VA_ARGS__}) / sizeof(type)
#define MEMBERS(...) LIST(Proc *, members, __VA_ARGS__)
#define ARRIVE(bench, node, ...) receive(bench, node, &(Arrive){WIRE(arrive), __VA_ARGS__}.base)
#define BYTES(text)                         \
    {                                       \
        sizeof(text) - 1, (uint8_t *)(text) \
    }

static void receive(struct bench *bench, uint32_t node, const ProtobufCMessage *body)
{
    Msg msg = msg_wrap(body);
    Msg *unpacked = wire_copy(&msg); /* so that absent strings are empty */

    exchange_receive(bench->exchange, node, unpacked, bench->now);
    wire_free(unpacked);
}

static void end_rank(struct bench *bench, uint32_t world, uint32_t rank, bool lost)
{
    exchange_ranks_ended(bench->exchange, world, IDSET_OF(rank), lost, bench->now);
}

static void pass_deadline(struct bench *bench, msec_t expected)
{
    assert_int_equal(exchange_deadline(bench->exchange), expected);
    exchange_tick(bench->exchange, expected - 1);
    assert_quiet(bench);
    exchange_tick(bench->exchange, bench->now = expected);
}

static void fences_gather_data_and_keep_their_order(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "0011");
    ARRIVE(bench, 1, MEMBERS(ALL("w1")), .data = BYTES("b"));
    ARRIVE(bench, 1, MEMBERS(ALL("w1")), .data = BYTES("d"));
    ARRIVE(bench, 0, MEMBERS(ALL("w1")), .kind = ARRIVE__KIND__BARRIER);
    assert_quiet(bench);
    ARRIVE(bench, 0, MEMBERS(ALL("w1")), .data = BYTES("a"));
    assert_memory_equal(take_release(bench, "0-1", OUTCOME__OUTCOME_OK)->data.data, "ba", 2);
    ARRIVE(bench, 0, MEMBERS(ALL("w1")), .data = BYTES("c"));
    assert_memory_equal(take_release(bench, "0-1", OUTCOME__OUTCOME_OK)->data.data, "dc", 2);
}

static void a_list_waits_only_for_its_own_nodes(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "0122");
    end_rank(bench, 1, 0, false);
    ARRIVE(bench, 2, MEMBERS(PROC("w1", 1, .more = 1)));
    ARRIVE(bench, 1, MEMBERS(PROC("w1", 1, .more = 1)));
    take_release(bench, "1-2", OUTCOME__OUTCOME_OK);
    ARRIVE(bench, 2, MEMBERS(PROC("w1", 3, .more = 1)));
    take_release(bench, "2", OUTCOME__OUTCOME_NOT_FOUND);
    ARRIVE(bench, 2, MEMBERS(PROC("w1", 3), ALL("w9")));
    take_release(bench, "2", OUTCOME__OUTCOME_NOT_FOUND);
    assert_int_equal(bench->misses, 0);
}

static void an_ended_member_fails_the_round_in_either_order(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "012");
    ARRIVE(bench, 0, MEMBERS(ALL("w1")));
    end_rank(bench, 1, 2, false);
    take_release(bench, "0", OUTCOME__OUTCOME_MEMBER_GONE);
    ARRIVE(bench, 1, MEMBERS(ALL("w1")));
    take_release(bench, "1", OUTCOME__OUTCOME_MEMBER_GONE);
    assert_int_equal(bench->misses, 2);
    assert_int_equal(bench->missed_rank, 2);
}

static void an_absent_member_is_blamed_only_after_its_exit(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "00");
    ARRIVE(bench, 0, MEMBERS(ALL("w1")), .absent = PROC("w1", 1));
    assert_quiet(bench);
    assert_int_equal(bench->misses, 0);
    end_rank(bench, 1, 1, true);
    take_release(bench, "0", OUTCOME__OUTCOME_MEMBER_GONE);
    assert_int_equal(bench->missed_rank, 1);
}

static void survivors_hear_of_a_loss_and_go_on(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1, .recoverable = true), "012");
    add_world(bench, WORLD(.id = 2, .job = 2), "0");
    ARRIVE(bench, 0, MEMBERS(ALL("w1")));
    end_rank(bench, 1, 2, true);
    const Gone *gone = take(bench, MSG__BODY_GONE, "0-2")->gone;
    assert_int_equal(gone->ranks[0], 2);
    assert_int_equal(gone->n_audience, 1);

    ARRIVE(bench, 2, MEMBERS(ALL("w1"))); /* it was on its way */
    take_release(bench, "2", OUTCOME__OUTCOME_MEMBER_GONE);
    ARRIVE(bench, 1, MEMBERS(ALL("w1")));
    take_release(bench, "0-1", OUTCOME__OUTCOME_PARTIAL);
    ARRIVE(bench, 1, MEMBERS(ALL("w1")));
    ARRIVE(bench, 0, MEMBERS(ALL("w1")));
    take_release(bench, "0-1", OUTCOME__OUTCOME_OK);
}

static void a_time_out_ends_one_round_only(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "01");
    ARRIVE(bench, 0, MEMBERS(ALL("w1")), .timeout_ms = 500);
    pass_deadline(bench, 500);
    take_release(bench, "0", OUTCOME__OUTCOME_TIMED_OUT);
    assert_int_equal(exchange_deadline(bench->exchange), MSEC_NEVER);
    ARRIVE(bench, 1, MEMBERS(ALL("w1")));
    ARRIVE(bench, 0, MEMBERS(ALL("w1")));
    take_release(bench, "0-1", OUTCOME__OUTCOME_OK);
}

static void a_time_out_fails_the_late_nodes_too(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "012");
    ARRIVE(bench, 0, MEMBERS(ALL("w1")), .timeout_ms = 500);
    pass_deadline(bench, 500);
    take_release(bench, "0", OUTCOME__OUTCOME_TIMED_OUT);
    assert_null(exchange_describe_wait(bench->exchange, 1, NULL));
    ARRIVE(bench, 0, MEMBERS(ALL("w1")), .timeout_ms = 500, .data = BYTES("a"));
    ARRIVE(bench, 1, MEMBERS(ALL("w1")), .timeout_ms = 500, .data = BYTES("x"));
    take_release(bench, "1", OUTCOME__OUTCOME_TIMED_OUT);
    ARRIVE(bench, 2, MEMBERS(ALL("w1")), .timeout_ms = 1, .failure = OUTCOME__OUTCOME_TIMED_OUT);
    take_release(bench, "2", OUTCOME__OUTCOME_TIMED_OUT);
    ARRIVE(bench, 1, MEMBERS(ALL("w1")), .timeout_ms = 500, .data = BYTES("b"));
    ARRIVE(bench, 2, MEMBERS(ALL("w1")), .timeout_ms = 500, .data = BYTES("c"));
    assert_memory_equal(take_release(bench, "0-2", OUTCOME__OUTCOME_OK)->data.data, "abc", 3);
}

static void too_much_data_fails_every_node_and_is_explained_once(void **state)
{
    struct bench *bench = *state;
    Arrive huge = {WIRE(arrive), .group = "", MEMBERS(ALL("w1")), .data = {COLLECTIVE_MAX_DATA, NULL}};
    Msg msg = msg_wrap(&huge.base);

    add_world(bench, WORLD(.id = 1, .job = 1), "012");
    ARRIVE(bench, 0, MEMBERS(ALL("w1")), .data = BYTES("a"));
    exchange_receive(bench->exchange, 1, &msg, 0);
    take_release(bench, "0-1", OUTCOME__OUTCOME_NO_ROOM);
    ARRIVE(bench, 0, MEMBERS(ALL("w1")));
    ARRIVE(bench, 1, MEMBERS(ALL("w1")));
    ARRIVE(bench, 2, MEMBERS(ALL("w1")));
    take_release(bench, "2", OUTCOME__OUTCOME_NO_ROOM);
    ARRIVE(bench, 2, MEMBERS(ALL("w1")));
    take_release(bench, "0-2", OUTCOME__OUTCOME_OK);
    assert_int_equal(bench->explanations, 1);
}

static void a_failed_round_blames_nobody_who_leaves_after_it(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "012");
    ARRIVE(bench, 0, MEMBERS(ALL("w1")), .failure = OUTCOME__OUTCOME_NO_ROOM);
    take_release(bench, "0", OUTCOME__OUTCOME_NO_ROOM);
    end_rank(bench, 1, 0, false);
    end_rank(bench, 1, 1, false);
    ARRIVE(bench, 2, MEMBERS(ALL("w1")));
    take_release(bench, "2", OUTCOME__OUTCOME_NO_ROOM);
    assert_int_equal(bench->misses, 0);
}

static void jobs_that_meet_are_described_first_and_forgotten_last(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "0");
    add_world(bench, WORLD(.id = 2, .job = 2), "1");
    for (uint32_t node = 0; node < 2; node++)
        ARRIVE(bench, node, MEMBERS(ALL("w1"), ALL("w2")), .kind = ARRIVE__KIND__CONNECT, .job = node + 1);
    assert_int_equal(take(bench, MSG__BODY_DESCRIBE, "1")->describe->world->id, 1);
    assert_int_equal(take(bench, MSG__BODY_DESCRIBE, "0")->describe->world->id, 2);
    take_release(bench, "0", OUTCOME__OUTCOME_OK);
    take_release(bench, "1", OUTCOME__OUTCOME_OK);
    exchange_world_ended(bench->exchange, 1, 0);
    assert_quiet(bench);
    exchange_world_ended(bench->exchange, 2, 0);
    take(bench, MSG__BODY_FORGET, "0-1");
    take(bench, MSG__BODY_FORGET, "0-1");
}

static void two_jobs_on_one_node_are_two_servers(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "0");
    add_world(bench, WORLD(.id = 2, .job = 2), "0");
    ARRIVE(bench, 0, MEMBERS(ALL("w1"), ALL("w2")), .job = 1);
    assert_quiet(bench);
    ARRIVE(bench, 0, MEMBERS(ALL("w1"), ALL("w2")), .job = 2);
    assert_int_equal(take(bench, MSG__BODY_DESCRIBE, "0")->describe->job, 2);
    assert_int_equal(take(bench, MSG__BODY_DESCRIBE, "0")->describe->job, 1);
    assert_int_equal(take_release(bench, "0", OUTCOME__OUTCOME_OK)->job, 1);
    assert_int_equal(take_release(bench, "0", OUTCOME__OUTCOME_OK)->job, 2);
}

static void a_loop_of_spawns_keeps_only_the_latest_children(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "0");
    for (uint32_t id = 2; id < 100; id++) {
        add_world(bench, WORLD(.id = id, .job = 1, .parent = PROC("w1", 0)), "0");
        exchange_world_ended(bench->exchange, id, 0);
        if (id >= 18)
            assert_int_equal(take(bench, MSG__BODY_FORGET, "0")->forget->world, id - 16);
        assert_quiet(bench);
    }
}

static void ten_thousand_nodes_get_one_release(void **state)
{
    enum {
        NODES = 10000
    };
    struct bench *bench = *state;

    exchange_add_world(bench->exchange, &WORLD(.id = 1, .name = "w1", .size = 64 * NODES,
                                               LIST(uint32_t, layout, 0, NODES, 64, 1)));
    for (uint32_t i = 0; i < NODES; i++)
        ARRIVE(bench, i * 7919 % NODES, MEMBERS(ALL("w1")), .data = BYTES("x"));
    assert_int_equal(take_release(bench, "0-9999", OUTCOME__OUTCOME_OK)->data.len, NODES);
}

static void a_stalled_job_names_who_is_missing(void **state)
{
    struct bench *bench = *state;
    struct map arrived = {0};

    add_world(bench, WORLD(.id = 1, .job = 7), "0011");
    assert_null(exchange_describe_wait(bench->exchange, 7, &arrived));
    ARRIVE(bench, 0, MEMBERS(ALL("w1")));
    map_put(&arrived, 1, IDSET_OF(3));
    char *text = exchange_describe_wait(bench->exchange, 7, &arrived);
    assert_string_equal(text, "fence: 3 of 4 ranks; missing rank 2 on n1");
    assert_null(exchange_describe_wait(bench->exchange, 8, &arrived));
    map_clear(&arrived, NULL);
    free(text);
}

/* Each rank that asks is on the node with its number. */
#define ASK(bench, world_id, asker, kind, ...)                              \
    receive(bench, asker,                                                   \
            &(Request){WIRE(request), .world = (world_id), .rank = (asker), \
                       .what_case = REQUEST__WHAT_##kind, __VA_ARGS__}      \
                 .base)
#define PUBLISH(...)                                                                                   \
    .publish = &(Publish)                                                                              \
    {                                                                                                  \
        WIRE(publish), LIST(Pair *, names, &(Pair){WIRE(pair), .key = "k", .value = "v"}), __VA_ARGS__ \
    }
#define LOOKUP(...)                                        \
    .lookup = &(Lookup)                                    \
    {                                                      \
        WIRE(lookup), LIST(char *, keys, "k"), __VA_ARGS__ \
    }

static void names_cross_jobs_and_protocols_within_their_range(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "01");
    add_world(bench, WORLD(.id = 2, .job = 2), "01");
    ASK(bench, 1, 0, PUBLISH, PUBLISH(.range = RANGE__RANGE_WORLD));
    take_reply(bench, "0", OUTCOME__OUTCOME_OK);
    ASK(bench, 2, 0, LOOKUP, LOOKUP());
    take_reply(bench, "0", OUTCOME__OUTCOME_NOT_FOUND);
    ASK(bench, 2, 1, LOOKUP, LOOKUP(.wait_for = 1));
    assert_quiet(bench);

    ASK(bench, 1, 0, PUBLISH, PUBLISH(), .protocol = PROTOCOL__PROTOCOL_PMI);
    take_reply(bench, "0", OUTCOME__OUTCOME_OK);
    assert_string_equal(take_reply(bench, "1", OUTCOME__OUTCOME_OK)->names[0]->value, "v");
    ASK(bench, 2, 0, PUBLISH, PUBLISH());
    take_reply(bench, "0", OUTCOME__OUTCOME_DUPLICATE);
    ASK(bench, 2, 0, UNPUBLISH, .unpublish = &(Unpublish){WIRE(unpublish), LIST(char *, keys, "k")});
    take_reply(bench, "0", OUTCOME__OUTCOME_NOT_FOUND);
}

static void names_last_as_long_as_they_were_meant_to(void **state)
{
    static const struct {
        Publish__Until until;
        unsigned lookups; /* that succeed: at once, again, after the rank's end, after the job's */
    } cases[] = {{PUBLISH__UNTIL__FIRST_READ, 1},
                 {PUBLISH__UNTIL__RANK_ENDS, 2},
                 {PUBLISH__UNTIL__JOB_ENDS, 3},
                 {PUBLISH__UNTIL__POOL_ENDS, 4},
                 {PUBLISH__UNTIL__FIRST_READ, 1}}; /* in place of the one whose publisher has ended */
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "01");
    for (uint32_t i = 0, id = 2; i < COUNT_OF(cases); i++, id++) {
        add_world(bench, WORLD(.id = id, .job = id), "0");
        ASK(bench, id, 0, PUBLISH, PUBLISH(.until = cases[i].until));
        take_reply(bench, "0", OUTCOME__OUTCOME_OK);
        for (unsigned step = 0; step < 4; step++) {
            if (step == 2)
                end_rank(bench, id, 0, false);
            if (step == 3)
                exchange_job_ended(bench->exchange, id, 0);
            ASK(bench, 1, 1, LOOKUP, LOOKUP());
            take_reply(bench, "1",
                       step < cases[i].lookups ? OUTCOME__OUTCOME_OK : OUTCOME__OUTCOME_NOT_FOUND);
        }
    }
}

static void every_waiting_lookup_gets_its_answer(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "012");
    add_world(bench, WORLD(.id = 2, .job = 1, .parent = PROC("w1", 2)), "012");
    ASK(bench, 1, 0, LOOKUP, LOOKUP(.wait_for = 1), .timeout_ms = 30);
    ASK(bench, 1, 1, LOOKUP, LOOKUP(.wait_for = 1));
    ASK(bench, 1, 2, LOOKUP, LOOKUP(.wait_for = 1, .publisher = PROC("w2", 0)));
    pass_deadline(bench, 30);
    take_reply(bench, "0", OUTCOME__OUTCOME_TIMED_OUT);
    end_rank(bench, 1, 1, false);
    take_reply(bench, "1", OUTCOME__OUTCOME_MEMBER_GONE);
    end_rank(bench, 2, 0, true);
    take_reply(bench, "2", OUTCOME__OUTCOME_NOT_FOUND);
}

static void a_name_that_is_read_once_wakes_one_lookup(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "012");
    ASK(bench, 1, 1, LOOKUP, LOOKUP(.wait_for = 1));
    ASK(bench, 1, 2, LOOKUP, .lookup = &(Lookup){WIRE(lookup), LIST(char *, keys, "k", "k"), .wait_for = 2});
    for (size_t i = 0; i < 2; i++) {
        ASK(bench, 1, 0, PUBLISH, PUBLISH(.until = PUBLISH__UNTIL__FIRST_READ));
        take_reply(bench, "0", OUTCOME__OUTCOME_OK);
        take_reply(bench, i ? "2" : "1", OUTCOME__OUTCOME_OK);
        assert_quiet(bench);
    }
}

static void offer_at_port(struct bench *bench, uint32_t rank, char *key, char *value)
{
    Publish publish = {WIRE(publish), LIST(Pair *, names, &(Pair){WIRE(pair), .key = key, .value = value}),
                       .until = PUBLISH__UNTIL__FIRST_READ};

    ASK(bench, 1, rank, PUBLISH, .publish = &publish);
    take_reply(bench, (char[]){(char)('0' + rank), 0}, OUTCOME__OUTCOME_OK);
}

static void wait_at_port(struct bench *bench, uint32_t rank, char *key)
{
    ASK(bench, 1, rank, LOOKUP, .lookup = &(Lookup){WIRE(lookup), LIST(char *, keys, key), .wait_for = 1});
}

static void only_the_rank_that_was_heard_gets_the_answer_at_a_port(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "012");
    offer_at_port(bench, 1, "7.0:9:connect", "one");
    offer_at_port(bench, 2, "7.0:9:connect", "two");
    wait_at_port(bench, 2, "7.0:9:accept");
    wait_at_port(bench, 1, "7.0:9:accept");
    for (size_t i = 0; i < 2; i++) {
        offer_at_port(bench, 0, "7.0:9:accept", "server");
        assert_quiet(bench);
        wait_at_port(bench, 0, "7.0:9:connect");
        assert_string_equal(take_reply(bench, "0", OUTCOME__OUTCOME_OK)->names[0]->value, i ? "two" : "one");
        take_reply(bench, i ? "2" : "1", OUTCOME__OUTCOME_OK);
    }
}

/* These ports were opened by Open MPI 4.1 and 5.0, in worlds of these names. */
static void a_connect_waits_for_as_long_as_the_ports_owner_runs(void **state)
{
    char *const names[] = {"tutti-4c04d9afcb34c27c174ce842@1", "tutti-5e619d5a10c9e7fd5216fc1e@1"};
    char *const keys[] = {"998594169.0:2050552176:accept", "3371106305.0:316194206:accept"};
    struct bench *bench = *state;

    bench->advice = "--connect-to";
    add_world(bench, WORLD(.id = 1, .job = 1), "0");
    for (uint32_t i = 0; i < 2; i++) {
        exchange_add_world(bench->exchange, &WORLD(.id = 2 + i, .job = 2 + i, .name = names[i], .size = 1,
                                                   LIST(uint32_t, layout, 1, 1, 1, 1)));
        wait_at_port(bench, 0, keys[i]);
        assert_true(exchange_deadline(bench->exchange) == MSEC_NEVER);
        end_rank(bench, 2 + i, 0, false);
        take_reply(bench, "0", OUTCOME__OUTCOME_NOT_FOUND);
        assert_int_equal(bench->explanations, i + 1);
    }
}

static void waits_expire_in_the_order_of_their_deadlines(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "01");
    for (uint64_t i = 0; i < 100; i++) {
        uint64_t ms = 1 + i * 37 % 100;

        ASK(bench, 1, ms % 2, LOOKUP, LOOKUP(.wait_for = 1), .id = ms, .timeout_ms = ms);
    }
    end_rank(bench, 1, 1, false);
    bench->taken += 50;
    for (msec_t ms = 2; ms <= 100; ms += 2) {
        pass_deadline(bench, ms);
        assert_int_equal(take_reply(bench, "0", OUTCOME__OUTCOME_TIMED_OUT)->id, ms);
    }
}

/* Has `count` lookups, names and groups outstanding at once. Returns the CPU time. */
static clock_t cost_of(struct bench *bench, size_t count)
{
    clock_t started = clock();
    char key[32];

    for (unsigned step = 0; step < 4; step++) {
        for (size_t i = 0; i < count; i++) {
            Pair pair = {WIRE(pair), .key = key, .value = "v"};
            Lookup lookup = {WIRE(lookup), LIST(char *, keys, key), .wait_for = 1};

            snprintf(key, sizeof key, "%zu", i);
            if (step == 0 || step == 2)
                ASK(bench, 1, 1, LOOKUP, .lookup = &lookup, .timeout_ms = 1 + i);
            else if (step == 1)
                ASK(bench, 1, 0, PUBLISH, .publish = &(Publish){WIRE(publish), LIST(Pair *, names, &pair)});
            else
                ASK(bench, 1, 0, UNPUBLISH,
                    .unpublish = &(Unpublish){WIRE(unpublish), LIST(char *, keys, key)});
            if (step < 2)
                ARRIVE(bench, step, MEMBERS(ALL("w1")), .kind = ARRIVE__KIND__CONSTRUCT, .group = key);
        }
    }
    assert_int_equal(bench->sent.count - bench->taken, 5 * count);
    bench->taken = bench->sent.count;
    return clock() - started;
}

/* A cost that grew with the square would be 900 times as high. */
static void the_cost_of_names_and_groups_grows_with_their_number(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "01");
    clock_t few = cost_of(bench, 1000);
    assert_in_range(cost_of(bench, 30000), 0, 150 * few);
}

static void values_come_from_their_node_or_fail_with_it(void **state)
{
    struct bench *bench = *state;
    Get get = {WIRE(get), .proc = PROC("w2", 0)};

    add_world(bench, WORLD(.id = 1, .job = 1), "0");
    add_world(bench, WORLD(.id = 2, .job = 2), "1");
    ASK(bench, 1, 0, GET, .get = &get);
    take(bench, MSG__BODY_DESCRIBE, "0");
    uint64_t id = take(bench, MSG__BODY_FETCH, "1")->fetch->id;
    receive(bench, 1, &(Fetched){WIRE(fetched), .id = id, .data = BYTES("v")}.base);
    assert_int_equal(take_reply(bench, "0", OUTCOME__OUTCOME_OK)->data.len, 1);

    ASK(bench, 1, 0, GET, .get = &get);
    take(bench, MSG__BODY_FETCH, "1");
    exchange_server_lost(bench->exchange, 1, 2);
    take_reply(bench, "0", OUTCOME__OUTCOME_MEMBER_GONE);

    ASK(bench, 1, 0, GET, .get = &get);
    take(bench, MSG__BODY_FETCH, "1");
    end_rank(bench, 2, 0, true);
    exchange_node_lost(bench->exchange, 1, 0);
    take_reply(bench, "0", OUTCOME__OUTCOME_NOT_FOUND);
    ASK(bench, 1, 0, GET, .get = &get);
    take_reply(bench, "0", OUTCOME__OUTCOME_NOT_FOUND);
}

static void events_go_to_the_other_nodes_of_their_range(void **state)
{
    struct bench *bench = *state;
    Event event = {WIRE(event), .job = 1, .source = PROC("w1", 0), LIST(Proc *, targets, PROC("w2", 0))};
    static const struct {
        Range range;
        const char *nodes, *others; /* of the source's job, and of the other */
    } cases[] = {{RANGE__RANGE_WORLD, "1", NULL},
                 {RANGE__RANGE_CUSTOM, NULL, "2"},
                 {RANGE__RANGE_SESSION, "1", "0,2"},
                 {RANGE__RANGE_NODE, NULL, NULL}};

    add_world(bench, WORLD(.id = 1, .job = 1), "01");
    add_world(bench, WORLD(.id = 2, .job = 2), "20");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        event.range = cases[i].range;
        receive(bench, 0, &event.base);
        if (cases[i].nodes)
            assert_int_equal(take(bench, MSG__BODY_EVENT, cases[i].nodes)->event->job, 1);
        if (cases[i].others)
            assert_int_equal(take(bench, MSG__BODY_EVENT, cases[i].others)->event->job, 2);
        assert_quiet(bench);
    }
}

static void hosts_resolve_under_any_name(void **state)
{
    static const struct {
        char *host;
        uint32_t rank;
    } cases[] = {{"", 0}, {"n0.example", 0}, {"N1", 1}, {"big", 1}, {"n2", 2}, {"n2.elsewhere", ID_NONE}};
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "012");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Question question = {WIRE(question), .topic = QUESTION__TOPIC__PEERS, .world = "",
                             .host = cases[i].host};

        ASK(bench, 1, 0, QUERY, .query = &(Query){WIRE(query), LIST(Question *, questions, &question)});
        const Finding *finding = take_reply(bench, "0", OUTCOME__OUTCOME_OK)->findings[0];
        assert_true(finding->found);
        assert_int_equal(finding->n_procs ? finding->procs[0]->rank : ID_NONE, cases[i].rank);
    }
}

/* An `id` of 0 only tells; any other asks for the choice. */
static void offer_libpmix(struct bench *bench, uint32_t node, uint64_t id, Libpmix offer)
{
    receive(
        bench, node,
        &(Request){WIRE(request), .id = id, .job = 1, .what_case = REQUEST__WHAT_LIBPMIX, .libpmix = &offer}
             .base);
}

#define LIBPMIX(major, ...) ((Libpmix){WIRE(libpmix), .version = (major) << 16, __VA_ARGS__})

static void take_libpmix(struct bench *bench, const char *node, uint32_t major)
{
    assert_int_equal(take_reply(bench, node, OUTCOME__OUTCOME_OK)->libpmix->version, major << 16);
}

static void the_newest_libpmix_is_chosen_once_every_host_has_told_or_ended(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "012");
    offer_libpmix(bench, 0, 0, LIBPMIX(5, .scanned = true));
    offer_libpmix(bench, 0, 1, LIBPMIX(5, .path = "five"));
    offer_libpmix(bench, 1, 0, LIBPMIX(6, .scanned = true));
    assert_quiet(bench);
    end_rank(bench, 1, 2, false);
    take_libpmix(bench, "0", 6);
    offer_libpmix(bench, 1, 1, LIBPMIX(7, .path = "seven"));
    take_libpmix(bench, "1", 6);
}

static void a_libpmix_that_serves_already_is_kept_until_the_try_ends(void **state)
{
    struct bench *bench = *state;

    add_world(bench, WORLD(.id = 1, .job = 1), "01");
    offer_libpmix(bench, 0, 0, LIBPMIX(6, .scanned = true));
    offer_libpmix(bench, 0, 1, LIBPMIX(6, .path = "six"));
    offer_libpmix(bench, 1, 1, LIBPMIX(5, .fixed = true));
    take_libpmix(bench, "0-1", 5);

    exchange_job_ended(bench->exchange, 1, bench->now);
    add_world(bench, WORLD(.id = 2, .job = 1), "0");
    offer_libpmix(bench, 0, 2, LIBPMIX(6, .fixed = true));
    take_libpmix(bench, "0", 6);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(fences_gather_data_and_keep_their_order),
        TEST(a_list_waits_only_for_its_own_nodes),
        TEST(an_ended_member_fails_the_round_in_either_order),
        TEST(an_absent_member_is_blamed_only_after_its_exit),
        TEST(survivors_hear_of_a_loss_and_go_on),
        TEST(a_time_out_ends_one_round_only),
        TEST(a_time_out_fails_the_late_nodes_too),
        TEST(too_much_data_fails_every_node_and_is_explained_once),
        TEST(a_failed_round_blames_nobody_who_leaves_after_it),
        TEST(jobs_that_meet_are_described_first_and_forgotten_last),
        TEST(two_jobs_on_one_node_are_two_servers),
        TEST(a_loop_of_spawns_keeps_only_the_latest_children),
        TEST(ten_thousand_nodes_get_one_release),
        TEST(a_stalled_job_names_who_is_missing),
        TEST(names_cross_jobs_and_protocols_within_their_range),
        TEST(names_last_as_long_as_they_were_meant_to),
        TEST(every_waiting_lookup_gets_its_answer),
        TEST(a_name_that_is_read_once_wakes_one_lookup),
        TEST(only_the_rank_that_was_heard_gets_the_answer_at_a_port),
        TEST(a_connect_waits_for_as_long_as_the_ports_owner_runs),
        TEST(waits_expire_in_the_order_of_their_deadlines),
        TEST(the_cost_of_names_and_groups_grows_with_their_number),
        TEST(values_come_from_their_node_or_fail_with_it),
        TEST(events_go_to_the_other_nodes_of_their_range),
        TEST(hosts_resolve_under_any_name),
        TEST(the_newest_libpmix_is_chosen_once_every_host_has_told_or_ended),
        TEST(a_libpmix_that_serves_already_is_kept_until_the_try_ends),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
