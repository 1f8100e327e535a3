/* The copies of the files that a job has brought to this host. */
#pragma once

#include "lib/base/map.h"
#include "lib/wire/msg.h"

struct private_dir;
struct supervisor;
struct supervised_rank;

/* A job's preloaded files. */
struct supervised_preload {
    char *dir;
    int lock;                 /* on `dir`, so that systemd-tmpfiles spares it */
    struct private_dir *temp; /* holds `notes` */
    char *notes;
    char *manifest;    /* see lib/os/copies.h; NULL until ranks may use the directory */
    struct map stamps; /* each file's FilePiece.stamp, by name */
    bool reported;
};

void supervisor_store(struct supervisor *supervisor, const FilePiece *piece);
/* Returns the directory of copies, for ranks. From now on, what is written there outlives the job. */
const char *supervisor_preload_open(struct supervised_preload *preload);
/* Removes the copies. */
void supervisor_preload_free(struct supervised_preload *preload);
/* False if `directory` holds all the originals, as on a shared file system. It may block. */
bool supervisor_preload_is_needed(const struct supervised_preload *preload, const char *directory);
/* Says in the rank's name, once for its job, where the files are that ranks have put among the copies. */
void supervisor_preload_report(const struct supervised_rank *rank);
