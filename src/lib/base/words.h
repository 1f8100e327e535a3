/* Signals, sizes, times and host names in the words that messages use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/buf.h"
#include "lib/base/msec.h"

/* Returned by value, so that `words_size(n).text` can stand among printf's arguments. */
struct words {
    char text[64];
};

const char *signal_name(int signo);      /* "SEGV"; NULL if it has only a number */
struct words words_signal(int signo);    /* "SIGSEGV (segmentation fault)" */
struct words words_size(uint64_t bytes); /* "8.0 GiB" */
struct words words_time(msec_t time);    /* "250 ms", "1.5 s", "60 s", "2 h 5 min" */
const char *plural(size_t count);        /* "" or "s" */

/* Host names with numbered runs folded: "n[1-3,7], login". The caller frees it. */
char *words_hosts(const char *const *names, size_t count);
/* Whether two names may mean one host: equal but for case, or one is the other's first label. */
bool same_host_name(const char *a, const char *b);

/* Adds `text` with "tutti: " before each of its lines. Control characters are made harmless. */
void words_message(struct buf *out, const char *text);
