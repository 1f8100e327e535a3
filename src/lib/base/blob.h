/* Bytes that several queues share without copying. For one thread only. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

struct blob {
    size_t references, size;
    uint8_t *data;
    struct blob *whole;   /* of which it is a part; else NULL */
    atomic_uint *holders; /* see blob_held() */
};

/* The caller fills it, and holds its one reference. */
struct blob *blob_new(size_t size);
struct blob *blob_of(const void *data, size_t size);
/* Shares the bytes if they lie in `owner`, which may be NULL, and copies them otherwise. */
struct blob *blob_part(struct blob *owner, const void *data, size_t size);
/* For bytes that other processes hold too. The last blob_unref() takes one from `holders`. */
struct blob *blob_held(uint8_t *data, size_t size, atomic_uint *holders);
struct blob *blob_ref(struct blob *blob);
void blob_unref(struct blob *blob);
