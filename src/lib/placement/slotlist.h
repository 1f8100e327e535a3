/* The processors that a rank file gives a rank: "3", "0,2-3", "1:0-2", "0:*;1:0", "S1", "S1:C0-2". */
#pragma once

#include "lib/base/error.h"
#include "lib/base/idset.h"

#define SLOT_ALL ((struct idrange){0, ID_NONE})

struct slot_run {
    bool in_socket;         /* else `cpus` counts across the whole host */
    struct idrange sockets; /* SLOT_ALL for "*" */
    struct idrange cpus;
};

struct slotlist {
    VEC(struct slot_run) runs;
};

bool slotlist_parse(const char *text, struct slotlist *list, struct error *err);
