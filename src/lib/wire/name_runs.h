/* Keeps a Start short however many hosts it names. A run is a name, such as "n08.ib", and those that follow
 * it when some of its numbers count up: "n09.ib", "n10.ib". Any text comes back as it was. */
#pragma once

#include "lib/wire/msg.h"

/* `text` is names with `separator` between them. The caller frees it with wire_free(). */
NameRuns *name_runs_pack(const char *text, char separator);
/* A few bytes can stand for any number of names, so msg_unpack() refuses a Start whose runs fail this. */
bool name_runs_are_valid(const NameRuns *runs);
/* The runs must be valid. The caller frees the text. */
char *name_runs_unpack(const NameRuns *runs, char separator);

/* Packs a Start's hosts and aliases, if it has several. `start->world` is replaced with `brief`, which
 * borrows from it. The caller frees `start->hosts` and `start->aliases`. */
void name_runs_shorten(Start *start, World *brief);
/* Undoes that in a Start that was unpacked. */
void name_runs_restore(Start *start);
