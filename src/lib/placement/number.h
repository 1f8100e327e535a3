/* Numbers and lists of numbers, as users type them. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/idset.h"

/* Plain decimal digits, from `least` to `most`. */
bool number_parse(const char *text, uint32_t least, uint32_t most, uint32_t *number, struct error *err);

struct number_list {
    VEC(struct idrange) ranges; /* in the order given */
};

/* Adds a list such as "8,0-3", whose numbers go up to `most`. */
bool number_list_parse(const char *text, uint32_t most, struct number_list *list, struct error *err);
bool number_list_check(const char *text, uint32_t most, struct error *err);
