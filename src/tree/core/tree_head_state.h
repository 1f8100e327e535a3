/* The root's state, shared by its parts: root.c takes the calls, post.c keeps the streams, muster.c
 * starts the nodes, rehome.c moves them to their parents, vigil.c judges their silence, and fence.c grants
 * their leases. */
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

struct member {
    uint32_t node;
    enum member_state state;
    HostSpec *host;

    /* An ancestor always has a lower number, so that no move can make a cycle. */
    uint32_t planned_parent, starter, failed_starter, parent; /* or NODE_HEAD */
    VEC(uint32_t) planned_children;
    uint32_t child_count;
    uint32_t attempt;
    msec_t added, began, slow_at, fail_at, start_time;
    Door *door;

    uint64_t epoch;
    struct replay down;
    struct intake up;

    msec_t missing_since, lose_at; /* while it is in `missing` */
    char *trouble;                 /* why it is missing, unless it only fell silent */
    char *agent_words;             /* how its agent ended */

    msec_t granted; /* when its lease was last renewed, if it is `leased` */
    bool leased, fenced;

    bool here;
    bool barren; /* it failed to start a node that the head could */
    bool door_asked;
    bool proven; /* it can dial */
    bool spoke;  /* a message of its own has come */
    bool orphan, mentioned;
    bool dismissed, leaving; /* `leaving`: it has been told to end */
};

struct root {
    struct root_config config;
    const struct root_ops *ops;
    void *ctx;
    struct pace pace;
    struct fan *fan;
    VEC(struct member *) members;
    bool closing;

    uint64_t down_seq;
    struct idset resuming, owed_acks;
    msec_t ack_at;

    struct idset queued;   /* wait for a place in the head's window */
    struct idset window;   /* the head's own starts, until they are slow */
    struct idset starting; /* every start in progress */
    struct idset strays;   /* up, but not yet sent to their planned parent */
    size_t unstarted;
    msec_t muster_at, rehome_at;

    struct idset missing, dismissed;
    msec_t vigil_at, excused_until;

    struct idset fencing; /* lost or dismissed, with a lease that has yet to run out */
    msec_t fence_at;
};

static inline struct member *member_of(const struct root *root, uint32_t node)
{
    return node < root->members.count ? root->members.items[node] : NULL;
}

/* root.c */
void root_story(struct root *root, const char *format, ...) PRINTF_LIKE(2);
/* The name of a member's host, or of the head's. */
const char *root_name(const struct root *root, uint32_t node);

/* post.c */
void post_send(struct root *root, const struct idset *nodes, struct blob *message, uint8_t flags);
void post_order(struct root *root, uint32_t node, const TreeMsg *order);
void post_attached(struct root *root, struct member *member, uint64_t ack);
/* True if the frame completes a message. */
bool post_receive(struct root *root, struct member *member, const struct frame *frame, struct whole *message);
void post_forget(struct root *root, struct member *member);
msec_t post_deadline(const struct root *root);
void post_tick(struct root *root);

/* muster.c */
/* Lays out the members from `first` on as a tree under the head, and begins to start them. */
void muster_plan(struct root *root, uint32_t first);
void muster_attached(struct root *root, struct member *member);
void muster_failed(struct root *root, struct member *member, const char *detail, const char *hint);
/* The member is gone, from whatever state: ends its agent and finds others to do its part. */
void muster_release(struct root *root, struct member *member, enum member_state was);
void muster_tick(struct root *root);

/* rehome.c */
void rehome_note(struct root *root, struct member *member);
void rehome_take_door(struct root *root, struct member *member, const Door *door);
void rehome_tick(struct root *root);

/* vigil.c */
void vigil_attached(struct root *root, struct member *member, uint32_t parent);
void vigil_sighted(struct root *root, const Sighting *sighting);
/* Takes the member out of the tree for good. No news is given if `detail` is NULL. */
void vigil_retire(struct root *root, struct member *member, const char *detail, const char *hint);
void vigil_tick(struct root *root);

/* fence.c */
/* Answers a FRAME_LEASE. */
void fence_grant(struct root *root, struct member *member, const struct frame *request);
/* The member gets no more leases. HOST_FENCED is told once its last has run out, or now if it is `dead`. */
void fence_begin(struct root *root, struct member *member, bool dead);
void fence_tick(struct root *root);
