/* Finds out how a rank has ended, and reports it. */
#pragma once

#include <sys/resource.h>

#include "supervisor/rank.h"

bool supervisor_is_ending(void *ctx, uint32_t world, uint32_t rank_id);
void supervisor_note_death(struct supervised_rank *rank, int status, const struct rusage *usage);
/* Each may free the world. */
void supervisor_rank_reaped(void *rank, pid_t pid, int status, const struct rusage *usage);
void supervisor_rank_died(struct supervised_rank *rank);
void supervisor_report_exit(struct supervised_rank *rank);
/* Ends the outlived ranks whose processes are gone. */
void supervisor_review_outlived(void *ctx);
/* Counts what an orphan has used toward its rank, if that is known. */
void supervisor_orphan_reaped(struct supervisor *supervisor, pid_t pid, const struct rusage *usage);
