/* The packing of libpmix 2.1 to 3.2, which Open MPI ships up to 4.1: every number has its full width, in
 * network order. A newer server speaks it with such a client, but offers its host only its own packing.
 * Only the types that the proxy needs are here. No I/O, and no use of libpmix. */
#pragma once

#include <pmix_common.h>

#include "lib/base/buf.h"
#include "supervisor/pmix/elf_deps.h"

static inline bool packs_fixed_width(uint32_t version)
{
    return version && version < LIBPMIX_VERSION(4, 0, 0);
}

/* As PMIx_Data_unpack(), for exactly `count` values. What they point to is the caller's, also on failure. */
bool fixed_width_read(pmix_data_buffer_t *from, void *values, size_t count, pmix_data_type_t type);
/* As PMIx_Data_pack(). An info must have a value of a type that fixed_width_read() knows. */
void fixed_width_write(struct buf *out, const void *values, size_t count, pmix_data_type_t type);
