#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <unistd.h>

#include "supervisor/pmix/proxy/inspect.h"
#include "supervisor/pmix/proxy/port.h"
#include "supervisor/pmix/proxy/versions.h"
#include "supervisor/pmix/service_state.h"

enum {
    READ_SIZE = 65536
};

static struct connection *connection_new(struct pmix_service *service)
{
    struct connection *conn = xcalloc(1, sizeof *conn);

    conn->service = service;
    map_put(&service->proxy.connections, (uintptr_t)conn, conn);
    return conn;
}

/* Sends what it can now, and leaves only the rest to the loop. Waiting for the loop would cost each message
 * three more system calls. */
static void socket_flush(struct bufferevent *socket)
{
    struct evbuffer *output = bufferevent_get_output(socket);

    evbuffer_unfreeze(output, true);
    evbuffer_write(output, bufferevent_getfd(socket));
    evbuffer_freeze(output, true);
    if (evbuffer_get_length(output))
        bufferevent_enable(socket, EV_WRITE);
    else
        bufferevent_disable(socket, EV_WRITE);
}

static void socket_close(struct bufferevent *socket)
{
    if (socket)
        bufferevent_free(socket);
}

/* Adds what has arrived to the input. libevent reads only in its loop, and only 4 KiB in each turn. */
static void socket_read_now(struct bufferevent *socket)
{
    struct evbuffer *input = bufferevent_get_input(socket);
    char block[READ_SIZE];
    ssize_t size = recv(bufferevent_getfd(socket), block, sizeof block, 0);

    evbuffer_unfreeze(input, false);
    if (size > 0)
        evbuffer_add(input, block, size);
    evbuffer_freeze(input, false);
}

static void connection_free(struct connection *conn)
{
    struct served_rank *rank = conn->world ? world_rank(conn->world, conn->rank) : NULL;

    if (rank && rank->conn == conn)
        rank->conn = NULL;
    map_remove(&conn->service->proxy.connections, (uintptr_t)conn);
    local_collectives_connection_lost(conn, true);
    socket_close(conn->client);
    socket_close(conn->server);
    event_filter_clear(&conn->quirks.events);
    unknown_world_clear(conn);
    late_reply_clear(conn);
    idset_clear(&conn->quirks.job_data.has);
    free(conn);
}

static void send_frame(struct bufferevent *to, struct proxy_frame frame)
{
    char header[PROXY_HEADER_SIZE];

    if (!to)
        return;
    proxy_header_write(header, &frame);
    bufferevent_write(to, header, sizeof header);
    bufferevent_write(to, frame.body, frame.size);
    socket_flush(to);
}

void proxy_to_server(struct connection *conn, struct proxy_frame frame)
{
    send_frame(conn->server, frame);
}

void proxy_to_client(struct connection *conn, struct proxy_frame frame)
{
    send_frame(conn->client, frame);
}

void proxy_give_values(struct connection *conn, uint32_t tag, pmix_proc_t proc, const struct infos *values)
{
    struct buf packed = {0}, body = {0};

    write_values(&packed, &proc, 1, PMIX_PROC);
    write_pairs(&packed, values);
    write_values(&body, &(pmix_status_t){PMIX_SUCCESS}, 1, PMIX_STATUS);
    write_bytes(conn->version, &body, &packed);
    proxy_to_client(conn, frame_of(tag, &body));
    buf_clear(&body);
    buf_clear(&packed);
}

void proxy_refuse(struct connection *conn, uint32_t tag, pmix_status_t status)
{
    struct buf body = {0};

    write_client_values(conn->version, &body, &status, 1, PMIX_STATUS);
    proxy_to_client(conn, frame_of(tag, &body));
    buf_clear(&body);
}

/* Drops the bytes if `to` is NULL. */
static void move_bytes(struct evbuffer *input, size_t size, struct bufferevent *to)
{
    if (!to) {
        evbuffer_drain(input, size);
        return;
    }
    evbuffer_remove_buffer(input, bufferevent_get_output(to), size);
    socket_flush(to);
}

/* Passes on every whole frame that `inspect` does not take or, for an untested libpmix, every byte. */
static void pass_on(struct connection *conn, struct bufferevent *from, struct bufferevent *to,
                    bool (*inspect)(struct connection *, struct proxy_frame))
{
    struct evbuffer *input = bufferevent_get_input(from);
    char header[PROXY_HEADER_SIZE];

    if (conn->world->passthrough)
        move_bytes(input, evbuffer_get_length(input), to);
    while (evbuffer_copyout(input, header, sizeof header) == sizeof header) {
        struct proxy_frame frame = proxy_header_read(header);

        if (evbuffer_get_length(input) - sizeof header < frame.size) {
            socket_read_now(from);
            if (evbuffer_get_length(input) - sizeof header < frame.size)
                return;
        }
        frame.body = (char *)evbuffer_pullup(input, sizeof header + frame.size) + sizeof header;
        move_bytes(input, sizeof header + frame.size, inspect(conn, frame) ? NULL : to);
    }
}

