/* What a job has on this host beside its ranks: its folders. */
#include "lib/os/orphans.h"
#include "supervisor/state.h"

struct host_job *host_job_get(struct host *host, uint32_t id)
{
    struct host_job *job = host->job;
    const char *temp = host->config->temp.path;

    if (job)
        return job;
    job = xmalloc(sizeof *job);
    *job = (struct host_job){
        .host = host,
        .id = id,
        .temp = xasprintf("%s/%u", temp, id),
        .shm = xasprintf("%s/%u.shm", host->config->shm.path, id),
    };
    host->job = job;
    return job;
}

static void remove_folders(struct host_job *job)
{
    if (!job->has_folders)
        return;
    folder_release(&job->host->config->temp, job->temp);
    folder_release(&job->host->config->shm, job->shm);
    job->has_folders = false;
}

void host_job_free(struct host_job *job)
{
    if (!job)
        return;
    job->host->job = NULL;
    remove_folders(job);
    free(job->temp);
    free(job->shm);
    host_preload_free(job->preload);
    free(job);
}

static bool make_shm_folder(struct host_job *job, struct error *err)
{
    job->has_folders = true;
    return folder_make(&job->host->config->shm, job->shm, err);
}

bool host_job_make_folders(struct host_job *job, struct error *err)
{
    return make_shm_folder(job, err) && folder_make(&job->host->config->temp, job->temp, err);
}

void host_job_remove_later(struct host_job *job, const char *path, bool recursive)
{
    struct error err;

    /* The notes lie in /dev/shm, where the next launch's sweep finds them whatever its TMPDIR. */
    if (path[0] == '/' && make_shm_folder(job, &err))
        folder_remove_later(&job->host->config->shm, job->shm, path, recursive);
}

void host_clean(struct host *host, const Clean *clean)
{
    leftovers_reset(host->leftovers);
    if (clean->restarting) {
        remove_folders(host_job_get(host, clean->job));
        host_send(host, &(Cleaned){WIRE(cleaned), .job = clean->job}.base);
        return;
    }
    host_job_free(host->job);
    host->ops.cleaned(host->ctx,
                      !host->worlds.count && !orphans_exist() && pmix_service_is_unused(host->pmix));
}
