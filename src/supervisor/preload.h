/* The copies of the files that a job has brought to this host. */
#pragma once

#include "lib/base/map.h"
#include "lib/wire/msg.h"

struct folder;
struct host;
struct host_rank;

/* A job's preloaded files. */
struct host_preload {
    char *folder;
    int lock;            /* on `folder`, so that systemd-tmpfiles spares it */
    struct folder *temp; /* holds `notes` */
    char *notes;
    char *manifest;    /* see lib/os/copies.h; NULL until ranks may use the folder */
    struct map stamps; /* each file's FilePiece.stamp, by name */
    bool reported;
};

void host_store(struct host *host, const FilePiece *piece);
/* Returns the folder of copies, for ranks. From now on, what is written there outlives the job. */
const char *host_preload_open(struct host_preload *preload);
/* Removes the copies. */
void host_preload_free(struct host_preload *preload);
/* False if `directory` holds all the originals, as on a shared file system. It may block. */
bool host_preload_is_needed(const struct host_preload *preload, const char *directory);
/* Says in the rank's name, once for its job, where the files are that ranks have put among the copies. */
void host_preload_report(const struct host_rank *rank);
