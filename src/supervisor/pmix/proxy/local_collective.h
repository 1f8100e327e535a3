/* Holds the requests for a collective until every member on this node has sent its own, and then gives them
 * to libpmix together. libpmix alone would hide who is missing, and would hang or report success when a
 * member has ended. Such a member is stood in for if its job is recoverable. If the collective cannot
 * succeed, libpmix never sees it. */
#pragma once

#include "supervisor/pmix/proxy/proxy.h"

struct local_collectives {
    VEC(struct local_collective *) open; /* oldest first */
    struct map groups;                   /* name to the Arrive that constructed it */
    struct timer *timer;
    uint64_t begun; /* rounds, ever */
};

void local_collectives_init(struct pmix_service *service);
void local_collectives_clear(struct pmix_service *service);

/* Each returns whether it has taken the frame. The first takes the request's members. */
bool local_collectives_request(struct connection *conn, struct client_request *request);
bool local_collectives_reply(struct connection *conn, struct proxy_frame frame);
/* The connection's client has gone or, with `wholly`, the connection itself. */
void local_collectives_connection_lost(struct connection *conn, bool wholly);
/* Who can still enter has changed. `ended` may be NULL. */
void local_collectives_review(struct pmix_service *service, const struct served_world *world,
                              const struct served_rank *ended);
/* libpmix has passed the collective with this key on to the head. Puts the time that is left into `arrive`.
 */
void local_collectives_passed_on(struct pmix_service *service, const char *key, Arrive *arrive);
void local_collectives_released(struct pmix_service *service, const char *key, const Release *release);
/* Whether the rank waits in one. */
bool local_collectives_hold(const struct pmix_service *service, const struct served_world *world,
                            uint32_t rank);
