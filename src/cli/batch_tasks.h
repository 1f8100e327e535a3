/* The tasks of a batch, from a file or from --array, one after the other. Their number costs no memory: a
 * long file is copied to a temporary one, so that it may come through a pipe, or be edited meanwhile. */
#pragma once

#include "cli/batch_array.h"
#include "cli/options/command.h"
#include "lib/base/buf.h"
#include "lib/base/idset.h"

struct batch_task {
    uint32_t number;   /* of its line, or in the array */
    char label[12];    /* the number, padded as the array's are */
    char *text;        /* as a line of a batch file */
    const char *array; /* what it has in common with the other tasks of its array; or NULL */
};

struct batch_tasks {
    size_t count;
    struct idset skipped;    /* the numbers that batch_tasks_next() passes over */
    struct map shared_files; /* by hash: the output files that several tasks name themselves */
    char *advice; /* after a failure: what to write instead, which may be longer than a hint; or NULL */

    struct batch_array array;
    char *array_command, *array_key; /* NULL for a file */
    struct array_position position;

    int fd;          /* the copy of the file's lines; -1 while all fit in `rest` */
    struct buf rest; /* those that follow the `stored` bytes there */
    uint64_t stored, offset;
    int errnum; /* why the copy cannot be read any further */
};

/* Reads the command's array or file, or for "-" standard input, and checks every line before any is run.
 * Clear `tasks` even if that fails. */
bool batch_tasks_read(struct batch_tasks *tasks, const struct command *batch, struct error *err);
void batch_tasks_clear(struct batch_tasks *tasks);
/* False after the last, or with `errnum` set. The caller frees the task's text. */
bool batch_tasks_next(struct batch_tasks *tasks, struct batch_task *task);
void batch_tasks_rewind(struct batch_tasks *tasks);
/* Whether all tasks ask for the same slots, as those of an array do unless {} stands for a count or a host.
 */
bool batch_tasks_are_alike(const struct batch_tasks *tasks, const struct command *batch);
/* Whether a task has this name of an output file from the batch's options, rather than from its own. */
bool batch_tasks_inherits(const struct command *batch, const char *file);
/* Whether several tasks give it themselves. */
bool batch_tasks_share(const struct batch_tasks *tasks, const char *file);
/* For a fork that keeps only the standard descriptors: the first goes before it, and the second after. */
void batch_tasks_hand_over(const struct batch_tasks *tasks);
void batch_tasks_adopt(struct batch_tasks *tasks);
