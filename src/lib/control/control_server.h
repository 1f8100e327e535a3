/* A control socket, and the user's commands that have connected to it. Nobody else gets in.
 * It also guards the launch's entries in the state directory: the socket, a pool's name, and the records of
 * running jobs. It locks the directory against systemd-tmpfiles, and puts back what other cleaners remove. */
#pragma once

#include <event2/event.h>

#include "lib/base/blob.h"
#include "lib/base/idset.h"
#include "lib/control/state_dir.h"
#include "lib/link/link.h"
#include "lib/os/worker.h"
#include "lib/wire/msg.h"

struct control_server;

/* Called from the event loop. Clients are numbered from 1. */
struct control_server_ops {
    void (*message)(void *ctx, uint32_t client, struct blob *message);
    void (*gone)(void *ctx, uint32_t client);
};

struct control_server *control_server_new(struct event_base *loop, const struct control_server_ops *ops,
                                          void *ctx);
/* Takes a socket that is connected already, and returns the client's number. */
uint32_t control_server_adopt(struct control_server *server, int fd, bool shares_arena);
/* The same for a channel of any kind, whose peer has proved who it is. */
uint32_t control_server_adopt_channel(struct control_server *server, struct channel channel);
/* `node` is ID_NONE for the head's. Borrows `dir` for the server's life. */
bool control_server_listen(struct control_server *server, const struct state_dir *dir, const char *id,
                           uint32_t node, struct error *err);
void control_server_close(struct control_server *server);
/* Lets clients find the socket by a pool's name. False if a live pool has that name. */
bool control_server_take_name(struct control_server *server, const char *pool_name);
/* From now on what cleaners remove is put back on this thread. NULL, as at first, means on the loop,
 * for a process that forks and so can have no threads. The worker must be freed before the server. */
void control_server_use_worker(struct control_server *server, struct worker *worker);
/* Keeps a job's record (lib/control/records.h). It blocks; where there is a worker, call it only there. */
void control_server_record(struct control_server *server, const JobStatus *status);
/* Records that the jobs which have not ended have lost their launcher. Only without a worker. */
void control_server_record_loss(struct control_server *server, const char *why);
/* Passes over a client that has gone. */
void control_server_send(struct control_server *server, uint32_t id, struct blob *message);
void control_server_send_all(struct control_server *server, struct blob *message);