static void on_server_input(struct bufferevent *server, void *arg)
{
    struct connection *conn = arg;
    struct evbuffer *input = bufferevent_get_input(server);

    if (!conn->accepted) {
        if (!conn->world->passthrough && evbuffer_get_length(input) < HANDSHAKE_REPLY_SIZE)
            return;
        conn->accepted = true;
        if (conn->client)
            service_send(conn->service,
                         &(Phase){WIRE(phase), .world = conn->world->spec->id, .rank = conn->rank,
                                  .protocol = PROTOCOL__PROTOCOL_PMIX, .active = true}
                              .base);
        move_bytes(input, HANDSHAKE_REPLY_SIZE, conn->client);
    }
    pass_on(conn, server, conn->client, inspect_reply);
}

/* A failed write is ignored: reading reports the end too, after the last bytes. */
static void on_server_event(struct bufferevent *server, short what, void *conn)
{
    if (what & BEV_EVENT_READING)
        connection_free(conn);
}

static struct bufferevent *socket_open(struct connection *conn, int fd, bufferevent_data_cb on_input,
                                       bufferevent_event_cb on_event)
{
    struct bufferevent *socket = bufferevent_socket_new(conn->service->loop, fd, BEV_OPT_CLOSE_ON_FREE);

    bufferevent_setcb(socket, on_input, NULL, on_event, conn);
    bufferevent_set_max_single_write(socket, EV_SSIZE_MAX);
    bufferevent_disable(socket, EV_WRITE);
    bufferevent_enable(socket, EV_READ);
    return socket;
}

static void fail_for_lack_of_files(struct pmix_service *service, const char *what)
{
    struct error err;

    error_set(&err, "cannot %s: %s", what, strerror(errno));
    error_hint(&err, "each rank needs up to 7 open files: raise the hard limit (ulimit -Hn)");
    server_fail(service, &err);
}

/* Introduces the rank to libpmix with a handshake like `model`. */
static bool connect_server(struct connection *conn, struct served_world *world, struct served_rank *rank,
                           const struct buf *model)
{
    int fd = port_connect(conn->service->server.port);
    pmix_proc_t proc = to_pmix_proc(world->spec->name, rank->id);
    struct client_handshake parts;
    struct buf handshake = {0};

    if (fd < 0) {
        fail_for_lack_of_files(conn->service, "connect a rank to libpmix");
        return false;
    }
    conn->server = socket_open(conn, fd, on_server_input, on_server_event);
    conn->world = world;
    conn->rank = rank->id;
    rank->conn = conn;
    client_handshake_parse(model->data, model->size, &parts);
    conn->version = parts.version;
    client_handshake_write(&handshake, model, &proc);
    bufferevent_write(conn->server, handshake.data, handshake.size);
    socket_flush(conn->server);
    buf_clear(&handshake);
    return true;
}

struct connection *proxy_stand_in(struct pmix_service *service, struct served_world *world, uint32_t rank_id)
{
    const struct buf *model = world->handshake.size ? &world->handshake : &service->proxy.handshake;
    struct served_rank *rank = world_rank(world, rank_id);

    if (rank->conn && !rank->conn->finalized)
        return rank->conn;
    if (!model->size || service->closing)
        return NULL;
    struct connection *conn = connection_new(service);
    if (!connect_server(conn, world, rank, model)) {
        connection_free(conn);
        return NULL;
    }
    return conn;
}

/* Stops reading the frames of all the world's ranks, not only of this one: the proxy can hold back a
 * collective only if it sees every member's request. */
static void start_passthrough(struct connection *conn, struct served_world *world)
{
    Request *request = wire_new(&request__descriptor);
    pmix_proc_t caller = to_pmix_proc(world->spec->name, conn->rank);

    world->passthrough = true;
    request->what_case = REQUEST__WHAT_WARNING;
    request->warning = versions_warning(conn->version, libpmix.version);
    call_request(conn->service, call_new(NULL, &caller, request, NULL));
    local_collectives_review(conn->service, world, NULL);
    dmodex_review(conn->service);
}

