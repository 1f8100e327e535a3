/* Random numbers from the kernel, good enough for keys. The process aborts if there are none. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* At most 256 bytes. */
void random_fill(void *data, size_t size);
uint32_t random_u32(void);
