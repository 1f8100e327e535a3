#include "supervisor/pmix/session_dir.h"

#include <errno.h>
#include <glob.h>
#include <unistd.h>

#include "lib/os/procfs.h"

static bool is_hidden_from(pid_t pid, const char *dir)
{
    char *root = xasprintf("/proc/%d/root", pid), *path = xasprintf("%s%s", root, dir);
    /* A process that has ended has no root either. */
    bool hidden = access(path, F_OK) < 0 && errno == ENOENT && access(root, F_OK) == 0;

    free(root);
    free(path);
    return hidden;
}

/* Follows the kernel's lists of children, since reading all of /proc would slow every job's start. */
static bool is_hidden_below(pid_t parent, const char *dir)
{
    char *pattern = xasprintf("/proc/%d/task/*/children", parent), children[4096];
    glob_t lists = {0};
    bool hidden = false;

    glob(pattern, GLOB_NOSORT, NULL, &lists);
    for (size_t i = 0; !hidden && i < lists.gl_pathc; i++) {
        char *next = children;

        if (!procfs_read(children, sizeof children, "%s", lists.gl_pathv[i]))
            continue;
        /* A blank follows each number that has not been cut short. */
        for (pid_t pid; !hidden && (pid = (pid_t)strtol(next, &next, 10)) > 0 && *next == ' ';)
            hidden = is_hidden_from(pid, dir) || is_hidden_below(pid, dir);
    }
    globfree(&lists);
    free(pattern);
    return hidden;
}

const char *session_dir_base(const struct pmix_world *here)
{
    bool only_shm = is_hidden_below(getpid(), here->dir) && !is_hidden_below(getpid(), here->shm_dir);

    return only_shm ? here->shm_dir : here->dir;
}
