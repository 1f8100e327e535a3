/* Columns of text, aligned for people. A zeroed table is empty. */
#pragma once

#include "lib/base/strv.h"
#include "lib/base/vec.h"

struct table {
    VEC(struct strv) rows;
};

void table_row(struct table *table);
/* Adds a cell to the last row. */
void table_cell(struct table *table, const char *format, ...) PRINTF_LIKE(2);
/* A row of the words in `titles`. */
void table_titles(struct table *table, const char *titles);
/* Prints to standard output, and empties the table. */
void table_print(struct table *table, const char *indent);
