/* A rank as the kernel sees it: its start, signals, pipes and death. */
#pragma once

#include "daemon.h"

extern const struct local_job_ops process_node_ops;
extern const struct pmi_ops process_pmi_ops;

struct actor *process_actor(const struct rank *rank);
/* Some time, of `most` ms at most, that the rank takes for something. */
msec_t process_delay(const struct rank *rank, uint32_t most);
void process_end(struct rank *rank, uint32_t code, uint32_t signal);
/* It is killed with its daemon, which reports nothing. */
void process_vanish(struct rank *rank);

/* Each is answered with program_answer(). */
void process_write(struct rank *rank, int stream, size_t size);
void process_read_all_input(struct rank *rank);
