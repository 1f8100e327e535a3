/* What is particular to srun. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "tree.pb-c.h"

/* NULL outside an allocation. */
char *slurm_job_id(void);
/* The command and environment that start a daemon on each host in the Boot's assignments. `options` may be
 * empty. */
void slurm_command(struct strv *argv, struct strv *env, const Boot *boot, const char *options);
/* If `line` is srun's message that a task has ended badly, returns its host, for the caller to free. `code`
 * is the task's exit code, or -1 if it has none. */
char *slurm_read_loss(const char *line, int *code, struct error *how);
/* Whether such a line says only that Slurm has lost touch with the host, where the daemon may live on. */
bool slurm_is_node_failure(const char *line);
/* If `line` is srun's message that a host has not taken its task, returns the host, for the caller to free.
 * srun then ends the step, before any task has had its input. */
char *slurm_read_refusal(const char *line, struct error *why);
/* Turns the Boot of a whole step into that of this host's node. */
bool slurm_take_assignment(Boot *boot, struct error *err);
