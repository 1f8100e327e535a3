#include "cli/batch_tasks.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/destinations.h"
#include "cli/options/shell_syntax.h"
#include "client/diagnostics.h"
#include "lib/control/events.h"
#include "lib/os/files.h"
#include "lib/os/fork.h"
#include "lib/placement/text.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-./:,@%{}"

enum {
    KEPT_IN_MEMORY = 256 << 10
};

/* Goes before each line's text in the copy. */
struct stored_line {
    uint32_t number, size;
};

struct reader {
    struct batch_tasks *tasks;
    const struct command *batch;
    VEC(uint64_t) named; /* the hash of each name of an output file that a task has given itself */
    bool told_of_launcher;
};

static bool store_rest(struct batch_tasks *tasks, struct error *err)
{
    const char *chosen = getenv("TMPDIR"), *dir = chosen && *chosen ? chosen : "/tmp";

    if (tasks->fd < 0) {
        char *path = xasprintf("%s/tutti-tasks-XXXXXX", dir);

        tasks->fd = mkostemp(path, O_CLOEXEC);
        if (tasks->fd >= 0)
            unlink(path);
        free(path);
    }
    if (tasks->fd < 0 || !write_all(tasks->fd, tasks->rest.data, tasks->rest.size)) {
        error_set(err, "cannot keep a copy of the lines in %s: %s", dir, strerror(errno));
        return error_hint(err, "TMPDIR chooses another directory");
    }
    tasks->stored += tasks->rest.size;
    buf_drop(&tasks->rest, tasks->rest.size);
    return true;
}

static bool store_line(struct batch_tasks *tasks, size_t number, const char *text, struct error *err)
{
    struct stored_line line = {(uint32_t)number, (uint32_t)strlen(text)};

    if (number >= ID_NONE)
        return error_set(err, "the file has too many lines");
    buf_add(&tasks->rest, &line, sizeof line);
    buf_puts(&tasks->rest, text);
    tasks->count++;
    return tasks->rest.size < KEPT_IN_MEMORY || store_rest(tasks, err);
}

static uint64_t hash_of(const char *file)
{
    return hash_bytes(file, strlen(file));
}

static int by_hash(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return a < b ? -1 : a > b;
}

static void find_shared_files(struct reader *reader)
{
    if (reader->named.count)
        qsort(reader->named.items, reader->named.count, sizeof(uint64_t), by_hash);
    for (size_t i = 1; i < reader->named.count; i++)
        if (reader->named.items[i] == reader->named.items[i - 1])
            map_put(&reader->tasks->shared_files, reader->named.items[i], reader->tasks);
}

bool batch_tasks_share(const struct batch_tasks *tasks, const char *file)
{
    return map_get(&tasks->shared_files, hash_of(file)) != NULL;
}

bool batch_tasks_inherits(const struct command *batch, const char *file)
{
    for (size_t i = 0; i < COUNT_OF(batch->output.files); i++)
        if (batch->output.files[i] && strcmp(file, batch->output.files[i]) == 0)
            return true;
    return false;
}

/* Under GNU parallel each line calls mpirun. Here its ranks would crowd the cores of one slot. */
static void warn_of_launcher(struct reader *reader, const JobSpec *job)
{
    const char *program = job->apps[0]->argv[0], *slash = strrchr(program, '/');

    if (reader->told_of_launcher || reader->batch->quiet || job->placement->cpus_per_rank ||
        !text_is_one_of(slash ? slash + 1 : program, "mpirun|mpiexec|mpiexec.hydra|srun|tutti"))
        return;
    reader->told_of_launcher = true;
    say("a task runs %s, whose ranks get no slots of their own; leave out that word, as in '-n 4 ./program'",
        program);
}

static bool check_task(struct reader *reader, const struct command *task, struct error *err)
{
    char *const *files = task->output.files;

    warn_of_launcher(reader, task->job);
    for (size_t i = 0; i < COUNT_OF(task->output.files); i++)
        if (files[i] && !batch_tasks_inherits(reader->batch, files[i]) &&
            !(i && files[0] && strcmp(files[0], files[i]) == 0))
            VEC_PUSH(&reader->named, hash_of(files[i]));
    return output_files_check(&task->output, err) && events_can_append(task->job->events, err);
}

static bool take_line(void *ctx, size_t number, char *text, struct error *err)
{
    struct reader *reader = ctx;
    struct command line = {0};
    bool ok = command_check_batch_line(reader->batch, text, &line, err);

    if (ok && line.job)
        ok = shell_syntax_check(text, line.job, &reader->tasks->advice, err) &&
             check_task(reader, &line, err) && store_line(reader->tasks, number, text, err);
    command_clear(&line);
    return ok;
}

/* The line that is split into just these words. */
static char *join_words(const struct strv *words)
{
    struct buf line = {0};

    for (size_t i = 0; i < words->count; i++) {
        const char *at = words->items[i], *quote = *at && !at[strspn(at, PLAIN_CHARACTERS)] ? "" : "'";

        buf_printf(&line, "%s%s", i ? " " : "", quote);
        for (; *at; at++)
            buf_printf(&line, *at == '\'' ? "'\\%c'" : "%c", *at);
        buf_puts(&line, quote);
    }
    return buf_take(&line);
}

