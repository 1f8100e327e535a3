/* Reads a file of the system's line by line, where one that cannot be read counts as empty. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "lib/base/mem.h"

struct file_lines {
    char *line; /* the current one, without its ending; the caller may change it */
    size_t capacity;
    FILE *file;
    char ending;
};

/* `ending` is '\n', or '\0' for the kernel's lists. */
struct file_lines file_lines_open(char ending, const char *path_format, ...) PRINTF_LIKE(2);
/* False after the last. */
bool file_lines_next(struct file_lines *lines);
void file_lines_close(struct file_lines *lines);
