#include "lib/base/blob.h"

#include <string.h>

#include "lib/base/mem.h"

struct blob *blob_new(size_t size)
{
    struct blob *blob = xmalloc(sizeof *blob + size);

    *blob = (struct blob){.references = 1, .size = size, .data = (uint8_t *)(blob + 1)};
    return blob;
}

struct blob *blob_of(const void *data, size_t size)
{
    struct blob *blob = blob_new(size);

    if (size)
        memcpy(blob->data, data, size);
    return blob;
}

struct blob *blob_part(struct blob *owner, const void *data, size_t size)
{
    size_t offset = owner ? (uintptr_t)data - (uintptr_t)owner->data : 0;

    if (!owner || offset > owner->size || size > owner->size - offset)
        return blob_of(data, size);
    return xmemdup(
        &(struct blob){.references = 1, .size = size, .data = owner->data + offset, .whole = blob_ref(owner)},
        sizeof(struct blob));
}

struct blob *blob_held(uint8_t *data, size_t size, atomic_uint *holders)
{
    return xmemdup(&(struct blob){.references = 1, .size = size, .data = data, .holders = holders},
                   sizeof(struct blob));
}

struct blob *blob_ref(struct blob *blob)
{
    blob->references++;
    return blob;
}

void blob_unref(struct blob *blob)
{
    while (blob && --blob->references == 0) {
        struct blob *whole = blob->whole;

        if (blob->holders)
            (*blob->holders)--;
        free(blob);
        blob = whole;
    }
}
