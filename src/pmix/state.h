/* What the parts of the PMIx service share.
 *
 *     rank ── link ── libpmix's server ── call ── head
 *              └ gate
 *
 * Ranks connect to the service, which relays each connection to libpmix. So libpmix is loaded only when a
 * rank wants it, and a collective reaches it only when it can finish: libpmix alone would hide who is missing
 * from one, and hang or report success when a member has ended. Everything here runs on the loop's thread,
 * but for the functions named `upcall_*`, which libpmix calls on its own. */
#pragma once

#include <netinet/in.h>

#include "base/idset.h"
#include "base/map.h"
#include "os/loop.h"
#include "os/worker.h"
#include "pmix/frames.h"
#include "pmix/service.h"

/* The namespace of the nodes' own servers. */
#define SERVER_NAME "tutti"

/* One on this node. */
struct rank {
    uint32_t id;
    struct link *link; /* the newest */
    uint64_t commits;
    struct map missed; /* by collective_key(): a size_t, the rounds that timed out before it entered them */
    char *children, *children_port; /* of its latest spawn, if that was Open MPI's */
    bool ended;
};

struct world {
    World *spec;
    struct rank *ranks; /* ascending */
    size_t rank_count, running;
    struct pmix_world here; /* zeroed unless some are running */
    char *folder;           /* made when it is registered */
    pmix_ready_fn *ready;   /* until it has been called */
    void *ready_ctx;
    struct buf greeting; /* of one of its ranks */
    struct buf job_data; /* as libpmix has packed it for one of them; empty with the shared store */
    struct buf layout;   /* packed in its stead if no rank is here, once a rank connects to it */
    bool examined, registered;
    bool blind;  /* as in struct linkage, for all its programs */
    bool raw;    /* its programs all link libpmix, and no MPI */
    bool opaque; /* its libpmix is older than 4 and packs values otherwise, so its frames pass unread */
};

/* An event that libpmix has sent for a link. */
struct told {
    uint64_t hash;
    pmix_status_t code;
    struct buf held;   /* the frame, until the client watches for it */
    bool by_code_only; /* not for a default handler */
    bool repeated;
};

/* A rank's connection. Without a client it stands in for a rank that has none. */
struct link {
    struct pmix_service *service;
    struct conduit *client, *server;
    struct world *world; /* NULL until the greeting */
    uint32_t rank;
    unsigned major;
    uint32_t commit_tag, job_data_tag;
    struct idset met;              /* the other worlds whose job data the client has */
    uint32_t meeting, meeting_tag; /* the world and the get that will bring the next */
    struct map held_gets;          /* frames, by the Request.id that asks for their world */
    bool welcomed, finalized;
    VEC(struct told) told;
    VEC(pmix_status_t) watched;
    bool watches_all;
};

/* An upcall on its way to the loop, and then waiting for the head. */
struct call {
    /* Owns the call from here on. */
    void (*start)(struct pmix_service *service, struct call *call);
    /* Each gets the head's answer; the call is freed afterwards. */
    void (*replied)(struct call *call, const Reply *reply);
    void (*released)(struct call *call, const Release *release);
    pmix_proc_t caller;
    void *message;     /* for the head */
    struct infos kept; /* whatever else the call needs later */
    char *key;         /* of a collective */
    union {
        pmix_op_cbfunc_t op;
        pmix_modex_cbfunc_t data;
        pmix_lookup_cbfunc_t lookup;
        pmix_spawn_cbfunc_t spawn;
        pmix_info_cbfunc_t info;
    } done;
    void *done_arg;
};

enum server_state {
    SERVER_ABSENT,
    SERVER_LOADING,
    SERVER_SERVING,
    SERVER_BROKEN,
};

struct pmix_service {
    struct pmix_service_config config;
    struct event_base *loop;
    struct inbox *inbox;
    struct worker *worker;
    bool closing;

    char *library;    /* "" for the default */
    uint32_t version; /* of `library`; 0 if nobody has looked */
    bool warned;      /* that a program needs a newer one */
    enum server_state state;
    bool store_is_ours, shared_store;
    in_port_t port, server_port;
    struct event *listener;

    struct map worlds, named;
    struct map links;    /* by address */
    struct buf greeting; /* the latest */
    VEC(struct gate *) gates;
    struct map groups; /* name to the Arrive that constructed it */
    struct alarm *gate_alarm;

