/* The lines of a batch file. */
#pragma once

#include "cli/options/command.h"
#include "lib/base/vec.h"

struct batch_line {
    size_t number;
    char *text; /* without blanks at either end */
    bool skipped;
};

struct batch_file {
    VEC(struct batch_line) lines; /* those that are jobs */
    char *advice; /* after a failure: what to write instead, which may be longer than a hint; or NULL */
};

/* Reads the command's file, or for "-" standard input, and checks every line before any is run. */
bool batch_file_read(struct batch_file *file, const struct command *batch, struct error *err);
void batch_file_clear(struct batch_file *file);
