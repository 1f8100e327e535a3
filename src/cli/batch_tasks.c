#include "cli/batch_tasks.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/destinations.h"
#include "cli/options/shell_syntax.h"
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

static bool check_files(const struct command *task, struct error *err)
{
    return output_files_check(&task->output, err) && events_can_append(task->job->events, err);
}

static bool take_line(void *ctx, size_t number, char *text, struct error *err)
{
    struct reader *reader = ctx;
    struct command line = {0};
    bool ok = command_parse_batch_line(reader->batch, text, &line, err);

    if (ok && line.job)
        ok = shell_syntax_check(text, line.job, &reader->tasks->advice, err) && check_files(&line, err) &&
             store_line(reader->tasks, number, text, err);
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

/* Its tasks differ only in digits, so the first stands for all. */
static bool read_array(struct batch_tasks *tasks, const struct command *batch, struct error *err)
{
    struct batch_task task = {0};
    struct command first = {0};

    if (!batch_array_parse(&tasks->array, batch->array, err))
        return false;
    char *mark = xasprintf("{%.*d}", tasks->array.width, 0);
    tasks->count = batch_array_count(&tasks->array);
    tasks->array_command = join_words(&batch->array_words);
    tasks->array_key = batch_array_fill(tasks->array_command, mark);
    bool ok = batch_tasks_next(tasks, &task) && command_parse_batch_line(batch, task.text, &first, err) &&
              check_files(&first, err);
    batch_tasks_rewind(tasks);
    command_clear(&first);
    free(task.text);
    free(mark);
    return ok;
}

bool batch_tasks_read(struct batch_tasks *tasks, const struct command *batch, struct error *err)
{
    *tasks = (struct batch_tasks){.fd = -1};
    if (batch->array)
        return read_array(tasks, batch, err);
    return text_stream_lines(strcmp(batch->target, "-") == 0 ? "/dev/stdin" : batch->target, "batch file",
                             take_line, &(struct reader){tasks, batch}, err);
}

void batch_tasks_clear(struct batch_tasks *tasks)
{
    if (tasks->fd >= 0)
        close(tasks->fd);
    idset_clear(&tasks->skipped);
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
