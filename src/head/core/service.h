/* The whole head without I/O: joins the state machine of the tree (tree/core/tree_head.h) to that of the jobs
 * (head.h). The head's process and the simulator both drive it, by service_step() alone. */
#pragma once

#include "head/core/head.h"
#include "tree/core/tree_head.h"

struct service;

/* Everything is borrowed, and none may call back into the service. */
struct service_ops {
    /* To a client of the head's own socket. */
    void (*to_client)(void *ctx, uint32_t client, struct blob *message);
    /* Nodes are about to be started on these hosts. Sets `here` for those that are the head's own. */
    void (*locate_hosts)(void *ctx, HostSpec *const *hosts, size_t count, bool *here);
    /* The jobs are about to hear of this. Returns the host's last words, or NULL; the caller frees them. */
    char *(*host_event)(void *ctx, uint32_t node, enum host_event host_event, const char *detail);
    /* These two are as in struct head_ops. */
    void (*translate_spawn)(void *ctx, const struct spawn_order *order);
    void (*record)(void *ctx, uint32_t job, const JobStatus *status);
    /* A line for -v. */
    void (*debug_log)(void *ctx, const char *line);
    /* The nodes that can be reached have cleaned up, and no agent is left. */
    void (*closed)(void *ctx);
};

/* Lets a test watch what passes between the two state machines. */
struct service_observer {
    void (*sent)(void *ctx, const struct idset *nodes, struct blob *message);
    void (*received)(void *ctx, uint32_t node, struct blob *message);
    void (*dismissed)(void *ctx, uint32_t node);
    void (*closing)(void *ctx);
};

/* What it points to is borrowed for the service's life. */
struct service_config {
    struct head_config head;
    enum tree_head_starts starts;
    const struct tree_ops *links; /* all but `message` and `closed`; they get `links_ctx` */
    void *links_ctx;
    const struct service_ops *ops;
    const struct service_observer *observer; /* may be NULL */
    void *ctx;
};

/* Starts nodes on the pool's hosts before it returns. */
struct service *service_new(const struct service_config *config, msec_t now);
void service_free(struct service *service);

void service_step(struct service *service, const struct head_event *event, msec_t now);
/* When the next HEAD_TICK is due. Any step may change it. */
msec_t service_deadline(const struct service *service);
/* The bytes that are kept for replay to a node. */
size_t service_backlog(const struct service *service, uint32_t node);
