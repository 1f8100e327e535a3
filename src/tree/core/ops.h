/* What the head's end of the tree (tree_head.h) and a node's (tree_node.h) need.
 * A link is whatever pointer the caller likes: it carries frames both ways, in order, until it ends. */
#pragma once

#include "lib/link/frame.h"
#include "tree.pb-c.h"

/* Everything is borrowed. None but `message` may call back in. */
struct tree_ops {
    void (*send)(void *ctx, void *link, const struct frame *frame);
    /* Ends a link after what was sent on it. Nothing more is told of it, not even its end. */
    void (*drop)(void *ctx, void *link);
    /* This end's listener, which is opened on first use. It stays valid. */
    Listener *(*listener)(void *ctx);
    /* Runs an agent that starts a node, which is then given `boot`. Its link shows by its first frame. */
    void (*start)(void *ctx, const Boot *boot);
    /* Whether that agent has handed over the Boot. */
    bool (*booted)(void *ctx, uint32_t node);
    /* Ends that agent. Its end is not told. */
    void (*cancel)(void *ctx, uint32_t node);
    /* A whole message from `node`. It comes last in a call, and may call back in. `owner` is for
     * blob_part(), which keeps the bytes without a copy where it can. */
    void (*message)(void *ctx, uint32_t node, const uint8_t *data, size_t size, struct blob *owner);
    /* Closing is done, and every agent has ended or been cancelled. */
    void (*closed)(void *ctx);
};

/* How an agent ended. */
struct agent_end {
    uint32_t node;
    bool died; /* the node is known to be dead; otherwise only the way to it may be gone */
    const char *detail, *hint;
    bool presumed; /* with `died`: a batch system has given the node up, but did not see it end */
};

/* Each time that a node attaches it has a higher epoch. The upper half counts the attempts to start it. */
static inline uint64_t epoch_first(uint32_t attempt)
{
    return (uint64_t)attempt << 32;
}

static inline uint32_t epoch_attempt(uint64_t epoch)
{
    return (uint32_t)(epoch >> 32);
}
