/* The standard input of the rank that reads the launcher's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct host_input;
struct host_rank;

/* Gives the descriptor that becomes the rank's standard input. Sets errno when it fails. */
bool host_input_open(struct host_rank *rank, int *fd);
void host_input_close(struct host_rank *rank);

/* For `struct node_ops`. */
ssize_t host_feed(void *ctx, uint32_t world, uint32_t rank_id, const uint8_t *data, size_t size);
size_t host_unread_input(void *ctx, uint32_t world, uint32_t rank_id);
