#include "client/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/map.h"
#include "lib/base/strv.h"
#include "lib/os/files.h"
#include "lib/os/program.h"

/* A run of pieces costs one round trip, however many files it has. Its pieces are small, so that reading,
 * sending and writing overlap, and so that malloc reuses their memory. */
enum {
    PIECE_SIZE = 256 << 10,
    RUN_SIZE = 2 << 20,
    RUN_PIECES = 256,
};

struct preload_source {
    char *path;
    struct stat about;
    bool only_program;
};

struct preload {
    struct map sources; /* by their names on the hosts */
    struct map_entry *next;
    uint64_t offset;
};

static void source_free(void *source)
{
    free(((struct preload_source *)source)->path);
    free(source);
}

static bool add_source(struct preload *preload, const char *name, const char *path, bool program,
                       struct error *err)
{
    struct preload_source *rival = map_get_name(&preload->sources, name), source = {.only_program = program};

    if (stat(path, &source.about) < 0 || access(path, R_OK) < 0)
        return error_set(err, "cannot preload %s: %s", path, strerror(errno));
    if (!rival) {
        source.path = xstrdup(path);
        map_put_name(&preload->sources, name, xmemdup(&source, sizeof source));
        return true;
    }
    rival->only_program &= program;
    return S_ISDIR(source.about.st_mode) ||
           (rival->about.st_dev == source.about.st_dev && rival->about.st_ino == source.about.st_ino) ||
           error_set(err, "cannot preload both %s and %s: each would become %s", rival->path, path, name);
}

/* A relative path that stays below the working directory is kept; any other gives its last part. Returns how
 * much of `root`, and of every path under it, to leave out. */
static size_t name_offset(const char *root)
{
    const char *last = basename(root);
    size_t offset = 0;

    if (!*last)
        return 1;
    if (strcmp(last, ".") == 0 || strcmp(last, "..") == 0)
        return strlen(root) + 1;
    if (*root == '/' || strstr(root, "../"))
        return last - root;
    while (starts_with(root + offset, "./"))
        offset += 1 + strspn(root + offset + 1, "/");
    return offset;
}

/* Directories come with their files, so only an empty one is named. */
static bool add_entry(struct preload *preload, const FTSENT *entry, size_t offset, struct error *err)
{
    entry->fts_parent->fts_number++;
    if (entry->fts_info == FTS_F)
        return add_source(preload, entry->fts_path + offset, entry->fts_path, false, err);
    if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP)
        return error_set(err, "cannot preload %s: %s", entry->fts_path,
                         entry->fts_errno ? strerror(entry->fts_errno)
                                          : "it is neither a file nor a directory");
    if (entry->fts_info == FTS_D || entry->fts_number || entry->fts_pathlen <= offset)
        return true;

    char *name = xasprintf("%s/", entry->fts_path + offset);
    bool added = add_source(preload, name, entry->fts_path, false, err);
    free(name);
    return added;
}

static bool add_tree(struct preload *preload, const char *given, struct error *err)
{
    char *root = xstrdup(given);

    for (size_t length = strlen(root); length > 1 && root[length - 1] == '/';)
        root[--length] = '\0';
    FTS *tree = fts_open((char *[]){root, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    bool ok = tree || error_set(err, "cannot preload '%s': %s", root, strerror(errno));
    for (const FTSENT *entry; tree && ok && (entry = fts_read(tree));)
        ok = add_entry(preload, entry, name_offset(root), err);
    if (tree)
        fts_close(tree);
    free(root);
    return ok;
}

/* The file that an app means on this host, or NULL. The caller frees it. */
static char *app_find_program(const JobSpec *spec, const App *app)
{
    const char *name = *app->program ? app->program : app->argv[0];
    const char *path = env_get(app->env, app->n_env, "PATH");
    struct failure ignored;

    if (!path && !(path = env_get(spec->env_set, spec->n_env_set, "PATH")))
        path = env_get(spec->env, spec->n_env, "PATH");
    char *dirs = program_dirs(app->path, path), *directory = program_directory(spec->cwd, app->wdir);
    char *file = program_find(name, dirs, directory, &ignored);
    if (!file && *app->wdir) /* that directory may exist only on other hosts */
        file = program_find(name, dirs, spec->cwd, &ignored);
    free(directory);
    free(dirs);
    return file;
}

static bool add_program(struct preload *preload, const JobSpec *spec, const App *app, struct error *err)
{
    char *path = app_find_program(spec, app);
    const char *name = *app->program ? app->program : app->argv[0];
    bool ok = path ? add_source(preload, basename(name), path, true, err)
                   : error_set(err, "cannot preload %s: this host has no such executable file", name);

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
    preload->next = preload->sources.first;
    if (ok)
        return preload;
    preload_free(preload);
    return NULL;
}

void preload_free(struct preload *preload)
{
    if (preload)
        map_clear(&preload->sources, source_free);
    free(preload);
}

static bool read_piece(const struct preload_source *source, FilePiece *piece)
{
    piece->data.len = piece->mode = piece->stamp = 0;
    if (S_ISDIR(source->about.st_mode))
        return true;
    int fd = open(source->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    /* A piece that is not full ends its file. A short read does not, on FUSE or in /proc. */
    ssize_t size = 0;
    for (size_t *done = &piece->data.len; *done < PIECE_SIZE; *done += size)
        if ((size = pread(fd, piece->data.data + *done, PIECE_SIZE - *done,
                          (off_t)(piece->offset + *done))) <= 0)
            break;
    close(fd);
    piece->mode = source->about.st_mode & 0777;
    piece->stamp = source->only_program ? 0 : file_stamp(&source->about);
    return size >= 0;
}

static void send_failure(const struct preload_source *source, struct sink head, uint32_t job)
{
    char *text = xasprintf("cannot preload %s: %s", source->path, strerror(errno));

    sink_send(head, &(Stop){WIRE(stop), .job = job, .why = STOP__WHY__BAD_FILE, .text = text}.base);
    free(text);
}

void preload_send_pieces(struct preload *preload, struct sink head, uint32_t job)
{
    if (!preload->next) {
        sink_send(head, &(FilePiece){WIRE(file_piece), .job = job}.base);
        preload->next = preload->sources.first;
        return;
    }
    FilePiece piece = {WIRE(file_piece), .job = job, .data.data = xmalloc(PIECE_SIZE), .more = true};

    for (size_t count = 1, size = 0; preload->next && piece.more; count++) {
        const struct preload_source *source = preload->next->value;

        piece.name = preload->next->name;
        piece.offset = preload->offset;
        if (!read_piece(source, &piece)) {
            send_failure(source, head, job);
            break;
        }
        size += piece.data.len;
        preload->offset = piece.data.len == PIECE_SIZE ? preload->offset + PIECE_SIZE : 0;
        if (preload->offset == 0)
            preload->next = preload->next->next;
        piece.more = preload->next && size < RUN_SIZE && count < RUN_PIECES;
        sink_send(head, &piece.base);
    }
    free(piece.data.data);
}
