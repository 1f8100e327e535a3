/* What a job has on this host beside its ranks: folders, preloaded files and leftover processes. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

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
        .preloaded = xasprintf("%s/%u.files/work", temp, id),
    };
    map_put(&host->jobs, id, job);
    return job;
}

static void remove_folders(struct host_job *job)
{
    if (!job->has_folders)
        return;
    folder_remove(job->temp);
    folder_remove(job->shm);
    job->has_folders = false;
}

void host_job_free(void *arg)
{
    struct host_job *job = arg;

    remove_folders(job);
    if (job->has_preloaded) {
        *strrchr(job->preloaded, '/') = '\0';
        folder_remove(job->preloaded);
    }
    free(job->temp);
    free(job->shm);
    free(job->preloaded);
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
        folder_remove_later(job->shm, path, recursive);
}

static bool is_plain_name(const char *name)
{
    char *framed = xasprintf("/%s/", name);
    bool plain = *name && *name != '/' && !strstr(framed, "/../");

    free(framed);
    return plain;
}

static bool write_piece(const char *path, const FilePiece *piece)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | (piece->offset ? 0 : O_TRUNC), 0600);
    size_t done = 0;

    if (fd < 0)
        return false;
    for (ssize_t size; done < piece->data.len; done += size)
        if ((size = pwrite(fd, piece->data.data + done, piece->data.len - done,
                           (off_t)(piece->offset + done))) <= 0)
            break;
    bool written = done == piece->data.len && fchmod(fd, (piece->mode & 0777) | 0600) == 0;
    return close(fd) == 0 && written;
}

static bool store(struct host_job *job, const FilePiece *piece, struct error *err)
{
    struct folder *temp = keeper_temp_folder(job->host->config.keeper);

    if (!is_plain_name(piece->name))
        return error_set(err, "cannot preload '%s': the name leads out of the job's folder", piece->name);
    char *path = xasprintf("%s/%s", job->preloaded, piece->name);
    char *parent = xstrndup(path, strrchr(path, '/') - path);
    job->has_preloaded = true;
    bool stored =
        (piece->offset || folder_make(temp, parent, err)) &&
        (write_piece(path, piece) ||
         error_set(err, "cannot preload '%s' into the temporary folder: %s", piece->name, strerror(errno)));
    free(parent);
    free(path);
    return stored;
}

void host_store(struct host *host, const FilePiece *piece)
{
    struct error err = {0};

    store(host_job_get(host, piece->job), piece, &err);
    host_send(host, &(Stored){WIRE(stored), .job = piece->job, .problem = err.text}.base);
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
