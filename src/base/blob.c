#include "base/blob.h"

#include "base/mem.h"

struct blob *blob_new(size_t size)
{
    struct blob *blob = xmalloc(sizeof *blob + size);

    blob->references = 1;
    blob->size = size;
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
