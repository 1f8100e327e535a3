/* The copies of the files that a job has brought to this host. */
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <unistd.h>

#include "base/words.h"
#include "daemon/host_state.h"
#include "os/files.h"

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
    if (!job->preload) {
        job->preload = xcalloc(1, sizeof *job->preload);
        job->preload->folder = xasprintf("%s.files/work", job->temp);
    }
    free(map_put_name(&job->preload->stamps, piece->name, xmemdup(&piece->stamp, sizeof piece->stamp)));

    char *path = xasprintf("%s/%s", job->preload->folder, piece->name);
    char *parent = xstrndup(path, strrchr(path, '/') - path);
    bool stored =
        (piece->offset || folder_make(temp, parent, err)) &&
        (ends_with(path, "/") || write_piece(path, piece) ||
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

void host_preload_free(struct host_preload *preload)
{
    if (!preload)
        return;
    *strrchr(preload->folder, '/') = '\0';
    folder_remove(preload->folder);
    map_clear(&preload->stamps, free);
    free(preload->folder);
    free(preload);
}

static bool has_original(int directory, const char *name, uint64_t stamp)
{
    struct stat about;

    if (fstatat(directory, name, &about, 0) != 0)
        return !stamp && !ends_with(name, "/");
    return !stamp || file_stamp(&about) == stamp;
}

bool host_preload_is_needed(const struct host_preload *preload, const char *directory)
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

/* Returns how many there are, and names the first, which the caller frees. */
static size_t find_new_files(const struct host_preload *preload, char **first)
{
    FTS *tree = fts_open((char *[]){preload->folder, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    size_t count = 0;

    if (!tree)
        return 0;
    for (const FTSENT *entry; (entry = fts_read(tree));) {
        const char *name = entry->fts_path + strlen(preload->folder) + 1;

        if (entry->fts_info == FTS_F && !map_get_name(&preload->stamps, name) &&
            !strstr(name, "__pycache__/") && count++ == 0)
            *first = xstrdup(name);
    }
    fts_close(tree);
    return count;
}

void host_preload_warn(const struct host_rank *rank)
{
    const struct host *host = rank->world->host;
    struct host_preload *preload = rank->world->job->preload;
    char *first = NULL;
    size_t count = preload && !preload->warned ? find_new_files(preload, &first) : 0;
    struct buf message = {0};

    if (!count)
        return;
    char *text = xasprintf("%s: %zu new file%s among the preloaded ones (%s%s) will be removed with them\n"
                           "to keep results, write them to a full path, or give --wdir",
                           host->identity.name, count, plural(count), first, count > 1 ? ", ..." : "");
    words_message(&message, text);
    node_log(host->node, rank->world->id, rank->id, 2, buf_text(&message), clock_now());
    preload->warned = true;
    buf_clear(&message);
    free(text);
    free(first);
}
