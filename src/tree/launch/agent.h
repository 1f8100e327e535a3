/* Starts one daemon whose standard streams are its first link: through ssh, or on this machine. */
#pragma once

#include "tree/launch/child.h"
#include "tree/launch/launch_context.h"

struct agent;

/* Runs a node after a fork, with its link on `fd`. Takes `boot`. */
struct fork_entry {
    int (*run)(void *ctx, Boot *boot, int fd);
    void *ctx;
};

/* With `entry`, the node is a fork of this process and keeps its standard input. */
struct agent *agent_new(const struct launch_context *context, const Boot *boot,
                        const struct fork_entry *entry);
/* Kills ssh, or a node on this machine. */
void agent_free(struct agent *agent);
bool agent_has_booted(const struct agent *agent);
/* NULL between two tries. */
const struct child *agent_child(const struct agent *agent);
