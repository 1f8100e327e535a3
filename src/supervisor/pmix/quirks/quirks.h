/* Workarounds for bugs in libpmix. Each has a file, which begins with the bug and the versions that have it.
 * A function that gets a request and returns true has taken it: the proxy does not pass it on. */
#pragma once

#include "supervisor/pmix/proxy/messages.h"
#include "supervisor/pmix/worlds.h"

struct connection;

struct event_filter {
    VEC(struct sent_event) sent; /* by libpmix, oldest first */
    VEC(pmix_status_t) watched;
    bool watches_all;
};

struct connection_quirks {
    struct event_filter events;
    struct map held_gets; /* by the Request.id that asks for their world */
    struct map open_gets; /* by tag: the body, as a struct buf, of each get that may have to be repeated */
    struct {
        uint32_t own_tag;              /* of the request for its own world's */
        struct idset has;              /* the other worlds whose job data the client has */
        uint32_t next_world, next_tag; /* of the get that will bring another's */
    } job_data;
};

/* cleanup_paths.c */
void cleanup_paths_note(struct connection *conn, const struct client_request *job_control);

/* collective_timer.c and fence_leak.c: each edits the request that libpmix will get. */
void collective_timer_disable(const Arrive *arrive, struct buf *body);
void fence_leak_avoid(const struct pmix_service *service, const Arrive *arrive, struct buf *body);

/* default_handler.c: comes before event_filter_watch(). */
void default_handler_enlist(struct connection *conn, const struct client_request *watch);

/* event_filter.c */
/* Whether an event is in the client's range, new to it, and watched for. */
bool event_filter_admit(struct connection *conn, struct proxy_frame frame);
void event_filter_watch(struct connection *conn, const struct client_request *watch);
void event_filter_clear(struct event_filter *filter);

/* group_v4.c */
/* Whether the client speaks of groups as libpmix 4 does, and the server no longer. */
bool group_v4_needs_translating(const struct connection *conn);
/* Adds the reply to such a client's construct. */
void group_v4_construct_reply(size_t context_id, struct buf *body);
/* For a destruct that names no members: its Arrive, or NULL for an unknown group. Adds libpmix's request. */
Arrive *group_v4_destruct(const struct connection *conn, const struct client_request *request,
                          struct buf *body);

/* jobdata_leak.c */
/* Whether this is a connect that can be answered without libpmix. */
bool jobdata_leak_can_connect(const struct pmix_service *service, const Arrive *arrive);
/* Adds the reply to such a connect, which has succeeded. */
void jobdata_leak_connect_reply(struct connection *conn, const Arrive *arrive, struct buf *body);
bool jobdata_leak_get(struct connection *conn, const struct client_request *get,
                      const struct served_world *world);
void jobdata_leak_note_reply(struct connection *conn, struct proxy_frame frame);

/* late_reply.c */
void late_reply_keep_get(struct connection *conn, const struct client_request *request);
/* True if it has taken the reply. */
bool late_reply_ask_again(struct connection *conn, struct proxy_frame reply);
void late_reply_clear(struct connection *conn);

/* member_list.c: puts the members into their plain form, and adds the request that libpmix should get. */
void member_list_normalize(const struct pmix_service *service, struct client_request *request,
                           struct buf *body);

/* remote_layout.c: adds to the reply to a connect that has succeeded. */
void remote_layout_add(struct connection *conn, const Arrive *arrive, struct buf *body);

/* resolve_peers.c */
bool resolve_peers_answer(struct connection *conn, const struct client_request *get,
                          struct served_world *world);

/* stale_socket.c */
bool stale_socket_forbids_deregistering(void);

/* uncommitted_rank.c */
void uncommitted_rank_ended(struct pmix_service *service, struct served_world *world,
                            const struct served_rank *rank);

/* unknown_world.c */
bool unknown_world_hold(struct connection *conn, const struct client_request *get);
void unknown_world_clear(struct connection *conn);
