/* Turns a task into a job that can be told from the batch's others: by TUTTI_TASK, tags and files. */
#pragma once

#include "cli/batch_tasks.h"

/* Puts --results into the batch's output style, and makes the directory. */
bool batch_job_prepare(struct command *batch, struct error *err);
/* `file_label` stands for the task in the names of its files. */
bool batch_job_describe(const struct command *batch, const struct batch_tasks *tasks,
                        const struct batch_task *task, const char *file_label, struct command *job,
                        struct error *err);
