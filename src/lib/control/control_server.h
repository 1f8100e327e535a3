/* A control socket, and the user's commands that have connected to it. Nobody else gets in.
 * It also guards the launch's entries in the state folder: the socket, a pool's name, and the records of
 * running jobs. It locks the folder against systemd-tmpfiles, and puts back what other cleaners remove. */
#pragma once

#include <event2/event.h>

#include "lib/base/blob.h"
#include "lib/base/idset.h"
#include "lib/control/state_dir.h"
#include "lib/wire/msg.h"

struct lobby;

/* Called from the event loop. Clients are numbered from 1. */
struct lobby_ops {
    void (*message)(void *ctx, uint32_t client, struct blob *message);
    void (*gone)(void *ctx, uint32_t client);
};

struct lobby *lobby_new(struct event_base *loop, const struct lobby_ops *ops, void *ctx);
/* Takes a socket that is connected already, and returns the client's number. */
uint32_t lobby_adopt(struct lobby *lobby, int fd, bool shares_arena);
/* `node` is ID_NONE for the head's. Borrows `dir` for the lobby's life. */
bool lobby_listen(struct lobby *lobby, const struct state_dir *dir, const char *id, uint32_t node,
                  struct error *err);
void lobby_close(struct lobby *lobby);
/* Lets clients find the lobby by a pool's name. False if a live pool has that name. */
bool lobby_take_name(struct lobby *lobby, const char *pool_name);
/* Keeps a job's record (lib/control/records.h). */
void lobby_record(struct lobby *lobby, const JobStatus *status);
/* Records that the jobs which have not ended have lost their launcher. */
void lobby_record_loss(struct lobby *lobby, const char *why);
/* Passes over a client that has gone. */
void lobby_send(struct lobby *lobby, uint32_t client, struct blob *message);
void lobby_send_all(struct lobby *lobby, struct blob *message);
