/* Whose output goes next while a line is unfinished. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "client/line_mux.h"
#include "lib/base/buf.h"

enum {
    TUTTI,
    A,
    B,
    C
};

#define WHOLE OUTPUT__ENDING__WHOLE
#define PAUSED OUTPUT__ENDING__PAUSED
#define OVERLONG OUTPUT__ENDING__OVERLONG

static void add(struct line_mux *mux, msec_t now, uint64_t source, Output__Ending ending, const char *text)
{
    struct output_piece piece = {.source = source,
                                 .stream = 1,
                                 .ending = ending,
                                 .data = blob_of(text, strlen(text)),
                                 .host_timeout = 30000};

    line_mux_add(mux, xmemdup(&piece, sizeof piece), now);
}

static void expect_written(struct line_mux *mux, msec_t now, const char *expected)
{
    struct buf text = {0};

    for (struct output_piece *piece; (piece = line_mux_next(mux, now)); free(piece)) {
        buf_add(&text, piece->data->data, piece->data->size);
        blob_unref(piece->data);
    }
    assert_string_equal(buf_text(&text), expected);
    buf_clear(&text);
}

static void a_line_is_finished_before_others_write(void **state)
{
    struct line_mux mux;

    line_mux_init(&mux);
    add(&mux, 0, A, PAUSED, "a");
    add(&mux, 0, B, PAUSED, "b");
    add(&mux, 0, C, WHOLE, "c\n");
    expect_written(&mux, 0, "a");
    add(&mux, 1000, B, WHOLE, "B\n");
    expect_written(&mux, 1000, "");
    add(&mux, 1000, A, WHOLE, "A\n");
    expect_written(&mux, 1000, "A\nbB\nc\n");
}

static void waits_for_many_prompts_do_not_add_up(void **state)
{
    struct line_mux mux;

    line_mux_init(&mux);
    for (uint64_t source = A; source <= C; source++)
        add(&mux, 0, source, PAUSED, "?");
    expect_written(&mux, 0, "?");
    expect_written(&mux, line_mux_deadline(&mux), "??");
}

static void a_line_that_keeps_growing_does_not_silence_the_others(void **state)
{
    struct line_mux mux;

    line_mux_init(&mux);
    add(&mux, 0, A, PAUSED, ".");
    add(&mux, 0, B, WHOLE, "b\n");
    expect_written(&mux, 0, ".");
    msec_t deadline = line_mux_deadline(&mux);
    add(&mux, deadline - 1, A, PAUSED, ".");
    expect_written(&mux, deadline - 1, ".");
    expect_written(&mux, deadline, "b\n");
}

static void a_long_line_holds_the_output_while_it_flows_or_the_reader_is_slow(void **state)
{
    struct line_mux mux;

    line_mux_init(&mux);
    add(&mux, 0, A, OVERLONG, "a");
    add(&mux, 0, B, WHOLE, "b\n");
    add(&mux, 0, TUTTI, WHOLE, "note\n");
    expect_written(&mux, 0, "a");
    add(&mux, 4000, A, PAUSED, "a");
    expect_written(&mux, 4000, "a");
    expect_written(&mux, 8000, "");
    line_mux_extend(&mux, 60000);
    expect_written(&mux, 60000, "");
    add(&mux, 60001, A, WHOLE, "\n");
    expect_written(&mux, 60001, "\nb\nnote\n");
}

static void a_long_line_holds_the_output_through_an_outage_but_not_through_a_pause(void **state)
{
    struct line_mux mux;

    line_mux_init(&mux);
    add(&mux, 0, A, OVERLONG, "a");
    add(&mux, 0, B, WHOLE, "b\n");
    expect_written(&mux, 0, "a");
    expect_written(&mux, 30000, "");
    assert_in_range(line_mux_deadline(&mux), 30001, 40000);
    add(&mux, 30000, A, OVERLONG, "a");
    add(&mux, 30000, A, PAUSED, "");
    expect_written(&mux, 30000, "a");
    expect_written(&mux, 35000, "b\n");
}

static void neither_a_message_nor_the_end_waits_for_a_prompt(void **state)
{
    struct line_mux mux;

    line_mux_init(&mux);
    add(&mux, 0, A, PAUSED, "a?");
    add(&mux, 0, TUTTI, WHOLE, "note\n");
    expect_written(&mux, 0, "a?note\n");
    add(&mux, 0, A, OVERLONG, "a");
    add(&mux, 0, B, OVERLONG, "b");
    add(&mux, 0, C, WHOLE, "c\n");
    expect_written(&mux, 0, "a");
    line_mux_source_closed(&mux, A, B);
    expect_written(&mux, 0, "bc\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_is_finished_before_others_write),
        cmocka_unit_test(waits_for_many_prompts_do_not_add_up),
        cmocka_unit_test(a_line_that_keeps_growing_does_not_silence_the_others),
        cmocka_unit_test(a_long_line_holds_the_output_while_it_flows_or_the_reader_is_slow),
        cmocka_unit_test(a_long_line_holds_the_output_through_an_outage_but_not_through_a_pause),
        cmocka_unit_test(neither_a_message_nor_the_end_waits_for_a_prompt),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
