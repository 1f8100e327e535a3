/* Lists of names with numbered ranges, as in "n[01-04,07],r[1-2]c[1-2]". */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strv.h"

/* Adds the items of a list, which end at commas and blanks outside brackets. */
void ranges_split(const char *list, struct strv *items);
/* Adds the names that one item stands for, with their zeros kept. */
bool ranges_expand(const char *pattern, struct strv *names, struct error *err);
