#include "lib/base/strv.h"

#include <string.h>

#include "lib/base/buf.h"

void strv_clear(struct strv *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strv){0};
}

void strv_take(struct strv *list, char *text)
{
    if (list->count + 2 > list->capacity) {
        list->capacity = 2 * list->count + 8;
        list->items = xreallocarray(list->items, list->capacity, sizeof(char *));
    }
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strv_add(struct strv *list, const char *text)
{
    strv_take(list, xstrdup(text));
}

void strv_addf(struct strv *list, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    strv_take(list, xvasprintf(format, args));
    va_end(args);
}

void strv_extend(struct strv *list, char *const *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        strv_add(list, items[i]);
}

void strv_split(struct strv *list, const char *text, const char *separators)
{
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);

        strv_take(list, xstrndup(text, length));
        text += length;
    }
}

char *strv_steal(struct strv *list, size_t index)
{
    char *text = list->items[index];

    memmove(list->items + index, list->items + index + 1, (list->count - index) * sizeof(char *));
    list->count--;
    return text;
}

void strv_remove(struct strv *list, size_t index)
{
    free(strv_steal(list, index));
}

char *strv_join(char *const *items, size_t count, const char *separator)
{
    struct buf text = {0};

    for (size_t i = 0; i < count; i++) {
        buf_puts(&text, i ? separator : "");
        buf_puts(&text, items[i]);
    }
    return buf_take(&text);
}

static bool entry_has_name(const char *entry, const char *name, size_t length)
{
    /* Most entries differ in their first byte, and an environment has hundreds. */
    return (length == 0 || *entry == *name) && strncmp(entry, name, length) == 0 && entry[length] == '=';
}

const char *env_get(char *const *env, size_t count, const char *name)
{
    size_t length = strlen(name);

    while (count--)
        if (entry_has_name(env[count], name, length))
            return env[count] + length + 1;
    return NULL;
}

bool env_matches(const char *entry, const char *pattern)
{
    size_t length = strcspn(pattern, "*");

    return strncmp(entry, pattern, length) == 0 && (pattern[length] || entry[length] == '=');
}

void env_put(struct strv *env, const char *entry)
{
    size_t length = strcspn(entry, "=");

    for (size_t i = env->count; i--;)
        if (entry_has_name(env->items[i], entry, length))
            strv_remove(env, i);
    if (entry[length] == '=')
        strv_add(env, entry);
}

void env_putf(struct strv *env, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *entry = xvasprintf(format, args);
    va_end(args);
    env_put(env, entry);
    free(entry);
}

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);

    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}
