#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tree/core/stream.h"

static struct blob *pack_down(struct idrange first, struct idrange second)
{
    uint8_t ranges[2 * FRAME_RANGE_SIZE];

    frame_write_range(first, ranges);
    frame_write_range(second, ranges + FRAME_RANGE_SIZE);
    return frame_pack(&(struct frame){.type = FRAME_DOWN,
                                      .flags = FRAME_MORE,
                                      .range_count = 2,
                                      .ranges = ranges,
                                      .seq = UINT64_MAX - 1,
                                      .data = (const uint8_t *)"data",
                                      .size = 4});
}

static void a_frame_is_whole_only_with_its_last_byte(void **state)
{
    struct blob *wire = pack_down((struct idrange){1, 3}, (struct idrange){9, 9});
    struct frame frame;

    for (size_t size = 0; size <= wire->size; size++)
        assert_int_equal(frame_parse(wire->data, size, &frame), size < FRAME_HEADER_SIZE ? 0 : wire->size);
    assert_int_equal(frame.flags, FRAME_MORE);
    assert_int_equal(frame.seq, UINT64_MAX - 1);
    assert_int_equal(frame_range(&frame, 0).last, 3);
    assert_int_equal(frame_range(&frame, 1).first, 9);
    assert_memory_equal(frame.data, "data", 4);
    blob_unref(wire);
}

static void a_bad_header_is_refused_before_its_data_comes(void **state)
{
    const struct frame bad[] = {
        {.type = 0},
        {.type = FRAME_LEASE + 1},
        {.type = FRAME_UP, .size = FRAME_MAX_DATA + 1},
        {.type = FRAME_UP, .flags = 32},
        {.type = FRAME_UP, .range_count = 1},
        {.type = FRAME_UP, .node = FRAME_MAX_NODES},
        {.type = FRAME_DOWN, .range_count = FRAME_MAX_RANGES + 1},
    };
    uint8_t header[FRAME_HEADER_SIZE];
    struct frame frame;

    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        frame_write_header(&bad[i], header);
        assert_int_equal(frame_parse(header, sizeof header, &frame), -1);
    }
}

static void ranges_must_ascend_within_the_limit(void **state)
{
    const struct idrange bad[] = {{5, 6}, {8, 7}, {7, FRAME_MAX_NODES}};
    struct frame frame;

    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct blob *wire = pack_down((struct idrange){0, 5}, bad[i]);

        assert_int_equal(frame_parse(wire->data, wire->size, &frame), -1);
        blob_unref(wire);
    }
}

static void cut_and_join(size_t size, uint64_t pieces)
{
    struct blob *message = blob_new(size);
    struct replay replay = {0};
    struct intake intake = {0};
    struct whole whole = {0};
    size_t offset = 0;

    for (size_t i = 0; i < size; i++)
        message->data[i] = i % 251;
    for (uint64_t seq = 1; seq <= pieces; seq++) {
        struct piece *piece = piece_cut(message, &offset, 0, seq);
        struct frame frame = piece_frame(piece, 0, FRAME_UP);

        replay_push(&replay, piece);
        assert_int_equal(intake_add(&intake, &frame, &whole), seq == pieces);
        piece_unref(piece);
    }
    assert_int_equal(whole.size, size);
    assert_memory_equal(whole.data, message->data, size);
    assert_int_equal(replay.bytes, size);
    replay_ack(&replay, intake_ack(&intake));
    whole_clear(&whole);
    assert_int_equal(message->references, 1);
    replay_clear(&replay);
    blob_unref(message);
}

static void messages_of_any_size_are_cut_and_joined(void **state)
{
    cut_and_join(0, 1);
    cut_and_join(FRAME_MAX_DATA, 1);
    cut_and_join(FRAME_MAX_DATA + 1, 2);
    cut_and_join((size_t)3 * FRAME_MAX_DATA, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_is_whole_only_with_its_last_byte),
        cmocka_unit_test(a_bad_header_is_refused_before_its_data_comes),
        cmocka_unit_test(ranges_must_ascend_within_the_limit),
        cmocka_unit_test(messages_of_any_size_are_cut_and_joined),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
