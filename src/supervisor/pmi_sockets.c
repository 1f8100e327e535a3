#include "supervisor/pmi_sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/os/descendants.h"
#include "lib/os/files.h"
#include "lib/os/pipes.h"
#include "lib/os/procfs.h"
#include "lib/os/segments.h"
#include "supervisor/job_dirs.h"
#include "supervisor/pmix/proxy/port.h"
#include "supervisor/reap.h"
#include "supervisor/signal_ranks.h"
#include "supervisor/spawner.h"
#include "supervisor/state.h"

enum {
    READ_SIZE = 8192,
    LAST_READS = 64, /* more than a socket holds; a child of the rank may go on writing */
};

static void on_socket(evutil_socket_t fd, short what, void *arg);

/* While replies wait for room in the socket, no more requests are read, so that they cannot pile up. */
static void await(struct supervised_rank *rank, short what)
{
    int fd = event_get_fd(rank->pmi);

    if (event_get_events(rank->pmi) & what)
        return;
    event_del(rank->pmi);
    event_assign(rank->pmi, rank->world->supervisor->loop, fd, (short)(what | EV_PERSIST), on_socket, rank);
    event_add(rank->pmi, NULL);
}

static void flush(struct supervised_rank *rank)
{
    struct buf *unsent = &rank->pmi_unsent;
    ssize_t sent = send(event_get_fd(rank->pmi), unsent->data, unsent->size, MSG_NOSIGNAL);

    if (sent == (ssize_t)unsent->size || (sent < 0 && errno != EAGAIN))
        buf_clear(unsent);
    else if (sent > 0)
        buf_drop(unsent, sent);
    await(rank, unsent->size ? EV_WRITE : EV_READ);
}

static void write_reply(void *ctx, uint32_t world, uint32_t id, const char *data, size_t size)
{
    struct supervised_rank *rank = supervisor_find_rank(ctx, world, id);

    if (!rank || !rank->pmi)
        return;
    buf_add(&rank->pmi_unsent, data, size);
    flush(rank);
}

void supervisor_pmi_note_files(struct supervised_world *world)
{
    struct strv names = {0};

    pmi_server_shm_names(world->supervisor->pmi, world->id, &names);
    for (size_t i = 0; i < names.count; i++) {
        char *path = xasprintf("/dev/shm/%s", names.items[i]);

        supervisor_job_remove_later(world->job, path, false);
        free(path);
    }
    strv_clear(&names);
}

/* Gives 0 at the end and -1 if nothing is there. */
static ssize_t serve(struct supervised_rank *rank)
{
    struct supervised_world *world = rank->world;
    char data[READ_SIZE];
    ssize_t size = read(event_get_fd(rank->pmi), data, sizeof data);

    if (size <= 0)
        return size < 0 && errno == EAGAIN ? -1 : 0;
    if (!world->speaks_pmi)
        supervisor_pmi_note_files(world);
    world->speaks_pmi = true;
    char *segment = segments_find_announced(data, size);
    if (segment)
        supervisor_job_remove_later(world->job, segment, false);
    free(segment);
    pmi_server_input(world->supervisor->pmi, world->id, rank->id, data, size);
    return size;
}

static void on_socket(evutil_socket_t fd, short what, void *arg)
{
    struct supervised_rank *rank = arg;

    if (what & EV_WRITE) {
        flush(rank);
    } else if (serve(rank) == 0) {
        supervisor_close_event(&rank->pmi);
        if (rank->world->singleton) {
            rank->reaped = true;
            supervisor_rank_died(rank);
        }
    }
}

static void attach(struct supervised_rank *rank, int fd)
{
    rank->pmi = event_new(rank->world->supervisor->loop, fd, EV_READ | EV_PERSIST, on_socket, rank);
    event_add(rank->pmi, NULL);
}

/* Serves what has been sent so far. Returns whether the other end is still open. */
static bool catch_up(struct supervised_rank *rank)
{
    ssize_t size = rank->pmi ? 1 : 0;

    for (int i = 0; size > 0 && i < LAST_READS; i++)
        size = serve(rank);
    return size != 0;
}

/* A rank's programs may connect one after the other, but not while another is connected. */
static void on_connection(evutil_socket_t listener, short what, void *arg)
{
    struct supervised_rank *rank = arg;
    int fd = port_accept_proven(listener);

    if (fd < 0)
        return;
    if (catch_up(rank)) {
        close(fd);
        return;
    }
    supervisor_close_event(&rank->pmi);
    buf_clear(&rank->pmi_unsent);
    attach(rank, fd);
}

