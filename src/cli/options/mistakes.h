/* Advice on command lines that are well-formed, and still not what was meant. */
#pragma once

#include "cli/options/request.h"

/* Gives each program of a resolved request what to say if a host lacks it. Only the hosts can tell, since a
 * program need not exist on this one. `launch` is the command that has the hosts: its own, or its batch. */
void mistakes_prepare_advice(const struct request *request, const struct command *launch);
/* Warns of "tutti ./program -n 4", in a resolved request that has no option before its program. */
void mistakes_warn_of_late_count(struct request *request);
