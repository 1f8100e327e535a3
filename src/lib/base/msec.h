/* Time in milliseconds on a clock that never steps. State machines get it as an argument. */
#pragma once

#include <stdint.h>

typedef int64_t msec_t;

#define MSEC_NEVER INT64_MAX

static inline msec_t msec_min(msec_t a, msec_t b)
{
    return a < b ? a : b;
}

static inline msec_t msec_max(msec_t a, msec_t b)
{
    return a > b ? a : b;
}
