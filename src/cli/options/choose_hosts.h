/* Which hosts a command uses: an allocation, host files, -H and rank files, each choosing within the one
 * before. */
#pragma once

#include "cli/options/request.h"

/* Fills the request's pool, its launcher included, and the host lists of its job and apps. */
bool choose_hosts(struct request *request, struct error *err);
