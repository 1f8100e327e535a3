/* Growable arrays of any type. A zeroed one is empty. */
#pragma once

#include <string.h>

#include "lib/base/mem.h"

#define VEC(type)               \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

#define VEC_PUSH(vec, ...)                                                                                  \
    do {                                                                                                    \
        if ((vec)->count == (vec)->capacity) {                                                              \
            (vec)->capacity = (vec)->capacity ? 2 * (vec)->capacity : 4;                                    \
            (vec)->items = xreallocarray((vec)->items, (vec)->capacity, sizeof(__typeof__(*(vec)->items))); \
        }                                                                                                   \
        (vec)->items[(vec)->count] = (__VA_ARGS__);                                                         \
        (vec)->count++;                                                                                     \
    } while (0)

/* Keeps the order of the rest. */
#define VEC_REMOVE(vec, index)                                             \
    do {                                                                   \
        size_t at_ = (index);                                              \
        (vec)->count--;                                                    \
        memmove((vec)->items + at_, (vec)->items + at_ + 1,                \
                ((vec)->count - at_) * sizeof(__typeof__(*(vec)->items))); \
    } while (0)

#define VEC_CLEAR(vec)                   \
    do {                                 \
        free((vec)->items);              \
        memset((vec), 0, sizeof *(vec)); \
    } while (0)

/* `item` points to each element in turn. The array must not change meanwhile. */
#define VEC_EACH(item, vec)                                                                              \
    for (__typeof__(*(vec)->items) *item = (vec)->items; (item) && (item) < (vec)->items + (vec)->count; \
         (item)++)
