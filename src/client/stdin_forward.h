/* Forwards the launcher's standard input to a job, no faster than its rank takes it, and leaves what the rank
 * does not read for the next reader. After a restart it begins anew: a file is read again, and of a pipe or a
 * terminal a copy is kept. */
#pragma once

#include <event2/event.h>

#include "lib/wire/msg.h"

struct feeder;

/* False if a rank on this host may as well inherit the descriptor. */
bool feeder_is_needed(const JobSpec *spec);
/* Reads nothing until it has credit. `head` gets Input, and Stop if input cannot be read, or not again. */
struct feeder *feeder_new(struct event_base *loop, struct sink head, uint32_t job, const JobSpec *spec);
/* At the job's end, puts back on the terminal what was typed and not read. False if such text is lost.
 * Takes NULL. */
bool feeder_restore_typeahead(struct feeder *feeder);
void feeder_free(struct feeder *feeder);
void feeder_credit(struct feeder *feeder, const InputCredit *credit);
