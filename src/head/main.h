/* The head's process: joins the head's core to the tree, the control socket and the records. */
#pragma once

#include <sys/types.h>

#include "lib/wire/msg.h"

enum {
    HEAD_PORT_TAKEN = 3
};

struct head_process_config {
    const PoolSpec *spec;
    const char *id;          /* of the launch; NULL: a new one */
    const uint8_t *join_key; /* with `spec->join`: of the hosts that may join */
    bool verbose;
    /* It may outlive the command that starts it, and so takes signals itself. Otherwise it dies with that
     * command, and signals are the command's to act on. */
    bool detaches;
};

/* Forks a head, so call it before the process has threads. `*fd` is a socket on which the caller is the
 * head's first client, and its owner: lines about the pool itself come there as a Notice for job 0, and the
 * owner ends with a Leave. A head that cannot start sends an Answer that says why, and ends; its status is
 * HEAD_PORT_TAKEN if something else listens on the join port. */
pid_t head_fork(const struct head_process_config *config, int *fd);
