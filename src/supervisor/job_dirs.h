/* What a job has on this host beside its ranks, which is its directories, and the cleaning up after it. */
#pragma once

#include "lib/base/error.h"
#include "lib/wire/msg.h"

struct supervisor;

/* Lives from its first message until Clean. */
struct supervised_job {
    struct supervisor *supervisor;
    uint32_t id;
    char *temp, *shm;                   /* its directories, made on demand */
    char *python_dir;                   /* NULL until it is made */
    struct supervised_preload *preload; /* NULL if it has none */
    struct error preload_error;         /* in the run of pieces that is arriving */
    bool has_dirs;
};

struct supervised_job *supervisor_job_get(struct supervisor *supervisor, uint32_t id);
void supervisor_job_free(struct supervised_job *job);
bool supervisor_job_make_dirs(struct supervised_job *job, struct error *err);
/* The directory that holds buffering_python_module. NULL if it cannot be written. */
const char *supervisor_job_python_dir(struct supervised_job *job);
void supervisor_job_remove_later(struct supervised_job *job, const char *path, bool recursive);
/* Follows the end of each world. */
void supervisor_report_if_clean(struct supervisor *supervisor);
void supervisor_clean(struct supervisor *supervisor, const Clean *clean);
