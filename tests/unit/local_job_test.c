#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "lib/base/buf.h"
#include "lib/wire/layout.h"
#include "supervisor/core/local_job.h"

enum {
    WINDOW = 256
};

/* Writes down what the node does, in words. */
struct bench {
    struct local_job *node;
    msec_t now;
    struct buf log, last_errors;
    uint32_t ending_rank;
    bool has_output;
    size_t input_room, unread;
};

static void on_send(void *ctx, const ProtobufCMessage *body)
{
    struct bench *bench = ctx;
    Msg msg = msg_wrap(body);

    buf_puts(&bench->log, body->descriptor->name);
    if (msg.body_case == MSG__BODY_EXIT) {
        buf_printf(&bench->log, "(%u,%u%s)", msg.exit->rank, msg.exit->signal,
                   msg.exit->stopped ? ",stopped" : "");
        buf_add(&bench->last_errors, msg.exit->last_errors.data, msg.exit->last_errors.len);
    } else if (msg.body_case == MSG__BODY_OUTPUT) {
        buf_printf(&bench->log, "(%zu)", msg.output->data.len);
    } else if (msg.body_case == MSG__BODY_INPUT_CREDIT && msg.input_credit->bytes < 100) {
        buf_printf(&bench->log, "(%u,%u%s)", msg.input_credit->bytes, (unsigned)msg.input_credit->read,
                   msg.input_credit->last ? ",last" : "");
    }
    buf_puts(&bench->log, " ");
}

static void on_launch(void *ctx, const struct local_launch *launch)
{
    for (size_t i = 0; i < launch->count; i++)
        buf_printf(&((struct bench *)ctx)->log, "slot(%u) ", launch->ranks[i]);
}

static void on_cancel(void *ctx, uint32_t world)
{
    buf_puts(&((struct bench *)ctx)->log, "cancel ");
}

static void on_signal(void *ctx, uint32_t world, uint32_t rank, int signo, bool stop)
{
    buf_printf(&((struct bench *)ctx)->log, "kill(%u,%d) ", rank, signo);
}

static bool is_ending(void *ctx, uint32_t world, uint32_t rank)
{
    return ((struct bench *)ctx)->ending_rank == rank;
}

static void on_watch(void *ctx, uint32_t world, uint32_t rank, int stream, bool on)
{
}

static bool has_output(void *ctx, uint32_t world, uint32_t rank, int stream)
{
    return ((struct bench *)ctx)->has_output;
}

static ssize_t on_feed(void *ctx, uint32_t world, uint32_t rank, const uint8_t *data, size_t size)
{
    struct bench *bench = ctx;
    size_t taken = size < bench->input_room ? size : bench->input_room;

    bench->input_room -= taken;
    bench->unread += taken;
    if (taken || !size)
        buf_printf(&bench->log, "feed(%.*s) ", (int)taken, size ? (const char *)data : "");
    return (ssize_t)taken;
}

static size_t unread(void *ctx, uint32_t world, uint32_t rank)
{
    return ((struct bench *)ctx)->unread;
}

static void on_release(void *ctx, uint32_t world)
{
}

static void on_quit(void *ctx, int signo)
{
    buf_puts(&((struct bench *)ctx)->log, "quit ");
}

static struct bench *bench_new(bool in_allocation)
{
    static const struct local_job_ops ops = {on_send,   on_launch,  on_cancel,  on_signal,
                                             is_ending, on_watch,   has_output, on_feed,
                                             unread,    on_release, on_quit};
    struct bench *bench = xcalloc(1, sizeof *bench);

    bench->node = local_job_new(0, in_allocation, &ops, bench);
    bench->now = 10000;
    bench->ending_rank = ID_NONE;
    return bench;
}

static int setup(void **state)
{
    *state = bench_new(false);
    return 0;
}

static int setup_in_allocation(void **state)
{
    *state = bench_new(true);
    return 0;
}

static int teardown(void **state)
{
    struct bench *bench = *state;

    local_job_free(bench->node);
    buf_clear(&bench->log);
    buf_clear(&bench->last_errors);
    free(bench);
    return 0;
}

#define EXPECT(bench, words)                                   \
    do {                                                       \
        assert_string_equal(buf_text(&(bench)->log), (words)); \
        buf_clear(&(bench)->log);                              \
    } while (0)

