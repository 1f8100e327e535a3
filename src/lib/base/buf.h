/* A growable run of bytes that is always followed by a NUL. A zeroed one is empty. */
#pragma once

#include "lib/base/mem.h"

struct buf {
    char *data; /* NULL until something is added */
    size_t size, capacity;
};

void buf_clear(struct buf *buf);
/* Makes room for `size` more bytes and returns it; buf_commit() says how many were filled. */
char *buf_reserve(struct buf *buf, size_t size);
void buf_commit(struct buf *buf, size_t size);
void buf_add(struct buf *buf, const void *data, size_t size);
void buf_puts(struct buf *buf, const char *text);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2);
/* Removes the first `size` bytes. */
void buf_drop(struct buf *buf, size_t size);
/* Never NULL. */
const char *buf_text(const struct buf *buf);
/* Gives the text to the caller, never NULL, and leaves the buffer empty. */
char *buf_take(struct buf *buf);
