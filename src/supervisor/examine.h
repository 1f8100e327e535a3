/* Whether a job could start on this host, for `tutti doctor`. */
#pragma once

#include "lib/wire/msg.h"

struct supervisor;

void supervisor_examine(struct supervisor *supervisor, const Examine *examine);
