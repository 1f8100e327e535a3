/* What the parts of the exchange share. */
#pragma once

#include "head/exchange/exchange.h"
#include "head/exchange/index.h"
#include "head/exchange/peers.h"
#include "head/exchange/timeouts.h"
#include "lib/base/map.h"
#include "lib/base/strv.h"

struct host {
    struct strv names; /* the first is the one that World.hosts uses */
    uint32_t node;
    bool lost;
};

/* Who made a Request. */
struct asker {
    uint64_t id;
    Protocol protocol;
    uint32_t node, job, world, rank;
    msec_t asked, deadline;
    bool answered; /* by the upstream launch, so that it gets no Reply from here */
};

/* Whether it may get its Reply together with other nodes. */
static inline bool is_plain_asker(const struct asker *asker)
{
    return asker->protocol == PROTOCOL__PROTOCOL_PMIX && !asker->answered && !is_foreign(asker->node);
}

struct exchange_world {
    World *spec;
    World *shown; /* what servers are told: `spec` itself, unless the world is foreign */
    uint32_t *node_of;
    struct idset nodes;
    struct idset known; /* nodes that have been told of it, and not lost */
    struct map told;    /* by job: the struct idset of nodes where that job's server knows it */
    struct idset ended; /* ranks */
    struct idset jobs;  /* its own, and those that it has met in a collective */
    bool over, departed;
    bool failed;                /* a rank was lost */
    VEC(struct asker) awaiting; /* its end */
};

struct exchange {
    struct exchange_ops ops;
    void *ctx;
    struct timeouts timeouts;

    struct map hosts;                  /* by node */
    struct map hosts_by_name;          /* the name that World.hosts uses */
    struct map worlds, named;          /* by id, by name */
    VEC(struct exchange_world *) kept; /* over, but others may still ask about them; oldest first */

    struct map rounds; /* an index, by collective_key() */
    struct map groups; /* name to the Arrive that constructed it */
    uint32_t last_context_id;

    /* Indexes of the published names, and of the lookups that wait. */
    struct map names_by_scope, names_by_rank, names_by_job;
    struct map lookups_by_scope, lookups_by_rank;
    struct map misses; /* by job */

    struct map fetches;        /* by id */
    struct map shared_fetches; /* those that other nodes may join, by what is asked */
    uint64_t last_fetch;

    struct map libpmix_choices; /* by job */

    struct idset running, warned; /* jobs */

    struct peers peers;
};

/* exchange.c */
/* As exchange_add_world(). Takes both, which may be the same. */
void world_take(struct exchange *exchange, World *spec, World *shown);
/* The caller clears it. */
struct idset world_running_ranks(const struct exchange_world *world);
/* As exchange_ranks_ended(). `broke` says that they were lost before they had finalized. */
void world_end_ranks(struct exchange *exchange, struct exchange_world *world, const struct idset *ranks,
                     bool lost, bool broke, msec_t now);
/* Answers it here, and not upstream. */
void serve_request(struct exchange *exchange, const struct asker *asker, const Request *request);

/* state.c */
/* The nodes may be none, or foreign. */
void send_to_nodes(struct exchange *exchange, const struct idset *nodes, const ProtobufCMessage *body);
void send_to_node(struct exchange *exchange, uint32_t node, const ProtobufCMessage *body);
/* Fills in who it is for. */
void send_reply(struct exchange *exchange, const struct asker *asker, Reply *reply);
void send_outcome(struct exchange *exchange, const struct asker *asker, Outcome outcome);
/* Tells the job's user. */
void explain_to_job(struct exchange *exchange, uint32_t job, const char *text);
/* A `timeout_ms` of 0 means never. */
msec_t deadline_after(uint64_t timeout_ms, msec_t now);
const char *host_name(const struct exchange *exchange, uint32_t node);
/* Whether `other` runs, and belongs to a job that `world` knows. */
bool world_is_acquainted(const struct exchange_world *world, const struct exchange_world *other);
/* The set that `map` holds for the job, made on first use. */
struct idset *nodes_of_job(struct map *map, uint32_t job);
/* Sends Describe to those of the job's servers on `nodes` that do not know the world yet. */
void world_describe(struct exchange *exchange, struct exchange_world *world, uint32_t job,
                    const struct idset *nodes);