bool supervisor_pmi_open(struct supervised_rank *rank, int *fd)
{
    struct supervisor *supervisor = rank->world->supervisor;
    struct rank_pipe channel;

    if (!rank->world->start->spec->pmi_port) {
        if (!pipes_both_ways(&channel))
            return false;
        attach(rank, channel.supervisor);
        *fd = channel.rank;
        return true;
    }
    int listener = port_listen(&rank->pmi_port);
    if (listener < 0)
        return false;
    rank->pmi_listener = event_new(supervisor->loop, listener, EV_READ | EV_PERSIST, on_connection, rank);
    event_add(rank->pmi_listener, NULL);
    *fd = supervisor->dev_null;
    return true;
}

void supervisor_pmi_put_env(const struct supervised_rank *rank, struct strv *env)
{
    const struct supervised_world *world = rank->world;
    const char *host = world->supervisor->identity.name;

    pmi_server_rank_env(world->supervisor->pmi, world->id, rank->id, SPAWN_EXTRA_FD, env);
    if (rank->pmi_listener) {
        env_put(env, "PMI_FD");
        env_putf(env, "PMI_PORT=127.0.0.1:%u", rank->pmi_port);
        env_putf(env, "PMI_ID=%u", rank->id);
    }
    if (world->start->spec->propagate_host_name) {
        env_putf(env, "PMI_HOSTNAME=%s", host);
        env_putf(env, "MPIR_CVAR_CH3_INTERFACE_HOSTNAME=%s", host);
    }
}

void supervisor_pmi_close(struct supervised_rank *rank)
{
    catch_up(rank);
    supervisor_close_event(&rank->pmi);
    supervisor_close_event(&rank->pmi_listener);
    buf_clear(&rank->pmi_unsent);
    if (rank->exit.signal || rank->exit.code > STATUS_SIGNAL) /* a shell gives a signal as a status */
        segments_remove_unfinished();
}

bool supervisor_pmi_join_singleton(struct supervised_rank *rank, struct error *err)
{
    uint32_t port = rank->world->start->spec->singleton_port;
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) != 0) {
        error_set(err, "cannot reach the MPICH program on port %u: %s", port, strerror(errno));
        if (fd >= 0)
            close(fd);
        return false;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    fcntl(fd, F_SETFL, O_NONBLOCK);
    attach(rank, fd);
    pmi_server_greet_singleton(rank->world->supervisor->pmi, rank->world->id);
    return true;
}

static void send_to_head(void *ctx, const ProtobufCMessage *body)
{
    supervisor_send(ctx, body);
}

static void signal_if_caught(void *signo, const struct procfs_stat *stat)
{
    if (procfs_has_signal(stat->caught, *(int *)signo))
        kill(stat->pid, *(int *)signo);
}

static void signal_rank(void *ctx, uint32_t world, uint32_t id, int signo)
{
    const struct supervised_rank *rank = supervisor_find_rank(ctx, world, id);
    struct procfs_stat stat;
    struct map roots = {0};

    if (signo == SIGKILL) {
        supervisor_signal_rank(ctx, world, id, signo, false);
    } else if (rank && rank->state == RANK_RUNNING && procfs_stat(rank->pid, &stat)) {
        if (procfs_has_signal(stat.caught, signo)) {
            kill(rank->pid, signo);
            return;
        }
        map_put(&roots, rank->pid, &signo);
        procfs_each_below(&roots, signal_if_caught);
        map_clear(&roots, NULL);
    }
}

static const char *topology_file(void *ctx, uint32_t world, uint32_t rank)
{
    struct supervisor *supervisor = ctx;
    const struct supervised_rank *asker = supervisor_find_rank(supervisor, world, rank);
    struct private_dir *temp = &supervisor->config->temp;
    const char *xml = supervisor_topology_xml(supervisor);
    struct error ignored = {0};

    if (!xml || !private_dir_make(temp, temp->path, &ignored))
        return NULL;
    if (!supervisor->topology_file)
        supervisor->topology_file = xasprintf("%s/topology.xml", temp->path);
    bool exists = access(supervisor->topology_file, F_OK) == 0 || /* a cleaner may have taken it */
                  file_replace(AT_FDCWD, supervisor->topology_file, xml, strlen(xml));
    bool hidden = asker && asker->pid && descendants_lack(asker->pid, supervisor->topology_file);

    return exists && !hidden ? supervisor->topology_file : NULL;
}

struct pmi_server *supervisor_pmi_new(struct supervisor *supervisor)
{
    static const struct pmi_ops ops = {
        .send = send_to_head, .write = write_reply, .signal = signal_rank, .topology_file = topology_file};

    return pmi_server_new(supervisor->identity.node, &ops, supervisor);
}
