/* A daemon's attempt to reach one of its ancestors. */
#pragma once

#include "lib/base/msec.h"
#include "tree.pb-c.h"

#include <stdbool.h>

/* As branch_ops.dial. */
void dial_doors(void *ctx, Door *const *doors, size_t count, bool urgent);
void dial_knock(void *ctx, Door *door);
bool dial_is_on_hold(void *ctx);
msec_t dial_hold_confirmed(void *ctx, msec_t least);
