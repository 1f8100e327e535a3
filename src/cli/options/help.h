/* What the table of options is printed as. */
#pragma once

#include "cli/options/parse.h"

/* The help of the verb that the request names, or else one screen about tutti. With `all`, and under another
 * launcher's name, it lists every option. */
void help_print(const struct request *request, bool all);
/* The OPTIONS section of the manual page, for scdoc. */
void help_print_manual(void);
/* For shell completion: the words that may follow `invocation`, whose last argument is being typed, or else
 * one line "<files>", "<directories>", "<hosts>" or "<commands>". */
void help_complete(const struct invocation *invocation);
