/* The channels between a supervisor and its ranks. In each pair the supervisor's end does not block. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct rank_pipe {
    int supervisor, rank;
};

/* Raises the soft limit on descriptors as far as it goes, and returns what it was. */
size_t pipes_raise_limit(void);
/* Makes room for many descriptors. Call it before the process has threads. */
void pipes_prepare(void);
size_t pipes_limit(void);

/* Each sets errno when it fails. */
bool pipes_from_rank(struct rank_pipe *channel);
bool pipes_to_rank(struct rank_pipe *channel);
bool pipes_both_ways(struct rank_pipe *channel);
/* A pseudo-terminal that changes no byte. Its end of file shows as EIO. */
bool pipes_terminal(struct rank_pipe *channel, unsigned rows, unsigned columns);

/* Whether a read would give data or the end. */
bool pipes_readable(int fd);
/* Copies the last bytes that wait in a pipe, leaves them there, and returns their number. */
size_t pipes_peek_end(int fd, char *data, size_t size);
