/* Carries upcalls from libpmix's thread to the head, and the answers back. */
#pragma once

#include "supervisor/pmix/service.h"
#include "supervisor/pmix/values.h"

/* An upcall on its way to the loop, and then waiting for the head. */
struct call {
    /* Owns the call from here on. */
    void (*start)(struct pmix_service *service, struct call *call);
    /* Each, unless it is NULL, gets the head's answer; the call is freed afterwards. */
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

struct calls {
    uint32_t last_request;
    struct map requests;         /* by Request.id */
    VEC(struct call *) arrivals; /* oldest first */
};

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
