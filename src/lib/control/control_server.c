#include "lib/control/control_server.h"

#include <errno.h>
#include <event2/listener.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/control/records.h"
#include "lib/link/msg_link.h"
#include "lib/os/dir_watch.h"
#include "lib/os/loop.h"

enum {
    ACCEPT_RETRY_MS = 200,
    SPARE_FILES = 32, /* that clients leave for records and links */
};

struct control_client {
    struct control_server *server;
    uint32_t id;
    struct msg_link *link;
};

struct control_server {
    const struct state_dir *dir;
    char *socket_name, *link_name;
    struct evconnlistener *listener;
    struct timer *retry;
    struct event_base *loop;
    struct dir_watch *watch;
    struct worker *worker; /* may be NULL */
    struct map running;    /* job id -> JobStatus; only the worker, if there is one, touches it */
    struct map clients;
    uint32_t last_client;
    struct control_server_ops ops;
    void *ctx;
};

static void control_client_free(void *value)
{
    struct control_client *client = value;

    msg_link_free(client->link);
    free(client);
}

static void on_message(void *ctx, struct blob *message, uint8_t flags)
{
    struct control_client *client = ctx;

    client->server->ops.message(client->server->ctx, client->id, message);
}

static void on_closed(void *ctx)
{
    struct control_client *client = ctx;
    struct control_server *server = client->server;
    uint32_t id = client->id;

    control_client_free(map_remove(&server->clients, id));
    if (server->listener)
        evconnlistener_enable(server->listener);
    server->ops.gone(server->ctx, id);
}

/* Descriptors run short. Past the hard limit, further clients wait in the backlog until one leaves. */
static void make_room(struct control_server *server, int newest)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || (rlim_t)newest + SPARE_FILES < limit.rlim_cur)
        return;
    if (limit.rlim_cur < limit.rlim_max)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    else
        evconnlistener_disable(server->listener);
}

static const struct msg_link_ops client_ops = {on_message, on_closed};

static struct control_client *add_client(struct control_server *server)
{
    struct control_client *client = xmalloc(sizeof *client);

    *client = (struct control_client){.server = server, .id = ++server->last_client};
    map_put(&server->clients, client->id, client);
    return client;
}

uint32_t control_server_adopt(struct control_server *server, int fd, bool shares_arena)
{
    struct control_client *client = add_client(server);

    client->link = msg_link_new(server->loop, fd, shares_arena, &client_ops, client);
    return client->id;
}

uint32_t control_server_adopt_channel(struct control_server *server, struct channel channel)
{
    struct control_client *client = add_client(server);

    client->link = msg_link_over(server->loop, channel, &client_ops, client);
    return client->id;
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address, int size,
                      void *arg)
{
    struct control_server *server = arg;
    struct ucred peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        peer.uid != geteuid()) {
        close(fd);
        return;
    }
    control_server_adopt(server, fd, false);
    make_room(server, fd);
}

/* Something else has used up the descriptors. */
static void on_accept_error(struct evconnlistener *listener, void *arg)
{
    struct control_server *server = arg;

    evconnlistener_disable(listener);
    timer_set(server->retry, clock_now() + ACCEPT_RETRY_MS);
}

static void on_retry(void *ctx)
{
    struct control_server *server = ctx;

    evconnlistener_enable(server->listener);
}

/* A listening socket, or -1. */
static int bind_socket(const struct control_server *server)
{
    struct sockaddr_un address = state_dir_address(server->dir, server->socket_name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || (bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0))
        return fd;
    int errnum = errno;
    close(fd);
    errno = errnum;
    return -1;
}

