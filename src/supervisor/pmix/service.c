#include <event2/bufferevent.h>

#include "supervisor/pmix/events.h"
#include "supervisor/pmix/service_state.h"

struct pmix_service *pmix_service_new(struct event_base *loop, const struct pmix_service_config *config)
{
    struct pmix_service *service = xcalloc(1, sizeof *service);

    service->config = *config;
    service->loop = loop;
    service->inbox = inbox_new(loop);
    service->worker = worker_new(loop);
    service->lean.max_copied = LEAN_DEFAULT_MAX_COPIED;
    service->lean.max_full = LEAN_DEFAULT_MAX_FULL;
    local_collectives_init(service);
    service->dmodex.timer = timer_new(loop, dmodex_review, service);
    service->library.path = xstrdup(config->pool->libpmix);
    server_prepare(service);
    proxy_listen(service);
    return service;
}

void pmix_service_free(struct pmix_service *service)
{
    if (!service)
        return;
    service->closing = true;
    worker_free(service->worker);
    MAP_EACH (entry, &service->worlds)
        world_remove(service, entry->value);
    proxy_close(service);
    server_stop(service);
    inbox_drain(service->inbox);
    inbox_free(service->inbox);

    local_collectives_clear(service);
    calls_clear(service);
    dmodex_clear(service);
    VEC_EACH (msg, &service->backlog)
        wire_free(*msg);
    VEC_CLEAR(&service->backlog);
    VEC_EACH (msg, &service->early_events)
        wire_free(*msg);
    VEC_CLEAR(&service->early_events);
    map_clear(&service->worlds, NULL);
    map_clear(&service->named, NULL);
    timer_free(service->dmodex.timer);
    free(service->lean.hook);
    free(service->library.path);
    free(service);
}

bool pmix_service_is_unused(const struct pmix_service *service)
{
    return service->server.state == SERVER_ABSENT && service->worlds.count == 0 &&
           service->early_events.count == 0 && !service->lean.hook &&
           service->lean.max_copied == LEAN_DEFAULT_MAX_COPIED &&
           service->lean.max_full == LEAN_DEFAULT_MAX_FULL &&
           strcmp(service->library.path, service->config.pool->libpmix) == 0;
}

void service_send(struct pmix_service *service, const ProtobufCMessage *body)
{
    if (!service->closing)
        sink_send(service->config.head, body);
}

void service_check_ready(struct pmix_service *service, struct served_world *world)
{
    if (!world->ready || !world->examined || service->closing)
        return;
    /* Ranks must be told where the shared store is, and worlds that meet must use the same one. They are also
     * told the server's version, which for a spawned program may be older than its own. */
    bool needs_store = (world->wants_store && !world_is_lean(service, world)) || service->server.shared_store;
    if (needs_store || (world->spec->parent && service->library.version && !service->library.fixed)) {
        service->server.shared_store |= needs_store && service->server.state == SERVER_ABSENT;
        server_load(service);
        if (!world->registered || service->registering)
            return;
    }
    pmix_ready_fn *ready = world->ready;
    world->ready = NULL;
    ready(world->ready_ctx, world->spec->id, NULL);
}

static void check_all_ready(struct pmix_service *service)
{
    MAP_EACH (entry, &service->worlds)
        service_check_ready(service, entry->value);
}

void service_on_serving(struct pmix_service *service)
{
    MAP_EACH (entry, &service->worlds)
        world_register(service, entry->value);
    events_deliver_early(service);
    proxy_resume(service);
    check_all_ready(service);
}

void pmix_service_add_world(struct pmix_service *service, const struct pmix_world *here, pmix_ready_fn *ready,
                            void *ctx)
{
    struct served_world *world = world_add(service, here->start->world, here);

    service->job = world->spec->job;
    world->ready = ready;
    world->ready_ctx = ctx;
    lean_prepare(service, world);
    world_register(service, world);
    events_deliver_early(service);
    select_library_scan(service, world);
}

void pmix_service_rank_ended(struct pmix_service *service, uint32_t id, uint32_t rank_id)
{
    struct served_world *world = map_get(&service->worlds, id);
    struct served_rank *rank = world ? world_rank(world, rank_id) : NULL;

    if (!rank || rank->ended)
        return;
    if (world->registered)
        inbox_drain(service->inbox); /* it frees no world while a rank of that world runs */
    rank->ended = true;
    proxy_rank_ended(rank);
    if (--world->running == 0)
        world->here = (struct pmix_world){0};
    uncommitted_rank_ended(service, world, rank);
    local_collectives_review(service, world, rank);
    dmodex_review(service);
}

static void handle(struct pmix_service *service, const Msg *msg)
{
    struct served_world *world;

    switch (msg->body_case) {
    case MSG__BODY_RELEASE:
        calls_release(service, msg->release);
        break;
    case MSG__BODY_REPLY:
        calls_reply(service, msg->reply);
        break;
    case MSG__BODY_FETCH:
        dmodex_fetch(service, msg->fetch);
        break;
    case MSG__BODY_EVENT:
    case MSG__BODY_GONE:
        events_deliver(service, msg);
        break;
    case MSG__BODY_DESCRIBE:
        if (msg->describe->world && !map_get(&service->worlds, msg->describe->world->id))
            world_register(service, world_add(service, msg->describe->world, NULL));
        break;
    case MSG__BODY_FORGET:
        if ((world = map_get(&service->worlds, msg->forget->world)))
            world_remove(service, world);
        dmodex_forget(service, msg->forget->world);
        break;
    default:
        break;
    }
}

void pmix_service_receive(struct pmix_service *service, const Msg *msg)
{
    if (service->registering || service->backlog.count)
        VEC_PUSH(&service->backlog, wire_copy(msg));
    else
        handle(service, msg);
}

static void catch_up(void *arg)
{
    struct pmix_service *service = arg;

    while (!service->registering && service->backlog.count && !service->closing) {
        Msg *msg = service->backlog.items[0];

        VEC_REMOVE(&service->backlog, 0);
        handle(service, msg);
        wire_free(msg);
    }
    check_all_ready(service);
}

void service_registered(struct pmix_service *service)
{
    if (--service->registering == 0)
        inbox_post(service->inbox, catch_up, service);
}

void pmix_service_hold(struct pmix_service *service, uint32_t id, uint32_t rank_id, bool held)
{
    struct served_world *world = map_get(&service->worlds, id);
    const struct served_rank *rank = world ? world_rank(world, rank_id) : NULL;

    if (rank && rank->conn && rank->conn->client)
        (held ? bufferevent_disable : bufferevent_enable)(rank->conn->client, EV_READ);
}

uint64_t pmix_service_collectives_begun(const struct pmix_service *service)
{
    return service->collectives.begun;
}

bool pmix_service_is_waiting(const struct pmix_service *service, uint32_t world, uint32_t rank)
{
    return local_collectives_hold(service, map_get(&service->worlds, world), rank);
}
