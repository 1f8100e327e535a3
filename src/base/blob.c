#include "base/blob.h"

#include <string.h>

#include "base/mem.h"

struct blob *blob_new(size_t size)
{
    struct blob *blob = xmalloc(sizeof *blob + size);

    blob->references = 1;
    blob->size = size;
    return blob;
}

struct blob *blob_of(const void *data, size_t size)
{
    struct blob *blob = blob_new(size);

    if (size)
        memcpy(blob->data, data, size);
    return blob;
}

struct blob *blob_ref(struct blob *blob)
{
    blob->references++;
    return blob;
}

void blob_unref(struct blob *blob)
{
    if (blob && --blob->references == 0)
        free(blob);
}
