#include "lib/placement/number.h"

#include "lib/base/strv.h"

bool number_parse(const char *text, uint32_t least, uint32_t most, uint32_t *number, struct error *err)
{
    if (!*text || text[strspn(text, "0123456789")])
        return error_set(err, "'%.80s' is not a whole number", text);
    unsigned long long value = strtoull(text, NULL, 10);

    if (value > most)
        return error_set(err, "%.80s is past the limit of %u", text, most);
    if (value < least)
        return error_set(err, "it must be at least %u, not %.80s", least, text);
    *number = (uint32_t)value;
    return true;
}

static bool parse_range(char *text, uint32_t most, struct idrange *range, struct error *err)
{
    char *dash = *text ? strchr(text + 1, '-') : NULL;

    if (dash)
        *dash = '\0';
    if (!number_parse(text, 0, most, &range->first, err) ||
        !number_parse(dash ? dash + 1 : text, 0, most, &range->last, err))
        return false;
    if (range->last < range->first)
        return error_set(err, "the range %u-%u runs backwards", range->first, range->last);
    return true;
}

bool number_list_parse(const char *text, uint32_t most, struct number_list *list, struct error *err)
{
    struct strv items = {0};

    strv_split(&items, text, ", ");
    bool ok = items.count > 0 || error_set(err, "the list of numbers is empty");

    for (size_t i = 0; ok && i < items.count; i++) {
        struct idrange range = {0};

        ok = parse_range(items.items[i], most, &range, err);
        if (ok)
            VEC_PUSH(&list->ranges, range);
    }
    strv_clear(&items);
    return ok;
}

bool number_list_check(const char *text, uint32_t most, struct error *err)
{
    struct number_list list = {0};
    bool ok = number_list_parse(text, most, &list, err);

    VEC_CLEAR(&list.ranges);
    return ok;
}
