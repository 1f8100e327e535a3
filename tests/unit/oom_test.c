/* Cgroup v2, on files laid out as the kernel's manual gives them. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "lib/base/mem.h"
#include "lib/os/files.h"
#include "lib/os/oom.h"
#include "lib/os/private_dir.h"

#define JOB "sys/fs/cgroup/job_7"

static void put(const char *path, const char *text)
{
    assert_true(file_make_parents(path) && file_write(AT_FDCWD, path, O_CREAT | O_TRUNC, text, strlen(text)));
}

static void count_kills(int kills)
{
    char *events = xasprintf("low 0\nhigh 0\nmax 40\noom 9\noom_kill %d\noom_group_kill 0\n", kills);

    put(JOB "/step_0/memory.events", events);
    free(events);
}

/* The process's own cgroup has no memory controller, and the limit is two levels up. */
static int setup(void **state)
{
    char *root = xstrdup("/tmp/oom_test.XXXXXX");

    *state = root;
    if (!mkdtemp(root) || chdir(root) != 0)
        return -1;
    put("proc/self/cgroup", "0::/job_7/step_0/task_0\n");
    put(JOB "/memory.max", "67108864\n");
    put(JOB "/step_0/memory.max", "max\n");
    count_kills(2);
    return 0;
}

static int teardown(void **state)
{
    private_dir_remove(*state);
    free(*state);
    return chdir("/");
}

static void each_new_kill_explains_one_death(void **state)
{
    struct oom *oom = oom_new(*state);
    uint64_t limit = 0;

    assert_false(oom_explains(oom, 100, 1000, &limit));
    count_kills(3);
    assert_true(oom_explains(oom, 101, 2000, &limit));
    assert_int_equal(limit, 64 << 20);
    assert_false(oom_explains(oom, 102, 2000, &limit));
    oom_free(oom);
}

static void an_old_kill_explains_nothing(void **state)
{
    struct oom *oom = oom_new(*state);
    uint64_t limit = 0;

    count_kills(3);
    oom_refresh(oom, 5000);
    assert_false(oom_explains(oom, 100, 60000, &limit));
    oom_free(oom);
}

static void without_a_limit_it_was_the_hosts_memory(void **state)
{
    struct oom *oom = oom_new(*state);
    uint64_t limit = 1;

    put(JOB "/memory.max", "max\n");
    count_kills(3);
    assert_true(oom_explains(oom, 100, 1000, &limit));
    assert_int_equal(limit, 0);
    oom_free(oom);
}

static void a_limit_that_was_never_met_is_not_blamed(void **state)
{
    struct oom *oom = oom_new(*state);
    uint64_t limit = 1;

    put(JOB "/memory.events", "low 0\nhigh 0\nmax 0\noom 0\noom_kill 3\noom_group_kill 0\n");
    count_kills(3);
    assert_true(oom_explains(oom, 100, 1000, &limit));
    assert_int_equal(limit, 0);
    oom_free(oom);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_new_kill_explains_one_death),
        TEST(an_old_kill_explains_nothing),
        TEST(without_a_limit_it_was_the_hosts_memory),
        TEST(a_limit_that_was_never_met_is_not_blamed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
