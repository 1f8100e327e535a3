/* Lists of owned strings: arguments and environments. A zeroed one is empty. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "lib/base/mem.h"

struct strv {
    char **items; /* ends with NULL once anything has been added */
    size_t count, capacity;
};

void strv_clear(struct strv *list);
void strv_add(struct strv *list, const char *text);
/* Takes `text`. */
void strv_take(struct strv *list, char *text);
void strv_addf(struct strv *list, const char *format, ...) PRINTF_LIKE(2);
void strv_extend(struct strv *list, char *const *items, size_t count);
/* Adds the non-empty pieces of `text` that lie between any of `separators`. */
void strv_split(struct strv *list, const char *text, const char *separators);
void strv_remove(struct strv *list, size_t index);
/* Removes a string without freeing it, and returns it. */
char *strv_steal(struct strv *list, size_t index);
/* The caller frees the result. */
char *strv_join(char *const *items, size_t count, const char *separator);

/* The value of the last NAME=VALUE entry for `name`, or NULL. */
const char *env_get(char *const *env, size_t count, const char *name);
/* Whether the entry's name is `pattern`, or begins with what stands before a '*' in it. */
bool env_matches(const char *entry, const char *pattern);
/* Adds the entry NAME=VALUE in place of any for that name. A bare NAME only removes. */
void env_put(struct strv *env, const char *entry);
void env_putf(struct strv *env, const char *format, ...) PRINTF_LIKE(2);

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
