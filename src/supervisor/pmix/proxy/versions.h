/* The versions of libpmix whose private protocol the proxy may read. */
#pragma once

#include "supervisor/pmix/elf_deps.h"

bool versions_are_tested(uint32_t client, uint32_t server);
/* Tells the user what a job lacks when they are not. The caller frees it. */
char *versions_warning(uint32_t client, uint32_t server);
