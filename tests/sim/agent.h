/* What ssh or srun does to start a daemon. */
#pragma once

#include "model.h"

struct agent {
    struct station *starter;
    struct host *host;
    Boot *boot;
    struct daemon *daemon; /* NULL until it is booted */
    struct link *link;     /* the starter's end; NULL under srun */
    bool over;
    struct agent_end end;
};

/* These three are tree_ops. */
void agent_start(void *station, const Boot *boot);
bool agent_booted(void *station, uint32_t node);
void agent_cancel(void *station, uint32_t node);

/* The starter hears of it once the network lets it. */
void agent_end(struct agent *agent, bool died, const char *detail);
