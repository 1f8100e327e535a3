/* What a job has on this host beside its ranks: folders and leftover processes. */
#include "daemon/host_state.h"
#include "os/orphans.h"

enum {
    CLEAN_PATIENCE = 5000 /* for a killed process that is stuck in the kernel */
};

struct host_job *host_job_get(struct host *host, uint32_t id)
{
    struct host_job *job = map_get(&host->jobs, id);
    const char *temp = keeper_temp_folder(host->config.keeper)->path;

    if (job)
        return job;
    job = xmalloc(sizeof *job);
    *job = (struct host_job){
        .host = host,
        .id = id,
        .mark = id, /* until a Start tells that no other job is here */
        .temp = xasprintf("%s/%u", temp, id),
        .shm = xasprintf("%s/%u.shm", keeper_shm_folder(host->config.keeper)->path, id),
    };
    map_put(&host->jobs, id, job);
    return job;
}

static void remove_folders(struct host_job *job)
{
    if (!job->has_folders)
        return;
    folder_release(keeper_temp_folder(job->host->config.keeper), job->temp);
    folder_release(keeper_shm_folder(job->host->config.keeper), job->shm);
    job->has_folders = false;
}

void host_job_free(void *arg)
{
    struct host_job *job = arg;

    remove_folders(job);
    free(job->temp);
    free(job->shm);
    host_preload_free(job->preload);
    free(job);
}

static bool make_shm_folder(struct host_job *job, struct error *err)
{
    job->has_folders = true;
    return folder_make(keeper_shm_folder(job->host->config.keeper), job->shm, err);
}

bool host_job_make_folders(struct host_job *job, struct error *err)
{
    return make_shm_folder(job, err) &&
           folder_make(keeper_temp_folder(job->host->config.keeper), job->temp, err);
}

void host_job_remove_later(struct host_job *job, const char *path, bool recursive)
{
    struct error err;

    /* The notes lie in /dev/shm, where the next launch's sweep finds them whatever its TMPDIR. */
    if (path[0] == '/' && make_shm_folder(job, &err))
        folder_remove_later(keeper_shm_folder(job->host->config.keeper), job->shm, path, recursive);
}

/* Returns whether it is done. */
static bool go_on_cleaning(struct host_job *job)
{
    struct host *host = job->host;
    uint32_t id = job->id;

    if (orphans_kill(job->mark) && clock_now() < job->cleaning_until)
        return false;
    map_remove(&host->cleaning, id);
    if (job->restarting)
        remove_folders(job);
    else
        host_job_free(map_remove(&host->jobs, id));
    host_send(host, &(Cleaned){WIRE(cleaned), .job = id}.base);
    return true;
}

void host_clean(struct host *host, const Clean *clean)
{
    struct host_job *job = host_job_get(host, clean->job);

    job->restarting = clean->restarting;
    job->cleaning_until = clock_now() + CLEAN_PATIENCE;
    if (go_on_cleaning(job))
        return;
    map_put(&host->cleaning, job->id, job);
    alarm_set(host->leftover_alarm, 0);
}

bool host_review_cleaning(struct host *host)
{
    MAP_EACH (entry, &host->cleaning)
        go_on_cleaning(entry->value);
    return host->cleaning.count;
}