/* collectives.c: fences, barriers, connects and groups */
void collectives_arrive(struct exchange *exchange, uint32_t node, const Arrive *arrive, msec_t now);
/* `world->ended` has them already. */
void collectives_ranks_ended(struct exchange *exchange, const struct exchange_world *world,
                             const struct idset *ranks);
void collectives_node_lost(struct exchange *exchange, uint32_t node);
char *collectives_describe(const struct exchange *exchange, uint32_t job, const struct map *arrived);
void collectives_clear(struct exchange *exchange);

/* pubsub.c: publish, lookup and unpublish */
void pubsub_publish(struct exchange *exchange, const struct asker *asker, const Publish *publish);
void pubsub_lookup(struct exchange *exchange, const struct asker *asker, const Lookup *what);
void pubsub_unpublish(struct exchange *exchange, const struct asker *asker, const Unpublish *unpublish);
void pubsub_ranks_ended(struct exchange *exchange, const struct exchange_world *world,
                        const struct idset *ranks);
void pubsub_job_ended(struct exchange *exchange, uint32_t job);
char *pubsub_describe(const struct exchange *exchange, uint32_t job);
char *pubsub_describe_lookup(const struct exchange *exchange, const struct asker *asker, const Lookup *what);
void pubsub_clear(struct exchange *exchange);
/* Whether the lookup finds a name that the asker's upstream launch does not know: another job's in our pool.
 */
bool pubsub_is_only_here(const struct exchange *exchange, const struct asker *asker, const Lookup *what);
/* These two keep the copies of names in step with the upstream launch, which has answered a request, or has
 * handed out a name that was to be read once. */
void pubsub_follow(struct exchange *exchange, const struct asker *asker, const Request *request,
                   Outcome outcome);
void pubsub_taken(struct exchange *exchange, const char *world_name, uint32_t rank, const char *key);

/* name_advice.c: tells the user why a lookup or a connect does not succeed */
enum {
    NAME_ADVICE_MS = 10000 /* of waiting or polling */
};
void name_advice_answered(struct exchange *exchange, const struct asker *asker, const Lookup *lookup,
                          bool found);
void name_advice_published(struct exchange *exchange, const char *key);
/* It has waited for NAME_ADVICE_MS. */
void name_advice_waits(struct exchange *exchange, const struct asker *asker, const char *key);
/* Its MPI_Comm_connect fails. */
void name_advice_no_port(struct exchange *exchange, const struct asker *asker);
void name_advice_ranks_lost(struct exchange *exchange, const World *world, const struct idset *ranks,
                            msec_t now);
void name_advice_forget(struct exchange *exchange, uint32_t job);
void name_advice_clear(struct exchange *exchange);

/* dmodex.c: values on demand */
void dmodex_get(struct exchange *exchange, const struct asker *asker, const Get *get, uint64_t timeout_ms);
void dmodex_fetched(struct exchange *exchange, const Fetched *fetched);
/* Fails those that `node`, `job` or `world` was to answer. ID_NONE matches none. */
void dmodex_fail(struct exchange *exchange, uint32_t node, uint32_t job, uint32_t world);
void dmodex_drop_all(struct exchange *exchange);
char *dmodex_describe(const struct exchange *exchange, uint32_t job);

/* events.c: events, losses and signals */
void events_route(struct exchange *exchange, uint32_t origin, const Event *event);
void events_loss(struct exchange *exchange, struct exchange_world *world, const struct idset *ranks);
void events_signal(struct exchange *exchange, const struct asker *asker, const SignalRanks *asked);

/* libpmix_choice.c: one libpmix for all of a job's servers */
void libpmix_choice_add_world(struct exchange *exchange, const struct exchange_world *world);
void libpmix_choice_request(struct exchange *exchange, const struct asker *asker, const Libpmix *offer);
void libpmix_choice_ranks_ended(struct exchange *exchange, const struct exchange_world *world,
                                const struct idset *ranks);
void libpmix_choice_job_ended(struct exchange *exchange, uint32_t job);
/* NULL until it is chosen. */
Libpmix *libpmix_choice_made(const struct exchange *exchange, uint32_t job);
void libpmix_choice_clear(struct exchange *exchange);
/* Whether two jobs are served by one release series, and so can form a group. If not, it tells both jobs'
 * users, once. */
bool libpmix_choice_check_pair(struct exchange *exchange, uint32_t job, uint32_t other);

/* queries.c */
void queries_answer(struct exchange *exchange, const struct asker *asker, const Query *query);
