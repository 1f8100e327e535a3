#include "client/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "base/strv.h"
#include "os/program.h"

enum {
    PIECE_SIZE = 2 << 20
};

struct preload {
    struct map files; /* the name on the hosts -> the path here */
    struct map_entry *next;
    uint64_t offset;
};

static bool add_file(struct preload *preload, const char *name, const char *path, struct error *err)
{
    const char *rival = map_get_name(&preload->files, name);

    if (access(path, R_OK) < 0)
        return error_set(err, "cannot preload %s: %s", path, strerror(errno));
    if (rival && strcmp(rival, path) != 0)
        return error_set(err, "cannot preload both %s and %s: each would become %s", rival, path, name);
    if (!rival)
        map_put_name(&preload->files, name, xstrdup(path));
    return true;
}

/* A relative path that stays below the working directory is kept; any other gives its last part. */
static size_t name_offset(const char *path)
{
    size_t offset = 0;

    if (*path == '/' || strstr(path, "../"))
        return basename(path) - path;
    while (starts_with(path + offset, "./"))
        offset += 1 + strspn(path + offset + 1, "/");
    return offset;
}

static bool add_tree(struct preload *preload, const char *given, struct error *err)
{
    char *path = xstrdup(given);
    bool ok = true;

    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
        path[--length] = '\0';
    FTS *tree = fts_open((char *[]){path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    if (!tree)
        ok = error_set(err, "cannot preload '%s': %s", path, strerror(errno));
    for (const FTSENT *entry; ok && (entry = fts_read(tree));) {
        const char *name = entry->fts_path + name_offset(path);

        if (entry->fts_info == FTS_F)
            ok = add_file(preload, name + (starts_with(name, "../") ? 3 : name_offset(name)), entry->fts_path,
                          err);
        else if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP)
            ok = error_set(err, "cannot preload %s: %s", entry->fts_path,
                           entry->fts_errno ? strerror(entry->fts_errno)
                                            : "it is neither a file nor a folder");
    }
    if (tree)
        fts_close(tree);
    free(path);
    return ok;
}

char *app_find_program(const JobSpec *spec, const App *app)
{
    const char *folders = env_get(spec->env, spec->n_env, "PATH");
    struct failure ignored = {0};

    return program_find(*app->program ? app->program : app->argv[0], folders ? folders : "", spec->cwd,
                        &ignored);
}

static bool add_program(struct preload *preload, const JobSpec *spec, const App *app, struct error *err)
{
    char *path = app_find_program(spec, app);
    const char *name = *app->program ? app->program : app->argv[0];
    bool ok = path ? add_file(preload, basename(name), path, err)
                   : error_set(err, "cannot preload %s: no such program on this host", name);

    free(path);
    return ok;
}

struct preload *preload_new(const JobSpec *spec, struct error *err)
{
    struct preload *preload = xcalloc(1, sizeof *preload);
    bool ok = true;

    for (size_t i = 0; ok && spec->preload_binary && i < spec->n_apps; i++)
        ok = add_program(preload, spec, spec->apps[i], err);
    for (size_t i = 0; ok && i < spec->n_preload_files; i++)
        ok = add_tree(preload, spec->preload_files[i], err);
    preload->next = preload->files.first;
    if (ok)
        return preload;
    preload_free(preload);
    return NULL;
}

void preload_free(struct preload *preload)
{
    if (preload)
        map_clear(&preload->files, free);
    free(preload);
}

static bool read_piece(const char *path, FilePiece *piece)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat about;
    ssize_t size = fd >= 0 && fstat(fd, &about) == 0
                       ? pread(fd, piece->data.data, PIECE_SIZE, (off_t)piece->offset)
                       : -1;

    if (size >= 0) {
        piece->data.len = size;
        piece->mode = about.st_mode & 0777;
    }
    if (fd >= 0)
        close(fd);
    return size >= 0;
}

void preload_send_piece(struct preload *preload, struct sink head, uint32_t job)
{
    struct map_entry *file = preload->next;
    FilePiece piece = {WIRE(file_piece), .job = job, .name = file ? file->name : NULL,
                       .offset = preload->offset, .data.data = xmalloc(PIECE_SIZE)};

    if (!file || read_piece(file->value, &piece)) {
        sink_send(head, &piece.base);
    } else {
        char *text = xasprintf("cannot preload %s: %s", (char *)file->value, strerror(errno));

        sink_send(head, &(Stop){WIRE(stop), .job = job, .why = STOP__WHY__BAD_FILE, .text = text}.base);
        free(text);
    }
    preload->offset = piece.data.len == PIECE_SIZE ? preload->offset + PIECE_SIZE : 0;
    if (preload->offset == 0)
        preload->next = file ? file->next : preload->files.first;
    free(piece.data.data);
}
