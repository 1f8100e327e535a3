/* Finds the function and the source line of an address. It remembers its answers, since the ranks of a host
 * run the same files and mostly stand in the same places. Several threads may share one. */
#pragma once

#include <stdint.h>

#include "supervisor/backtrace.h"

struct Dwfl;
struct libdw;

struct symbols *symbols_new(bool with_lines);
/* Each symbols_new() and symbols_hold() needs a symbols_release(). */
struct symbols *symbols_hold(struct symbols *symbols);
void symbols_release(struct symbols *symbols);
/* Adds the frame at `address`, after one for each call that was inlined there. */
void symbols_describe(struct symbols *symbols, const struct libdw *dw, struct Dwfl *dwfl, uint64_t address,
                      struct backtrace *trace);
