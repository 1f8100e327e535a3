#include "lib/control/job_log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/vec.h"
#include "lib/control/records.h"
#include "lib/os/files.h"
#include "lib/os/random.h"

/* In host time-outs: how long the head's file may stay untouched. A take-over needs about two.
 */
enum {
    SILENCE_LIMIT = 2,
    SILENCE_LIMIT_WITH_TAKEOVER = 8,
};

char *job_logs_dir(void)
{
    const char *chosen = getenv("TUTTI_LOG_DIR"), *home = getenv("HOME");

    if (chosen && *chosen)
        return xstrdup(chosen);
    /* Not XDG_STATE_HOME: a login over ssh would not have it, and must look in the same place. */
    return home && *home ? xasprintf("%s/.local/state/tutti", home) : NULL;
}

char *job_log_file(const char *path, const char *name)
{
    return xasprintf("%s/%s", path, name);
}

bool job_log_has(const char *path, const char *name)
{
    char *file = job_log_file(path, name);
    bool has = access(file, F_OK) == 0;

    free(file);
    return has;
}

bool job_log_put(const char *path, const char *name, const void *data, size_t size)
{
    char *file = job_log_file(path, name), *draft = xasprintf("%s.%08x.tmp", file, random_u32());
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool done = fd >= 0 && write_all(fd, data, size) && fsync(fd) == 0 && rename(draft, file) == 0;
    int errnum = errno;

    if (fd >= 0)
        close(fd);
    if (!done)
        unlink(draft);
    free(draft);
    free(file);
    errno = errnum;
    return done;
}

json_t *job_log_load(const char *path, const char *name)
{
    char *file = job_log_file(path, name);
    json_t *json = json_load_file(file, JSON_ALLOW_NUL, NULL);

    free(file);
    return json;
}

void job_log_link(const char *path)
{
    char *dir = job_logs_dir(), *link = dir ? job_log_file(dir, basename(path)) : NULL;

    if (link && file_make_parents(link) && symlink(path, link) < 0)
        errno = 0; /* as a rule the link is the log itself */
    free(link);
    free(dir);
}

bool job_log_create(const char *path, const char *description, bool pointer, struct error *err)
{
    bool made = file_make_parents(path) && (mkdir(path, 0700) == 0 || errno == EEXIST) &&
                (pointer || job_log_put(path, JOB_LOG_HEAD, "", 0)) &&
                job_log_put(path, JOB_LOG_DESCRIPTION, description, strlen(description));

    if (!made) {
        error_set(err, "cannot make the log %s: %s", path, strerror(errno));
        return error_hint(err, "choose another directory with --log-dir");
    }
    job_log_link(path);
    return true;
}

void job_log_remove(const char *path)
{
    int dir = open(path, O_DIRECTORY | O_CLOEXEC);

    unlinkat(dir, JOB_LOG_DESCRIPTION, 0);
    unlinkat(dir, JOB_LOG_HEAD, 0);
    close(dir);
    rmdir(path);
}

void job_log_set_directory(json_t *description, const char *path)
{
    struct buf hex = {0};

    json_object_set_new(description, "directory", text_or_null(path));
    if (strcmp(record_text(description, "directory"), path) == 0)
        return;
    for (; *path; path++)
        buf_printf(&hex, "%02x", (unsigned char)*path);
    json_object_set_new(description, "directory_bytes", json_string(hex.data));
    buf_clear(&hex);
}

char *job_log_directory(const json_t *description)
{
    const char *hex = record_text(description, "directory_bytes");
    struct buf path = {0};

    if (!*hex)
        return xstrdup(record_text(description, "directory"));
    for (; hex[0] && hex[1]; hex += 2)
        buf_add(&path, &(char){(char)strtol((char[]){hex[0], hex[1], 0}, NULL, 16)}, 1);
    return buf_take(&path);
}

static int by_submission(const void *left, const void *right)
{
    int64_t a = record_time_ms(*(json_t *const *)left, "submitted"),
            b = record_time_ms(*(json_t *const *)right, "submitted");

    return (a > b) - (a < b);
}

