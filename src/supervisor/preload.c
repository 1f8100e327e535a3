/* The copies of the files that a job has brought to this host. Ranks may write results among them, so they
 * lie beside the supervisor's temporary directory, and only the note that has them removed lies in it. */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/words.h"
#include "lib/os/copies.h"
#include "lib/os/files.h"
#include "supervisor/job_dirs.h"
#include "supervisor/state.h"

static bool is_plain_name(const char *name)
{
    char *framed = xasprintf("/%s/", name);
    bool plain = *name && *name != '/' && !strstr(framed, "/../");

    free(framed);
    return plain;
}

static bool write_piece(const char *path, const FilePiece *piece)
{
    int fd = open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC | (piece->offset ? 0 : O_CREAT | O_TRUNC), 0600);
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

static struct supervised_preload *preload_new(const struct supervised_job *job, struct error *err)
{
    struct private_dir *temp = &job->supervisor->config->temp;
    struct supervised_preload *preload = xmalloc(sizeof *preload);
    int parent = (int)(strrchr(temp->path, '/') - temp->path);

    *preload = (struct supervised_preload){.notes = xasprintf("%s.files", job->temp),
                                           .dir = xasprintf("%.*s/tutti-files.XXXXXX", parent, temp->path),
                                           .lock = -1,
                                           .temp = temp};
    if (private_dir_make(temp, preload->notes, err) &&
        (mkdtemp(preload->dir) ||
         error_set(err, "cannot make a directory in %.*s: %s", parent, temp->path, strerror(errno)))) {
        private_dir_remove_later(temp, preload->notes, preload->dir, true);
        preload->lock = open(preload->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        flock(preload->lock, LOCK_SH | LOCK_NB);
        return preload;
    }
    supervisor_preload_free(preload);
    return NULL;
}

static bool store(struct supervised_job *job, const FilePiece *piece, struct error *err)
{
    if (!is_plain_name(piece->name))
        return error_set(err, "cannot preload '%s': the name leads out of the job's directory", piece->name);
    if (!job->preload && !(job->preload = preload_new(job, err)))
        return false;
    struct supervised_preload *preload = job->preload;
    free(map_put_name(&preload->stamps, piece->name, xmemdup(&piece->stamp, sizeof piece->stamp)));

    char *path = xasprintf("%s/%s", preload->dir, piece->name);
    bool stored = access(preload->dir, F_OK) == 0 && (piece->offset || file_make_parents(path)) &&
                  (ends_with(path, "/") || write_piece(path, piece));
    if (!stored)
        error_set(err, "cannot preload '%s' into %s: %s", piece->name, preload->dir, strerror(errno));
    free(path);
    return stored;
}

void supervisor_store(struct supervisor *supervisor, const FilePiece *piece)
{
    struct supervised_job *job = supervisor_job_get(supervisor, piece->job);
    struct error *err = &job->preload_error;

    if (!*err->text)
        store(job, piece, err);
    if (piece->more)
        return;
    supervisor_send(supervisor, &(Stored){WIRE(stored), .job = piece->job, .problem = err->text}.base);
    *err = (struct error){0};
}

void supervisor_preload_free(struct supervised_preload *preload)
{
    if (!preload)
        return;
    private_dir_release(preload->temp, preload->notes);
    if (preload->lock >= 0)
        close(preload->lock);
    free(preload->manifest);
    map_clear(&preload->stamps, free);
    free(preload->notes);
    free(preload->dir);
    free(preload);
}

const char *supervisor_preload_open(struct supervised_preload *preload)
{
    if (!preload->manifest) {
        preload->manifest = copies_describe(preload->dir);
        private_dir_prune_later(preload->temp, preload->notes, preload->dir, preload->manifest);
    }
    return preload->dir;
}

static bool has_original(int directory, const char *name, uint64_t stamp)
{
    struct stat about;

    if (fstatat(directory, name, &about, 0) != 0)
        return !stamp && !ends_with(name, "/");
    return !stamp || file_stamp(&about) == stamp;
}

bool supervisor_preload_is_needed(const struct supervised_preload *preload, const char *directory)
{
    int fd = access(directory, X_OK) == 0 ? open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    bool needed = false;

    if (fd < 0)
        return true;
    MAP_EACH (file, &preload->stamps)
        needed = needed || !has_original(fd, file->name, *(const uint64_t *)file->value);
    close(fd);
    return needed;
}

void supervisor_preload_report(const struct supervised_rank *rank)
{
    const struct supervisor *supervisor = rank->world->supervisor;
    struct supervised_preload *preload = rank->world->job->preload;
    char *first = NULL;
    size_t count = preload && preload->manifest && !preload->reported
                       ? copies_count_results(preload->dir, preload->manifest, &first)
                       : 0;
    struct buf message = {0};

    if (!count)
        return;
    char *text = xasprintf("what ranks wrote among the preloaded files (%s%s) is kept on %s, in %s", first,
                           count > 1 ? ", ..." : "", supervisor->identity.name, preload->dir);
    words_message(&message, text);
    local_job_log(supervisor->local, rank->world->id, rank->id, 2, buf_text(&message), clock_now());
    preload->reported = true;
    buf_clear(&message);
    free(text);
    free(first);
}
