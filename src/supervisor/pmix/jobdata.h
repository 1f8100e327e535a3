/* What a PMIx program can get about its job before anybody has put anything. */
#pragma once

#include "supervisor/pmix/values.h"
#include "supervisor/pmix/worlds.h"

void jobdata_build(const struct pmix_service *service, struct served_world *world, struct infos *data);
/* Where its ranks are, in the form that a client stores: it asks the server for none of this. */
void jobdata_build_layout(const struct pmix_service *service, struct served_world *world, struct infos *data);
/* Adds the name and the members. */
void jobdata_add_pset(const World *spec, const char *name, struct infos *data);
/* `spelling` is one more name for the host, or NULL. */
void jobdata_add_host(const struct pmix_service *service, const struct served_world *world,
                      const struct world_host *host, const char *spelling, struct infos *data);
/* Adds the rank's keys and its host. */
void jobdata_add_place(const struct pmix_service *service, struct served_world *world, uint32_t rank,
                       struct infos *data);
