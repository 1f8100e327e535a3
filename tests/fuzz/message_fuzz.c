/* Whatever decodes as a message can be copied and passed on, and decodes again as the same. Output reads the
 * same with and without a copy. */
#include <assert.h>
#include <string.h>

#include "fuzz.h"
#include "lib/wire/msg.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Msg *first = msg_unpack(data, size);
    Output view;
    bool viewed = msg_view_output(data, size, &view);

    assert(first || !viewed);
    if (!first)
        return 0;

    struct blob *packed = msg_pack(msg_body(first));
    Msg *unpacked = msg_unpack(packed->data, packed->size);
    assert(unpacked && unpacked->body_case == first->body_case);
    Msg *second = wire_copy(unpacked);
    wire_free(unpacked);

    struct blob *again = msg_pack(viewed ? &view.base : msg_body(second));
    assert(again->size == packed->size && memcmp(again->data, packed->data, packed->size) == 0);
    blob_unref(again);
    blob_unref(packed);
    wire_free(second);
    wire_free(first);
    return 0;
}
