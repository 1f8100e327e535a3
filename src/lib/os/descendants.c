#include "lib/os/descendants.h"

#include <errno.h>
#include <glob.h>
#include <stdint.h>
#include <unistd.h>

#include "lib/base/vec.h"
#include "lib/os/procfs.h"

struct pids {
    VEC(pid_t) list;
};

static void add_children(pid_t parent, struct pids *pids)
{
    char *pattern = xasprintf("/proc/%d/task/*/children", parent), text[4096];
    glob_t files = {0};

    glob(pattern, GLOB_NOSORT, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char *next = procfs_read(text, sizeof text, "%s", files.gl_pathv[i]) ? text : "";

        /* A blank follows each number that has not been cut short. */
        for (pid_t pid; (pid = (pid_t)strtol(next, &next, 10)) > 0 && *next == ' ';)
            VEC_PUSH(&pids->list, pid);
    }
    globfree(&files);
    free(pattern);
}

pid_t descendants_find(pid_t root, size_t most, bool (*test)(pid_t pid, const void *arg), const void *arg)
{
    struct pids pids = {0};
    pid_t found = 0;

    VEC_PUSH(&pids.list, root);
    for (size_t i = 0; !found && i < pids.list.count && i < most; i++) {
        if (test(pids.list.items[i], arg))
            found = pids.list.items[i];
        else
            add_children(pids.list.items[i], &pids);
    }
    VEC_CLEAR(&pids.list);
    return found;
}

static bool lacks(pid_t pid, const void *path)
{
    char *root = xasprintf("/proc/%d/root", pid), *seen = xasprintf("%s%s", root, (const char *)path);
    /* A process that has ended has no root either. */
    bool missing = access(seen, F_OK) < 0 && errno == ENOENT && access(root, F_OK) == 0;

    free(root);
    free(seen);
    return missing;
}

bool descendants_lack(pid_t root, const char *path)
{
    return descendants_find(root, SIZE_MAX, lacks, path) != 0;
}
