/* Knows this host under its addresses and its other names. Addresses and /etc/hosts cost next to nothing. The
 * name server is asked only about a few names that resemble this host's own, and is waited for no longer than
 * two seconds in a process's life. Answers are kept. Any thread may ask. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether the name is of this host, and is neither "localhost" nor a spelling of its own name. */
bool alias_is_second_name(const char *name);
/* Whether the name is of this host in any way. */
bool alias_leads_here(const char *name);
/* Asks the name server, whatever the names look like. The index of the first that is of this host, or else
 * `count`. */
size_t alias_look_up(char *const *names, size_t count);
/* Asks it about one name, anew each time, and waits for as long as it takes. */
bool alias_resolves_here(const char *name);