    /* While libpmix learns of a world, the head's messages wait: they may rely on it. */
    unsigned learning;
    VEC(Msg *) backlog;
    VEC(Msg *) early_events; /* from before libpmix served */

    uint64_t last_request;
    struct map requests;         /* calls, by Request.id */
    struct map gets;             /* those of them that fetch values, by `done_arg` */
    VEC(struct call *) arrivals; /* oldest first */
    struct map fetches;          /* by Fetch.id */
    struct alarm *fetch_alarm;
};

/* service.c */
void service_send(struct pmix_service *service, const ProtobufCMessage *body);
/* Pairs with `learning++`. */
void service_learned(struct pmix_service *service);
/* Calls the world's `ready` if nothing holds it back any more. */
void service_check_ready(struct pmix_service *service, struct world *world);
void service_on_serving(struct pmix_service *service);

/* choice.c: which libpmix serves */
void choice_examine(struct pmix_service *service, struct world *world);

/* server.c: libpmix's life */
void server_prepare(struct pmix_service *service);
/* Does nothing the second time. */
void server_load(struct pmix_service *service);
void server_stop(struct pmix_service *service);
void server_fail(struct pmix_service *service, const struct error *err);
/* For calls into libpmix, which block unless they get a callback. */
void server_ignore(pmix_status_t status, void *arg);
/* The variables that libpmix itself would give a rank. */
struct strv server_fork_env(const pmix_proc_t *proc);
/* From any thread. */
void server_post(task_fn *task, void *arg);
/* The one service, for a task that was posted. */
struct pmix_service *server_service(void);

/* worlds.c */
struct world *world_add(struct pmix_service *service, const World *spec, const struct pmix_world *here);
/* NULL unless it is on this node. */
struct rank *world_rank(const struct world *world, uint32_t rank);
/* The one that `proc` names, or NULL. */
struct rank *rank_find(const struct pmix_service *service, const pmix_proc_t *proc);
/* The caller frees it. */
char *rank_folder(const struct world *world, uint32_t rank);
/* Whether its job data is too much for every rank to hold a copy. */
bool world_is_large(const struct world *world);
/* Tells libpmix of it, if libpmix serves and does not know it yet. */
void world_register(struct pmix_service *service, struct world *world);
/* Registers what a rank of `world` may ask about. */
void world_register_kin(struct pmix_service *service, const struct world *world);
void world_remove(struct pmix_service *service, struct world *world);

/* jobdata.c */
void jobdata_build(const struct pmix_service *service, const struct world *world, struct infos *data);
/* Where its ranks are, in the form that a client stores: it asks the server for none of this. */
void jobdata_build_layout(const struct pmix_service *service, const struct world *world, struct infos *data);
/* Adds the name and the members. */
void jobdata_add_pset(const World *spec, const char *name, struct infos *data);
/* Adds the host that `name` means, under that name too. False if the world has no rank there. */
bool jobdata_add_host(const struct pmix_service *service, const struct world *world, const char *name,
                      struct infos *data);

/* gets.c */
/* Whether it has taken the frame. */
bool gets_request(struct link *link, struct frame *frame);
void gets_clear_link(struct link *link);

/* resolve.c */
/* Whether it has answered this get, which has been read up to its qualifiers. */
bool resolve_request(struct link *link, struct frame *frame, const struct world *world);

/* thrift.c */
/* Whether this is a connect that thrift_connected() can answer as well as libpmix. */
bool thrift_can_connect(const struct pmix_service *service, const Arrive *arrive);
/* Answers a connect that has succeeded. `reply` is libpmix's, or empty. */
void thrift_connected(struct link *link, uint32_t tag, const Arrive *arrive, const struct buf *reply);
/* Whether it has sent on this get, which has been read up to its qualifiers. */
bool thrift_get(struct link *link, const struct frame *frame, const struct world *world, uint32_t rank);
void thrift_note_reply(struct link *link, const struct frame *frame);

/* links.c */
void links_listen(struct pmix_service *service);
void links_resume(struct pmix_service *service);
/* A link to libpmix as `rank`, whose answers go nowhere; NULL if there can be none. */
struct link *link_stand_in(struct pmix_service *service, struct world *world, uint32_t rank);
void link_to_server(struct link *link, const struct buf *frame);
void link_to_client(struct link *link, const struct buf *frame);
/* Answers a request in libpmix's stead. */
void link_refuse(struct link *link, uint32_t tag, pmix_status_t status);
void links_rank_ended(struct pmix_service *service, struct world *world, struct rank *rank);
/* NULL means all, and the listener. */
void links_close(struct pmix_service *service, const struct world *world);