/* Takes `fd`. */
static void accept_on(struct control_server *server, int fd)
{
    if (server->listener)
        evconnlistener_free(server->listener);
    server->listener = evconnlistener_new(server->loop, on_accept, server,
                                          LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    evconnlistener_set_error_cb(server->listener, on_accept_error);
}

/* `work` may block on the file system. `done` follows it on the loop. */
static void run_blocking(struct control_server *server, task_fn *work, task_fn *done, void *arg)
{
    if (server->worker) {
        worker_run(server->worker, work, done, arg);
        return;
    }
    work(arg);
    done(arg);
}

static bool has_link(const struct control_server *server)
{
    char target[64] = "";

    return readlinkat(server->dir->fd, server->link_name, target, sizeof target - 1) > 0 &&
           strcmp(target, server->socket_name) == 0;
}

/* False if a live pool has the name. */
static bool make_link(const struct control_server *server)
{
    int lock = openat(server->dir->fd, ".lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    flock(lock, LOCK_EX);
    int rival = state_dir_connect(server->dir, server->link_name);
    if (rival >= 0)
        close(rival);
    else
        unlinkat(server->dir->fd, server->link_name, 0);
    bool made = symlinkat(server->socket_name, server->dir->fd, server->link_name) == 0;
    if (lock >= 0)
        close(lock);
    return made;
}

static void restore_records(const struct control_server *server)
{
    struct strv names = {0};
    struct map recorded = {0};

    state_dir_list(server->dir, "", &names);
    for (size_t i = 0; i < names.count; i++) {
        char *job = strchr(names.items[i], '-'), *suffix = strrchr(names.items[i], '.');

        if (job && suffix && job < suffix && strcmp(suffix, ".sock") != 0 && strcmp(suffix, ".pool") != 0) {
            *suffix = '\0';
            map_put_name(&recorded, job + 1, job);
        }
    }
    MAP_EACH (job, &server->running)
        if (!map_get_name(&recorded, job->name))
            records_keep(server->dir, job->value);
    map_clear(&recorded, NULL);
    strv_clear(&names);
}

/* One pass of putting back what a cleaner has removed: the directory, the watch on it, and then its entries.
 */
struct restoration {
    struct control_server *server;
    bool succeeded;
    int socket; /* a new one, or -1 */
};

static void restore_directory(void *arg)
{
    struct restoration *pass = arg;

    pass->succeeded = state_dir_restore(pass->server->dir);
}

/* The socket comes last, since commands take it as the sign that the rest is there. */
static void restore_entries(void *arg)
{
    struct restoration *pass = arg;
    const struct control_server *server = pass->server;

    pass->succeeded = flock(server->dir->fd, LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK;
    if (server->running.count)
        restore_records(server);
    if (server->link_name && !has_link(server))
        make_link(server);
    if (faccessat(server->dir->fd, server->socket_name, F_OK, 0) < 0) {
        pass->socket = bind_socket(server);
        pass->succeeded &= pass->socket >= 0;
    }
}

static void end_restoration(void *arg)
{
    struct restoration *pass = arg;

    if (pass->socket >= 0)
        accept_on(pass->server, pass->socket);
    if (!pass->succeeded)
        dir_watch_retry(pass->server->watch);
    free(pass);
}

static void on_directory_restored(void *arg)
{
    struct restoration *pass = arg;

    if (!pass->succeeded) {
        end_restoration(pass);
        return;
    }
    dir_watch_add(pass->server->watch, pass->server->dir->fd);
    run_blocking(pass->server, restore_entries, end_restoration, pass);
}

static void restore(void *ctx)
{
    struct restoration pass = {.server = ctx, .socket = -1};

    run_blocking(ctx, restore_directory, on_directory_restored, xmemdup(&pass, sizeof pass));
}

struct control_server *control_server_new(struct event_base *loop, const struct control_server_ops *ops,
                                          void *ctx)
{
    struct control_server *server = xmalloc(sizeof *server);

    *server = (struct control_server){
        .loop = loop, .ops = *ops, .ctx = ctx, .retry = timer_new(loop, on_retry, server)};
    return server;
}

bool control_server_listen(struct control_server *server, const struct state_dir *dir, const char *id,
                           uint32_t node, struct error *err)
{
    server->dir = dir;
    server->socket_name = node == ID_NONE ? xasprintf("%s.sock", id) : xasprintf("%s-%u.sock", id, node);
    unlinkat(dir->fd, server->socket_name, 0); /* a detached job's earlier head, or node, may have left it */
    int fd = bind_socket(server);
    if (fd < 0)
        return error_set(err, "cannot listen on %s/%s: %s", dir->path, server->socket_name, strerror(errno));
    accept_on(server, fd);
    server->watch = dir_watch_new(server->loop, STATE_DIR_RESTORE_DELAY_MS, restore, server);
    restore(server);
    return true;
}

void control_server_close(struct control_server *server)
{
    if (!server)
        return;
    dir_watch_free(server->watch);
    if (server->link_name && has_link(server))
        unlinkat(server->dir->fd, server->link_name, 0);
    if (server->listener) {
        if (unlinkat(server->dir->fd, server->socket_name, 0) == 0)
            state_dir_settle(server->dir);
        evconnlistener_free(server->listener);
    }
    timer_free(server->retry);
    map_clear(&server->clients, control_client_free);
    map_clear(&server->running, wire_free);
    free(server->socket_name);
    free(server->link_name);
    free(server);
}

bool control_server_take_name(struct control_server *server, const char *pool_name)
{
    server->link_name = xasprintf("%s.pool", pool_name);
    if (make_link(server))
        return true;
    free(server->link_name);
    server->link_name = NULL;
    return false;
}

void control_server_use_worker(struct control_server *server, struct worker *worker)
{
    server->worker = worker;
}

void control_server_record(struct control_server *server, const JobStatus *status)
{
    if (!server->dir)
        return;
    state_dir_restore(server->dir);
    records_keep(server->dir, status);
    wire_free(status->state == JOB_STATUS__STATE__ENDED
                  ? map_remove_name(&server->running, status->id)
                  : map_put_name(&server->running, status->id, wire_copy(status)));
}

void control_server_record_loss(struct control_server *server, const char *why)
{
    MAP_EACH (job, &server->running) {
        report_launcher_lost(job->value, why);
        control_server_record(server, job->value);
    }
}

void control_server_send(struct control_server *server, uint32_t id, struct blob *message)
{
    struct control_client *client = map_get(&server->clients, id);

    if (client)
        msg_link_send(client->link, blob_ref(message), 0);
}

void control_server_send_all(struct control_server *server, struct blob *message)
{
    MAP_EACH (entry, &server->clients)
        control_server_send(server, entry->id, message);
}
