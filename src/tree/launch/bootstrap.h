/* What passes between a starter and a daemon outside of any link: the daemon's greeting on standard output,
 * its Boot on standard input, and lines about its end on standard error. */
#pragma once

#include "lib/base/error.h"
#include "lib/link/tls.h"
#include "tree.pb-c.h"

/* A line of its own. */
#define BOOTSTRAP_GREETING "@tutti-daemon"
/* A line with the daemon's exit status after it, from the shell that ran it. */
#define BOOTSTRAP_EXIT "@tutti-exit"
/* A line on both streams, with the stream's number after it, from a daemon that gets no input. */
#define BOOTSTRAP_NO_INPUT "@tutti-no-input"
/* The same from one that goes on waiting for it. */
#define BOOTSTRAP_NO_INPUT_YET BOOTSTRAP_NO_INPUT "-yet"
/* Names a file that holds the Boot, where standard input does not reach the daemon. */
#define BOOTSTRAP_FILE "TUTTI_BOOT_FILE"

/* These two block. */
bool bootstrap_write(int fd, const Boot *boot);
/* NULL on failure. Reads nothing past the Boot. */
Boot *bootstrap_read(int fd, struct error *err);

/* The line with which a daemon that connects back tells how it will prove itself. */
void bootstrap_write_secret(int fd, const uint8_t secret[TLS_KEY_SIZE]);
/* False if it is no such line. */
bool bootstrap_read_secret(const char *line, uint8_t secret[TLS_KEY_SIZE]);

void bootstrap_write_death(int fd, uint32_t node, const char *how);
/* If `line` tells of a death, returns how it came, for the caller to free. */
char *bootstrap_read_death(const char *line, uint32_t *node);
