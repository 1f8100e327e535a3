#include "lib/os/tool_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/strv.h"
#include "lib/os/files.h"
#include "lib/os/procfs.h"

static char *rendezvous_dir(void)
{
    static const char *const variables[] = {"TMPDIR", "TEMP", "TMP"};
    const char *parent = NULL;

    for (size_t i = 0; i < COUNT_OF(variables) && !parent; i++)
        parent = getenv(variables[i]);
    return xasprintf("%s/tutti-%u", parent && *parent ? parent : "/tmp", geteuid());
}

/* NULL unless it is this user's alone. */
static DIR *open_private(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat about;

    if (fd >= 0 && fstat(fd, &about) == 0 && about.st_uid == geteuid() && !(about.st_mode & 077))
        return fdopendir(fd);
    if (fd >= 0)
        close(fd);
    return NULL;
}

/* Some releases of libpmix look for the host's full name, and others for its short one. */
static void add_prefixes(struct strv *prefixes)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host - 1);
    strv_addf(prefixes, "pmix.%s.tool.", host);
    if (strchr(host, '.'))
        strv_addf(prefixes, "pmix.%.*s.tool.", (int)strcspn(host, "."), host);
}

static bool is_stale(pid_t launcher)
{
    struct procfs_stat stat;

    if (launcher == getpid())
        return true;
    return procfs_stat(launcher, &stat) ? stat.ending : kill(launcher, 0) != 0 && errno == ESRCH;
}

static void remove_stale(DIR *dir, const struct strv *prefixes)
{
    for (const struct dirent *entry; (entry = readdir(dir));) {
        for (size_t i = 0; i < prefixes->count; i++) {
            const char *name = entry->d_name, *prefix = prefixes->items[i];
            long pid = starts_with(name, prefix) ? strtol(name + strlen(prefix), NULL, 10) : 0;

            if (pid > 0 && is_stale((pid_t)pid))
                unlinkat(dirfd(dir), name, 0);
        }
    }
}

void tool_files_write(const char *text)
{
    char *path = rendezvous_dir();
    struct strv prefixes = {0};

    mkdir(path, 0700);
    DIR *dir = open_private(path);
    free(path);
    if (!dir)
        return;
    add_prefixes(&prefixes);
    for (size_t i = 0; i < prefixes.count; i++) {
        char *name = xasprintf("%s%d", prefixes.items[i], getpid());

        file_write(dirfd(dir), name, O_CREAT | O_TRUNC | O_NOFOLLOW, text, strlen(text));
        free(name);
    }
    strv_clear(&prefixes);
    closedir(dir);
}

void tool_files_remove(void)
{
    char *path = rendezvous_dir();
    DIR *dir = open_private(path);
    struct strv prefixes = {0};

    if (dir) {
        add_prefixes(&prefixes);
        remove_stale(dir, &prefixes);
        closedir(dir);
        rmdir(path); /* unless it has other launchers' files, or the job records */
    }
    strv_clear(&prefixes);
    free(path);
}
