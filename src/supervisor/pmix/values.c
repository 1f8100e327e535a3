#include "supervisor/pmix/values.h"

#include <stdio.h>

void infos_clear(struct infos *list)
{
    VEC_EACH (info, list)
        libpmix.Value_destruct(&info->value);
    VEC_CLEAR(list);
}

static pmix_info_t *add_key(struct infos *list, const char *key)
{
    VEC_PUSH(list, (pmix_info_t){0});
    pmix_info_t *info = &list->items[list->count - 1];

    snprintf(info->key, sizeof info->key, "%s", key);
    return info;
}

void infos_add(struct infos *list, const char *key, const void *value, pmix_data_type_t type)
{
    libpmix.Info_load(add_key(list, key), key, value, type);
}

void infos_add_u32(struct infos *list, const char *key, uint32_t value)
{
    add_key(list, key)->value = (pmix_value_t){.type = PMIX_UINT32, .data.uint32 = value};
}

void infos_add_rank(struct infos *list, const char *key, pmix_rank_t value)
{
    add_key(list, key)->value = (pmix_value_t){.type = PMIX_PROC_RANK, .data.rank = value};
}

void infos_add_copy(struct infos *list, const pmix_info_t *info)
{
    libpmix.Value_xfer(&add_key(list, info->key)->value, &info->value);
}

void infos_add_array(struct infos *list, const char *key, pmix_data_type_t type, void *items, size_t count)
{
    pmix_data_array_t array = {.type = type, .size = count, .array = items};

    add_key(list, key)->value =
        (pmix_value_t){.type = PMIX_DATA_ARRAY, .data.darray = xmemdup(&array, sizeof array)};
}

void infos_nest(struct infos *list, const char *key, struct infos *inner)
{
    infos_add_array(list, key, PMIX_INFO, xreallocarray(inner->items, inner->count, sizeof(pmix_info_t)),
                    inner->count);
    *inner = (struct infos){0};
}

bool info_is(const pmix_info_t *info, const char *key)
{
    return strcmp(info->key, key) == 0;
}

const pmix_info_t *info_find(const pmix_info_t *info, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (info_is(&info[i], key))
            return &info[i];
    return NULL;
}

const char *info_text(const pmix_info_t *info)
{
    return info && info->value.type == PMIX_STRING ? info->value.data.string : NULL;
}

static int64_t number_of(const pmix_value_t *value)
{
    switch (value->type) {
    case PMIX_UNDEF: /* a flag without a value is true */
        return 1;
    case PMIX_BOOL:
        return value->data.flag;
    case PMIX_INT8:
    case PMIX_UINT8:
    case PMIX_DATA_RANGE:
    case PMIX_PERSIST:
        return value->data.uint8;
    case PMIX_INT16:
        return value->data.int16;
    case PMIX_UINT16:
        return value->data.uint16;
    case PMIX_INT:
    case PMIX_INT32:
        return value->data.int32;
    case PMIX_UINT:
    case PMIX_UINT32:
        return value->data.uint32;
    case PMIX_INT64:
    case PMIX_UINT64:
        return value->data.int64;
    case PMIX_SIZE:
        return (int64_t)value->data.size;
    default:
        return -1;
    }
}

uint64_t info_number(const pmix_info_t *info, uint64_t otherwise)
{
    int64_t number = info ? number_of(&info->value) : -1;

    return number < 0 ? otherwise : (uint64_t)number;
}

uint64_t info_timeout_ms(const pmix_info_t *info, size_t count)
{
    uint64_t seconds = info_number(info_find(info, count, PMIX_TIMEOUT), 0);

    return seconds <= UINT32_MAX ? 1000 * seconds : 0;
}

struct reader reader_of(const void *data, size_t size)
{
    char *start = size ? (char *)data : "";

    return (struct reader){.bytes = {.base_ptr = start,
                                     .pack_ptr = start + size,
                                     .unpack_ptr = start,
                                     .bytes_allocated = size,
                                     .bytes_used = size}};
}

size_t reader_offset(const struct reader *reader)
{
    return reader->bytes.unpack_ptr - reader->bytes.base_ptr;
}

bool reader_at_end(const struct reader *reader)
{
    return reader->bytes.unpack_ptr >= reader->bytes.pack_ptr;
}

bool read_values(struct reader *reader, void *values, size_t count, pmix_data_type_t type)
{
    int32_t wanted = (int32_t)count;

    if (count && reader->fixed_width)
        return fixed_width_read(&reader->bytes, values, count, type);
    return count == 0 || (!reader_at_end(reader) &&
                          libpmix.Data_unpack(NULL, &reader->bytes, values, &wanted, type) == PMIX_SUCCESS);
}

bool read_value(struct reader *reader, void *value, pmix_data_type_t type)
{
    return read_values(reader, value, 1, type);
}

bool read_count(struct reader *reader, size_t *count)
{
    return read_value(reader, count, PMIX_SIZE) &&
           *count <= (size_t)(reader->bytes.pack_ptr - reader->bytes.unpack_ptr);
}

bool read_infos(struct reader *reader, struct infos *list)
{
    size_t count, first = list->count;

    if (!read_count(reader, &count))
        return false;
    for (size_t i = 0; i < count; i++)
        add_key(list, "");
    return count == 0 || read_values(reader, list->items + first, count, PMIX_INFO);
}

