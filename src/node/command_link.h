/* On a host that has joined a job: the node's link to the command that has started it. To that command the
 * node plays the head. The output of the host's ranks goes straight there, and the ranks get that command's
 * environment, directory and arguments. */
#pragma once

#include <event2/event.h>

#include "tree/boot.h"

struct command_link;

struct command_link_ops {
    /* The command has said what it runs, so that the node may report to the head. */
    void (*ready)(void *ctx);
    void (*to_head)(void *ctx, const ProtobufCMessage *body);
    /* As if the head had sent it. */
    void (*to_supervisors)(void *ctx, const ProtobufCMessage *body);
    void (*gone)(void *ctx);
};

/* Takes the boot's `command`. */
struct command_link *command_link_new(struct event_base *loop, struct boot *boot,
                                      const struct command_link_ops *ops, void *ctx);
/* `why` tells the command why the node has lost the head or cannot go on; NULL if it was told to end. */
void command_link_free(struct command_link *link, const char *why, bool head_vanished);
/* Each returns whether it has dealt with the message, which then goes no further. */
bool command_link_from_head(struct command_link *link, const Msg *msg);
bool command_link_from_supervisor(struct command_link *link, struct blob *message);
