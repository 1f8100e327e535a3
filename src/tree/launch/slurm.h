/* What is particular to srun. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "tree.pb-c.h"

/* NULL outside an allocation. */
char *slurm_job_id(void);
/* Whether the user has told srun which GPUs to take. */
bool slurm_args_name_gpus(const PoolSpec *pool);
/* Whether to ask for an external launcher's step, which from Slurm 23.11 on gets all of the job's processors,
 * memory and GPUs. */
bool slurm_wants_external_step(const PoolSpec *pool);
/* The command that starts a daemon on each host in the Boot's assignments. Its environment is put in the
 * Boot's `srun_env`. `options` may be empty. */
void slurm_command(struct strv *argv, Boot *boot, const char *options);
/* In a daemon, adds the variables that its step has added or changed, and that hold for its ranks too: those
 * of the network, of GPUs, and of the site's TaskProlog and plugins. None if srun has not started it. */
void slurm_step_changes(const Boot *boot, struct strv *changes);
/* Adds the names in a list such as "n[1-3],m7". */
void slurm_expand_hosts(const char *list, struct strv *hosts);
/* If `line` is srun's message that tasks have ended badly, returns the list of their hosts, for the caller to
 * free. `code` is their exit code, or -1 if they have none. */
char *slurm_read_loss(const char *line, int *code, struct error *how);
/* Whether such a line says only that Slurm has lost touch with the host, where the daemon may live on. */
bool slurm_is_node_failure(const char *line);
/* If `line` is srun's message that a host has not taken its task, returns the host, for the caller to free.
 * srun then ends the step, before any task has had its input. */
char *slurm_read_refusal(const char *line, struct error *why);
/* Turns the Boot of a whole step into that of this host's node. */
bool slurm_take_assignment(Boot *boot, struct error *err);
