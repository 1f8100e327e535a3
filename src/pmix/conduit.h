/* A socket with a buffer in each direction. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "base/buf.h"

struct conduit;

/* `input` holds what has not been consumed; `ended` says that no more will come. It may free the conduit. */
typedef void conduit_fn(void *ctx, struct buf *input, bool ended);

/* Takes `fd`, which does not block. */
struct conduit *conduit_new(struct event_base *loop, int fd, conduit_fn *on_input, void *ctx);
void conduit_free(struct conduit *conduit);
/* Never calls back. What cannot be delivered is dropped, and reading reports the end. */
void conduit_write(struct conduit *conduit, const void *data, size_t size);
/* Reads what has arrived, now. */
void conduit_poll(struct conduit *conduit);
