/* The state of the head's end of the tree, shared by its parts: tree_head.c takes the calls, head_streams.c
 * keeps the streams, startup.c starts the nodes, reparent.c moves them to their parents, failure_detector.c
 * decides when they are lost, and fencing.c grants their leases. */
#pragma once

#include "tree/core/children.h"
#include "tree/core/stream.h"
#include "tree/core/tree_head.h"

enum member_state {
    MEMBER_WAITING,
    MEMBER_STARTING,
    MEMBER_UP,
    MEMBER_GONE,
};

/* What the head knows of one node. */
struct tree_member {
    uint32_t node;
    enum member_state state;
    HostSpec *host;

    /* An ancestor always has a lower number, so that no move can make a cycle. */
    uint32_t planned_parent, starter, failed_starter, parent; /* or NODE_HEAD */
    VEC(uint32_t) planned_children;
    uint32_t child_count;
    uint32_t attempt; /* counts the tries to start it */
    msec_t added, began, slow_at, fail_at, start_time;
    Listener *listener;

    uint64_t epoch;
    struct replay down;
    uint64_t taken; /* the last frame that it had taken when it attached */
    struct intake up;

    msec_t missing_since, lose_at; /* while it is in `missing` */
    char *trouble;                 /* why it is missing, unless it only fell silent */
    char *agent_error;             /* how its agent ended */

    msec_t granted; /* when its lease was last renewed, if it is `leased` */
    bool leased, fenced;

    bool here;          /* on the head's machine */
    bool cannot_launch; /* it failed to start a node that the head could */
    bool listener_asked;
    bool tcp_ok;             /* it can dial */
    bool spoke;              /* it has sent a message, so losing it is no failed start */
    bool orphan;             /* a relay above it is gone, and it has not attached elsewhere yet */
    bool warned;             /* HOST_SILENT has been reported */
    bool dismissed, leaving; /* no longer wanted; told to end, now that it relays for nobody */
};

struct tree_head {
    struct tree_head_config config;
    const struct tree_head_ops *ops;
    void *ctx;
    struct tree_timeouts timeouts;
    struct children *children;
    VEC(struct tree_member *) members;
    bool closing;

    uint64_t down_seq;
    struct idset resuming, owed_acks;
    msec_t ack_at;

    struct idset queued;      /* wait for a place in the head's window */
    struct idset window;      /* the head's own starts, until they are slow */
    struct idset starting;    /* every start in progress */
    struct idset misparented; /* up, but not yet sent to their planned parent */
    size_t unstarted;
    msec_t startup_at, reparent_at;

    struct idset missing, dismissed;
    msec_t failure_detector_at, suspended_until;

    struct idset fencing; /* lost or dismissed, with a lease that has yet to run out */
    msec_t fence_at;
};

static inline struct tree_member *member_of(const struct tree_head *tree, uint32_t node)
{
    return node < tree->members.count ? tree->members.items[node] : NULL;
}

/* tree_head.c */
void tree_head_debug_log(struct tree_head *tree, const char *format, ...) PRINTF_LIKE(2);
/* The name of a member's host, or of the head's. */
const char *tree_head_name(const struct tree_head *tree, uint32_t node);

/* head_streams.c */
void head_streams_send(struct tree_head *tree, const struct idset *nodes, struct blob *message,
                       uint8_t flags);
void head_streams_order(struct tree_head *tree, uint32_t node, const TreeMsg *order);
void head_streams_attached(struct tree_head *tree, struct tree_member *member, uint64_t ack);
/* True if the frame completes a message. */
bool head_streams_receive(struct tree_head *tree, struct tree_member *member, const struct frame *frame,
                          struct whole *message);
void head_streams_forget(struct tree_head *tree, struct tree_member *member);
msec_t head_streams_deadline(const struct tree_head *tree);
void head_streams_tick(struct tree_head *tree);

/* startup.c */
/* Lays out the members from `first` on as a tree under the head, and begins to start them. */
void startup_plan(struct tree_head *tree, uint32_t first);
void startup_attached(struct tree_head *tree, struct tree_member *member);
void startup_failed(struct tree_head *tree, struct tree_member *member, const char *detail, const char *hint);
/* The member is gone: ends its agent, and has others start the nodes that it should have started. */
void startup_release(struct tree_head *tree, struct tree_member *member, enum member_state was);
void startup_tick(struct tree_head *tree);

/* reparent.c */
void reparent_note(struct tree_head *tree, struct tree_member *member);
void reparent_take_listener(struct tree_head *tree, struct tree_member *member, const Listener *listener);
void reparent_tick(struct tree_head *tree);

/* failure_detector.c */
void failure_detector_attached(struct tree_head *tree, struct tree_member *member, uint32_t parent);
void failure_detector_take_report(struct tree_head *tree, const LinkReport *link_report);
/* Takes the member out of the tree for good. No host event is reported if `detail` is NULL. */
void failure_detector_retire(struct tree_head *tree, struct tree_member *member, const char *detail,
                             const char *hint);
void failure_detector_tick(struct tree_head *tree);

/* fencing.c */
/* Answers a FRAME_LEASE. */
void fence_grant(struct tree_head *tree, struct tree_member *member, const struct frame *request);
/* The member gets no more leases. HOST_FENCED is reported once its last has run out, or now if it is
 * `dead`. */
void fence_begin(struct tree_head *tree, struct tree_member *member, bool dead);
void fence_tick(struct tree_head *tree);
