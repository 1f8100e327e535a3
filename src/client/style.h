/* How ranks' output is labelled and where it goes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cli/command.h"

/* Where a piece of output comes from. */
struct origin {
    uint32_t rank, size, ordinal, stream, host_index;
    const char *host;
};

/* The caller frees the result. */
char *style_expand(const char *pattern, const struct origin *origin);