static json_t *load_description(const char *dir, const char *name)
{
    char *log = job_log_file(dir, name);
    json_t *description = name[0] == '.' ? NULL : job_log_load(log, JOB_LOG_DESCRIPTION);

    json_object_set_new(description, "log", json_string_nocheck(log));
    free(log);
    return description;
}

json_t *job_log_of_launch(const char *id)
{
    char *dir = job_logs_dir();
    json_t *description = dir ? load_description(dir, id) : NULL;

    free(dir);
    return description;
}

static json_t *search_all(const char *job)
{
    char *path = job_logs_dir();
    DIR *dir = path ? opendir(path) : NULL;
    VEC(json_t *) found = {0};
    json_t *sorted = json_array();

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        json_t *description = load_description(path, entry->d_name);

        if (json_is_object(description) && record_is_of(description, job))
            VEC_PUSH(&found, json_incref(description));
        json_decref(description);
    }
    if (found.count)
        qsort(found.items, found.count, sizeof(json_t *), by_submission);
    VEC_EACH (description, &found)
        json_array_append_new(sorted, *description);
    VEC_CLEAR(&found);
    if (dir)
        closedir(dir);
    free(path);
    return sorted;
}

/* A user may have thousands of logs, on a slow file system. An id leads straight to its own. */
json_t *job_logs_find(const char *job)
{
    json_t *description = job ? job_log_of_launch(job) : NULL;

    if (json_is_object(description) && strcmp(record_text(description, "job"), job) == 0)
        return json_pack("[o]", description);
    json_decref(description);
    return search_all(job);
}

/* By the file system's clock, which need not agree with this host's. */
static double seconds_since(const char *path, const struct stat *touched)
{
    char *file = job_log_file(path, JOB_LOG_DESCRIPTION);
    struct stat now;
    bool known = utimensat(AT_FDCWD, file, NULL, 0) == 0 && stat(file, &now) == 0;

    free(file);
    return difftime(known ? now.st_mtime : time(NULL), touched->st_mtime) - 1; /* both are whole seconds */
}

static bool head_is_here(const json_t *description)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host);
    return strcmp(record_text(description, "launcher"), host) == 0;
}

/* The recorder holds a lock on the file. Locks are not to be trusted between hosts. */
static enum job_log_state state_of_head(const json_t *description, int fd)
{
    bool takeover = json_is_true(json_object_get(description, "takeover"));
    double limit = json_number_value(json_object_get(description, "host_timeout")) *
                   (takeover ? SILENCE_LIMIT_WITH_TAKEOVER : SILENCE_LIMIT);
    bool here = head_is_here(description);
    struct stat about;

    if (fstat(fd, &about) < 0)
        return JOB_LOG_LOST;
    bool unlocked = here && flock(fd, LOCK_EX | LOCK_NB) == 0,
         locked = here && !unlocked && errno == EWOULDBLOCK;
    if (unlocked && !takeover)
        return JOB_LOG_LOST;
    if (!locked && seconds_since(record_text(description, "log"), &about) > limit)
        return JOB_LOG_LOST;
    return about.st_mode & S_IXUSR ? JOB_LOG_FULL : JOB_LOG_RUNNING;
}

enum job_log_state job_log_state(const json_t *description)
{
    const char *path = record_text(description, "log");

    if (job_log_has(path, JOB_LOG_REPORT))
        return JOB_LOG_ENDED;
    char *file = job_log_file(path, JOB_LOG_HEAD);
    int fd = open(file, O_RDWR | O_CLOEXEC);
    free(file);
    if (fd < 0)
        return errno == ENOENT && job_log_has(path, JOB_LOG_DESCRIPTION) ? JOB_LOG_ELSEWHERE : JOB_LOG_LOST;
    enum job_log_state state = state_of_head(description, fd);
    close(fd);
    return state == JOB_LOG_LOST && job_log_has(path, JOB_LOG_REPORT) ? JOB_LOG_ENDED : state;
}

json_t *job_log_report(const json_t *description)
{
    json_t *report = job_log_load(record_text(description, "log"), JOB_LOG_REPORT);

    return report ? report : record_of_loss(description, "");
}