bool write_values(struct buf *out, const void *values, size_t count, pmix_data_type_t type)
{
    pmix_data_buffer_t writer = {0};
    bool packed =
        count == 0 || libpmix.Data_pack(NULL, &writer, (void *)values, (int32_t)count, type) == PMIX_SUCCESS;

    if (packed && writer.bytes_used)
        buf_add(out, writer.base_ptr, writer.bytes_used);
    free(writer.base_ptr);
    return packed;
}

void write_client_values(uint32_t version, struct buf *out, const void *values, size_t count,
                         pmix_data_type_t type)
{
    if (count && packs_fixed_width(version))
        fixed_width_write(out, values, count, type);
    else
        write_values(out, values, count, type);
}

void write_bytes(uint32_t client_version, struct buf *out, const struct buf *bytes)
{
    write_client_values(client_version, out, &(pmix_byte_object_t){bytes->data, bytes->size}, 1,
                        PMIX_BYTE_OBJECT);
}

/* libpmix's type for a key with a value is private, so its packed form is built by hand: a count, the key,
 * and the value without the count that packing puts before it. */
void write_pairs(struct buf *out, const struct infos *list)
{
    struct buf byte = {0};

    write_values(&byte, &(uint8_t){0}, 1, PMIX_BYTE);
    size_t count_size = byte.size - 1;
    VEC_EACH (info, list) {
        struct buf value = {0};

        if (write_values(&value, &info->value, 1, PMIX_VALUE)) {
            write_values(out, &(const char *){info->key}, 1, PMIX_STRING);
            buf_add(out, value.data + count_size, value.size - count_size);
        }
        buf_clear(&value);
    }
    buf_clear(&byte);
}

ProtobufCBinaryData pack_infos(const pmix_info_t *info, size_t count)
{
    struct buf out = {0};

    if (!write_values(&out, &count, 1, PMIX_SIZE) || !write_values(&out, info, count, PMIX_INFO))
        buf_clear(&out);
    return (ProtobufCBinaryData){out.size, (uint8_t *)out.data};
}

pmix_proc_t to_pmix_proc(const char *world, uint32_t rank)
{
    pmix_proc_t proc = {.rank = rank == RANK_ALL ? PMIX_RANK_WILDCARD : rank};

    snprintf(proc.nspace, sizeof proc.nspace, "%s", world);
    return proc;
}

pmix_proc_t *to_pmix_procs(Proc *const *procs, size_t count, size_t *total)
{
    VEC(pmix_proc_t) list = {0};

    for (size_t i = 0; i < count; i++)
        for (uint64_t offset = 0; offset <= procs[i]->more; offset++)
            VEC_PUSH(&list, to_pmix_proc(procs[i]->world, procs[i]->rank + offset));
    *total = list.count;
    return list.items;
}

static uint32_t from_pmix_rank(pmix_rank_t rank)
{
    return rank == PMIX_RANK_WILDCARD || rank == PMIX_RANK_UNDEF ? RANK_ALL : rank;
}

Proc *from_pmix_proc(const pmix_proc_t *proc)
{
    return proc_new(proc->nspace, from_pmix_rank(proc->rank));
}

static int compare_procs(const void *left, const void *right)
{
    const pmix_proc_t *a = *(const pmix_proc_t *const *)left, *b = *(const pmix_proc_t *const *)right;
    int order = strcmp(a->nspace, b->nspace);
    uint32_t first = from_pmix_rank(a->rank) + 1, second = from_pmix_rank(b->rank) + 1; /* RANK_ALL leads */

    return order ? order : (first > second) - (first < second);
}

struct procs from_pmix_procs(const pmix_proc_t *procs, size_t count)
{
    const pmix_proc_t **sorted = xcalloc(count, sizeof(pmix_proc_t *));
    struct procs list = {0};

    for (size_t i = 0; i < count; i++)
        sorted[i] = &procs[i];
    qsort(sorted, count, sizeof(pmix_proc_t *), compare_procs);
    for (size_t i = 0; i < count; i++)
        procs_add(&list, sorted[i]->nspace, from_pmix_rank(sorted[i]->rank));
    free(sorted);
    return list;
}

pmix_status_t to_pmix_status(Outcome outcome)
{
    switch (outcome) {
    case OUTCOME__OUTCOME_OK:
        return PMIX_SUCCESS;
    case OUTCOME__OUTCOME_NOT_FOUND:
        return PMIX_ERR_NOT_FOUND;
    case OUTCOME__OUTCOME_DUPLICATE:
        return PMIX_ERR_DUPLICATE_KEY;
    case OUTCOME__OUTCOME_TIMED_OUT:
        return PMIX_ERR_TIMEOUT;
    case OUTCOME__OUTCOME_MEMBER_GONE:
        return PMIX_ERR_PROC_TERM_WO_SYNC;
    case OUTCOME__OUTCOME_UNSUPPORTED:
        return PMIX_ERR_NOT_SUPPORTED;
    case OUTCOME__OUTCOME_NO_ROOM:
        return PMIX_ERR_OUT_OF_RESOURCE;
    case OUTCOME__OUTCOME_CANNOT_START:
        return PMIX_ERR_JOB_FAILED_TO_LAUNCH;
    case OUTCOME__OUTCOME_PARTIAL:
        return PMIX_ERR_PARTIAL_SUCCESS;
    default:
        return PMIX_ERROR;
    }
}
