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
    ACCEPT_RETRY = 200,
    SPARE_FILES = 32, /* that clients leave for records and links */
};

struct control_client {
    struct control_server *control_server;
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
    struct map control_clients;
    uint32_t last_control_client;
    struct control_server_ops ops;
    void *ctx;
};

static void control_client_free(void *value)
{
    struct control_client *control_client = value;

    msg_link_free(control_client->link);
    free(control_client);
}

static void on_message(void *ctx, struct blob *message, uint8_t flags)
{
    struct control_client *control_client = ctx;

    control_client->control_server->ops.message(control_client->control_server->ctx, control_client->id,
                                                message);
}

static void on_closed(void *ctx)
{
    struct control_client *control_client = ctx;
    struct control_server *control_server = control_client->control_server;
    uint32_t id = control_client->id;

    control_client_free(map_remove(&control_server->control_clients, id));
    if (control_server->listener)
        evconnlistener_enable(control_server->listener);
    control_server->ops.gone(control_server->ctx, id);
}

/* Descriptors run short. Past the hard limit, further clients wait in the backlog until one leaves. */
static void make_room(struct control_server *control_server, int newest)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || (rlim_t)newest + SPARE_FILES < limit.rlim_cur)
        return;
    if (limit.rlim_cur < limit.rlim_max)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    else
        evconnlistener_disable(control_server->listener);
}

uint32_t control_server_adopt(struct control_server *control_server, int fd, bool shares_arena)
{
    struct control_client *control_client = xmalloc(sizeof *control_client);

    *control_client = (struct control_client){.control_server = control_server,
                                              .id = ++control_server->last_control_client};
    control_client->link = msg_link_new(control_server->loop, fd, shares_arena,
                                        &(struct msg_link_ops){on_message, on_closed}, control_client);
    map_put(&control_server->control_clients, control_client->id, control_client);
    return control_client->id;
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address, int size,
                      void *arg)
{
    struct control_server *control_server = arg;
    struct ucred peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        peer.uid != geteuid()) {
        close(fd);
        return;
    }
    control_server_adopt(control_server, fd, false);
    make_room(control_server, fd);
}

/* Something else has used up the descriptors. */
static void on_accept_error(struct evconnlistener *listener, void *arg)
{
    struct control_server *control_server = arg;

    evconnlistener_disable(listener);
    timer_set(control_server->retry, clock_now() + ACCEPT_RETRY);
}

static void on_retry(void *ctx)
{
    struct control_server *control_server = ctx;

    evconnlistener_enable(control_server->listener);
}

/* A listening socket, or -1. */
static int bind_socket(const struct control_server *control_server)
{
    struct sockaddr_un address = state_dir_address(control_server->dir, control_server->socket_name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || (bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0))
        return fd;
    int errnum = errno;
    close(fd);
    errno = errnum;
    return -1;
}

