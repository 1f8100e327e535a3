#include "os/copies.h"

#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "base/mem.h"

time_t copies_choose_time(void)
{
    return time(NULL) - 2;
}

/* In nanoseconds, but whole microseconds, which more file systems keep. */
static long fraction_for(const struct stat *about)
{
    uint64_t facts[] = {about->st_ino, about->st_size};

    return (long)(hash_bytes(facts, sizeof facts) % 999999 + 1) * 1000;
}

bool copies_mark(int fd, time_t copied)
{
    struct stat about;

    return fstat(fd, &about) == 0 &&
           futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {copied, fraction_for(&about)}}) == 0;
}

static FTS *walk(const char *tree)
{
    return fts_open((char *[]){(char *)tree, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
}

/* A file system that keeps only whole seconds does so for every time of a file. */
static bool is_marked(const struct stat *about, time_t copied)
{
    return about->st_mtim.tv_sec == copied && (about->st_mtim.tv_nsec == fraction_for(about) ||
                                               (about->st_mtim.tv_nsec == 0 && about->st_ctim.tv_nsec == 0));
}

static bool is_result(const FTSENT *entry, time_t copied)
{
    if (entry->fts_level == 0 || (entry->fts_info != FTS_F && entry->fts_info != FTS_SL))
        return false;
    return !is_marked(entry->fts_statp, copied) && !strstr(entry->fts_path, "/__pycache__/");
}

size_t copies_count_results(const char *tree, time_t copied, char **first)
{
    FTS *files = walk(tree);
    size_t count = 0;

    if (!files)
        return 0;
    for (const FTSENT *entry; (entry = fts_read(files));)
        if (is_result(entry, copied) && count++ == 0)
            *first = xstrdup(entry->fts_path + strlen(tree) + 1);
    fts_close(files);
    return count;
}

void copies_remove(const char *tree, time_t copied)
{
    FTS *files = walk(tree);

    if (!files)
        return;
    for (const FTSENT *entry; (entry = fts_read(files));)
        if (entry->fts_info != FTS_D && !is_result(entry, copied))
            remove(entry->fts_path);
    fts_close(files);
}
