/* Ranks connect to the proxy, which passes each connection on to libpmix's server. So libpmix is loaded only
 * when a rank wants it. If versions.h allows, frames go through inspect.h; otherwise bytes pass unread. */
#pragma once

#include <netinet/in.h>

#include "supervisor/pmix/quirks/quirks.h"

struct proxy {
    in_port_t port;
    struct event *listener;
    struct map connections; /* by address */
    struct buf handshake;   /* the latest of a tested client */
};

/* A rank's connection. Without a client it stands in for a rank that has none. */
struct connection {
    struct pmix_service *service;
    struct bufferevent *client, *server;
    struct served_world *world; /* NULL until the handshake */
    uint32_t rank;
    uint32_t version; /* of the client's libpmix */
    uint32_t commit_tag;
    bool accepted, finalized;
    struct connection_quirks quirks;
};

void proxy_listen(struct pmix_service *service);
/* Takes the connections that have waited for libpmix to load. */
void proxy_resume(struct pmix_service *service);
void proxy_close_world(struct pmix_service *service, const struct served_world *world);
void proxy_close(struct pmix_service *service);
/* Handles what the rank has sent so far, and closes its end. */
void proxy_rank_ended(struct served_rank *rank);

/* A connection to libpmix as `rank`, whose replies go nowhere; NULL if there can be none. */
struct connection *proxy_stand_in(struct pmix_service *service, struct served_world *world, uint32_t rank);
void proxy_to_server(struct connection *conn, struct proxy_frame frame);
void proxy_to_client(struct connection *conn, struct proxy_frame frame);
/* Answers a get in libpmix's stead, with values that the client stores for `proc`. Not for a client that
 * packs with fixed width. */
void proxy_give_values(struct connection *conn, uint32_t tag, pmix_proc_t proc, const struct infos *values);
/* Answers a request in libpmix's stead, with only a status. */
void proxy_refuse(struct connection *conn, uint32_t tag, pmix_status_t status);
