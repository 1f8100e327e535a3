/* Looks for a text in what a command will run, without running anything: in its words, the scripts that they
 * name, the scripts that those name, and the Python modules that any of them imports.
 *
 * It parses neither language, so it misses a name that is computed, and finds one in a comment. The effort is
 * bounded, and goes to the nearest files first. */
#pragma once

#include "lib/base/strv.h"

struct script_command {
    const char *program; /* a path */
    char *const *argv;
    size_t argc;
    const char *directory;
    const struct strv *env;
};

/* `texts` ends with NULL. It may block. */
bool scripts_mention(const struct script_command *command, const char *const *texts);
