/* The I/O that the head and a node both need for the tree: links, a listener, and agents such as ssh. */
#pragma once

#include "lib/base/map.h"
#include "lib/link/link.h"
#include "tree/launch/agent.h"

/* Called from the event loop. Each gets the relay's address. */
struct relay_ops {
    void (*frame)(void *ctx, struct link *link, const struct frame *frame);
    void (*link_ended)(void *ctx, struct link *link, const char *why);
    void (*agent_ended)(void *ctx, const struct agent_end *end);
};

/* The first member of its owner, so that one pointer serves as the context of both. */
struct relay {
    struct launch_context context;
    const struct relay_ops *ops;
    const Boot *launch; /* the fields that are the same in every Boot, and this node's number */
    struct tls_context *tls;
    struct starter *starter;
    struct listener *listener;
    struct error listener_trouble;
    struct map links;
};

void relay_init(struct relay *relay, struct event_base *loop, struct reaper *reaper, enum method method,
                const Boot *launch, const struct relay_ops *ops);
void relay_clear(struct relay *relay);
/* Takes the channel. */
struct link *relay_adopt(struct relay *relay, struct channel channel);
/* Adds what is the same for all nodes. The result borrows from both. */
Boot relay_complete(const struct relay *relay, const Boot *boot);
/* `entry` is as for agent_new(). */
void relay_launch(struct relay *relay, const Boot *boot, const struct fork_entry *entry);

/* For a tree_ops. */
void relay_send(void *ctx, void *link, const struct frame *frame);
void relay_drop(void *ctx, void *link);
Listener *relay_listener(void *ctx);
bool relay_booted(void *ctx, uint32_t node);
void relay_cancel(void *ctx, uint32_t node);
