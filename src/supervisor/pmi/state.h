/* What the parts of the PMI server share. */
#pragma once

#include "lib/base/idset.h"
#include "supervisor/pmi/codec.h"
#include "supervisor/pmi/server.h"
#include "supervisor/pmi/space.h"

struct pmi_server {
    uint32_t node;
    struct pmi_ops ops;
    void *ctx;
    struct map worlds;   /* by id */
    struct map requests; /* by id: the struct pmi_client that awaits the Reply */
    uint32_t last_request;
};

struct pmi_world {
    struct pmi_server *server;
    World *world;
    uint32_t singleton_pid;
    bool is_singleton;
    struct map clients; /* by rank */
    size_t live;        /* clients that have not ended */
    uint32_t last_ended;
    size_t entered;  /* clients in WAIT_LOCAL_RANKS */
    size_t watching; /* clients in WAIT_ATTRIBUTE */
    bool arrived;    /* an Arrive awaits its Release */
    struct pmi_space space;
    struct pmi_space attributes; /* PMI-2's node attributes */
    char *mapping;               /* NULL until it is asked for */
    char *memory_kinds;          /* that the user has requested; may be "" */
    struct idset lost;
};

enum pmi_wait {
    WAIT_NONE,
    WAIT_LOCAL_RANKS, /* in a barrier that the head has not heard of */
    WAIT_RELEASE,
    WAIT_ATTRIBUTE,
    WAIT_REPLY,
};

/* How to word the answer to a request. */
struct pmi_envelope {
    enum pmi_form form;
    char *command;
    char *thread; /* PMI-2's thrid, or NULL */
};

struct pmi_client {
    struct pmi_world *world;
    uint32_t rank, local_rank;
    struct pmi_reader reader;
    unsigned inits;
    bool active, is_mpich5;
    bool silenced; /* it aborted or ended: nothing more is read */
    bool ended;
    Spawn *spawn; /* the blocks so far */
    size_t spawn_size;

    enum pmi_wait wait;
    struct pmi_envelope awaited;
    char *attribute;  /* with WAIT_ATTRIBUTE */
    uint64_t request; /* with WAIT_REPLY */
};
