/* A server that is older than its client gives wrong answers, so the programs choose the library. */
#pragma once

#include "supervisor/pmix/worlds.h"

struct selected_library {
    char *path;       /* "" for the default */
    uint32_t version; /* 0 if nobody has looked */
    bool warned;      /* that a program needs a newer one */
};

/* Looks at the world's programs on the worker thread. Then it has the world's `ready` called. */
void select_library(struct pmix_service *service, struct served_world *world);
