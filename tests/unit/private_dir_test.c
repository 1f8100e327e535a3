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
static char *make_job(struct folder *folder, const char *parent)
{
    struct error err;

    folder_init(folder, parent);
    char *job = xasprintf("%s/1", folder->path);
    assert_true(folder_make(folder, job, &err));
    return job;
}

static void note(struct folder *folder, const char *job, const char *parent, const char *name, bool recursive)
{
    char *path = xasprintf("%s/%s", parent, name);

    folder_remove_later(folder, job, path, recursive);
    free(path);
}

/* Only what is on disk counts then. */
static void sweep_as_if_dead(const struct folder *dead, const char *parent)
{
    struct folder sweeper;

    assert_int_equal(flock(dead->lock, LOCK_UN), 0);
    folder_init(&sweeper, parent);
    folder_sweep(&sweeper);
    folder_clear(&sweeper);
    assert_int_equal(access(dead->path, F_OK), -1);
}

static void removal_takes_what_was_noted_and_follows_no_link(void **state)
{
    struct folder folder;
    char *job = make_job(&folder, *state);

    assert_int_equal(mkdir("kept", 0700) | mkdir("noted", 0700), 0);
    touch("kept/file");
    touch("noted/file");
    note(&folder, job, *state, "noted", true);
    note(&folder, job, *state, "kept", false);
    assert_int_equal(chdir(job), 0);
    assert_int_equal(symlink("../../kept", "link") | mkdir("locked", 0700), 0);
    touch("locked/file");
    assert_int_equal(chmod("locked", 0) | chdir(*state), 0);
    folder_clear(&folder);
    assert_int_equal(unlink("kept/file") | rmdir("kept"), 0);
    free(job);
}

static void a_note_that_was_cut_short_is_not_followed(void **state)
{
    struct folder folder;
    char *job = make_job(&folder, *state), *notes = xasprintf("%s/.remove", job);
    struct stat status;

    touch("data");
    note(&folder, job, *state, "data.tmp", true);
    assert_int_equal(stat(notes, &status), 0);
    assert_int_equal(truncate(notes, status.st_size - (off_t)sizeof ".tmp"), 0);
    sweep_as_if_dead(&folder, *state);
    assert_int_equal(unlink("data"), 0);
    folder_clear(&folder);
    free(notes);
    free(job);
}

static void what_a_cleaner_has_removed_is_put_back(void **state)
{
    struct folder folder, sweeper;
    char *job = make_job(&folder, *state);

    touch("segment");
    note(&folder, job, *state, "segment", false);
    folder_remove(folder.path);
    folder_restore(&folder);
    folder_init(&sweeper, *state);
    folder_sweep(&sweeper);
    assert_int_equal(access(job, F_OK) | access("segment", F_OK), 0);
    sweep_as_if_dead(&folder, *state);
    assert_int_equal(access("segment", F_OK), -1);
    folder_clear(&folder);
    folder_clear(&sweeper);
    free(job);
}

static void the_owner_follows_notes_that_a_cleaner_has_removed(void **state)
{
    struct folder folder;
    char *job = make_job(&folder, *state);

    touch("segment");
    note(&folder, job, *state, "segment", false);
    folder_remove(folder.path);
    folder_release(&folder, job);
    folder_restore(&folder);
    assert_int_equal(access("segment", F_OK) & access(job, F_OK), -1);
    folder_clear(&folder);
    free(job);
}

static void a_sweep_takes_only_abandoned_folders(void **state)
{
    struct folder living, dead, sweeper;
    char *living_job = make_job(&living, *state), *dead_job = make_job(&dead, *state);

    touch("segment");
    note(&dead, dead_job, *state, "segment", false);
    close(dead.lock);
    dead.lock = -1;
    folder_init(&sweeper, *state);
    folder_sweep(&sweeper);
    assert_int_equal(access(living_job, F_OK), 0);
    assert_int_equal(access(dead.path, F_OK), -1);
    assert_int_equal(access("segment", F_OK), -1);
    folder_clear(&living);
    folder_clear(&dead);
    folder_clear(&sweeper);
    free(living_job);
    free(dead_job);
}

static void a_sweep_finds_a_folder_elsewhere_through_its_index(void **state)
{
    struct folder index, dead, sweeper;
    struct error err;
    char *elsewhere = xasprintf("%s/elsewhere", (char *)*state);

    assert_int_equal(mkdir(elsewhere, 0700), 0);
    folder_init(&index, *state);
    folder_init(&dead, elsewhere);
    dead.index = &index;
    assert_true(folder_make(&dead, dead.path, &err));
    assert_int_equal(flock(index.lock, LOCK_UN), 0);
    folder_init(&sweeper, *state);
    folder_sweep(&sweeper);
    assert_int_equal(rmdir(elsewhere), 0);
    folder_clear(&index);
    folder_clear(&dead);
    folder_clear(&sweeper);
    free(elsewhere);
}

static void a_folder_is_made_although_others_sweep(void **state)
{
    struct folder sweeper, folder;
    struct error err;
    size_t failures = 0;

    folder_init(&sweeper, *state);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (;;)
            folder_sweep(&sweeper);
    }
    for (int i = 0; i < 2000; i++) {
        folder_init(&folder, *state);
        failures += !folder_make(&folder, folder.path, &err) || access(folder.path, F_OK) != 0;
        folder_clear(&folder);
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    folder_clear(&sweeper);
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
        TEST(a_sweep_takes_only_abandoned_folders),
        TEST(a_sweep_finds_a_folder_elsewhere_through_its_index),
        TEST(a_folder_is_made_although_others_sweep),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
