#include "supervisor/pmix/fixed_width.h"

#include <assert.h>
#include <string.h>

#include "lib/base/vec.h"

/* A number is as wide in memory as on the wire. Where C leaves the width open, the type that it has on this
 * machine comes before the values. */
static const struct number_type {
    pmix_data_type_t type, announced;
    size_t size;
} number_types[] = {
    {PMIX_BOOL, 0, 1},
    {PMIX_COMMAND, 0, 1},
    {PMIX_DATA_RANGE, 0, 1},
    {PMIX_UINT8, 0, 1},
    {PMIX_UINT16, 0, 2},
    {PMIX_INT32, 0, 4},
    {PMIX_UINT32, 0, 4},
    {PMIX_STATUS, 0, 4},
    {PMIX_PROC_RANK, 0, 4},
    {PMIX_INT64, 0, 8},
    {PMIX_UINT64, 0, 8},
    {PMIX_INT, PMIX_INT32, 4},
    {PMIX_UINT, PMIX_UINT32, 4},
    {PMIX_PID, PMIX_UINT32, 4},
    {PMIX_SIZE, sizeof(size_t) == 8 ? PMIX_UINT64 : PMIX_UINT32, sizeof(size_t)},
};

static const struct number_type *number_type_of(pmix_data_type_t type)
{
    for (size_t i = 0; i < COUNT_OF(number_types); i++)
        if (number_types[i].type == type)
            return &number_types[i];
    return NULL;
}

/* Copies a number from this machine's order to the network's, or back. */
static void reorder(char *to, const char *from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        to[i] = from[__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? i : size - 1 - i];
}

/* NULL if there are not as many bytes left. */
static const char *take_bytes(pmix_data_buffer_t *from, size_t size)
{
    if (size > (size_t)(from->pack_ptr - from->unpack_ptr))
        return NULL;
    from->unpack_ptr += size;
    return from->unpack_ptr - size;
}

static bool take_number(pmix_data_buffer_t *from, void *value, size_t size)
{
    const char *bytes = take_bytes(from, size);

    if (bytes)
        reorder(value, bytes, size);
    return bytes;
}

static bool take_numbers(pmix_data_buffer_t *from, void *values, size_t count, pmix_data_type_t type)
{
    const struct number_type *kind = number_type_of(type);
    uint16_t announced = 0;
    bool ok = kind && (!kind->announced || take_number(from, &announced, sizeof announced)) &&
              announced == kind->announced;

    for (size_t i = 0; ok && i < count; i++)
        ok = take_number(from, (char *)values + i * kind->size, kind->size);
    return ok;
}

/* Its length counts the final NUL, and is 0 for a NULL pointer. `*text` is borrowed. */
static bool take_text(pmix_data_buffer_t *from, const char **text)
{
    uint32_t size = 0;
    bool counted = take_number(from, &size, sizeof size);

    *text = size ? take_bytes(from, size) : NULL;
    return counted && (!size || (*text && !(*text)[size - 1]));
}

static bool take_name(pmix_data_buffer_t *from, char *name, size_t capacity)
{
    const char *text;

    if (!take_text(from, &text) || !text || strlen(text) >= capacity)
        return false;
    memcpy(name, text, strlen(text) + 1);
    return true;
}

static bool take_string(pmix_data_buffer_t *from, char **string)
{
    const char *text;
    bool ok = take_text(from, &text);

    *string = ok && text ? xstrdup(text) : NULL;
    return ok;
}

static bool take_proc(pmix_data_buffer_t *from, pmix_proc_t *proc)
{
    return take_name(from, proc->nspace, sizeof proc->nspace) &&
           take_number(from, &proc->rank, sizeof proc->rank);
}

static bool take_object(pmix_data_buffer_t *from, pmix_byte_object_t *object)
{
    const char *bytes =
        take_numbers(from, &object->size, 1, PMIX_SIZE) ? take_bytes(from, object->size) : NULL;

    object->bytes = bytes && object->size ? xmemdup(bytes, object->size) : NULL;
    return bytes;
}

