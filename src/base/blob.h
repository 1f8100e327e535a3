/* Bytes that several queues share without copying. For one thread only. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct blob {
    size_t references, size;
    uint8_t data[];
};

/* The caller fills it, and holds its one reference. */
struct blob *blob_new(size_t size);
struct blob *blob_of(const void *data, size_t size);
struct blob *blob_ref(struct blob *blob);
void blob_unref(struct blob *blob);
