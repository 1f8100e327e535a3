#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "supervisor/core/lines.h"

struct bench {
    struct lines lines;
    struct buf sent;
    size_t pieces;
    Output__Ending ending;
};

static void collect(void *ctx, const char *data, size_t size, Output__Ending ending)
{
    struct bench *bench = ctx;

    if (ending == OUTPUT__ENDING__WHOLE)
        assert_int_equal(data[size - 1], '\n');
    else
        assert_null(memchr(data, '\n', size));
    buf_add(&bench->sent, data, size);
    bench->pieces++;
    bench->ending = ending;
}

static int setup(void **state)
{
    struct bench *bench = xcalloc(1, sizeof *bench);

    bench->lines.limit = 32768;
    *state = bench;
    return 0;
}

static int teardown(void **state)
{
    struct bench *bench = *state;

    buf_clear(&bench->lines.held);
    buf_clear(&bench->sent);
    free(bench);
    return 0;
}

static struct line_sink sink(struct bench *bench)
{
    return (struct line_sink){collect, bench};
}

static void add(struct bench *bench, const char *text, msec_t now)
{
    lines_add(&bench->lines, (struct stream_read){text, strlen(text), 0, true}, now, sink(bench));
}

/* Lines of 100 bytes. */
static const char *bulk(void)
{
    static char text[65536];

    for (size_t i = 0; i < sizeof text; i++)
        text[i] = i % 100 == 99 ? '\n' : 'x';
    return text;
}

static void a_prompt_is_shown_after_a_short_quiet(void **state)
{
    struct bench *bench = *state;

    add(bench, "hello\nname? ", 1000);
    assert_string_equal(bench->sent.data, "hello\n");
    assert_in_range(lines_deadline(&bench->lines), 1001, 1200);
    lines_pause(&bench->lines, sink(bench));
    assert_string_equal(bench->sent.data, "hello\nname? ");
    assert_int_equal(bench->ending, OUTPUT__ENDING__PAUSED);
    assert_true(lines_deadline(&bench->lines) == MSEC_NEVER);
}

static void a_bar_that_never_rests_is_shown_too(void **state)
{
    struct bench *bench = *state;
    msec_t now = 1000;

    for (; now < lines_deadline(&bench->lines) && now < 9000; now += 10)
        add(bench, "\r42%", now);
    assert_in_range(now, 1001, 1500);
}

static void the_end_of_a_block_waits_however_it_was_read(void **state)
{
    struct bench *bench = *state;

    add(bench, "flushed\n", 1000);
    for (size_t at = 0; at < 8192; at += 256)
        lines_add(&bench->lines, (struct stream_read){bulk() + at, 256, 0, at == 8192 - 256},
                  2000 + (msec_t)at, sink(bench));
    assert_int_equal(bench->sent.size, 8 + 8100);
    assert_true(lines_deadline(&bench->lines) == MSEC_NEVER);
}

static void any_other_end_of_much_output_is_shown_within_seconds(void **state)
{
    static const char *const ends[] = {"Enter name ", "name? ", "step 12", "\r12 of 99"};
    struct bench *bench = *state;

    for (int before = 4100; before < 20000; before += 100)
        for (size_t i = 0; i < COUNT_OF(ends); i++) {
            char *text = xasprintf("%.*s%s", before, bulk(), ends[i]);

            bench->lines = (struct lines){.limit = 32768};
            add(bench, text, 1000);
            assert_in_range(lines_deadline(&bench->lines), 3000, 5000);
            lines_close(&bench->lines, sink(bench));
            free(text);
        }
}

static void a_heading_read_with_its_block_does_not_hide_the_next_block(void **state)
{
    struct bench *bench = *state;
    char *text = xasprintf("flushed\n%.4096s", bulk());

    add(bench, text, 1000);
    assert_true(lines_deadline(&bench->lines) >= 4000);
    lines_add(&bench->lines, (struct stream_read){bulk() + 4096, 4096, 0, true}, 2000, sink(bench));
    assert_true(lines_deadline(&bench->lines) == MSEC_NEVER);
    free(text);
}

