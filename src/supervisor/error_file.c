#include "supervisor/error_file.h"

#include <fcntl.h>
#include <jansson.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/wire/last_words.h"
#include "supervisor/job_dirs.h"
#include "supervisor/state.h"

#define VARIABLE "TORCHELASTIC_ERROR_FILE"

enum {
    MAX_FILE = 1 << 20,
    MAX_TRACEBACK = 64 << 10,
};

/* In /dev/shm, where reading cannot block. */
static char *path_of(const struct supervised_rank *rank)
{
    return xasprintf("%s/error-%u-%u.json", rank->world->job->shm, rank->world->id, rank->id);
}

void error_file_put_env(const struct supervised_rank *rank, struct strv *env)
{
    /* The directory must exist, or @record would fail with an exception of its own. */
    if (!rank->world->start->spec->torch_env || env_get(env->items, env->count, VARIABLE) ||
        !supervisor_job_python_dir(rank->world->job))
        return;
    char *path = path_of(rank);
    env_putf(env, VARIABLE "=%s", path);
    free(path);
}

static LastWords *read_record(int fd)
{
    json_t *record = json_loadfd(fd, JSON_ALLOW_NUL, NULL);
    const json_t *details = json_object_get(json_object_get(record, "message"), "extraInfo");
    const json_t *traceback = json_object_get(details, "py_callstack");
    size_t size = json_string_length(traceback);
    LastWords *words =
        size ? last_words_read(json_string_value(traceback), size < MAX_TRACEBACK ? size : MAX_TRACEBACK)
             : NULL;

    json_decref(record);
    return words;
}

LastWords *error_file_read(const struct supervised_rank *rank)
{
    LastWords *words = NULL;
    struct stat about;

    if (!rank->world->start->spec->torch_env)
        return NULL;
    char *path = path_of(rank);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    free(path);
    if (fd < 0)
        return NULL;
    if (fstat(fd, &about) == 0 && S_ISREG(about.st_mode) && about.st_size <= MAX_FILE)
        words = read_record(fd);
    if (words) {
        msec_t written = (msec_t)about.st_mtim.tv_sec * 1000 + about.st_mtim.tv_nsec / 1000000;

        words->age_ms = (uint64_t)msec_max(clock_wall() - written, 1);
    }
    close(fd);
    return words;
}
