/* The supervisor's part in serving debuggers: it tells where the ranks' programs are, and holds them in
 * MPI_Init until a debugger has seen them. */
#pragma once

#include "supervisor/state.h"

/* Also takes the messages of gdb sessions. */
void supervisor_debug(struct supervisor *supervisor, const Debug *debug);
/* Call it for each Phase, before the rank is answered. */
void supervisor_note_phase(struct supervisor *supervisor, const Phase *phase);
