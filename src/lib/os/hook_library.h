/* The libraries that ranks preload (src/hook). They lie beside tutti, or in its lib/tutti. */
#pragma once

#include "lib/base/strv.h"

/* The path for LD_PRELOAD, which the caller frees. NULL if the file is absent, or could not be loaded safely.
 */
char *hook_library_find(const char *name);
void hook_library_preload(const char *library, struct strv *env);
