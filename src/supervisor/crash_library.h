/* Has ranks load the library of hook/crash_hook.c, which is installed with tutti. */
#pragma once

#include "lib/base/strv.h"

/* Its name for LD_PRELOAD, which the caller frees. NULL if it is absent, or could not be loaded safely. */
char *crash_library_find(void);
/* The library will connect to `socket`. */
void crash_library_put_env(const char *library, const char *socket, struct strv *env);