static bool check_array_task(struct reader *reader, bool first, struct error *err)
{
    struct command defaults = *reader->batch, line;
    struct batch_task task;

    if (!batch_tasks_next(reader->tasks, &task))
        return true;
    defaults.quiet |= !first;
    bool ok = command_check_batch_line(&defaults, task.text, &line, err) && check_task(reader, &line, err);
    command_clear(&line);
    free(task.text);
    return ok;
}

/* Its tasks differ only in digits, so the first two stand for all. */
static bool read_array(struct reader *reader, struct error *err)
{
    struct batch_tasks *tasks = reader->tasks;

    if (!batch_array_parse(&tasks->array, reader->batch->array, err))
        return false;
    char *mark = xasprintf("{%.*d}", tasks->array.width, 0);
    tasks->count = batch_array_count(&tasks->array);
    tasks->array_command = join_words(&reader->batch->array_words);
    tasks->array_key = batch_array_fill(tasks->array_command, mark);
    bool ok = check_array_task(reader, true, err) && check_array_task(reader, false, err);
    batch_tasks_rewind(tasks);
    free(mark);
    return ok;
}

bool batch_tasks_read(struct batch_tasks *tasks, const struct command *batch, struct error *err)
{
    struct reader reader = {.tasks = tasks, .batch = batch};

    *tasks = (struct batch_tasks){.fd = -1};
    bool ok = batch->array ? read_array(&reader, err)
                           : text_stream_lines(strcmp(batch->target, "-") == 0 ? "/dev/stdin" : batch->target,
                                               "batch file", take_line, &reader, err);
    find_shared_files(&reader);
    VEC_CLEAR(&reader.named);
    return ok;
}

void batch_tasks_clear(struct batch_tasks *tasks)
{
    if (tasks->fd >= 0)
        close(tasks->fd);
    idset_clear(&tasks->skipped);
    map_clear(&tasks->shared_files, NULL);
    batch_array_clear(&tasks->array);
    buf_clear(&tasks->rest);
    free(tasks->array_command);
    free(tasks->array_key);
    free(tasks->advice);
}

/* No line lies partly in the file and partly in memory. */
static bool read_copy(struct batch_tasks *tasks, void *data, size_t size)
{
    errno = EIO;
    if (tasks->offset >= tasks->stored)
        memcpy(data, tasks->rest.data + (tasks->offset - tasks->stored), size);
    else if (pread(tasks->fd, data, size, (off_t)tasks->offset) != (ssize_t)size)
        tasks->errnum = errno;
    tasks->offset += size;
    return !tasks->errnum;
}

static bool next_line(struct batch_tasks *tasks, struct batch_task *task)
{
    struct stored_line line;

    while (!tasks->errnum && tasks->offset < tasks->stored + tasks->rest.size &&
           read_copy(tasks, &line, sizeof line)) {
        if (idset_has(&tasks->skipped, line.number)) {
            tasks->offset += line.size;
            continue;
        }
        *task = (struct batch_task){.number = line.number, .text = xcalloc(line.size + 1, 1)};
        snprintf(task->label, sizeof task->label, "%u", line.number);
        if (read_copy(tasks, task->text, line.size))
            return true;
        free(task->text);
    }
    return false;
}

static bool next_number(struct batch_tasks *tasks, struct batch_task *task)
{
    for (uint32_t number; batch_array_next(&tasks->array, &tasks->position, &number);) {
        if (idset_has(&tasks->skipped, number))
            continue;
        *task = (struct batch_task){.number = number, .array = tasks->array_key};
        snprintf(task->label, sizeof task->label, "%0*u", tasks->array.width, number);
        task->text = batch_array_fill(tasks->array_command, task->label);
        return true;
    }
    return false;
}

bool batch_tasks_next(struct batch_tasks *tasks, struct batch_task *task)
{
    return tasks->array_command ? next_number(tasks, task) : next_line(tasks, task);
}

/* The options that place ranks take no "{}" for a value, so the command is valid as it stands only if they
 * have none. */
bool batch_tasks_are_alike(const struct batch_tasks *tasks, const struct command *batch)
{
    struct command line = {0};
    struct error ignored = {0};
    bool alike =
        tasks->array_command && command_parse_batch_line(batch, tasks->array_command, &line, &ignored);

    command_clear(&line);
    return alike;
}

void batch_tasks_rewind(struct batch_tasks *tasks)
{
    tasks->position = (struct array_position){0};
    tasks->offset = 0;
}

void batch_tasks_hand_over(const struct batch_tasks *tasks)
{
    if (tasks->fd >= 0)
        dup2(tasks->fd, STDIN_FILENO);
}

void batch_tasks_adopt(struct batch_tasks *tasks)
{
    if (tasks->fd >= 0)
        tasks->fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    point_at_null(STDIN_FILENO);
}
