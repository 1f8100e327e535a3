#include "lib/placement/ranges.h"

#include "lib/placement/limits.h"
#include "lib/placement/number.h"
#include "lib/placement/text.h"

enum {
    MAX_RANGE_NUMBER = 999999999
};

void ranges_split(const char *list, struct strv *items)
{
    while (*(list += strspn(list, "," BLANKS))) {
        size_t length = 0;

        for (bool inside = false; list[length] && (inside || !strchr("," BLANKS, list[length])); length++)
            inside = list[length] == '[' || (inside && list[length] != ']');
        strv_take(items, xstrndup(list, length));
        list += length;
    }
}

/* Adds the numbers of the text between two brackets, up to `room` of them. */
static bool spell_numbers(const char *text, size_t length, size_t room, struct strv *numbers,
                          struct error *err)
{
    char *inside = xstrndup(text, length);
    struct number_list list = {0};
    struct strv items = {0};
    bool ok = number_list_parse(inside, MAX_RANGE_NUMBER, &list, err);

    strv_split(&items, inside, ", ");
    for (size_t i = 0; ok && i < list.ranges.count; i++) {
        struct idrange range = list.ranges.items[i];
        int width = (int)strcspn(items.items[i], "-");

        if (numbers->count + (range.last - range.first) >= room)
            ok = error_set(err, "it is past the limit of %d hosts", MAX_HOSTS);
        for (uint32_t number = range.first; ok && number <= range.last; number++)
            strv_addf(numbers, "%0*u", width, number);
    }
    VEC_CLEAR(&list.ranges);
    strv_clear(&items);
    free(inside);
    return ok;
}

/* Replaces each stem with one for each number, after `length` bytes of `text`. */
static void grow_stems(struct strv *stems, const char *text, size_t length, const struct strv *numbers)
{
    struct strv grown = {0};

    for (size_t i = 0; i < stems->count; i++)
        for (size_t k = 0; k < numbers->count; k++)
            strv_addf(&grown, "%s%.*s%s", stems->items[i], (int)length, text, numbers->items[k]);
    strv_clear(stems);
    *stems = grown;
}

static bool grow_by_bracket(struct strv *stems, const char **rest, struct error *err)
{
    const char *open = strchr(*rest, '['), *close = strchr(open, ']');
    struct strv numbers = {0};

    if (!close)
        return error_set(err, "a bracket is not closed");
    bool ok = spell_numbers(open + 1, close - open - 1, MAX_HOSTS / stems->count, &numbers, err);

    if (ok)
        grow_stems(stems, *rest, open - *rest, &numbers);
    strv_clear(&numbers);
    *rest = close + 1;
    return ok;
}

/* The length of the longest name that a pattern stands for. */
static size_t longest_name(const char *pattern)
{
    size_t length = 0, widest = 0;

    for (bool inside = false; *pattern; pattern++) {
        size_t digits = inside ? strspn(pattern, "0123456789") : 0;

        widest = digits > widest ? digits : widest;
        pattern += digits ? digits - 1 : 0;
        inside = *pattern == '[' || (inside && *pattern != ']');
        length += inside ? 0 : *pattern == ']' ? widest : 1;
        widest = inside ? widest : 0;
    }
    return length;
}

bool ranges_expand(const char *pattern, struct strv *names, struct error *err)
{
    struct strv stems = {0};
    const char *rest = pattern;
    bool ok = true;

    if (longest_name(pattern) > MAX_HOST_NAME)
        return error_set(err, "the host name '%.40s...' is past the limit of %d characters", pattern,
                         MAX_HOST_NAME);
    strv_add(&stems, "");
    while (ok && stems.count > 0 && strchr(rest, '['))
        ok = grow_by_bracket(&stems, &rest, err);
    for (size_t i = 0; ok && i < stems.count; i++)
        strv_addf(names, "%s%s", stems.items[i], rest);
    strv_clear(&stems);
    return ok || error_prefix(err, "in the host range '%.80s': ", pattern);
}
