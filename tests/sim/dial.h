/* A daemon's attempt to reach one of its ancestors. */
#pragma once

#include "lib/base/msec.h"
#include "tree.pb-c.h"

#include <stdbool.h>

/* As branch_ops.dial. */
void dial_listeners(void *ctx, Listener *const *listeners, size_t count, bool urgent);
void dial_probe(void *ctx, Listener *listener);
bool dial_is_on_hold(void *ctx);
msec_t dial_hold_confirmed(void *ctx, msec_t least);