static void keep_handshake(struct buf *kept, const char *data, size_t size)
{
    buf_clear(kept);
    buf_add(kept, data, size);
}

/* Fails the job if libpmix cannot serve such a client in this world. */
static bool admit_version(struct pmix_service *service, struct served_world *world, uint32_t version)
{
    struct error err = {0};

    if (!world->client_version)
        world->client_version = version;
    if (versions_check(version, world->client_version, libpmix.version, &err))
        return true;
    server_fail(service, &err);
    return false;
}

/* False refuses the client. */
static bool read_handshake(struct connection *conn)
{
    struct pmix_service *service = conn->service;
    struct evbuffer *input = bufferevent_get_input(conn->client);
    const char *data = (char *)evbuffer_pullup(input, -1);
    struct client_handshake handshake;
    enum handshake_state state = client_handshake_parse(data, evbuffer_get_length(input), &handshake);

    if (state != HANDSHAKE_WHOLE)
        return state == HANDSHAKE_PARTIAL;
    struct served_world *world = map_get_name(&service->named, handshake.proc.nspace);
    struct served_rank *rank = world ? world_rank(world, handshake.proc.rank) : NULL;
    if (!rank || rank->ended || !admit_version(service, world, handshake.version) ||
        !connect_server(conn, world, rank, &(struct buf){.data = (char *)data, .size = handshake.size}))
        return false;

    if (versions_are_tested(conn->version, libpmix.version)) {
        keep_handshake(&world->handshake, data, handshake.size);
        keep_handshake(&service->proxy.handshake, data, handshake.size);
    } else if (!world->passthrough) {
        start_passthrough(conn, world);
    }
    evbuffer_drain(input, handshake.size);
    return true;
}

/* libpmix takes a rank that disconnects without finalizing out of its world for good, although the rank's
 * script may run another program. So libpmix's end of such a connection stays open. */
static void drop_client(struct connection *conn)
{
    if (!conn->server || conn->finalized || conn->world->passthrough) {
        connection_free(conn);
        return;
    }
    socket_close(conn->client);
    conn->client = NULL;
    local_collectives_connection_lost(conn, false);
}

static void on_client_input(struct bufferevent *client, void *arg)
{
    struct connection *conn = arg;

    if (!conn->server && !read_handshake(conn))
        drop_client(conn);
    else if (conn->server)
        pass_on(conn, client, conn->server, inspect_request);
}

static void on_client_event(struct bufferevent *client, short what, void *conn)
{
    if (what & BEV_EVENT_READING)
        drop_client(conn);
}

/* The socket's end may still be on its way, or a child of the rank may have inherited it. */
void proxy_rank_ended(struct served_rank *rank)
{
    struct connection *conn = rank->conn;

    if (!conn || !conn->client)
        return;
    socket_read_now(conn->client);
    pass_on(conn, conn->client, conn->server, inspect_request);
    drop_client(conn);
}

static void on_connection(evutil_socket_t listener, short what, void *arg)
{
    struct pmix_service *service = arg;

    if (service->server.state != SERVER_SERVING) {
        event_del(service->proxy.listener);
        server_load(service);
        return;
    }
    int fd = port_accept(listener);
    if (fd >= 0) {
        struct connection *conn = connection_new(service);

        conn->client = socket_open(conn, fd, on_client_input, on_client_event);
    } else if (errno != EAGAIN) {
        fail_for_lack_of_files(service, "accept a rank's PMIx connection");
        event_del(service->proxy.listener);
    }
}

void proxy_listen(struct pmix_service *service)
{
    int fd = port_listen(&service->proxy.port);

    if (fd < 0) /* without a loopback interface PMIx_Init() fails, and other programs run */
        return;
    service->proxy.listener = event_new(service->loop, fd, EV_READ | EV_PERSIST, on_connection, service);
    proxy_resume(service);
}

void proxy_resume(struct pmix_service *service)
{
    if (service->proxy.listener)
        event_add(service->proxy.listener, NULL);
}

void proxy_close_world(struct pmix_service *service, const struct served_world *world)
{
    MAP_EACH (entry, &service->proxy.connections)
        if (((struct connection *)entry->value)->world == world)
            connection_free(entry->value);
}

void proxy_close(struct pmix_service *service)
{
    struct proxy *proxy = &service->proxy;

    MAP_EACH (entry, &proxy->connections)
        connection_free(entry->value);
    map_clear(&proxy->connections, NULL);
    buf_clear(&proxy->handshake);
    if (proxy->listener) {
        int fd = event_get_fd(proxy->listener);

        event_free(proxy->listener);
        close(fd);
    }
}
