/* What the parts of the exchange share. */
#pragma once

#include "base/map.h"
#include "base/strv.h"
#include "exchange/exchange.h"

struct host {
    struct strv names; /* the first is the one that World.hosts uses */
    bool lost;
};

/* Who made a Request. */
struct asker {
    uint64_t id;
    Protocol protocol;
    uint32_t node, world, rank;
    msec_t deadline;
};

struct world {
    World *spec;
    uint32_t *node_of;
    struct idset nodes;
    struct idset known; /* nodes that have been told of it, and not lost */
    struct idset ended; /* ranks */
    struct idset jobs;  /* its own, and those that it has met in a collective */
    bool over;
    bool failed;                /* a rank was lost */
    VEC(struct asker) awaiting; /* its end */
};

struct exchange {
    struct exchange_ops ops;
    void *ctx;
    msec_t deadline; /* nothing expires before it */

    struct map hosts;         /* by node */
    struct map worlds, named; /* by id, by name */
    VEC(struct world *) kept; /* over, but others may still ask about them; oldest first */

    VEC(struct round *) rounds; /* oldest first */
    struct map groups;          /* name to the Arrive that constructed it */
    uint32_t last_context_id;

    VEC(struct name *) names;
    VEC(struct lookup *) lookups;

    struct map fetches; /* by id */
    uint64_t last_fetch;
};

/* state.c */
void send_to_node(struct exchange *exchange, uint32_t node, const ProtobufCMessage *body);
/* Fills in who it is for. */
void send_reply(struct exchange *exchange, const struct asker *asker, Reply *reply);
void send_outcome(struct exchange *exchange, const struct asker *asker, Outcome outcome);
/* The time at which a wait expires, which exchange_deadline() then honours. 0 means never. */
msec_t expire_after(struct exchange *exchange, uint64_t timeout_ms, msec_t now);
/* Whether `deadline` has passed. If not, exchange_deadline() honours it. */
bool has_expired(struct exchange *exchange, msec_t deadline, msec_t now);
const char *host_name(const struct exchange *exchange, uint32_t node);
/* Whether `other` runs, and belongs to a job that `world` knows. */
bool world_is_acquainted(const struct world *world, const struct world *other);
/* Sends Describe to those of `nodes` that do not know the world yet. */
void world_describe(struct exchange *exchange, struct world *world, const struct idset *nodes);

/* rounds.c: collectives */
void rounds_arrive(struct exchange *exchange, uint32_t node, const Arrive *arrive, msec_t now);
/* `world->ended` has them already. */
void rounds_ranks_ended(struct exchange *exchange, const struct world *world, const struct idset *ranks);
void rounds_node_lost(struct exchange *exchange, uint32_t node);
void rounds_tick(struct exchange *exchange, msec_t now);
char *rounds_describe(const struct exchange *exchange, uint32_t job, const struct map *arrived);
void rounds_clear(struct exchange *exchange);

/* registry.c: publish, lookup and unpublish */
void registry_publish(struct exchange *exchange, const struct asker *asker, const Publish *publish);
void registry_lookup(struct exchange *exchange, const struct asker *asker, const Lookup *lookup);
void registry_unpublish(struct exchange *exchange, const struct asker *asker, const Unpublish *unpublish);
void registry_ranks_ended(struct exchange *exchange, const struct world *world, const struct idset *ranks);
void registry_job_ended(struct exchange *exchange, uint32_t job);
void registry_tick(struct exchange *exchange, msec_t now);
char *registry_describe(const struct exchange *exchange, uint32_t job);
void registry_clear(struct exchange *exchange);

/* fetches.c: values on demand */
void fetches_get(struct exchange *exchange, const struct asker *asker, const Get *get, uint64_t timeout_ms);
void fetches_fetched(struct exchange *exchange, const Fetched *fetched);
/* Fails those that `node` or `world` was to answer. ID_NONE matches none. */
void fetches_fail(struct exchange *exchange, uint32_t node, uint32_t world);
void fetches_tick(struct exchange *exchange, msec_t now);
char *fetches_describe(const struct exchange *exchange, uint32_t job);

/* notices.c: events, losses and signals */
void notices_route(struct exchange *exchange, uint32_t origin, const Event *event);
void notices_loss(struct exchange *exchange, struct world *world, const struct idset *ranks);
void notices_signal(struct exchange *exchange, const struct asker *asker, const SignalRanks *asked);

/* queries.c */
void queries_answer(struct exchange *exchange, const struct asker *asker, const Query *query);
