/* What the table of options is printed as. */
#pragma once

#include "cli/options/parse.h"

/* The options that the request's verb takes; with `all`, those of other launchers too. */
void help_print(const struct request *request, bool all);
/* The OPTIONS section of the manual page, for scdoc. */
void help_print_manual(void);
/* For shell completion: the words that may follow `invocation`, whose last argument is being typed, or else
 * one line "<files>", "<directories>", "<hosts>" or "<commands>". */
void help_complete(const struct invocation *invocation);
