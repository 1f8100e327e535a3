/* Translates spawn requests off the event loop, since one may name a host file. Each request in progress has
 * a thread to itself, so a file that cannot be read holds up no other spawn. */
#pragma once

#include <event2/event.h>

#include "head/core/head.h"

struct spawn_reader;

/* `done` gets a HEAD_SPAWN_TRANSLATED for each request, from the event loop. */
struct spawn_reader *spawn_reader_new(struct event_base *loop,
                                      void (*done)(void *ctx, const struct head_event *event), void *ctx);
/* Only when the process is about to exit: a thread that is still blocked is left behind. */
void spawn_reader_free(struct spawn_reader *reader);
void spawn_reader_translate(struct spawn_reader *reader, const struct spawn_order *order);
