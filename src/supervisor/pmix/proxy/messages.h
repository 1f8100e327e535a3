/* Reads the few kinds of frame that the proxy looks into, and writes changed copies. No I/O and no state;
 * single values are unpacked by values.h. Only for the versions that versions.h allows. */
#pragma once

#include "supervisor/pmix/proxy/frames.h"
#include "supervisor/pmix/values.h"

/* The first value of a client's frame. */
enum command {
    COMMAND_JOB_DATA = 0,
    COMMAND_COMMIT = 2,
    COMMAND_FENCE = 3,
    COMMAND_GET = 4,
    COMMAND_FINALIZE = 5,
    COMMAND_CONNECT = 10,
    COMMAND_DISCONNECT = 11,
    COMMAND_WATCH_EVENTS = 13,
    COMMAND_JOB_CONTROL = 18,
    COMMAND_CONSTRUCT = 24,
    COMMAND_DESTRUCT = 28,
    COMMAND_RESOLVE_PEERS = 37,
    COMMAND_RESOLVE_NODES = 38,
};

struct client_request {
    struct proxy_frame frame;
    uint32_t version; /* of the client's libpmix */
    enum command command;
    char *name;       /* a world that is asked about, or a group; else NULL */
    pmix_rank_t rank; /* of a get */
    char *key;        /* of a get; may be NULL */
    char *host;       /* whose peers are to be resolved */
    bool has_procs;
    struct procs procs; /* a collective's members, or a job control's targets */
    size_t listed;      /* how many it names, with repeats */
    struct infos info;
    VEC(pmix_status_t) codes;                 /* of the events to watch for; none means all */
    size_t procs_start, info_start, info_end; /* in the body */
};

/* False if it is malformed or of no interest. Either way the caller clears it. It borrows the frame's body.
 */
bool client_request_parse(struct proxy_frame frame, uint32_t client_version, struct client_request *request);
void client_request_clear(struct client_request *request);
/* Adds the body of a collective's request, with these members in place of its own. */
void client_request_with_members(const struct client_request *request, const struct procs *members,
                                 struct buf *body);
/* Adds the body of a get, with one more qualifier. */
void client_request_with_info(const struct client_request *request, const pmix_info_t *extra,
                              struct buf *body);
/* Spoils a key in a request's body, so that libpmix ignores it. */
void client_request_hide_key(struct buf *body, const char *key);

/* PMIX_ERROR if it is malformed. */
pmix_status_t reply_status(struct proxy_frame frame, uint32_t client_version);
/* Whether the reply to a get has job data before the values. */
bool reply_has_job_data(struct proxy_frame frame, uint32_t client_version);
/* Whether what follows the status in the reply to a get is packed in a way that the client cannot read. */
bool reply_changes_packing(struct proxy_frame frame, uint32_t client_version);

struct server_event {
    pmix_status_t code;
    pmix_proc_t source;
    bool by_code_only; /* not for a default handler */
    bool is_replay;    /* from libpmix's cache, which leaves out the range */
    pmix_data_range_t range;
    uint64_t hash; /* of all but the range */
};

bool server_event_parse(struct proxy_frame frame, uint32_t client_version, struct server_event *event);
