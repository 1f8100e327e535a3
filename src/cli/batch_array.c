#include "cli/batch_array.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/buf.h"
#include "lib/base/idset.h"

enum {
    MAX_DIGITS = 10
};

/* Reads a number, and moves past it. One with leading zeros widens `*width`, unless that is NULL. */
static bool read_number(const char **at, uint32_t *number, int *width, struct error *err)
{
    size_t digits = strspn(*at, "0123456789");
    unsigned long long value = strtoull(*at, NULL, 10);

    if (!digits)
        return **at ? error_set(err, "a number must stand at '%.40s'", *at)
                    : error_set(err, "a number is missing at its end");
    if (digits > MAX_DIGITS || value >= ID_NONE)
        return error_set(err, "a number is past the limit of %u, or of %d digits", ID_NONE - 1, MAX_DIGITS);
    if (width && digits > 1 && **at == '0' && (int)digits > *width)
        *width = (int)digits;
    *number = (uint32_t)value;
    *at += digits;
    return true;
}

static bool skip(const char **at, char mark)
{
    bool found = **at == mark;

    *at += found;
    return found;
}

static bool read_range(struct batch_array *array, const char **at, struct error *err)
{
    struct array_range range = {.step = 1};

    if (!read_number(at, &range.first, &array->width, err))
        return false;
    range.last = range.first;
    if (skip(at, '-') && (!read_number(at, &range.last, &array->width, err) ||
                          (skip(at, ':') && !read_number(at, &range.step, NULL, err))))
        return false;
    if (range.last < range.first)
        return error_set(err, "%u-%u runs backwards", range.first, range.last);
    VEC_PUSH(&array->ranges, range);
    return range.step || error_set(err, "the step is 0");
}

static bool read_array(struct batch_array *array, const char *at, struct error *err)
{
    do {
        if (!read_range(array, &at, err))
            return false;
    } while (skip(&at, ','));
    if (skip(&at, '%') && !(read_number(&at, &array->limit, NULL, err) &&
                            (array->limit || error_set(err, "%%0 lets no task run"))))
        return false;
    return !*at || error_set(err, "'%.40s' is out of place", at);
}

bool batch_array_parse(struct batch_array *array, const char *text, struct error *err)
{
    if (read_array(array, text, err))
        return true;
    error_prefix(err, "--array '%.80s': ", text);
    return error_hint(err, "write 1-100, or 1,4,7, or with a step 0-90:10; 1-100%%4 runs four at a time");
}

void batch_array_clear(struct batch_array *array)
{
    VEC_CLEAR(&array->ranges);
}

static uint64_t range_size(const struct array_range *range)
{
    return (uint64_t)(range->last - range->first) / range->step + 1;
}

static bool stands_before(const struct batch_array *array, const struct array_range *end, uint32_t number)
{
    for (const struct array_range *range = array->ranges.items; range < end; range++)
        if (number >= range->first && number <= range->last && (number - range->first) % range->step == 0)
            return true;
    return false;
}

bool batch_array_next(const struct batch_array *array, struct array_position *position, uint32_t *number)
{
    while (position->range < array->ranges.count) {
        const struct array_range *range = &array->ranges.items[position->range];

        *number = (uint32_t)(range->first + position->index * range->step);
        if (++position->index == range_size(range))
            *position = (struct array_position){.range = position->range + 1};
        if (!stands_before(array, range, *number))
            return true;
    }
    return false;
}

/* Only numbers between the lowest and the highest of the earlier ranges can be repeats. */
size_t batch_array_count(const struct batch_array *array)
{
    uint64_t lowest = UINT32_MAX, highest = 0;
    size_t count = 0;

    VEC_EACH (range, &array->ranges) {
        uint64_t steps = lowest > range->first ? (lowest - range->first) / range->step : 0;

        count += range_size(range);
        for (uint64_t at = range->first + steps * range->step; at <= highest && at <= range->last;
             at += range->step)
            count -= stands_before(array, range, (uint32_t)at);
        lowest = range->first < lowest ? range->first : lowest;
        highest = range->last > highest ? range->last : highest;
    }
    return count;
}

char *batch_array_fill(const char *text, const char *number)
{
    struct buf filled = {0};

    for (const char *mark; (mark = strstr(text, "{}")); text = mark + 2) {
        buf_add(&filled, text, mark - text);
        buf_puts(&filled, number);
    }
    buf_puts(&filled, text);
    return buf_take(&filled);
}
