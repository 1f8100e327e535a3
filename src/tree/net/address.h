/* This machine's network addresses. */
#pragma once

#include "lib/base/strv.h"

/* Adds, as text, the addresses at which other hosts may reach this one; loopback only if there is no other.
 * Each of `filters`, if there are any, is an interface's name, a pattern of names, or a subnet. */
void address_list(struct strv *addresses, char *const *filters, size_t count);
bool address_is_among(const struct strv *addresses, const char *address);
