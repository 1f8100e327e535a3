#include "detach/resume.h"

#include "lib/control/job_log.h"
#include "lib/control/records.h"
#include "lib/os/loop.h"

json_t *resume_describe(const Resume *resume)
{
    json_t *sizes = json_array();

    for (size_t i = 0; i < resume->n_app_sizes; i++)
        json_array_append_new(sizes, json_integer(resume->app_sizes[i]));
    return json_pack("{si si so si}", "restarts", resume->restarts, "free_restarts", resume->free_restarts,
                     "sizes", sizes, "max_per_host", resume->max_per_host);
}

Resume *resume_load(const DetachedJob *job)
{
    json_t *try = job_log_load(job->log_dir, JOB_LOG_TRY), *size;
    size_t i;

    if (!try)
        return NULL;
    json_t *description = job_log_load(job->log_dir, JOB_LOG_DESCRIPTION);
    Resume *resume =
        wire_copy(&(Resume){WIRE(resume), .restarts = json_integer_value(json_object_get(try, "restarts")),
                            .free_restarts = json_integer_value(json_object_get(try, "free_restarts")),
                            .max_per_host = json_integer_value(json_object_get(try, "max_per_host")),
                            .elapsed_ms = msec_max(clock_wall() - job->submitted_ms, 0),
                            .lost_head = (char *)record_text(description, "launcher")});
    json_array_foreach (json_object_get(try, "sizes"), i, size)
        WIRE_APPEND(resume, app_sizes, json_integer_value(size));
    json_decref(description);
    json_decref(try);
    return resume;
}