static void tell(struct bench *bench, const ProtobufCMessage *body)
{
    Msg msg = msg_wrap(body);

    local_job_receive(bench->node, &msg, bench->now);
}

static void pass(struct bench *bench, msec_t time)
{
    msec_t end = bench->now + time;

    while (local_job_deadline(bench->node) <= end) {
        if (local_job_deadline(bench->node) > bench->now)
            bench->now = local_job_deadline(bench->node);
        local_job_tick(bench->node, bench->now);
    }
    bench->now = end;
}

static void launch(struct bench *bench, uint32_t id, uint32_t size, int32_t input_rank)
{
    World world = {WIRE(world), .id = id, .job = 1, .size = size};
    JobSpec spec = {WIRE(job_spec), .stdin_rank = input_rank};

    layout_encode(&world, (const uint32_t[4]){0});
    tell(bench, &(Start){WIRE(start), .world = &world, .spec = &spec, .output_window = WINDOW}.base);
    free(world.layout);
}

static void start(struct bench *bench, uint32_t rank)
{
    local_job_rank_started(bench->node, 1, rank, &(struct local_process){.pid = 100 + rank}, bench->now);
}

static void run(struct bench *bench, uint32_t size)
{
    launch(bench, 1, size, -1);
    for (uint32_t rank = 0; rank < size; rank++)
        start(bench, rank);
    buf_clear(&bench->log);
}

static void end(struct bench *bench, uint32_t rank, int signo)
{
    local_job_rank_ended(bench->node, &(Exit){WIRE(exit), .world = 1, .rank = rank, .signal = signo},
                         bench->now);
}

static void output(struct bench *bench, int stream, const char *text)
{
    local_job_output(bench->node, 1, 0, stream, (struct stream_read){text, strlen(text), 0, true},
                     bench->now);
}

static void fill_window(struct bench *bench)
{
    char *line = xasprintf("%0*d\n", WINDOW - 1, 0);

    output(bench, 1, line);
    free(line);
    EXPECT(bench, "Output(256) ");
}

static void give_credit(struct bench *bench)
{
    tell(bench, &(Credit){WIRE(credit), .job = 1, .world = 1, .stream = 1, .bytes = WINDOW}.base);
}

static void send_signal(struct bench *bench, int signo, bool stop, bool outside)
{
    tell(bench, &(Signal){WIRE(signal), .job = 1, .signal = signo, .stop = stop, .outside = outside}.base);
}

static void started_comes_before_any_exit_or_output(void **state)
{
    struct bench *bench = *state;

    launch(bench, 1, 2, -1);
    start(bench, 0);
    local_job_log(bench->node, 1, 0, 1, "early", bench->now);
    end(bench, 0, 0);
    assert_int_equal(local_job_output_room(bench->node, 1, 0, 1), 0);
    EXPECT(bench, "slot(0) slot(1) ");
    start(bench, 1);
    EXPECT(bench, "Started Output(6) Exit(0,0) ");
}

static void a_rank_that_was_dying_is_not_called_stopped(void **state)
{
    struct bench *bench = *state;

    run(bench, 2);
    bench->ending_rank = 1;
    send_signal(bench, SIGTERM, true, false);
    end(bench, 0, SIGTERM);
    end(bench, 1, SIGSEGV);
    EXPECT(bench, "kill(0,15) kill(1,15) Exit(0,15,stopped) Exit(1,11) ");
}

static void a_stop_reaches_ranks_that_are_starting(void **state)
{
    struct bench *bench = *state;

    launch(bench, 1, 2, -1);
    send_signal(bench, SIGTERM, true, false);
    start(bench, 0);
    end(bench, 1, 0);
    EXPECT(bench, "slot(0) slot(1) cancel kill(0,15) Started Exit(1,15,stopped) ");
}

static void a_signal_may_be_for_some_ranks(void **state)
{
    struct bench *bench = *state;

    run(bench, 3);
    tell(bench, &(Signal){WIRE(signal), .job = 1, .world = 1, .signal = 10, .n_ranks = 2,
                          .ranks = (uint32_t[]){2, 7}}
                     .base);
    EXPECT(bench, "kill(2,10) ");
}

