/* libpmix keeps the values that it has had of remote ranks, and expects a fence that collects to bring newer
 * ones. When such a fence comes back empty, the next get of each of those ranks must fetch them again. Else a
 * second MPI session or program would use the addresses of the first. */
#pragma once

#include "supervisor/pmix/proxy/messages.h"
#include "supervisor/pmix/worlds.h"

struct connection;

/* A fence that was to collect values has succeeded, with them or without. */
void outdated_note_fence(struct pmix_service *service, const Arrive *fence, bool has_values);
/* libpmix is about to get this rank's values. */
void outdated_note_fetch(struct pmix_service *service, const Proc *proc);
/* True if it has passed the get on, in a form that fetches the values again. */
bool outdated_get(struct connection *conn, const struct client_request *get,
                  const struct served_world *world);
