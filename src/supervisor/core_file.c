#include "supervisor/core_file.h"

#include <glob.h>
#include <sys/stat.h>

#include "lib/base/buf.h"
#include "lib/base/strv.h"
#include "lib/os/procfs.h"

static void add_literal(struct buf *wildcard, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        buf_printf(wildcard, "%s%c", strchr("*?[\\", text[i]) ? "\\" : "", text[i]);
}

/* The time, the thread's name and the like are not known, so they match anything. */
static char *wildcard_of(const char *pattern, bool with_pid, pid_t pid, const char *directory)
{
    struct buf wildcard = {0};

    if (*pattern != '/') {
        add_literal(&wildcard, directory, strlen(directory));
        buf_puts(&wildcard, "/");
    }
    for (const char *at = pattern; *at; at++) {
        if (*at != '%' || !at[1] || *++at == '%') {
            add_literal(&wildcard, at, 1);
        } else if (*at == 'p' || *at == 'P') {
            buf_printf(&wildcard, "%d", pid);
            with_pid &= *at != 'p';
        } else {
            buf_puts(&wildcard, "*");
        }
    }
    if (with_pid)
        buf_printf(&wildcard, ".%d", pid);
    return buf_take(&wildcard);
}

static char *newest_match(const char *wildcard, time_t since)
{
    const char *newest = NULL;
    glob_t found = {0};
    struct stat about;

    glob(wildcard, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (stat(found.gl_pathv[i], &about) == 0 && S_ISREG(about.st_mode) && about.st_mtime >= since) {
            newest = found.gl_pathv[i];
            since = about.st_mtime;
        }
    char *path = newest ? xstrdup(newest) : NULL;
    globfree(&found);
    return path;
}

char *core_file_by_pattern(const char *pattern, bool with_pid, pid_t pid, const char *directory, time_t since)
{
    if (*pattern == '|' || *pattern == '@') {
        if (strstr(pattern, "systemd"))
            return xasprintf("with systemd (coredumpctl debug %d)", pid);
        return xasprintf("handed to %.*s", (int)strcspn(pattern + 1, " "), pattern + 1);
    }
    char *wildcard = wildcard_of(pattern, with_pid, pid, directory), *path = newest_match(wildcard, since);

    free(wildcard);
    return path;
}

char *core_file_find(pid_t pid, const char *directory, time_t since)
{
    char pattern[256], with_pid[8];

    if (!procfs_read(pattern, sizeof pattern, "/proc/sys/kernel/core_pattern"))
        return NULL;
    pattern[strcspn(pattern, "\n")] = '\0';
    procfs_read(with_pid, sizeof with_pid, "/proc/sys/kernel/core_uses_pid");
    return core_file_by_pattern(pattern, *with_pid && *with_pid != '0', pid, directory, since);
}
