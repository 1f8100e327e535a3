/* Forwards the launcher's standard input to a job, no faster than its rank takes it, and leaves what the rank
 * does not read for the next reader. After a restart it begins anew: a file is read again, and of a pipe or a
 * terminal a copy is kept. */
#pragma once

#include <event2/event.h>

#include "lib/wire/msg.h"

struct stdin_forward;

/* False if a rank on this host may as well inherit the descriptor. */
bool stdin_forward_is_needed(const JobSpec *spec);
/* Reads nothing until it has credit. `head` gets Input, and Stop if input cannot be read, or not again. */
struct stdin_forward *stdin_forward_new(struct event_base *loop, struct sink head, uint32_t job,
                                        const JobSpec *spec);
/* At the job's end, puts back on the terminal what was typed and not read. False if such text is lost.
 * Takes NULL. */
bool stdin_forward_restore_typeahead(struct stdin_forward *forward);
void stdin_forward_free(struct stdin_forward *forward);
void stdin_forward_credit(struct stdin_forward *forward, const InputCredit *credit);
