/* The PMIx service, which holds the state of each of its parts.
 *
 *     rank ── proxy ── libpmix's server ── call ── head
 *
 * Everything runs on the loop's thread, but for the functions named `upcall_*`, which libpmix calls on its
 * own. */
#pragma once

#include "lib/os/loop.h"
#include "supervisor/pmix/calls.h"
#include "supervisor/pmix/collectives.h"
#include "supervisor/pmix/dmodex.h"
#include "supervisor/pmix/lean.h"
#include "supervisor/pmix/proxy/local_collective.h"
#include "supervisor/pmix/select_library.h"
#include "supervisor/pmix/server.h"

struct pmix_service {
    struct pmix_service_config config;
    struct event_base *loop;
    struct inbox *inbox;
    struct worker *worker;
    bool closing;
    uint32_t job; /* 0 until its first world comes */

    struct map worlds, named; /* by id, by name */
    struct selected_library library;
    struct libpmix_server server;
    struct lean lean;
    struct proxy proxy;
    struct local_collectives collectives;
    struct calls calls;
    struct dmodex dmodex;

    /* While libpmix registers a world, the head's messages wait: they may rely on it. */
    unsigned registering;
    VEC(Msg *) backlog;
    VEC(Msg *) early_events; /* from before libpmix served */
};

void service_send(struct pmix_service *service, const ProtobufCMessage *body);
/* Pairs with `registering++`. */
void service_registered(struct pmix_service *service);
/* Calls the world's `ready` if nothing holds it back any more. */
void service_check_ready(struct pmix_service *service, struct served_world *world);
void service_on_serving(struct pmix_service *service);