static void a_stream_without_credit_is_not_read_and_tears_nothing(void **state)
{
    struct bench *bench = *state;
    char *text = xasprintf("%0250d\nabc", 0);

    run(bench, 1);
    output(bench, 1, text);
    assert_int_equal(local_job_output_room(bench->node, 1, 0, 1), 0);
    pass(bench, 60000);
    give_credit(bench);
    assert_int_equal(local_job_output_room(bench->node, 1, 0, 1), WINDOW);
    pass(bench, 10);
    output(bench, 1, "def\n");
    EXPECT(bench, "Output(251) Output(7) ");
    free(text);
}

static void time_without_credit_does_not_count_after_the_last_exit(void **state)
{
    struct bench *bench = *state;

    run(bench, 1);
    fill_window(bench);
    end(bench, 0, 0);
    pass(bench, 60000);
    EXPECT(bench, "Exit(0,0) ");
    give_credit(bench);
    pass(bench, 500);
    output(bench, 1, "late\n");
    EXPECT(bench, "Output(5) ");
    pass(bench, 600);
    EXPECT(bench, "Drained ");
    assert_true(local_job_deadline(bench->node) == MSEC_NEVER);
}

static void output_that_waits_in_the_pipe_outlasts_the_deadline(void **state)
{
    struct bench *bench = *state;

    run(bench, 1);
    end(bench, 0, 0);
    bench->has_output = true;
    pass(bench, 5000);
    output(bench, 1, "");
    EXPECT(bench, "Exit(0,0) ");
    output(bench, 2, "");
    EXPECT(bench, "Drained ");
}

static void an_endless_child_is_cut_off_behind_a_slow_reader(void **state)
{
    struct bench *bench = *state;

    run(bench, 1);
    end(bench, 0, 0);
    output(bench, 2, "");
    bench->has_output = true;
    char *line = xasprintf("%0*d\n", WINDOW - 1, 0);
    for (int turn = 0; turn < 100000 && local_job_output_room(bench->node, 1, 0, 1); turn++) {
        buf_clear(&bench->log);
        output(bench, 1, line);
        pass(bench, 50);
        give_credit(bench);
    }
    EXPECT(bench, "Output(256) Drained ");
    free(line);
}

static void last_errors_join_what_was_read_and_what_was_not(void **state)
{
    struct bench *bench = *state;
    Exit exit = {WIRE(exit), .world = 1, .code = 1, .last_errors = {6, (uint8_t *)"1\n12\n!"}};

    run(bench, 1);
    output(bench, 2, "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n1");
    local_job_rank_ended(bench->node, &exit, bench->now);
    assert_string_equal(bench->last_errors.data, "4\n5\n6\n7\n8\n9\n10\n11\n12\n!");
}

static void input_is_credited_as_it_is_written_and_then_closed(void **state)
{
    struct bench *bench = *state;

    launch(bench, 1, 1, 0);
    start(bench, 0);
    EXPECT(bench, "slot(0) Started InputCredit ");
    bench->input_room = 2;
    tell(bench, &(Input){WIRE(input), .job = 1, .world = 1, .data = {5, (uint8_t *)"hello"}}.base);
    tell(bench, &(Input){WIRE(input), .job = 1, .world = 1}.base);
    EXPECT(bench, "feed(he) InputCredit(2,0) ");
    bench->input_room = 100;
    local_job_input_ready(bench->node, 1);
    EXPECT(bench, "feed(llo) feed() ");
}

static void what_is_read_of_the_input_is_reported_until_the_world_is_drained(void **state)
{
    struct bench *bench = *state;

    launch(bench, 1, 1, 0);
    start(bench, 0);
    bench->input_room = 100;
    tell(bench, &(Input){WIRE(input), .job = 1, .world = 1, .data = {5, (uint8_t *)"hello"}}.base);
    tell(bench, &(Input){WIRE(input), .job = 1, .world = 1}.base);
    local_job_input_ready(bench->node, 1);
    EXPECT(bench, "slot(0) Started InputCredit feed(hello) InputCredit(5,0) feed() ");
    bench->unread = 3;
    local_job_input_ready(bench->node, 1);
    EXPECT(bench, "InputCredit(0,2) ");
    end(bench, 0, 0);
    bench->unread = 1;
    output(bench, 1, "");
    output(bench, 2, "");
    EXPECT(bench, "Exit(0,0) InputCredit(0,4,last) Drained ");
}

