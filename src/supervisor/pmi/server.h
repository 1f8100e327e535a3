/* Serves PMI-1 and PMI-2 to one job's ranks on a node. No I/O and no clock. */
#pragma once

#include "lib/base/strv.h"
#include "lib/wire/msg.h"

struct pmi_server;

/* None may call back into the server. */
struct pmi_ops {
    /* To the head: Phase, Abort, Arrive, Request. */
    void (*send)(void *ctx, const ProtobufCMessage *body);
    /* To a rank's PMI socket. */
    void (*write)(void *ctx, uint32_t world, uint32_t rank, const char *data, size_t size);
    /* SIGKILL is for all of a rank's processes. SIGUSR1, which tells of a lost rank, is only for those that
     * have a handler for it: it would kill the others. */
    void (*signal)(void *ctx, uint32_t world, uint32_t rank, int signo);
    /* The path of this host's topology in hwloc's XML, or NULL. The function may be NULL too. */
    const char *(*topology_file)(void *ctx, uint32_t world, uint32_t rank);
};

struct pmi_server *pmi_server_new(uint32_t node, const struct pmi_ops *ops, void *ctx);
void pmi_server_free(struct pmi_server *server);

void pmi_server_add_world(struct pmi_server *server, const Start *start);
/* Puts into `env` the variables that lead a rank to its socket, descriptor `fd`, and Hydra's. */
void pmi_server_rank_env(const struct pmi_server *server, uint32_t world, uint32_t rank, int fd,
                         struct strv *env);
/* Opens the talk with a program that runs already, once the socket to JobSpec.singleton_port is connected. */
void pmi_server_greet_singleton(struct pmi_server *server, uint32_t world);
/* Bytes from a rank's socket, cut anywhere. */
void pmi_server_input(struct pmi_server *server, uint32_t world, uint32_t rank, const char *data,
                      size_t size);
/* Comes after the rank's last input, and for ranks that never started too. */
void pmi_server_rank_ended(struct pmi_server *server, uint32_t world, uint32_t rank);
/* Takes Release, Reply, Gone and Forget, and ignores those that are meant for PMIx. */
void pmi_server_receive(struct pmi_server *server, const Msg *msg);
/* Whether the rank waits in a barrier. */
bool pmi_server_is_waiting(const struct pmi_server *server, uint32_t world, uint32_t rank);
/* Adds the names of the files that MPICH may leave in /dev/shm for this world on this node. */
void pmi_server_shm_names(const struct pmi_server *server, uint32_t world, struct strv *names);
