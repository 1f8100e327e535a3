#include "lib/os/daemons.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/strv.h"
#include "lib/os/boot_clock.h"
#include "lib/os/loop.h"
#include "lib/os/procfs.h"
#include "lib/os/sockets.h"

enum {
    BIND_WINDOW_MS = 2000 /* between a daemon's start and the making of its socket */
};

/* A pipe or a socket that a process has open. The two kinds draw their inodes from one counter. */
struct holding {
    const struct procfs_stat *process;
    uint64_t inode;
    bool is_pipe, writes, is_output; /* is_output: as its standard output or error */
};

struct daemon_search {
    const struct map *table;
    const struct idset *ranks;
    struct daemons *found;
    pid_t own_session;
    VEC(struct holding) holdings;
    struct map holders;     /* inode -> one of the processes that hold it */
    struct map sockets;     /* see sockets_list() */
    struct idset terminals; /* the processes that hold the master of a pseudo-terminal */
    struct idset clients;   /* of the job's servers, with their parents */
};

static void hold(struct daemon_search *search, struct holding holding)
{
    VEC_PUSH(&search->holdings, holding);
    map_put(&search->holders, holding.inode, (void *)holding.process);
}

static void take_file(void *ctx, const struct procfs_stat *process, const struct procfs_file *file)
{
    struct daemon_search *search = ctx;

    if (ends_with(file->target, "/ptmx"))
        idset_add(&search->terminals, process->pid);
    if (file->pipe || file->socket)
        hold(search, (struct holding){process, file->pipe ? file->pipe : file->socket, file->pipe,
                                      file->writes, file->fd == STDOUT_FILENO || file->fd == STDERR_FILENO});
}

/* A process that guards secrets, such as ssh-agent, hides its descriptors even from its user. Its connections
 * are taken to be those to this user's socket files that were made when it started. */
static void guess_sockets(struct daemon_search *search, const struct procfs_stat *process)
{
    msec_t started = clock_wall() - boot_clock_now() + process->started;
    struct stat file;

    MAP_EACH (entry, &search->sockets) {
        const struct socket_info *socket = entry->value;

        if (socket->accepted && socket->path[0] == '/' && !map_get(&search->holders, entry->id) &&
            lstat(socket->path, &file) == 0 && file.st_uid == geteuid() &&
            llabs(file.st_mtim.tv_sec * 1000 + file.st_mtim.tv_nsec / 1000000 - started) < BIND_WINDOW_MS)
            hold(search, (struct holding){.process = process, .inode = entry->id});
    }
}

static bool is_attached(const struct daemon_search *search, const struct procfs_stat *process)
{
    return procfs_is_below(search->table, process, search->ranks);
}

static bool is_cut_loose(const struct daemon_search *search, const struct procfs_stat *process)
{
    return (process->session != search->own_session || procfs_has_signal(process->ignored, SIGHUP)) &&
           !is_attached(search, process);
}

static void list_holdings(struct daemon_search *search)
{
    struct idset hidden = {0};

    sockets_list(&search->sockets);
    MAP_EACH (entry, search->table)
        if (!procfs_each_file(entry->value, take_file, search) && is_cut_loose(search, entry->value))
            idset_add(&hidden, entry->id);
    IDSET_EACH (pid, &hidden)
        guess_sockets(search, map_get(search->table, pid));
    idset_clear(&hidden);
}

static void add_session(const struct daemon_search *search, const struct procfs_stat *member,
                        struct idset *pids)
{
    if (idset_has(pids, member->pid))
        return;
    idset_add(pids, member->pid);
    MAP_EACH (entry, search->table)
        if (member->session != search->own_session &&
            ((const struct procfs_stat *)entry->value)->session == member->session)
            idset_add(pids, entry->id);
}

