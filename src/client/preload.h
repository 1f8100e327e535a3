/* Reads the files that a job takes with it, in pieces. */
#pragma once

#include "lib/base/error.h"
#include "lib/wire/msg.h"

struct preload;

/* Finds the job's programs and files, with all that is in directories. NULL on failure. */
struct preload *preload_new(const JobSpec *spec, struct error *err);
void preload_free(struct preload *preload);
/* Sends the next run of FilePieces, or Stop if a file cannot be read. After the nameless last piece it starts
 * over. */
void preload_send_pieces(struct preload *preload, struct sink head, uint32_t job);