static bool take_info(pmix_data_buffer_t *from, pmix_info_t *info)
{
    pmix_value_t *value = &info->value;
    uint16_t type;

    if (!take_name(from, info->key, sizeof info->key) ||
        !take_number(from, &info->flags, sizeof info->flags) || !take_number(from, &type, sizeof type))
        return false;
    if (type != PMIX_UNDEF && type != PMIX_STRING && type != PMIX_PROC && !number_type_of(type))
        return false;
    value->type = type;
    if (type == PMIX_STRING)
        return take_string(from, &value->data.string);
    if (type == PMIX_PROC)
        return take_proc(from, value->data.proc = xcalloc(1, sizeof(pmix_proc_t)));
    bool ok = type == PMIX_UNDEF || take_numbers(from, &value->data, 1, type);

    if (type == PMIX_BOOL) /* any byte may have come */
        value->data.flag = value->data.uint8 != 0;
    return ok;
}

bool fixed_width_read(pmix_data_buffer_t *from, void *values, size_t count, pmix_data_type_t type)
{
    uint32_t packed;
    bool ok = take_number(from, &packed, sizeof packed) && packed == count;

    if (number_type_of(type))
        return ok && take_numbers(from, values, count, type);
    for (size_t i = 0; ok && i < count; i++)
        ok = type == PMIX_STRING ? take_string(from, (char **)values + i)
             : type == PMIX_PROC ? take_proc(from, (pmix_proc_t *)values + i)
             : type == PMIX_INFO
                 ? take_info(from, (pmix_info_t *)values + i)
                 : type == PMIX_BYTE_OBJECT && take_object(from, (pmix_byte_object_t *)values + i);
    return ok;
}

static void put_number(struct buf *out, const void *value, size_t size)
{
    char bytes[sizeof(uint64_t)];

    reorder(bytes, value, size);
    buf_add(out, bytes, size);
}

static void put_numbers(struct buf *out, const void *values, size_t count, pmix_data_type_t type)
{
    const struct number_type *kind = number_type_of(type);

    assert(kind);
    if (kind->announced)
        put_number(out, &kind->announced, sizeof kind->announced);
    for (size_t i = 0; i < count; i++)
        put_number(out, (const char *)values + i * kind->size, kind->size);
}

static void put_text(struct buf *out, const char *text)
{
    uint32_t size = text ? strlen(text) + 1 : 0;

    put_number(out, &size, sizeof size);
    if (text)
        buf_add(out, text, size);
}

static void put_proc(struct buf *out, const pmix_proc_t *proc)
{
    put_text(out, proc->nspace);
    put_number(out, &proc->rank, sizeof proc->rank);
}

static void put_object(struct buf *out, const pmix_byte_object_t *object)
{
    put_numbers(out, &object->size, 1, PMIX_SIZE);
    if (object->size)
        buf_add(out, object->bytes, object->size);
}

static void put_info(struct buf *out, const pmix_info_t *info)
{
    const pmix_value_t *value = &info->value;

    put_text(out, info->key);
    put_number(out, &info->flags, sizeof info->flags);
    put_number(out, &value->type, sizeof value->type);
    if (value->type == PMIX_STRING)
        put_text(out, value->data.string);
    else if (value->type == PMIX_PROC)
        put_proc(out, value->data.proc);
    else if (value->type != PMIX_UNDEF)
        put_numbers(out, &value->data, 1, value->type);
}

void fixed_width_write(struct buf *out, const void *values, size_t count, pmix_data_type_t type)
{
    put_number(out, &(uint32_t){count}, sizeof(uint32_t));
    if (type == PMIX_PROC)
        for (size_t i = 0; i < count; i++)
            put_proc(out, (const pmix_proc_t *)values + i);
    else if (type == PMIX_INFO)
        for (size_t i = 0; i < count; i++)
            put_info(out, (const pmix_info_t *)values + i);
    else if (type == PMIX_BYTE_OBJECT)
        for (size_t i = 0; i < count; i++)
            put_object(out, (const pmix_byte_object_t *)values + i);
    else
        put_numbers(out, values, count, type);
}
