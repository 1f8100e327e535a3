/* The versions of libpmix whose private protocol the proxy may read. */
#pragma once

#include "lib/base/error.h"
#include "supervisor/pmix/elf_deps.h"

/* Whether the server can serve the client at all, when the first of its world on this host was `first`. */
bool versions_check(uint32_t client, uint32_t first, uint32_t server, struct error *err);
bool versions_are_tested(uint32_t client, uint32_t server);
/* Tells the user what a job lacks when they are not. The caller frees it. */
char *versions_warning(uint32_t client, uint32_t server);
