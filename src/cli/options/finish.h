/* Turns a request that has been read into its command: defaults, checks, and what only the whole line shows.
 */
#pragma once

#include "cli/options/request.h"

bool request_finish(struct request *request, struct error *err);
