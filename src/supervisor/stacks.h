/* Where running ranks are, for people who look for a hang. */
#pragma once

#include "lib/base/map.h"

/* `ranks` maps each rank's first process to a value. `found` takes its stack, in the form of Sample.stack;
 * behind a wrapper script, that of the program under it. If there is none, a line in parentheses says why.
 *
 * It may block for seconds, so call it on a worker. Meanwhile wait4(-1) may report a ptrace stop. */
void stacks_take(const struct map *ranks, void (*found)(void *value, char *stack));
