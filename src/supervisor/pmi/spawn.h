/* Turns the fields of a spawn request into a Spawn. */
#pragma once

#include "lib/wire/msg.h"
#include "supervisor/pmi/codec.h"

/* Adds to `spawn`, which is on the heap, the commands of a PMI-2 request or the one of a PMI-1 block.
 * `complete` tells whether no more blocks follow. */
bool pmi_spawn_add(Spawn *spawn, const struct pmi_message *message, bool *complete, struct error *err);
