/* The numbers of --array, in Slurm's syntax: 1-100, 1,4,7, 0-90:10, 001-100 and 1-100%4. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"
#include "lib/base/vec.h"

struct array_range {
    uint32_t first, last, step;
};

struct batch_array {
    VEC(struct array_range) ranges;
    int width;      /* to which numbers are padded with zeros; 0: they are not */
    uint32_t limit; /* how many tasks may run at once; 0: any number */
};

struct array_position {
    size_t range;
    uint64_t index; /* zeroed: the beginning */
};

/* Fills a zeroed array. */
bool batch_array_parse(struct batch_array *array, const char *text, struct error *err);
void batch_array_clear(struct batch_array *array);
/* The numbers come in the order given, and each only once. False after the last. */
bool batch_array_next(const struct batch_array *array, struct array_position *position, uint32_t *number);
size_t batch_array_count(const struct batch_array *array);
/* `text` with `number` in place of each {}. The caller frees it. */
char *batch_array_fill(const char *text, const char *number);
