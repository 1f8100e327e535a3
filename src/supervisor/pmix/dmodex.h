/* Values on demand: asks the head for those of remote ranks, and gives it those of this node's. */
#pragma once

#include "lib/base/map.h"
#include "supervisor/pmix/service.h"

struct dmodex {
    struct map gets;    /* calls that wait for a remote rank's values, by `done_arg` */
    struct map fetches; /* other nodes' requests, by Fetch.id */
    struct timer *timer;
};

void dmodex_fetch(struct pmix_service *service, const Fetch *asked);
/* A rank has committed or ended, or time has passed. `arg` is the service. */
void dmodex_review(void *arg);
void dmodex_forget(struct pmix_service *service, uint32_t world);
void dmodex_clear(struct pmix_service *service);
