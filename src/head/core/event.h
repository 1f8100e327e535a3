/* Everything that can happen to the head, as a value. What an event points to is borrowed for the step. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/msec.h"
#include "lib/wire/host_event.h"
#include "lib/wire/msg.h"
#include "tree/core/ops.h"

/* Each names the fields of struct head_event that it uses. */
enum head_event_kind {
    HEAD_TICK,             /* a deadline has come */
    HEAD_CLIENT_MESSAGE,   /* `client`, `message` */
    HEAD_CLIENT_GONE,      /* `client` */
    HEAD_RECORDED,         /* the oldest unwritten record of `job` is written, or cannot be */
    HEAD_CLAIMS_LOCKED,    /* `claims`: those of the allocation's other launches; see neighbours.h */
    HEAD_SPAWN_TRANSLATED, /* `job`, `spawn`; `spec`, or NULL with `detail` and `hint` */

    /* For the tree, so only service_step() takes these. */
    HEAD_FRAME,            /* `link`, `frame`, which is NULL if only part of one has come */
    HEAD_LINK_ENDED,       /* `link`; `detail` says why */
    HEAD_AGENT_ENDED,      /* `agent_end` */
    HEAD_SUSPEND_TIMEOUTS, /* no host is given up for silence during `duration`, which may be MSEC_NEVER */
    HEAD_CLOSE,            /* every node gets what was sent to it and then ends, whatever jobs there are */

    /* What the tree makes of those. */
    HEAD_NODE_MESSAGE, /* `node`, `message` */
    HEAD_HOST_EVENT,   /* `node`, `host_event`, `hint`, and `detail`, which does not name the host */
};

struct head_event {
    enum head_event_kind kind;
    uint64_t client; /* see head_client_at() */
    uint32_t node, job, spawn;
    const JobSpec *spec;
    const Claims *claims;
    struct blob *message; /* packed; bytes that are no message are ignored */
    void *link;
    const struct frame *frame;
    const struct agent_end *agent_end;
    msec_t duration;
    enum host_event host_event;
    const char *detail, *hint;
};

/* A client is known by the node that it is connected to, ID_NONE for the head's own socket, and by its number
 * there, from 1. It is gone once that node is lost, and a drained node stays for it. Client 0 is the head's
 * own process, which gets no answers. */
static inline uint64_t head_client_at(uint32_t node, uint32_t number)
{
    return (uint64_t)(uint32_t)(node + 1) << 32 | number;
}

static inline uint32_t head_node_of_client(uint64_t client)
{
    return (uint32_t)(client >> 32) - 1;
}
