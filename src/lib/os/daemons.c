#include "lib/os/daemons.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/strv.h"
#include "lib/os/procfs.h"
#include "lib/os/sockets.h"

/* A pipe or a socket that a process has open. The two kinds draw their inodes from one counter. */
struct holding {
    const struct procfs_stat *process;
    uint64_t inode;
};

struct open_files {
    VEC(struct holding) holdings;
    struct map holders;     /* inode -> one of the processes that hold it */
    struct map sockets;     /* see sockets_list() */
    struct idset terminals; /* the processes that hold the master of a pseudo-terminal */
};

static void list_open_files(struct open_files *search, const struct procfs_stat *process)
{
    char *path = xasprintf("/proc/%d/fd", process->pid);
    DIR *dir = opendir(path);

    free(path);
    if (!dir)
        return;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        char target[64] = "";

        if (readlinkat(dirfd(dir), entry->d_name, target, sizeof target - 1) < 0)
            continue;
        if (ends_with(target, "/ptmx"))
            idset_add(&search->terminals, process->pid);
        if (!starts_with(target, "socket:[") && !starts_with(target, "pipe:["))
            continue;
        uint64_t inode = strtoull(strchr(target, '[') + 1, NULL, 10);
        VEC_PUSH(&search->holdings, (struct holding){process, inode});
        map_put(&search->holders, inode, (void *)process);
    }
    closedir(dir);
}

static void find_servers(const struct open_files *search, struct daemons *found)
{
    pid_t own_session = getsid(0);

    VEC_EACH (holding, &search->holdings) {
        const struct procfs_stat *server = holding->process;
        const struct socket_info *socket = map_get(&search->sockets, holding->inode);

        if (!socket || server->session == own_session)
            continue;
        bool serves = socket->accepted && socket->peer;
        const struct procfs_stat *client = serves ? map_get(&search->holders, socket->peer) : NULL;

        if ((serves && !client) ||
            (socket->listens && !socket->tcp && idset_has(&search->terminals, server->pid)))
            idset_add(&found->shared, server->pid);
        else if (client && !socket->tcp && client->session != server->session)
            idset_add(&found->helper_sessions, server->session);
    }
}

/* Adds the processes that share a pipe or a pair of sockets with a shared daemon. The ranks' own streams,
 * which every process of a job may hold, do not count. */
static void spare_partners(const struct open_files *search, struct daemons *found)
{
    struct open_files own = {0};
    struct map inodes = {0};

    list_open_files(&own, &(struct procfs_stat){.pid = getpid()});
    VEC_EACH (holding, &search->holdings) {
        const struct socket_info *socket = map_get(&search->sockets, holding->inode);
        uint64_t other_end = !socket ? holding->inode : socket->accepted ? 0 : socket->peer;

        if (other_end && idset_has(&found->shared, holding->process->pid) &&
            !map_get(&own.holders, other_end))
            map_put(&inodes, other_end, holding);
    }
    VEC_EACH (holding, &search->holdings)
        if (map_get(&inodes, holding->inode))
            idset_add(&found->spared, holding->process->pid);
    map_clear(&inodes, NULL);
    VEC_CLEAR(&own.holdings);
    map_clear(&own.holders, NULL);
    idset_clear(&own.terminals);
}

static void spare_families(const struct map *table, struct daemons *found)
{
    struct idset sessions = {0};

    IDSET_EACH (pid, &found->shared)
        idset_add(&sessions, ((const struct procfs_stat *)map_get(table, pid))->session);
    for (size_t before = SIZE_MAX; before != idset_count(&found->spared);) {
        before = idset_count(&found->spared);
        MAP_EACH (entry, table) {
            const struct procfs_stat *process = entry->value;

            if (idset_has(&sessions, process->session) || idset_has(&found->spared, process->parent))
                idset_add(&found->spared, process->pid);
        }
    }
    idset_clear(&sessions);
}

static bool has_other_session(const struct map *table)
{
    pid_t own_session = getsid(0);

    MAP_EACH (entry, table)
        if (((const struct procfs_stat *)entry->value)->session != own_session)
            return true;
    return false;
}

void daemons_find(const struct map *table, struct daemons *found)
{
    struct open_files search = {0};

    if (!has_other_session(table))
        return;
    MAP_EACH (entry, table)
        list_open_files(&search, entry->value);
    sockets_list(&search.sockets);
    find_servers(&search, found);
    spare_partners(&search, found);
    spare_families(table, found);
    VEC_CLEAR(&search.holdings);
    map_clear(&search.holders, NULL);
    map_clear(&search.sockets, free);
    idset_clear(&search.terminals);
}

void daemons_clear(struct daemons *found)
{
    idset_clear(&found->shared);
    idset_clear(&found->spared);
    idset_clear(&found->helper_sessions);
}
