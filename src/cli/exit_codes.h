/* The line of Hydra's -print-all-exitcodes. */
#pragma once

#include "lib/wire/msg.h"

/* Such as "[mpiexec@head] Exit codes: [n1] 0,256 [n2] 0,11": each rank's status as wait(2) gives it, or -1 if
 * it has none. The caller frees it. */
char *exit_codes_format(const JobStatus *status);
