/* The standard input of the rank that reads the launcher's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct supervised_input;
struct supervised_rank;

/* Gives the descriptor that becomes the rank's standard input. Sets errno when it fails. */
bool supervisor_input_open(struct supervised_rank *rank, int *fd);
void supervisor_input_close(struct supervised_rank *rank);

/* For `struct local_job_ops`. */
ssize_t supervisor_write_input(void *ctx, uint32_t world, uint32_t rank_id, const uint8_t *data, size_t size);
size_t supervisor_unread_input(void *ctx, uint32_t world, uint32_t rank_id);
