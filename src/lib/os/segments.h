/* The shared-memory files with random names that MPICH and UCX make in /dev/shm and unlink within moments.
 * One stays if its maker is killed first. The user's other programs make such files too, and a name does not
 * tell whose it is, so each function here goes by other evidence.
 *
 * No setting moves MPICH's. UCX_POSIX_DIR would move UCX's, but UCX prints errors wherever that directory is
 * missing, as in a container, and every job would need the directory before its ranks start. */
#pragma once

#include <sys/types.h>

#include "lib/base/strv.h"

/* The path that a rank announces in this PMI request, or NULL. The caller frees it. */
char *segments_find_announced(const char *request, size_t size);
/* Adds the paths of those that the process `pid`, or a process below it, has open or mapped. */
void segments_find_held(pid_t pid, struct strv *paths);
/* For when a rank has died before it could be searched. Both libraries write zeros to a new file, and keep it
 * open or mapped while they need it. This removes a file that was written so within the last second, holds
 * nothing else, and is now open in no process. */
void segments_remove_unfinished(void);
