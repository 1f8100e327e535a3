/* Puts the library of hook/crash_hook.c where ranks can load it. */
#pragma once

/* Writes into `dir` a library that will connect to `socket`. Returns its name for LD_PRELOAD, which the
 * caller frees, or NULL if it could not be loaded from there. */
char *crash_library_write(const char *dir, const char *socket);
