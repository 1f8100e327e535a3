/* The step after parsing: applies defaults, chooses hosts, and checks what only the whole command line shows.
 */
#pragma once

#include "cli/options/request.h"

/* Completes the request's command. */
bool request_resolve(struct request *request, struct error *err);
