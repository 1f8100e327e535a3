/* Guards for the files that options name for writing. Where such an option has lost its value, it takes the
 * next word, which is often the program. */
#pragma once

#include "client/output_style.h"
#include "lib/base/error.h"

/* False if the ranks' output would be written over a program. */
bool output_files_check(const struct output_style *style, struct error *err);
/* Whether uri_file_save() could write there. */
bool uri_file_check(const char *path, struct error *err);
/* Writes a pool's address for --report-uri: "-" is standard output, "+" standard error. A file that holds
 * anything but such an address is left alone. */
bool uri_file_save(const char *path, const char *pool_name, struct error *err);