static void a_short_prompt_is_immediate_wherever_it_ends(void **state)
{
    struct bench *bench = *state;
    char *text = xasprintf("%.4089s\n", bulk());

    add(bench, text, 1000);
    add(bench, "name? ", 2000);
    assert_int_equal(bench->lines.position, 4096);
    assert_in_range(lines_deadline(&bench->lines), 2001, 2200);
    free(text);
}

static void a_bar_right_after_much_output_is_shown(void **state)
{
    struct bench *bench = *state;
    msec_t now = 1000;

    lines_add(&bench->lines, (struct stream_read){bulk(), 5001, 0, true}, now, sink(bench));
    for (; now < lines_deadline(&bench->lines) && now < 9000; now += 10)
        add(bench, "\r42%", now);
    assert_in_range(now, 1001, 5000);
}

static void the_client_hears_when_an_overlong_line_stops(void **state)
{
    struct bench *bench = *state;
    char *text = xasprintf("%032768d", 0);

    add(bench, text, 1000);
    assert_int_equal(bench->ending, OUTPUT__ENDING__OVERLONG);
    assert_in_range(lines_deadline(&bench->lines), 3000, 5000);
    lines_pause(&bench->lines, sink(bench));
    assert_int_equal(bench->ending, OUTPUT__ENDING__PAUSED);
    assert_true(lines_deadline(&bench->lines) == MSEC_NEVER);
    free(text);
}

static void a_full_line_buffer_on_a_terminal_waits(void **state)
{
    struct bench *bench = *state;
    char *text = xasprintf("short\n%01024d", 0);

    bench->lines.terminal = true;
    add(bench, text, 1000);
    assert_true(lines_deadline(&bench->lines) == MSEC_NEVER);
    free(text);
}

static void an_overlong_line_goes_out_and_its_end_is_told(void **state)
{
    struct bench *bench = *state;
    char *text = xasprintf("%020000d", 0);

    add(bench, text, 1000);
    assert_int_equal(bench->pieces, 0);
    add(bench, text, 1000);
    assert_int_equal(bench->ending, OUTPUT__ENDING__OVERLONG);
    lines_close(&bench->lines, sink(bench));
    assert_int_equal(bench->ending, OUTPUT__ENDING__CLOSED);
    assert_int_equal(bench->sent.size, 40000);
    free(text);
}

static void any_cuts_give_the_same_bytes(void **state)
{
    struct bench *bench = *state;
    struct buf written = {0};
    unsigned seed = 1;

    for (int turn = 0; turn < 300; turn++) {
        size_t size = 1 + rand_r(&seed) % (turn % 3 ? 300 : 60000), rarity = turn % 7 ? 200 : 100000;
        char *data = buf_reserve(&written, size);

        for (size_t i = 0; i < size; i++)
            data[i] = (char)(rand_r(&seed) % rarity ? 11 + rand_r(&seed) % 246 : '\n');
        buf_commit(&written, size);
        size_t headroom = rand_r(&seed) % 400;
        char *copy = xmalloc(headroom + size);
        memcpy(copy + headroom, data, size);
        lines_add(&bench->lines, (struct stream_read){copy + headroom, size, headroom, rand_r(&seed) % 2},
                  turn * 40L, sink(bench));
        free(copy);
        assert_true(bench->lines.held.size < bench->lines.limit);
        if (lines_deadline(&bench->lines) <= (turn + 3) * 40L)
            lines_pause(&bench->lines, sink(bench));
    }
    lines_close(&bench->lines, sink(bench));
    assert_int_equal(bench->sent.size, written.size);
    assert_memory_equal(bench->sent.data, written.data, written.size);
    buf_clear(&written);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_prompt_is_shown_after_a_short_quiet),
        TEST(a_bar_that_never_rests_is_shown_too),
        TEST(the_end_of_a_block_waits_however_it_was_read),
        TEST(any_other_end_of_much_output_is_shown_within_seconds),
        TEST(a_heading_read_with_its_block_does_not_hide_the_next_block),
        TEST(a_short_prompt_is_immediate_wherever_it_ends),
        TEST(a_bar_right_after_much_output_is_shown),
        TEST(the_client_hears_when_an_overlong_line_stops),
        TEST(a_full_line_buffer_on_a_terminal_waits),
        TEST(an_overlong_line_goes_out_and_its_end_is_told),
        TEST(any_cuts_give_the_same_bytes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
