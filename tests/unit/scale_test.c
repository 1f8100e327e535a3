/* What keeps a large job small: sets of many ranges, runs of names, and batches of ranks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/base/buf.h"
#include "lib/wire/name_runs.h"
#include "lib/wire/rank_batch.h"

enum {
    IDS = 4000,
    WORLD = 7,
    DELAY_MS = 100,
};

static void assert_agrees(const struct idset *set, const bool *model)
{
    uint32_t id = 0;

    IDSET_EACH_RANGE (range, set) {
        assert_true(id == 0 || id < range.first);
        for (; id <= range.last; id++)
            assert_int_equal(model[id], id >= range.first);
    }
    assert_int_equal(idset_last(set), id - 1);
    while (id < IDS)
        assert_false(model[id++]);
}

static void a_set_of_many_ranges_agrees_with_an_array_of_flags(void **state)
{
    struct idset set = {0};
    bool model[IDS] = {0};

    for (unsigned seed = 1, step = 0; step < 60000; step++) {
        uint32_t id = rand_r(&seed) % IDS, last = step % 7000 ? id : (id + IDS) / 2;

        if (last > id || rand_r(&seed) % 2) {
            idset_add_range(&set, id, last);
            memset(model + id, true, last - id + 1);
        } else {
            assert_int_equal(idset_remove(&set, id), model[id]);
            model[id] = false;
        }
        if (step % 100 == 0)
            assert_agrees(&set, model);
    }
    IDSET_EACH (id, &set)
        idset_remove(&set, id);
    assert_true(idset_is_empty(&set));
    idset_clear(&set);
}

/* Returns the number of runs. */
static size_t round_trip(const char *text, char separator)
{
    NameRuns *runs = name_runs_pack(text, separator);
    char *back = name_runs_unpack(runs, separator);
    size_t count = runs->n_firsts;

    assert_string_equal(back, text);
    free(back);
    wire_free(runs);
    return count;
}

static void numbered_names_make_one_run(void **state)
{
    assert_int_equal(round_trip("n8,n9,n10,n11", ','), 1);
    assert_int_equal(round_trip("r2n098.ib0,r2n099.ib0,r2n100.ib0", ','), 1);
    assert_int_equal(round_trip("n9,n9.site;n10,n10.site;n11,n11.site", ';'), 1);
    assert_int_equal(round_trip(";;;;", ';'), 1);
    assert_int_equal(round_trip("10.0.0.254,10.0.0.255,10.0.1.0,10.0.1.1", ','), 2);
}

static void any_text_survives_as_runs(void **state)
{
    for (unsigned seed = 1, step = 0; step < 20000; step++) {
        char text[24] = "";

        for (int left = rand_r(&seed) % (int)sizeof text; left--;)
            text[left] = ",,,0199n"[rand_r(&seed) % 8];
        round_trip(text, ',');
    }
}

static bool is_accepted(const Start *start)
{
    struct blob *packed = msg_pack(&start->base);
    Msg *msg = msg_unpack(packed->data, packed->size);
    bool accepted = msg != NULL;

    wire_free(msg);
    blob_unref(packed);
    return accepted;
}

static void runs_that_stand_for_too_much_are_refused(void **state)
{
    NameRuns *runs = name_runs_pack("n1,n2", ',');
    Start with_hosts = {WIRE(start), .hosts = runs}, with_aliases = {WIRE(start), .aliases = runs};
    char *long_name = xasprintf("%020000d", 1);

    runs->counts[0] = UINT32_MAX;
    assert_false(is_accepted(&with_hosts) || is_accepted(&with_aliases));
    runs->counts[0] = 100000;
    assert_true(is_accepted(&with_hosts) && is_accepted(&with_aliases));
    runs->n_rising = 0;
    assert_false(is_accepted(&with_hosts));
    runs->n_rising = 1;
    wire_set(&runs->firsts[0], long_name);
    assert_false(is_accepted(&with_hosts));
    free(long_name);
    wire_free(runs);
}

static void describe(void *ctx, const Msg *msg)
{
    if (msg->body_case == MSG__BODY_RANK_BATCH) {
        buf_puts(ctx, "[ ");
        rank_batch_each(msg->rank_batch, describe, ctx);
        buf_puts(ctx, "] ");
    } else if (msg->body_case == MSG__BODY_PHASE) {
        buf_printf(ctx, "%s%u ", msg->phase->active ? "init" : "finalize", msg->phase->rank);
    } else {
        buf_printf(ctx, "exit%u=%u,%u ", msg->exit->rank, msg->exit->code, (unsigned)msg->exit->cpu_ms);
    }
}

static void note(void *ctx, const ProtobufCMessage *body)
{
    Msg msg = msg_wrap(body);

    describe(ctx, &msg);
}

static void only_good_news_waits_and_nothing_overtakes_it(void **state)
{
    struct buf sent = {0};
    struct rank_batcher batcher = {.sink = {note, &sent}};
    World world = {WIRE(world), .id = WORLD};

    rank_batcher_add_world(&batcher, &(Start){WIRE(start), .world = &world, .batch_ms = DELAY_MS});
    for (uint32_t rank = 0; rank < 2; rank++)
        rank_batcher_send(&batcher, &(Phase){WIRE(phase), .world = WORLD, .rank = rank, .active = true}.base,
                          rank);
    rank_batcher_send(&batcher, &(Phase){WIRE(phase), .world = WORLD, .rank = 1}.base, 2);
    rank_batcher_send(&batcher, &(Exit){WIRE(exit), .world = WORLD, .rank = 1, .cpu_ms = 5}.base, 3);
    assert_int_equal(sent.size, 0);
    assert_int_equal(rank_batcher_deadline(&batcher), DELAY_MS);

    rank_batcher_send(&batcher, &(Exit){WIRE(exit), .world = WORLD, .rank = 0}.base, 4); /* unfinalized */
    rank_batcher_send(&batcher, &(Exit){WIRE(exit), .world = WORLD, .rank = 2, .code = 1}.base, 4);
    rank_batcher_send(&batcher, &(Exit){WIRE(exit), .world = WORLD + 1, .rank = 3}.base, 4);
    assert_string_equal(sent.data, "[ init0 init1 finalize1 exit1=0,5 ] exit0=0,0 exit2=1,0 exit3=0,0 ");
    assert_int_equal(rank_batcher_deadline(&batcher), MSEC_NEVER);
    rank_batcher_clear(&batcher);
    buf_clear(&sent);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_set_of_many_ranges_agrees_with_an_array_of_flags),
        cmocka_unit_test(numbered_names_make_one_run),
        cmocka_unit_test(any_text_survives_as_runs),
        cmocka_unit_test(runs_that_stand_for_too_much_are_refused),
        cmocka_unit_test(only_good_news_waits_and_nothing_overtakes_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
