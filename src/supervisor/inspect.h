/* Samples of running ranks, for `tutti ps`. */
#pragma once

#include "lib/wire/msg.h"

struct supervisor;

void supervisor_inspect(struct supervisor *supervisor, const Inspect *inspect);
