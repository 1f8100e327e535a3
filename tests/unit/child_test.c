/* Agents and forked daemons, as they leave their parent's session. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>

#include "lib/os/loop.h"
#include "tree/launch/child.h"

static bool ignore_line(void *ctx, const char *line)
{
    return true;
}

static void note_end(void *ctx, int status)
{
    *(int *)ctx = status;
}

static int end_of(const struct child_spec *spec)
{
    struct event_base *loop = loop_new();
    struct reaper *reaper = reaper_new(loop);
    struct child_ops ops = {.line = ignore_line, .ended = note_end};
    struct error err;
    int status = -1;
    struct child *child = child_new(loop, reaper, spec, &ops, &status, &err);

    assert_non_null(child);
    while (status == -1)
        event_base_loop(loop, EVLOOP_ONCE);
    child_free(child);
    reaper_free(reaper);
    event_base_free(loop);
    return status;
}

static void terminate(void)
{
    raise(SIGTERM);
}

static int tell_if_terminated(void *ctx)
{
    sigset_t pending;

    sigpending(&pending);
    _exit(sigismember(&pending, SIGTERM));
}

static void a_signal_just_after_the_fork_is_not_the_childs(void **state)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    pthread_atfork(NULL, NULL, terminate);
    assert_int_equal(
        end_of(&(struct child_spec){.argv = (char *[]){"true", NULL}, .in = CHILD_NULL, .out = CHILD_NULL}),
        0);
    assert_int_equal(
        end_of(&(struct child_spec){.run = tell_if_terminated, .in = CHILD_NULL, .out = CHILD_NULL}), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_signal_just_after_the_fork_is_not_the_childs)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
