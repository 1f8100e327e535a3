#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "lib/os/private_dir.h"

static int setup(void **state)
{
    char *parent = xstrdup("/tmp/folder_test.XXXXXX");

    *state = parent;
    return mkdtemp(parent) && chdir(parent) == 0 ? 0 : -1;
}

/* Fails if anything is left. */
static int teardown(void **state)
{
    int result = chdir("/") | rmdir(*state);

    free(*state);
    return result;
}

static void touch(const char *path)
{
    FILE *file = fopen(path, "w");

    assert_non_null(file);
    fclose(file);
}

/* Returns the job's directory, which the caller frees. */
static char *make_job(struct private_dir *dir, const char *parent)
{
    struct error err;

    private_dir_init(dir, parent);
    char *job = xasprintf("%s/1", dir->path);
    assert_true(private_dir_make(dir, job, &err));
    return job;
}

static void note(struct private_dir *dir, const char *job, const char *parent, const char *name,
                 bool recursive)
{
    char *path = xasprintf("%s/%s", parent, name);

    private_dir_remove_later(dir, job, path, recursive);
    free(path);
}

/* Only what is on disk counts then. */
static void sweep_as_if_dead(const struct private_dir *dead, const char *parent)
{
    struct private_dir sweeper;

    assert_int_equal(flock(dead->lock, LOCK_UN), 0);
    private_dir_init(&sweeper, parent);
    private_dir_sweep(&sweeper);
    private_dir_clear(&sweeper);
    assert_int_equal(access(dead->path, F_OK), -1);
}

static void removal_takes_what_was_noted_and_follows_no_link(void **state)
{
    struct private_dir dir;
    char *job = make_job(&dir, *state);

    assert_int_equal(mkdir("kept", 0700) | mkdir("noted", 0700), 0);
    touch("kept/file");
    touch("noted/file");
    note(&dir, job, *state, "noted", true);
    note(&dir, job, *state, "kept", false);
    assert_int_equal(chdir(job), 0);
    assert_int_equal(symlink("../../kept", "link") | mkdir("locked", 0700), 0);
    touch("locked/file");
    assert_int_equal(chmod("locked", 0) | chdir(*state), 0);
    private_dir_clear(&dir);
    assert_int_equal(unlink("kept/file") | rmdir("kept"), 0);
    free(job);
}

static void a_note_that_was_cut_short_is_not_followed(void **state)
{
    struct private_dir dir;
    char *job = make_job(&dir, *state), *notes = xasprintf("%s/.remove", job);
    struct stat status;

    touch("data");
    note(&dir, job, *state, "data.tmp", true);
    assert_int_equal(stat(notes, &status), 0);
    assert_int_equal(truncate(notes, status.st_size - (off_t)sizeof ".tmp"), 0);
    sweep_as_if_dead(&dir, *state);
    assert_int_equal(unlink("data"), 0);
    private_dir_clear(&dir);
    free(notes);
    free(job);
}

static void what_a_cleaner_has_removed_is_put_back(void **state)
{
    struct private_dir dir, sweeper;
    char *job = make_job(&dir, *state);

    touch("segment");
    note(&dir, job, *state, "segment", false);
    private_dir_remove(dir.path);
    private_dir_restore(&dir);
    private_dir_init(&sweeper, *state);
    private_dir_sweep(&sweeper);
    assert_int_equal(access(job, F_OK) | access("segment", F_OK), 0);
    sweep_as_if_dead(&dir, *state);
    assert_int_equal(access("segment", F_OK), -1);
    private_dir_clear(&dir);
    private_dir_clear(&sweeper);
    free(job);
}

static void the_owner_follows_notes_that_a_cleaner_has_removed(void **state)
{
    struct private_dir dir;
    char *job = make_job(&dir, *state);

    touch("segment");
    note(&dir, job, *state, "segment", false);
    private_dir_remove(dir.path);
    private_dir_release(&dir, job);
    private_dir_restore(&dir);
    assert_int_equal(access("segment", F_OK) & access(job, F_OK), -1);
    private_dir_clear(&dir);
    free(job);
}

static void a_sweep_takes_only_abandoned_dirs(void **state)
{
    struct private_dir living, dead, sweeper;
    char *living_job = make_job(&living, *state), *dead_job = make_job(&dead, *state);

    touch("segment");
    note(&dead, dead_job, *state, "segment", false);
    close(dead.lock);
    dead.lock = -1;
    private_dir_init(&sweeper, *state);
    private_dir_sweep(&sweeper);
    assert_int_equal(access(living_job, F_OK), 0);
    assert_int_equal(access(dead.path, F_OK), -1);
    assert_int_equal(access("segment", F_OK), -1);
    private_dir_clear(&living);
    private_dir_clear(&dead);
    private_dir_clear(&sweeper);
    free(living_job);
    free(dead_job);
}

static void a_sweep_finds_a_dir_elsewhere_through_its_index(void **state)
{
    struct private_dir index, dead, sweeper;
    struct error err;
    char *elsewhere = xasprintf("%s/elsewhere", (char *)*state);

    assert_int_equal(mkdir(elsewhere, 0700), 0);
    private_dir_init(&index, *state);
    private_dir_init(&dead, elsewhere);
    dead.index = &index;
    assert_true(private_dir_make(&dead, dead.path, &err));
    assert_int_equal(flock(index.lock, LOCK_UN), 0);
    private_dir_init(&sweeper, *state);
    private_dir_sweep(&sweeper);
    assert_int_equal(rmdir(elsewhere), 0);
    private_dir_clear(&index);
    private_dir_clear(&dead);
    private_dir_clear(&sweeper);
    free(elsewhere);
}

static void a_dir_is_made_although_others_sweep(void **state)
{
    struct private_dir sweeper, dir;
    struct error err;
    size_t failures = 0;

    private_dir_init(&sweeper, *state);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (;;)
            private_dir_sweep(&sweeper);
    }
    for (int i = 0; i < 2000; i++) {
        private_dir_init(&dir, *state);
        failures += !private_dir_make(&dir, dir.path, &err) || access(dir.path, F_OK) != 0;
        private_dir_clear(&dir);
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    private_dir_clear(&sweeper);
    assert_int_equal(failures, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(removal_takes_what_was_noted_and_follows_no_link),
        TEST(a_note_that_was_cut_short_is_not_followed),
        TEST(what_a_cleaner_has_removed_is_put_back),
        TEST(the_owner_follows_notes_that_a_cleaner_has_removed),
        TEST(a_sweep_takes_only_abandoned_dirs),
        TEST(a_sweep_finds_a_dir_elsewhere_through_its_index),
        TEST(a_dir_is_made_although_others_sweep),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