static void find_servers(struct daemon_search *search)
{
    struct daemons *found = search->found;

    VEC_EACH (holding, &search->holdings) {
        const struct procfs_stat *server = holding->process;
        const struct socket_info *socket = map_get(&search->sockets, holding->inode);

        if (!socket)
            continue;
        bool serves = socket->accepted && socket->peer;
        bool listens = socket->listens && !socket->tcp, loose = is_cut_loose(search, server);
        const struct procfs_stat *client = serves ? map_get(&search->holders, socket->peer) : NULL;
        bool helps = client && !socket->tcp && client->session != server->session;

        if (client) {
            idset_add(&search->clients, client->pid);
            idset_add(&search->clients, client->parent);
        }
        if (loose && ((serves && !client) || (listens && idset_has(&search->terminals, server->pid)))) {
            idset_add(&found->shared, server->pid);
            add_session(search, server, &found->spared);
        } else if (server->session != search->own_session && (helps || (listens && loose))) {
            add_session(search, server, &found->helpers);
            found->helpers_have_clients |= helps;
        }
    }
}

/* Names one end of a pipe or of a pair of sockets. */
static uint64_t end_of(uint64_t inode, bool writes)
{
    return inode << 1 | writes;
}

/* Maps the other ends of the shared daemons' pipes and socket pairs to the daemons' holdings. */
static void list_other_ends(const struct daemon_search *search, struct map *ends)
{
    VEC_EACH (holding, &search->holdings) {
        const struct socket_info *socket = map_get(&search->sockets, holding->inode);

        if (!idset_has(&search->found->shared, holding->process->pid))
            continue;
        uint64_t end = holding->is_pipe ? end_of(holding->inode, !holding->writes)
                       : socket && !socket->accepted && !socket->tcp ? end_of(socket->peer, true)
                                                                     : 0;
        if (end && (holding->is_output || !map_get(ends, end)))
            map_put(ends, end, holding);
    }
}

/* A client may hand a daemon its own pipes, as ssh does. Those at their other ends are its users, which the
 * daemon does not need. */
static void spare_partners(const struct daemon_search *search)
{
    struct idset readers = {0}, writers = {0};
    struct map ends = {0};

    list_other_ends(search, &ends);
    VEC_EACH (holding, &search->holdings) {
        const struct holding *daemon = map_get(&ends, end_of(holding->inode, holding->writes));
        pid_t pid = holding->process->pid;

        if (!daemon)
            continue;
        if (daemon->is_output && !is_attached(search, holding->process))
            idset_add(&search->found->spared, pid);
        if (holding->writes)
            idset_add(&writers, pid);
        if (!holding->writes || !holding->is_pipe)
            idset_add(&readers, pid);
    }
    IDSET_EACH (pid, &readers)
        if (idset_has(&writers, pid) && !idset_has(&search->clients, pid) &&
            (pid_t)pid != getpgid((pid_t)pid)) /* a rank leads its group */
            idset_add(&search->found->spared, pid);
    idset_clear(&readers);
    idset_clear(&writers);
    map_clear(&ends, NULL);
}

static bool is_worth_searching(const struct daemon_search *search)
{
    MAP_EACH (entry, search->table)
        if (((const struct procfs_stat *)entry->value)->session != search->own_session ||
            is_cut_loose(search, entry->value))
            return true;
    return false;
}

void daemons_find(const struct map *table, const struct idset *ranks, struct daemons *found)
{
    struct daemon_search search = {.table = table, .ranks = ranks, .found = found, .own_session = getsid(0)};

    if (!is_worth_searching(&search))
        return;
    list_holdings(&search);
    find_servers(&search);
    spare_partners(&search);
    procfs_add_descendants(table, &found->spared);
    IDSET_EACH (pid, &found->spared)
        idset_remove(&found->helpers, pid);
    VEC_CLEAR(&search.holdings);
    map_clear(&search.holders, NULL);
    map_clear(&search.sockets, free);
    idset_clear(&search.terminals);
    idset_clear(&search.clients);
}

void daemons_clear(struct daemons *found)
{
    idset_clear(&found->shared);
    idset_clear(&found->spared);
    idset_clear(&found->helpers);
}
