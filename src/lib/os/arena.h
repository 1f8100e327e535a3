/* Memory that a process shares with its forks, so that bulk output passes from supervisor to node to head to
 * client without being copied. It is a few slots, each with a count of its holders in all these processes.
 * When none is free, messages are copied as usual. A process that is killed never frees its slots. */
#pragma once

#include <stdbool.h>

#include "lib/base/blob.h"

/* Stands for bytes in the arena, on their way to another process. */
struct arena_span {
    uint32_t offset, size;
};

/* Call it before the forks. Does nothing if this process has an arena already. */
void arena_open(void);
/* As blob_new(), but in the arena if that is worthwhile and a slot is free. */
struct blob *arena_blob_new(size_t size);
/* False unless the bytes lie in the arena. They then stay valid until the span has been accepted. */
bool arena_lend(const uint8_t *data, size_t size, struct arena_span *span);
/* Takes a span that was lent. NULL if it is not one. */
struct blob *arena_accept(struct arena_span span);