/* gates.c */
/* Each returns whether it has taken the frame. */
bool gates_request(struct link *link, enum command command, struct frame *frame);
bool gates_reply(struct link *link, struct frame *frame);
/* The link's client has gone or, with `wholly`, the link itself. */
void gates_link_lost(struct link *link, bool wholly);
/* Who can still enter has changed. `ended` may be NULL. */
void gates_review(struct pmix_service *service, const struct world *world, const struct rank *ended);
/* libpmix has passed the collective with this key on. Gives it the time that its gate has left. */
void gates_passed_on(struct pmix_service *service, const char *key, Arrive *arrive);
void gates_released(struct pmix_service *service, const char *key, const Release *release);
bool gates_hold(const struct pmix_service *service, const struct world *world, uint32_t rank);
/* `arg` is the service. */
void gates_tick(void *arg);
void gates_clear(struct pmix_service *service);

/* calls.c */
/* Takes `message`. */
struct call *call_new(void (*start)(struct pmix_service *, struct call *), const pmix_proc_t *caller,
                      void *message, void *done_arg);
void call_free(void *arg);
/* From libpmix's thread. Returns what an upcall returns. */
pmix_status_t call_post(struct call *call);
/* Starts for a Request and for an Arrive. */
void call_request(struct pmix_service *service, struct call *call);
void call_arrive(struct pmix_service *service, struct call *call);
/* A `replied` that passes on only the outcome. */
void call_replied_op(struct call *call, const Reply *reply);
/* Answers with `data`, which stays the caller's. */
void call_give_data(struct call *call, Outcome outcome, ProtobufCBinaryData data);
/* Takes `results`. */
void call_give_infos(struct call *call, pmix_status_t status, struct infos *results);
void calls_reply(struct pmix_service *service, const Reply *reply);
void calls_release(struct pmix_service *service, const Release *release);
void calls_clear(struct pmix_service *service);

/* Each fills in the upcalls that its file serves. */
void collectives_serve(pmix_server_module_t *module);
void names_serve(pmix_server_module_t *module);
void spawn_serve(pmix_server_module_t *module);
void queries_serve(pmix_server_module_t *module);
void control_serve(pmix_server_module_t *module);
void modex_serve(pmix_server_module_t *module);
void events_serve(pmix_server_module_t *module);

/* collectives.c */
/* What the client asks for, or NULL if it is no collective. Puts into `request` the frame that libpmix
 * should get. */
Arrive *collective_read(const struct link *link, enum command command, struct frame *frame,
                        struct buf *request);

/* groups.c */
/* Replaces the groups in the list by their members. False if it names none. */
bool groups_expand(const struct pmix_service *service, struct procs *members);
/* Whether the client speaks of groups as libpmix 4 does, and the server no longer. */
bool groups_need_translating(const struct link *link);
/* Answers such a client's construct. It would take the number of members for the context id. */
void groups_constructed(struct link *link, uint32_t tag, size_t context_id);

/* control.c */
void control_note_cleanup(struct link *link, pmix_data_buffer_t *request);

/* modex.c: values on demand */
void modex_fetch(struct pmix_service *service, const Fetch *asked);
/* A rank has committed or ended, or time has passed. `arg` is the service. */
void modex_review(void *arg);
void modex_forget(struct pmix_service *service, uint32_t world);
void modex_clear(struct pmix_service *service);

/* events.c */
/* Raises an event for some of this node's ranks. Takes `info`. */
void events_tell(pmix_status_t code, const pmix_proc_t *affected, struct infos *info,
                 const pmix_proc_t *audience, size_t count);
void events_announce_psets(const World *world);
/* Takes an Event or a Gone. */
void events_deliver(struct pmix_service *service, const Msg *msg);
void events_deliver_early(struct pmix_service *service);
/* Whether an event from libpmix is in the link's range, new to it, and watched for. */
bool events_admit(struct link *link, struct frame *frame);
/* The client asks for more events. */
void events_watch(struct link *link, pmix_data_buffer_t *request);
void events_clear_link(struct link *link);
