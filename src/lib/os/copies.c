#include "lib/os/copies.h"

#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/base/map.h"
#include "lib/base/mem.h"

/* A manifest has two hashes for each file: of its name and status, and of its contents. */
enum {
    HASH_DIGITS = 16,
    ENTRY_DIGITS = 2 * HASH_DIGITS,
    READ_SIZE = 256 << 10,
};

struct comparison {
    size_t name_offset;  /* in a path of the tree */
    struct map contents; /* hash of a copy's name and status -> the digits of its other hash */
    struct map linked;   /* the inodes to which symbolic links lead */
};

static FTS *walk(const char *tree)
{
    return fts_open((char *[]){(char *)tree, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
}

static uint64_t hash_status(const char *name, const struct stat *about)
{
    uint64_t facts[] = {hash_bytes(name, strlen(name)),
                        about->st_ino,
                        about->st_size,
                        about->st_mode,
                        about->st_nlink,
                        about->st_mtim.tv_sec,
                        about->st_mtim.tv_nsec,
                        about->st_ctim.tv_sec,
                        about->st_ctim.tv_nsec};

    return hash_bytes(facts, sizeof facts);
}

/* These file systems renew the ctime, which no program can set back, at every change. Others may not: tmpfs
 * misses writes through mmap, and some keep only whole seconds. */
static bool ctime_shows_changes(const FTSENT *file)
{
    struct statfs system;

    return file->fts_statp->st_ctim.tv_nsec != 0 && statfs(file->fts_path, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == BTRFS_SUPER_MAGIC);
}

/* Gives 0 where the contents need not be read. False if they cannot be. */
static bool hash_contents(const FTSENT *file, uint64_t *hash)
{
    *hash = 0;
    if (ctime_shows_changes(file))
        return true;
    int fd = open(file->fts_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    uint64_t *words = xmalloc(READ_SIZE + sizeof *words), state = 1;
    ssize_t size;

    while ((size = read(fd, words, READ_SIZE)) > 0) {
        memset((char *)words + size, 0, sizeof *words);
        for (size_t i = 0; i * sizeof *words < (size_t)size; i++) { /* hash_bytes() is too slow for this */
            state = (state ^ words[i]) * 0x9e3779b97f4a7c15;
            state ^= state >> 32;
        }
    }
    free(words);
    close(fd);
    *hash = state;
    return size == 0;
}

/* Files get their times from a clock that ticks every few milliseconds. A change within the tick in which a
 * file was copied would leave its times as they are. */
static void await_next_tick(void)
{
    struct timespec start, now;

    clock_gettime(CLOCK_REALTIME_COARSE, &start);
    do {
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        clock_gettime(CLOCK_REALTIME_COARSE, &now);
    } while (now.tv_sec == start.tv_sec && now.tv_nsec == start.tv_nsec);
}

char *copies_describe(const char *tree)
{
    FTS *files = walk(tree);
    struct buf manifest = {0};
    uint64_t contents;

    for (const FTSENT *entry; files && (entry = fts_read(files));)
        if (entry->fts_info == FTS_F && hash_contents(entry, &contents))
            buf_printf(&manifest, "%016" PRIx64 "%016" PRIx64,
                       hash_status(entry->fts_path + strlen(tree), entry->fts_statp), contents);
    if (files)
        fts_close(files);
    await_next_tick();
    return buf_take(&manifest);
}

static uint64_t parse_hash(const char *digits)
{
    char text[HASH_DIGITS + 1] = "";

    memcpy(text, digits, HASH_DIGITS);
    return strtoull(text, NULL, 16);
}

/* Borrows `manifest`. */
static struct comparison comparison_begin(const char *tree, const char *manifest)
{
    struct comparison comparison = {.name_offset = strlen(tree)};
    FTS *files = walk(tree);
    struct stat target;

    for (; strnlen(manifest, ENTRY_DIGITS) == ENTRY_DIGITS; manifest += ENTRY_DIGITS)
        map_put(&comparison.contents, parse_hash(manifest), (char *)manifest + HASH_DIGITS);
    for (const FTSENT *entry; files && (entry = fts_read(files));)
        if (entry->fts_info == FTS_SL && stat(entry->fts_path, &target) == 0 &&
            target.st_dev == entry->fts_statp->st_dev)
            map_put(&comparison.linked, target.st_ino, "");
    if (files)
        fts_close(files);
    return comparison;
}

static void comparison_clear(struct comparison *comparison)
{
    map_clear(&comparison->contents, NULL);
    map_clear(&comparison->linked, NULL);
}

/* Whether a symbolic link leads to the entry, or to a directory that holds it. */
static bool is_linked(const struct comparison *comparison, const FTSENT *entry)
{
    for (; entry->fts_level >= FTS_ROOTLEVEL; entry = entry->fts_parent)
        if (map_get(&comparison->linked, entry->fts_statp->st_ino))
            return true;
    return false;
}

static bool is_result(const struct comparison *comparison, const FTSENT *entry)
{
    const char *name = entry->fts_path + comparison->name_offset;
    uint64_t contents;

    if (entry->fts_level == FTS_ROOTLEVEL || strstr(name, "/__pycache__/"))
        return false;
    if (entry->fts_info != FTS_F)
        return entry->fts_info == FTS_SL || entry->fts_info == FTS_NS;
    const char *copied = map_get(&comparison->contents, hash_status(name, entry->fts_statp));
    return !copied || is_linked(comparison, entry) || !hash_contents(entry, &contents) ||
           contents != parse_hash(copied);
}

size_t copies_count_results(const char *tree, const char *manifest, char **first)
{
    struct comparison comparison = comparison_begin(tree, manifest);
    FTS *files = walk(tree);
    size_t count = 0;

    for (const FTSENT *entry; files && (entry = fts_read(files));)
        if (is_result(&comparison, entry) && count++ == 0)
            *first = xstrdup(entry->fts_path + strlen(tree) + 1);
    if (files)
        fts_close(files);
    comparison_clear(&comparison);
    return count;
}

void copies_remove(const char *tree, const char *manifest)
{
    struct comparison comparison = comparison_begin(tree, manifest);
    FTS *files = walk(tree);

    for (const FTSENT *entry; files && (entry = fts_read(files));)
        if (entry->fts_info != FTS_D && !is_result(&comparison, entry))
            remove(entry->fts_path);
    if (files)
        fts_close(files);
    comparison_clear(&comparison);
}
