/* Looks at what waits in a pipe or a stream socket, and leaves it there. No call blocks. */
#pragma once

#include <sys/types.h>

struct peek;

/* NULL for any other kind of descriptor. */
struct peek *peek_new(int fd);
void peek_free(struct peek *peek);
/* As read(), for what follows the first `skip` bytes that wait. Fails with EAGAIN if nothing does yet, which
 * in a full pipe lasts until something is consumed. */
ssize_t peek_read(struct peek *peek, size_t skip, void *data, size_t size);
/* Removes the first `size` bytes that wait. */
void peek_consume(struct peek *peek, size_t size);
