/* The MPI Forum's MPIR Process Acquisition Interface: variables in the launcher's own process, which a
 * parallel debugger reads with ptrace to find the ranks. */
#pragma once

#include "lib/wire/msg.h"

/* Whether a debugger has said that it is there. */
bool mpir_is_debugged(void);
/* Puts the world's processes in the table. A debugger is stopped for it if it has not seen them all. */
void mpir_publish(const WorldTable *world);
/* Stops a debugger, to tell it why the job has failed. */
void mpir_abort(const char *why);
void mpir_clear(void);
