/* The user's private directory of control sockets and job records, which every login finds in the same place.
 *
 *     ID.sock            the head of launch ID
 *     ID-NODE.sock       one of its nodes
 *     NAME.pool          a link to a pool's socket
 *     TIME-JOB.running   a job that had not ended when last heard of
 *     TIME-JOB.json      a job that has ended
 *     NAME.claims        what launches have taken of an allocation (claims.h)
 *     .topology          this host's processors, for the next launch (node/topology_cache.h)
 *     .lock              locked while a pool takes its name
 */
#pragma once

#include <sys/un.h>

#include "lib/base/error.h"
#include "lib/base/strv.h"

enum {
    /* How long after a removal a launch puts back what is its own. Sooner would make `rm -r` fail. */
    STATE_DIR_RESTORE_DELAY_MS = 50
};

struct state_dir {
    int fd;
    char *path;
};

/* Makes it if need be. NULL if it cannot be used, or is not the user's own and private. */
struct state_dir *state_dir_make(struct error *err);
/* The same for commands that look for launches. If it has no socket and has just changed, a cleaner may have
 * been at work, so this waits a moment for the launches to put their sockets back. */
struct state_dir *state_dir_open(struct error *err);
/* For a launch that has removed its own socket: spares the next state_dir_open() that wait. */
void state_dir_settle(const struct state_dir *dir);
/* If a cleaner has removed the directory, makes it again under the same descriptor. False if that fails. */
bool state_dir_restore(const struct state_dir *dir);
void state_dir_free(struct state_dir *dir);
/* Adds the names that end with `suffix`, in ascending order. */
void state_dir_list(const struct state_dir *dir, const char *suffix, struct strv *names);
/* An address that is short enough however long the directory's path is. */
struct sockaddr_un state_dir_address(const struct state_dir *dir, const char *name);
/* A socket connected to `name`, or -1. Removes a socket whose process is long dead. */
int state_dir_connect(const struct state_dir *dir, const char *name);
/* The same for any of the launch's sockets, the head's first. `id` may be a job's. */
int state_dir_connect_launch(const struct state_dir *dir, const char *id);
/* Whether that would succeed. */
bool state_dir_answers(const struct state_dir *dir, const char *id);
/* Adds the id of each launch that has a socket here, once. */
void state_dir_launches(const struct state_dir *dir, struct strv *ids);
