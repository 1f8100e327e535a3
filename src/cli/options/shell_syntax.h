/* Finds what a batch line's author has meant for a shell. No shell reads the line, so the program would get
 * "> out" or "$HOME" as arguments, and might well succeed. */
#pragma once

#include "lib/base/error.h"
#include "lib/wire/msg.h"

/* `job` is what `line` was parsed into. False if the line has an unquoted operator, expansion or leading
 * assignment, or a pattern that matches a file. If a shell around the command would mend it, `advice` is set
 * to a text with that line, which the caller frees. */
bool shell_syntax_check(const char *line, const JobSpec *job, char **advice, struct error *err);
