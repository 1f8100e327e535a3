#include "cli/table.h"

#include <stdio.h>

void table_row(struct table *table)
{
    VEC_PUSH(&table->rows, (struct strv){0});
}

void table_cell(struct table *table, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    for (char *at = text; *at; at++)
        if ((unsigned char)*at < ' ')
            *at = ' ';
    strv_take(&table->rows.items[table->rows.count - 1], text);
}

void table_titles(struct table *table, const char *titles)
{
    table_row(table);
    strv_split(&table->rows.items[table->rows.count - 1], titles, " ");
}

void table_print(struct table *table, const char *indent)
{
    VEC(size_t) widths = {0};

    VEC_EACH (row, &table->rows) {
        for (size_t i = 0; i < row->count; i++) {
            if (i == widths.count)
                VEC_PUSH(&widths, 0);
            if (strlen(row->items[i]) > widths.items[i])
                widths.items[i] = strlen(row->items[i]);
        }
    }
    VEC_EACH (row, &table->rows) {
        fputs(indent, stdout);
        for (size_t i = 0; i < row->count && i < widths.count; i++)
            printf("%-*s", i + 1 < row->count ? (int)widths.items[i] + 2 : 0, row->items[i]);
        putchar('\n');
        strv_clear(row);
    }
    VEC_CLEAR(&widths);
    VEC_CLEAR(&table->rows);
}
