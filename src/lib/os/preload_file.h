/* Puts a library that lies in tutti as an array where ranks can preload it. */
#pragma once

#include "lib/base/strv.h"

/* The name for LD_PRELOAD of the library `stem` in `dir`. The caller frees it. */
char *preload_file_name(const char *dir, const char *stem);
/* False if it could not be loaded from there. */
bool preload_file_write(const char *dir, const char *stem, const void *image, size_t size);
void preload_file_put_env(const char *name, struct strv *env);
