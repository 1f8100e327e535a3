/* Sets, tables, layouts and words, against plain models and known answers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "lib/base/idset.h"
#include "lib/base/strv.h"
#include "lib/base/words.h"
#include "lib/wire/layout.h"

enum {
    IDS = 48
};

static uint32_t pick(unsigned *seed, uint32_t below)
{
    return (uint32_t)rand_r(seed) % below;
}

static void a_set_agrees_with_an_array_of_flags(void **state)
{
    struct idset set = {0};
    bool model[IDS] = {0};

    for (unsigned seed = 1, step = 0; step < 20000; step++) {
        uint32_t first = pick(&seed, IDS), last = first + pick(&seed, IDS - first) / 4;
        size_t count = 0, runs = 0;

        if (pick(&seed, 8) == 0) {
            idset_add_range(&set, first, last);
            memset(model + first, true, last - first + 1);
        } else {
            assert_int_equal(idset_remove(&set, first), model[first]);
            model[first] = false;
        }
        for (uint32_t id = 0; id < IDS; id++) {
            assert_int_equal(idset_has(&set, id), model[id]);
            count += model[id];
            runs += model[id] && (id == 0 || !model[id - 1]);
        }
        assert_int_equal(idset_count(&set), count);
        IDSET_EACH_RANGE (range, &set)
            runs--;
        assert_int_equal(runs, 0);
    }
    idset_clear(&set);
}

static void a_table_keeps_the_order_of_insertion_while_it_grows(void **state)
{
    static int values[1000];
    struct map map = {0};
    uint64_t expected = 1;

    for (uint64_t id = 0; id < COUNT_OF(values); id++)
        assert_null(map_put(&map, id << 32, &values[id]));
    MAP_EACH (entry, &map)
        if ((entry->id >> 32) % 2 == 0)
            map_remove(&map, entry->id);
    MAP_EACH (entry, &map) {
        assert_ptr_equal(map_get(&map, expected << 32), entry->value);
        assert_ptr_equal(entry->value, &values[expected]);
        expected += 2;
    }
    assert_int_equal(map.count, 500);
    map_clear(&map, NULL);
}

static World *world_of(const uint32_t *node_of, uint32_t size)
{
    World *world = wire_new(&world__descriptor);

    world->size = size;
    layout_encode(world, node_of);
    return world;
}

static void any_layout_survives_encoding(void **state)
{
    for (unsigned seed = 1, round = 0; round < 2000; round++) {
        uint32_t node_of[IDS], size = 1 + pick(&seed, IDS), nodes = 1 + pick(&seed, 5),
                               each = 1 + pick(&seed, 3);

        for (uint32_t rank = 0; rank < size; rank++)
            node_of[rank] = pick(&seed, 10) ? rank / each % nodes : pick(&seed, 6);
        World *world = world_of(node_of, size);
        uint32_t *expanded = layout_expand(world);
        assert_memory_equal(expanded, node_of, size * sizeof *node_of);
        for (uint32_t node = 0; node < 6; node++) {
            struct idset ranks = {0};

            layout_ranks_on(world, node, &ranks);
            for (uint32_t rank = 0; rank <= size; rank++)
                assert_int_equal(idset_has(&ranks, rank), rank < size && node_of[rank] == node);
            idset_clear(&ranks);
        }
        free(expanded);
        wire_free(world);
    }
}

static void a_regular_layout_is_one_block_at_any_size(void **state)
{
    enum {
        NODES = 1000,
        EACH = 64
    };
    uint32_t *node_of = xcalloc((size_t)NODES * EACH, sizeof *node_of);

    for (int cyclic = 0; cyclic < 2; cyclic++) {
        for (uint32_t rank = 0; rank < NODES * EACH; rank++)
            node_of[rank] = cyclic ? rank % NODES : rank / EACH;
        World *world = world_of(node_of, NODES * EACH);
        assert_int_equal(world->n_layout, 4);
        wire_free(world);
    }
    free(node_of);
}

static void assert_hosts(const char *list, const char *expected)
{
    struct strv names = {0};

    strv_split(&names, list, " ");
    char *text = words_hosts((const char *const *)names.items, names.count);
    assert_string_equal(text, expected);
    free(text);
    strv_clear(&names);
}

static void host_names_fold_only_when_there_are_many(void **state)
{
    assert_hosts("n1 n2 n3", "n1, n2, n3");
    assert_hosts("n1 n2 n3 n7 login", "n[1-3,7], login");
    assert_hosts("c08 c09 c10 c011 d1", "c[08-10,011], d1");
    assert_hosts("n8 n9 n10 fe80::1 fe80::2", "n[8-10], fe80::1, fe80::2");
}

static void a_short_name_matches_its_full_name_and_no_other(void **state)
{
    assert_true(same_host_name("N1", "n1.cluster.test"));
    assert_false(same_host_name("n1.a", "n1.b"));
    assert_false(same_host_name("n1", "n10"));
    assert_false(same_host_name("10", "10.0.0.1"));
}

static void a_message_cannot_steer_the_terminal(void **state)
{
    struct buf out = {0};

    words_message(&out, "one\033[2J\ntwo\n");
    assert_string_equal(out.data, "tutti: one\\x1b[2J\ntutti: two\n");
    buf_clear(&out);
}

static void a_copy_packs_as_its_original_and_shares_nothing(void **state)
{
    char word[] = "word";
    App app = {WIRE(app), .count = 3, .n_argv = 2, .argv = (char *[]){word, ""}};
    Submit submit = {WIRE(submit), .tag = 7,
                     .spec = &(JobSpec){WIRE(job_spec), .cwd = word, .n_apps = 1, .apps = (App *[]){&app}}};
    ProtobufCMessageUnknownField unknown = {.tag = 999, .len = 1, .data = (uint8_t *)word};
    Output output = {WIRE(output), .data = {4, (uint8_t *)word}};

    output.base.n_unknown_fields = 1;
    output.base.unknown_fields = &unknown;
    Msg originals[] = {msg_wrap(&submit.base), msg_wrap(&output.base)};
    for (size_t i = 0; i < COUNT_OF(originals); i++) {
        struct blob *before = wire_pack(&originals[i]);
        Msg *copy = wire_copy(&originals[i]);

        word[0]++;
        struct blob *after = wire_pack(copy);
        assert_int_equal(after->size, before->size);
        assert_memory_equal(after->data, before->data, before->size);
        blob_unref(after);
        blob_unref(before);
        wire_free(copy);
    }
    App *copy = wire_copy(&app);
    assert_string_equal(copy->wdir, "");
    wire_free(copy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_set_agrees_with_an_array_of_flags),
        cmocka_unit_test(a_table_keeps_the_order_of_insertion_while_it_grows),
        cmocka_unit_test(any_layout_survives_encoding),
        cmocka_unit_test(a_regular_layout_is_one_block_at_any_size),
        cmocka_unit_test(host_names_fold_only_when_there_are_many),
        cmocka_unit_test(a_short_name_matches_its_full_name_and_no_other),
        cmocka_unit_test(a_message_cannot_steer_the_terminal),
        cmocka_unit_test(a_copy_packs_as_its_original_and_shares_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
