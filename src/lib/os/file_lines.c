#include "lib/os/file_lines.h"

struct file_lines file_lines_open(char ending, const char *path_format, ...)
{
    va_list args;

    va_start(args, path_format);
    char *path = xvasprintf(path_format, args);
    va_end(args);
    struct file_lines lines = {.file = fopen(path, "re"), .ending = ending};

    free(path);
    return lines;
}

bool file_lines_next(struct file_lines *lines)
{
    ssize_t size = lines->file ? getdelim(&lines->line, &lines->capacity, lines->ending, lines->file) : 0;

    if (size > 0 && lines->line[size - 1] == lines->ending)
        lines->line[size - 1] = '\0';
    return size > 0;
}

void file_lines_close(struct file_lines *lines)
{
    if (lines->file)
        fclose(lines->file);
    free(lines->line);
}
