#include "supervisor/job_dirs.h"

#include <fcntl.h>

#include "lib/os/files.h"
#include "lib/os/orphans.h"
#include "supervisor/crashes.h"
#include "supervisor/leftovers.h"
#include "supervisor/state.h"

struct supervised_job *supervisor_job_get(struct supervisor *supervisor, uint32_t id)
{
    struct supervised_job *job = supervisor->job;
    const char *temp = supervisor->config->temp.path;

    if (job)
        return job;
    job = xmalloc(sizeof *job);
    *job = (struct supervised_job){
        .supervisor = supervisor,
        .id = id,
        .temp = xasprintf("%s/%u", temp, id),
        .shm = xasprintf("%s/%u.shm", supervisor->config->shm.path, id),
    };
    supervisor->job = job;
    return job;
}

static void remove_dirs(struct supervised_job *job)
{
    crashes_reset(job->supervisor->crashes);
    if (!job->has_dirs)
        return;
    private_dir_release(&job->supervisor->config->temp, job->temp);
    private_dir_release(&job->supervisor->config->shm, job->shm);
    job->has_dirs = false;
    free(job->python_dir);
    job->python_dir = NULL;
}

void supervisor_job_free(struct supervised_job *job)
{
    if (!job)
        return;
    job->supervisor->job = NULL;
    remove_dirs(job);
    free(job->temp);
    free(job->shm);
    supervisor_preload_free(job->preload);
    free(job);
}

static bool make_shm_dir(struct supervised_job *job, struct error *err)
{
    job->has_dirs = true;
    return private_dir_make(&job->supervisor->config->shm, job->shm, err);
}

bool supervisor_job_make_dirs(struct supervised_job *job, struct error *err)
{
    return make_shm_dir(job, err) && private_dir_make(&job->supervisor->config->temp, job->temp, err);
}

/* In /dev/shm, since a write there cannot block, and containers usually share it. */
const char *supervisor_job_python_dir(struct supervised_job *job)
{
    struct error ignored;

    if (job->python_dir || !make_shm_dir(job, &ignored))
        return job->python_dir;
    char *file = xasprintf("%s" ENV_PYTHON_DIR "/sitecustomize.py", job->shm);

    if (file_make_parents(file) &&
        file_replace(AT_FDCWD, file, buffering_python_module, strlen(buffering_python_module)))
        job->python_dir = xasprintf("%s" ENV_PYTHON_DIR, job->shm);
    free(file);
    return job->python_dir;
}

void supervisor_job_remove_later(struct supervised_job *job, const char *path, bool recursive)
{
    struct error err;

    /* The notes lie in /dev/shm, where the next launch's sweep finds them whatever its TMPDIR. */
    if (path[0] == '/' && make_shm_dir(job, &err))
        private_dir_remove_later(&job->supervisor->config->shm, job->shm, path, recursive);
}

void supervisor_report_if_clean(struct supervisor *supervisor)
{
    const struct supervised_job *job = supervisor->job;

    if (!supervisor->closing && !supervisor->uses_pmix && !supervisor->worlds.count && job &&
        !job->has_dirs && !job->preload && !orphans_exist())
        supervisor->ops.nothing_to_clean(supervisor->ctx);
}

void supervisor_forget_job(struct supervisor *supervisor)
{
    leftovers_reset(supervisor->leftovers);
    supervisor_job_free(supervisor->job);
}

void supervisor_clean(struct supervisor *supervisor, const Clean *clean)
{
    if (clean->restarting) {
        leftovers_reset(supervisor->leftovers);
        remove_dirs(supervisor_job_get(supervisor, clean->job));
        supervisor_send(supervisor, &(Cleaned){WIRE(cleaned), .job = clean->job}.base);
        return;
    }
    supervisor_forget_job(supervisor);
    supervisor->ops.cleaned(supervisor->ctx, !supervisor->worlds.count && !orphans_exist() &&
                                                 pmix_service_is_unused(supervisor->pmix));
}
