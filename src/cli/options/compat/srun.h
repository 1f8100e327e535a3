/* The habits of srun's users, where they differ from mpirun's: -c, -N and --time. */
#pragma once

#include "cli/options/option.h"

option_fn set_count_or_cores, set_srun_time;

/* Notes what a typed option, which has been applied, tells about -c and -N. */
void srun_note_option(struct request *request, const struct option *option, const char *value);
/* At the end of a segment: -c is Open MPI's count of ranks, or srun's cores if something else counts them. */
bool srun_end_segment(struct request *request, struct error *err);
/* Once the hosts are chosen: speaks up where -N may be meant as srun's number of hosts. */
bool srun_check_hosts(struct request *request, struct error *err);
