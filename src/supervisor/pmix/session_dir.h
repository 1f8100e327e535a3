/* Where a world's session directory goes. Open MPI's ranks meet through files in it, and wait for ever if
 * each has a directory of its own by that name, as in containers with a private /tmp. */
#pragma once

#include "supervisor/pmix/service.h"

/* The job's temporary directory or, if its processes can all see only that, the one in /dev/shm. Both must
 * exist. Warns the user if they see neither. */
const char *session_dir_base(struct pmix_service *service, const struct pmix_world *here);
