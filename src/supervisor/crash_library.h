/* Puts the library of hook/crash_hook.c where ranks can load it. */
#pragma once

#include "lib/base/strv.h"

/* Writes into `dir` a library that will connect to `socket`. Returns its name for LD_PRELOAD, which the
 * caller frees, or NULL if it could not be loaded from there. */
char *crash_library_write(const char *dir, const char *socket);
void crash_library_put_env(const char *library, struct strv *env);
