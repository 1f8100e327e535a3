/* Starts one daemon whose standard streams are its first link: through ssh, or on this machine. An agent that
 * is less like ssh is run again in another way, until the daemon is reached. */
#pragma once

#include "tree/launch/child.h"
#include "tree/launch/remote.h"

struct agent;

/* What the daemon's streams have turned out to carry. Each is less than the one before. */
enum streams {
    STREAMS_BOTH,
    STREAMS_OUTPUT, /* so the daemon prints a secret, and connects back */
    STREAMS_NONE,   /* so it connects back with a secret from a file */
};

/* How an agent must be used. A zeroed one is how ssh is. */
struct agent_way {
    enum remote_form form;
    enum streams streams;
};

/* Runs a node after a fork, with its link on `fd`. Takes `boot`. */
struct fork_entry {
    int (*run)(void *ctx, Boot *boot, int fd);
    void *ctx;
};

/* With `entry`, the node is a fork of this process and keeps its standard input. */
struct agent *agent_new(const struct launch_context *context, const Boot *boot,
                        const struct fork_entry *entry);
/* For an agent that is known to pass no input. */
struct agent *agent_new_calling(const struct launch_context *context, const Boot *boot, struct agent_way way);
/* Kills ssh, or a node on this machine. */
void agent_free(struct agent *agent);
bool agent_has_booted(const struct agent *agent);
/* Once it has booted its daemon. */
struct agent_way agent_way(const struct agent *agent);
/* NULL between two tries. */
const struct child *agent_child(const struct agent *agent);
