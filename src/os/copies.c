#include "os/copies.h"

#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mem.h"

time_t copies_choose_time(void)
{
    return time(NULL) - 2;
}

bool copies_mark(int fd, time_t copied)
{
    return futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_sec = copied}}) == 0;
}

static FTS *walk(const char *tree)
{
    return fts_open((char *[]){(char *)tree, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
}

static bool is_result(const FTSENT *entry, time_t copied)
{
    if (entry->fts_level == 0 || (entry->fts_info != FTS_F && entry->fts_info != FTS_SL))
        return false;
    const struct timespec *changed = &entry->fts_statp->st_mtim;
    return (changed->tv_sec != copied || changed->tv_nsec) && !strstr(entry->fts_path, "/__pycache__/");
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
