/* Reading exceptions and symptoms from standard error. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "lib/wire/last_words.h"

#define TRACEBACK(prefix, exception)                                                                         \
    prefix "Traceback (most recent call last):\n" prefix "  File \"a.py\", line 1, in wait_timeout\n" prefix \
           "    step()\n" prefix exception "\n"
#define HANDLING "\nDuring handling of the above exception, another exception occurred:\n\n"
#define GLOO_CLOSED "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer"

static void expect(const char *text, const char *exception, Symptom symptom)
{
    LastWords *words = last_words_read(text, strlen(text));

    assert_string_equal(words ? words->exception : "", exception);
    assert_int_equal(words ? words->symptom : SYMPTOM__NO_SYMPTOM, symptom);
    wire_free(words);
}

static void the_last_exception_counts_and_not_the_noise_around_it(void **state)
{
    expect(TRACEBACK("", "KeyError: 1") TRACEBACK("", "KeyError: 2"), "KeyError: 2", SYMPTOM__NO_SYMPTOM);
    expect(" 50%|##" TRACEBACK("[rank1]: ", "KeyError: 1") "[W] TCPStore: Connection reset by peer\n",
           "KeyError: 1", SYMPTOM__NO_SYMPTOM);
    expect(TRACEBACK("", "KeyError: 1") "Exception ignored in: <f>\n" TRACEBACK("", "BrokenPipeError"),
           "KeyError: 1", SYMPTOM__NO_SYMPTOM);
}

static void the_first_of_a_chain_tells_whose_fault_it_is(void **state)
{
    expect(TRACEBACK("", "KeyError: 1") HANDLING TRACEBACK("", GLOO_CLOSED), "KeyError: 1",
           SYMPTOM__NO_SYMPTOM);
    expect(TRACEBACK("", GLOO_CLOSED) HANDLING TRACEBACK("", "StepFailed"), GLOO_CLOSED, SYMPTOM__PEER_LOST);
    expect(TRACEBACK("", "KeyError: 1") HANDLING TRACEBACK("", "NoMesh"), "NoMesh", SYMPTOM__NO_SYMPTOM);
}

static void a_message_of_several_lines_is_read_whole(void **state)
{
    expect(TRACEBACK("[rank0]: ", "DistBackendError: NCCL error") "[rank0]: ncclRemoteError: a call failed\n",
           "DistBackendError: NCCL error", SYMPTOM__PEER_LOST);
}

static void other_languages_are_understood(void **state)
{
    expect("terminate called after throwing an instance of 'c10::DistBackendError'\n"
           "  what():  Watchdog caught collective operation timeout\nframe #0\nframe #1\nframe #2\n",
           "c10::DistBackendError: Watchdog caught collective operation timeout", SYMPTOM__PEER_TIMED_OUT);
    expect("recv: Connection reset by peer\n", "", SYMPTOM__DISCONNECTED);
    expect("Connection refused, retrying\nstep 1\nstep 2\nno convergence\n", "", SYMPTOM__NO_SYMPTOM);
}

static void expect_of_line(const char *line, Symptom symptom)
{
    expect(line, "", symptom);
}

/* The wording is that of PyTorch 2.13 and NCCL 2.20. */
static void the_errors_of_pytorch_are_told_apart(void **state)
{
    expect_of_line("DistNetworkError: The server socket has failed to listen on any local network address.",
                   SYMPTOM__NO_SYMPTOM);
    expect_of_line("DistNetworkError: The client socket has timed out after 60000ms while trying to connect",
                   SYMPTOM__PEER_TIMED_OUT);
    expect_of_line("Failed to recv, got 0 bytes. Did the remote server shutdown or crash?",
                   SYMPTOM__PEER_LOST);
    expect_of_line("DistStoreError: barrier timeout after 2000ms, key: a", SYMPTOM__PEER_TIMED_OUT);
    expect_of_line("Rank 1 failed to pass monitoredBarrier in 9 ms: " GLOO_CLOSED, SYMPTOM__PEER_LOST);
    expect_of_line("Received a dump signal due to a collective timeout from rank 0", SYMPTOM__NO_SYMPTOM);
}

static void a_traceback_that_was_survived_does_not_hide_a_lost_peer(void **state)
{
#define NCCL_ABORT "terminate called after throwing an instance of 'E'\n  what():  remote process exited\n"
    expect(TRACEBACK("", "KeyError: 1") "step 2\n" NCCL_ABORT, "E: remote process exited",
           SYMPTOM__PEER_LOST);
    expect(TRACEBACK("[rank1]: ", "KeyError: 1") NCCL_ABORT, "KeyError: 1", SYMPTOM__NO_SYMPTOM);
}

static bool shows_error(const char *text)
{
    Symptom symptom;

    return last_words_show_error(text, strlen(text), &symptom);
}

static void the_name_of_a_value_is_no_error(void **state)
{
    assert_false(shows_error("step 7: error = 3, L2 error: 1.5e-3, error_norm 2, error 1e-9\n"));
    assert_false(shows_error("Namespace(timeout=30) {'timeout': 30}\n"));
    assert_true(shows_error("error = 0.5\nCUDA error 700.\n"));
    assert_true(shows_error("TimeoutError\n"));
}

static void a_text_may_be_cut_anywhere(void **state)
{
    static const char text[] = TRACEBACK("[r]: ", "A\0B")
        HANDLING TRACEBACK("", "C") "terminate called after throwing an instance of 'D'\n  what():  E\n";

    for (size_t start = 0; start < sizeof text; start += 7)
        for (size_t size = 0; start + size < sizeof text; size++)
            wire_free(last_words_read(text + start, size));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_exception_counts_and_not_the_noise_around_it),
        cmocka_unit_test(the_first_of_a_chain_tells_whose_fault_it_is),
        cmocka_unit_test(a_message_of_several_lines_is_read_whole),
        cmocka_unit_test(other_languages_are_understood),
        cmocka_unit_test(the_errors_of_pytorch_are_told_apart),
        cmocka_unit_test(a_traceback_that_was_survived_does_not_hide_a_lost_peer),
        cmocka_unit_test(the_name_of_a_value_is_no_error),
        cmocka_unit_test(a_text_may_be_cut_anywhere),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