/* Takes `fd`. */
static void accept_on(struct control_server *control_server, int fd)
{
    if (control_server->listener)
        evconnlistener_free(control_server->listener);
    control_server->listener = evconnlistener_new(control_server->loop, on_accept, control_server,
                                                  LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    evconnlistener_set_error_cb(control_server->listener, on_accept_error);
}

/* `work` may block on the file system. `done` follows it on the loop. */
static void run_blocking(struct control_server *control_server, task_fn *work, task_fn *done, void *arg)
{
    if (control_server->worker) {
        worker_run(control_server->worker, work, done, arg);
        return;
    }
    work(arg);
    done(arg);
}

static bool has_link(const struct control_server *control_server)
{
    char target[64] = "";

    return readlinkat(control_server->dir->fd, control_server->link_name, target, sizeof target - 1) > 0 &&
           strcmp(target, control_server->socket_name) == 0;
}

/* False if a live pool has the name. */
static bool make_link(const struct control_server *control_server)
{
    int lock = openat(control_server->dir->fd, ".lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    flock(lock, LOCK_EX);
    int rival = state_dir_connect(control_server->dir, control_server->link_name);
    if (rival >= 0)
        close(rival);
    else
        unlinkat(control_server->dir->fd, control_server->link_name, 0);
    bool made =
        symlinkat(control_server->socket_name, control_server->dir->fd, control_server->link_name) == 0;
    if (lock >= 0)
        close(lock);
    return made;
}

static void restore_records(const struct control_server *control_server)
{
    struct strv names = {0};
    struct map recorded = {0};

    state_dir_list(control_server->dir, "", &names);
    for (size_t i = 0; i < names.count; i++) {
        char *job = strchr(names.items[i], '-'), *suffix = strrchr(names.items[i], '.');

        if (job && suffix && job < suffix && strcmp(suffix, ".sock") != 0 && strcmp(suffix, ".pool") != 0) {
            *suffix = '\0';
            map_put_name(&recorded, job + 1, job);
        }
    }
    MAP_EACH (job, &control_server->running)
        if (!map_get_name(&recorded, job->name))
            records_keep(control_server->dir, job->value);
    map_clear(&recorded, NULL);
    strv_clear(&names);
}

/* One pass of putting back what a cleaner has removed: the directory, the watch on it, and then its entries.
 */
struct restoration {
    struct control_server *control_server;
    bool succeeded;
    int socket; /* a new one, or -1 */
};

static void restore_directory(void *arg)
{
    struct restoration *pass = arg;

    pass->succeeded = state_dir_restore(pass->control_server->dir);
}

/* The socket comes last, since commands take it as the sign that the rest is there. */
static void restore_entries(void *arg)
{
    struct restoration *pass = arg;
    const struct control_server *control_server = pass->control_server;

    pass->succeeded = flock(control_server->dir->fd, LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK;
    if (control_server->running.count)
        restore_records(control_server);
    if (control_server->link_name && !has_link(control_server))
        make_link(control_server);
    if (faccessat(control_server->dir->fd, control_server->socket_name, F_OK, 0) < 0) {
        pass->socket = bind_socket(control_server);
        pass->succeeded &= pass->socket >= 0;
    }
}

static void end_restoration(void *arg)
{
    struct restoration *pass = arg;

    if (pass->socket >= 0)
        accept_on(pass->control_server, pass->socket);
    if (!pass->succeeded)
        dir_watch_retry(pass->control_server->watch);
    free(pass);
}

static void on_directory_restored(void *arg)
{
    struct restoration *pass = arg;

    if (!pass->succeeded) {
        end_restoration(pass);
        return;
    }
    dir_watch_add(pass->control_server->watch, pass->control_server->dir->fd);
    run_blocking(pass->control_server, restore_entries, end_restoration, pass);
}

static void restore(void *ctx)
{
    struct restoration pass = {.control_server = ctx, .socket = -1};

    run_blocking(ctx, restore_directory, on_directory_restored, xmemdup(&pass, sizeof pass));
}

struct control_server *control_server_new(struct event_base *loop, const struct control_server_ops *ops,
                                          void *ctx)
{
    struct control_server *control_server = xmalloc(sizeof *control_server);

    *control_server = (struct control_server){
        .loop = loop, .ops = *ops, .ctx = ctx, .retry = timer_new(loop, on_retry, control_server)};
    return control_server;
}

bool control_server_listen(struct control_server *control_server, const struct state_dir *dir, const char *id,
                           uint32_t node, struct error *err)
{
    control_server->dir = dir;
    control_server->socket_name =
        node == ID_NONE ? xasprintf("%s.sock", id) : xasprintf("%s-%u.sock", id, node);
    int fd = bind_socket(control_server);
    if (fd < 0)
        return error_set(err, "cannot listen on %s/%s: %s", dir->path, control_server->socket_name,
                         strerror(errno));
    accept_on(control_server, fd);
    control_server->watch =
        dir_watch_new(control_server->loop, SIGIO, STATE_DIR_RESTORE_DELAY_MS, restore, control_server);
    restore(control_server);
    return true;
}

void control_server_close(struct control_server *control_server)
{
    if (!control_server)
        return;
    dir_watch_free(control_server->watch);
    if (control_server->link_name && has_link(control_server))
        unlinkat(control_server->dir->fd, control_server->link_name, 0);
    if (control_server->listener) {
        unlinkat(control_server->dir->fd, control_server->socket_name, 0);
        evconnlistener_free(control_server->listener);
    }
    timer_free(control_server->retry);
    map_clear(&control_server->control_clients, control_client_free);
    map_clear(&control_server->running, wire_free);
    free(control_server->socket_name);
    free(control_server->link_name);
    free(control_server);
}

bool control_server_take_name(struct control_server *control_server, const char *pool_name)
{
    control_server->link_name = xasprintf("%s.pool", pool_name);
    if (make_link(control_server))
        return true;
    free(control_server->link_name);
    control_server->link_name = NULL;
    return false;
}

void control_server_use_worker(struct control_server *control_server, struct worker *worker)
{
    control_server->worker = worker;
}

void control_server_record(struct control_server *control_server, const JobStatus *status)
{
    if (!control_server->dir)
        return;
    state_dir_restore(control_server->dir);
    records_keep(control_server->dir, status);
    wire_free(status->state == JOB_STATUS__STATE__ENDED
                  ? map_remove_name(&control_server->running, status->id)
                  : map_put_name(&control_server->running, status->id, wire_copy(status)));
}

void control_server_record_loss(struct control_server *control_server, const char *why)
{
    MAP_EACH (job, &control_server->running) {
        report_launcher_lost(job->value, why);
        control_server_record(control_server, job->value);
    }
}

void control_server_send(struct control_server *control_server, uint32_t client, struct blob *message)
{
    struct control_client *control_client = map_get(&control_server->control_clients, client);

    if (control_client)
        msg_link_send(control_client->link, message, 0);
}

void control_server_send_all(struct control_server *control_server, struct blob *message)
{
    MAP_EACH (entry, &control_server->control_clients)
        control_server_send(control_server, entry->id, message);
}
