/* Forwards the launcher's standard input to a job, no faster than its rank takes it. */
#pragma once

#include <event2/event.h>

#include "wire/msg.h"

struct feeder;

/* Reads nothing until it has credit. `head` gets Input, and Stop if input cannot be read. */
struct feeder *feeder_new(struct event_base *loop, struct sink head, uint32_t job);
void feeder_free(struct feeder *feeder);
void feeder_credit(struct feeder *feeder, uint32_t bytes);
/* The job starts anew: the old rank's credit is void, and the new one gets what is left of the input. */
void feeder_restart(struct feeder *feeder);