static void a_node_ends_on_sigterm_unless_the_launcher_got_it_too(void **state)
{
    struct bench *bench = *state;

    run(bench, 1);
    local_job_signalled(bench->node, SIGTERM, false, bench->now);
    send_signal(bench, SIGTERM, true, true);
    pass(bench, 5000);
    EXPECT(bench, "kill(0,15) ");
    local_job_signalled(bench->node, SIGTERM, true, bench->now);
    pass(bench, 5000);
    EXPECT(bench, "quit ");
}

static size_t occurrences(const char *text, const char *word)
{
    size_t count = 0;

    for (; (text = strstr(text, word)); text++)
        count++;
    return count;
}

/* Each letter is a copy, to the Launcher, the Node or the Supervisor; a dot is a moment. Ranks get their own
 * when both node and supervisor do. */
static void a_batch_signal_reaches_ranks_once(void **state)
{
    static const struct {
        const char *copies;
        size_t passed_on, reported;
    } cases[] = {
        {"L", 1, 0},        {"N", 1, 1},
        {"S", 1, 1},        {"NS", 0, 1},
        {"S.N", 0, 1},      {"LN", 1, 1},
        {"N.....L", 1, 1},  {"L.....NS", 0, 1},
        {"NS.....L", 0, 1}, {"L............N", 1, 1},
        {"N.....N", 2, 2},  {"LL", 2, 0},
        {"NSLNSL", 0, 2},
    };
    struct bench *bench = *state;

    run(bench, 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (const char *copy = cases[i].copies; *copy; copy++) {
            if (*copy == '.')
                pass(bench, 100);
            else if (*copy == 'L')
                send_signal(bench, SIGUSR1, false, true);
            else
                local_job_signalled(bench->node, SIGUSR1, *copy == 'N', bench->now);
        }
        pass(bench, 10000);
        if (occurrences(buf_text(&bench->log), "kill") != cases[i].passed_on ||
            occurrences(buf_text(&bench->log), "Interrupted") != cases[i].reported)
            fail_msg("%s: %s", cases[i].copies, buf_text(&bench->log));
        buf_clear(&bench->log);
    }
}

static void a_time_limits_two_sigterms_are_one(void **state)
{
    struct bench *bench = *state;

    run(bench, 1);
    local_job_signalled(bench->node, SIGTERM, true, bench->now);
    pass(bench, 80);
    local_job_signalled(bench->node, SIGTERM, true, bench->now);
    pass(bench, 10000);
    assert_int_equal(occurrences(buf_text(&bench->log), "kill"), 1);
    buf_clear(&bench->log);
}

static void the_news_of_a_batch_signal_overtakes_the_exit_that_it_caused(void **state)
{
    struct bench *bench = *state;

    run(bench, 1);
    end(bench, 0, SIGTERM);
    pass(bench, 20);
    local_job_signalled(bench->node, SIGTERM, false, bench->now);
    pass(bench, 500);
    EXPECT(bench, "Interrupted Exit(0,15) ");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)
#define TEST_IN_ALLOCATION(name) cmocka_unit_test_setup_teardown(name, setup_in_allocation, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(started_comes_before_any_exit_or_output),
        TEST(a_rank_that_was_dying_is_not_called_stopped),
        TEST(a_stop_reaches_ranks_that_are_starting),
        TEST(a_signal_may_be_for_some_ranks),
        TEST(a_stream_without_credit_is_not_read_and_tears_nothing),
        TEST(time_without_credit_does_not_count_after_the_last_exit),
        TEST(output_that_waits_in_the_pipe_outlasts_the_deadline),
        TEST(an_endless_child_is_cut_off_behind_a_slow_reader),
        TEST(last_errors_join_what_was_read_and_what_was_not),
        TEST(input_is_credited_as_it_is_written_and_then_closed),
        TEST(what_is_read_of_the_input_is_reported_until_the_world_is_drained),
        TEST(a_node_ends_on_sigterm_unless_the_launcher_got_it_too),
        TEST_IN_ALLOCATION(a_batch_signal_reaches_ranks_once),
        TEST_IN_ALLOCATION(a_time_limits_two_sigterms_are_one),
        TEST_IN_ALLOCATION(the_news_of_a_batch_signal_overtakes_the_exit_that_it_caused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
