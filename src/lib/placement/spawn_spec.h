/* Turns a rank's spawn request into a job description. */
#pragma once

#include "lib/base/error.h"
#include "lib/wire/msg.h"

/* The children inherit what the request does not override from `parent`, whose app `parent_app` asks.
 * Reads a host file if the request names one. NULL on failure. */
JobSpec *spawn_translate(const JobSpec *parent, uint32_t parent_app, const Spawn *spawn, struct error *err);
