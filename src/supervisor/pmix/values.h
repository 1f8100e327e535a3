/* libpmix's values, and their translation to and from tutti's messages. For any thread. */
#pragma once

#include "lib/base/buf.h"
#include "lib/wire/procs.h"
#include "supervisor/pmix/fixed_width.h"
#include "supervisor/pmix/library.h"

/* A list of keys and values that owns them. A zeroed one is empty. */
struct infos {
    pmix_info_t *items;
    size_t count, capacity;
};

void infos_clear(struct infos *list);
/* Copies the value. */
void infos_add(struct infos *list, const char *key, const void *value, pmix_data_type_t type);
void infos_add_u32(struct infos *list, const char *key, uint32_t value);
void infos_add_rank(struct infos *list, const char *key, pmix_rank_t value);
void infos_add_copy(struct infos *list, const pmix_info_t *info);
/* Takes `items`, from malloc. */
void infos_add_array(struct infos *list, const char *key, pmix_data_type_t type, void *items, size_t count);
/* Takes what is in `inner`. */
void infos_nest(struct infos *list, const char *key, struct infos *inner);

bool info_is(const pmix_info_t *info, const char *key);
const pmix_info_t *info_find(const pmix_info_t *info, size_t count, const char *key);
/* NULL if it is no string. Each of these takes NULL. */
const char *info_text(const pmix_info_t *info);
/* Any integer or flag; `otherwise` if it is neither, or negative. */
uint64_t info_number(const pmix_info_t *info, uint64_t otherwise);
/* PMIX_TIMEOUT, or 0. */
uint64_t info_timeout_ms(const pmix_info_t *info, size_t count);

struct reader {
    pmix_data_buffer_t bytes;
    bool fixed_width; /* and not packed as this process's libpmix does it */
};

/* Reads bytes that stay the caller's. */
struct reader reader_of(const void *data, size_t size);
size_t reader_offset(const struct reader *reader);
bool reader_at_end(const struct reader *reader);
/* Reads one value. Whatever it points to is the caller's. */
bool read_value(struct reader *reader, void *value, pmix_data_type_t type);
bool read_values(struct reader *reader, void *values, size_t count, pmix_data_type_t type);
/* Refuses a count of more items than there are bytes left. */
bool read_count(struct reader *reader, size_t *count);
/* A count and then as many infos, which it adds to `list`. */
bool read_infos(struct reader *reader, struct infos *list);
bool write_values(struct buf *out, const void *values, size_t count, pmix_data_type_t type);
/* The same, packed as a client with this version of libpmix does it. */
void write_client_values(uint32_t version, struct buf *out, const void *values, size_t count,
                         pmix_data_type_t type);
/* As one byte object. */
void write_bytes(uint32_t client_version, struct buf *out, const struct buf *bytes);
/* Keys and values one by one, as a client stores them. */
void write_pairs(struct buf *out, const struct infos *list);
/* As read_infos() reads them. Returns bytes from malloc, or none if a value cannot travel. */
ProtobufCBinaryData pack_infos(const pmix_info_t *info, size_t count);

pmix_proc_t to_pmix_proc(const char *world, uint32_t rank);
/* One for each rank. The caller frees them. */
pmix_proc_t *to_pmix_procs(Proc *const *procs, size_t count, size_t *total);
/* The caller frees it with wire_free(). */
Proc *from_pmix_proc(const pmix_proc_t *proc);
struct procs from_pmix_procs(const pmix_proc_t *procs, size_t count);
pmix_status_t to_pmix_status(Outcome outcome);
