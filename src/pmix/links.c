/* Relays each rank's connection to libpmix, frame by frame. */
#include <errno.h>
#include <unistd.h>

#include "pmix/conduit.h"
#include "pmix/port.h"
#include "pmix/state.h"

static struct link *link_new(struct pmix_service *service)
{
    struct link *link = xcalloc(1, sizeof *link);

    link->service = service;
    map_put(&service->links, (uintptr_t)link, link);
    return link;
}

static struct rank *rank_of(const struct link *link)
{
    return link->world ? world_rank(link->world, link->rank) : NULL;
}

static void link_free(struct link *link)
{
    struct rank *rank = rank_of(link);

    if (rank && rank->link == link)
        rank->link = NULL;
    map_remove(&link->service->links, (uintptr_t)link);
    gates_link_lost(link, true);
    conduit_free(link->client);
    conduit_free(link->server);
    events_clear_link(link);
    gets_clear_link(link);
    idset_clear(&link->met);
    free(link);
}

void link_to_server(struct link *link, const struct buf *frame)
{
    conduit_write(link->server, frame->data, frame->size);
}

void link_to_client(struct link *link, const struct buf *frame)
{
    if (link->client)
        conduit_write(link->client, frame->data, frame->size);
}

void link_refuse(struct link *link, uint32_t tag, pmix_status_t status)
{
    struct buf frame = {0};

    frame_write(&frame, tag, &status, PMIX_STATUS);
    link_to_client(link, &frame);
    buf_clear(&frame);
}

static void consume(struct buf *input, size_t size)
{
    if (size == input->size)
        buf_clear(input);
    else if (size)
        buf_drop(input, size);
}

static void pass_reply(struct link *link, struct frame *frame)
{
    struct rank *rank = rank_of(link);
    bool taken = false;

    if (!rank || frame->tag == TAG_RELAY)
        return;
    if (!link->world->opaque) {
        thrift_note_reply(link, frame);
        taken = frame->tag == TAG_EVENT ? !events_admit(link, frame) : gates_reply(link, frame);
    }
    if (link->commit_tag && frame->tag == link->commit_tag) {
        link->commit_tag = 0;
        rank->commits++;
        modex_review(link->service);
    }
    if (!taken && link->client)
        conduit_write(link->client, frame->data, frame->size);
}

static void pass_welcome(struct link *link, struct buf *input)
{
    link->welcomed = true;
    if (link->client) {
        service_send(link->service, &(Phase){WIRE(phase), .world = link->world->spec->id, .rank = link->rank,
                                             .protocol = PROTOCOL__PROTOCOL_PMIX, .active = true}
                                         .base);
        conduit_write(link->client, input->data, WELCOME_SIZE);
    }
    consume(input, WELCOME_SIZE);
}

static void on_server_input(void *ctx, struct buf *input, bool ended)
{
    struct link *link = ctx;
    size_t done = 0;

    if (!link->welcomed && input->size >= WELCOME_SIZE)
        pass_welcome(link, input);
    for (struct frame frame; link->welcomed && frame_at(input, done, &frame); done += frame.size)
        pass_reply(link, &frame);
    consume(input, done);
    if (ended)
        link_free(link);
}

static bool connect_server(struct link *link, struct world *world, uint32_t rank)
{
    int fd = port_connect(link->service->server_port);
    struct error err;

    if (fd < 0) {
        error_set(&err, "cannot connect rank %u to libpmix: %s", rank, strerror(errno));
        error_hint(&err, "each rank needs up to 7 open files: raise the hard limit (ulimit -Hn)");
        server_fail(link->service, &err);
        return false;
    }
    link->server = conduit_new(link->service->loop, fd, on_server_input, link);
    link->world = world;
    link->rank = rank;
    rank_of(link)->link = link;
    return true;
}

struct link *link_stand_in(struct pmix_service *service, struct world *world, uint32_t rank_id)
{
    const struct buf *model = world->greeting.size ? &world->greeting : &service->greeting;
    const struct rank *rank = world_rank(world, rank_id);
    pmix_proc_t proc = to_pmix_proc(world->spec->name, rank_id);
    struct buf greeting = {0};

    if (rank->link && !rank->link->finalized)
        return rank->link;
    if (!model->size || service->closing)
        return NULL;
    struct link *link = link_new(service);
    if (!connect_server(link, world, rank_id)) {
        link_free(link);
        return NULL;
    }
    greeting_write(&greeting, model, &proc);
    link_to_server(link, &greeting);
    buf_clear(&greeting);
    return link;
}

/* Whether the frame should go on to libpmix. */
static bool inspect_request(struct link *link, struct frame *frame)
{
    uint8_t command;

    if (link->world->opaque || frame->tag < TAG_FIRST_REQUEST ||
        !read_value(&frame->body, &command, PMIX_COMMAND))
        return true;
    if (command == COMMAND_JOB_DATA)
        link->job_data_tag = frame->tag;
    else if (command == COMMAND_COMMIT)
        link->commit_tag = frame->tag;
    else if (command == COMMAND_FINALIZE)
        link->finalized = true;
    else if (command == COMMAND_WATCH_EVENTS)
        events_watch(link, &frame->body);
    else if (command == COMMAND_GET)
        return !gets_request(link, frame);
    else if (command == COMMAND_JOB_CONTROL)
        control_note_cleanup(link, &frame->body);
    else
        return !gates_request(link, command, frame);
    return true;
}

static void keep_greeting(struct buf *kept, const struct buf *input, size_t size)
{
    buf_clear(kept);
    buf_add(kept, input->data, size);
}

/* False refuses the client. */
static bool greet(struct link *link, struct buf *input)
{
    struct pmix_service *service = link->service;
    struct greeting greeting;
    enum greeting_state state = greeting_parse(input, &greeting);

    if (state != GREETING_WHOLE)
        return state == GREETING_PARTIAL;
    struct world *world = map_get_name(&service->named, greeting.proc.nspace);
    const struct rank *rank = world ? world_rank(world, greeting.proc.rank) : NULL;
    if (!rank || rank->ended)
        return false;

    bool is_first = !world->greeting.size;
    link->major = greeting.major;
    keep_greeting(&world->greeting, input, greeting.size);
    keep_greeting(&service->greeting, input, greeting.size);
    if (is_first)
        world_register_kin(service, world);
    if (greeting.major < 4 && !world->opaque) {
        world->opaque = true;
        gates_review(service, world, NULL);
        modex_review(service);
    }
    if (!connect_server(link, world, rank->id))
        return false;
    conduit_write(link->server, input->data, greeting.size);
    consume(input, greeting.size);
    return true;
}

/* libpmix would take a rank that leaves without finalizing out of its world for good, although a later
 * program of the same rank may follow. So it does not hear of it. */
static void drop_client(struct link *link)
{
    if (!link->server || link->finalized || link->world->opaque) {
        link_free(link);
        return;
    }
    conduit_free(link->client);
    link->client = NULL;
    gates_link_lost(link, false);
}

static void on_client_input(void *ctx, struct buf *input, bool ended)
{
    struct link *link = ctx;
    size_t done = 0;

    if (!link->server && !greet(link, input))
        ended = true;
    for (struct frame frame; link->server && frame_at(input, done, &frame); done += frame.size)
        if (inspect_request(link, &frame))
            conduit_write(link->server, frame.data, frame.size);
    consume(input, done);
    if (ended)
        drop_client(link);
}

void links_rank_ended(struct pmix_service *service, struct world *world, struct rank *rank)
{
    if (rank->link && rank->link->client)
        conduit_poll(rank->link->client);
    if (rank->link && rank->link->client) /* a child of the rank has inherited it, or its end is on its way */
        drop_client(rank->link);

    /* Its peers would wait without end for values that it never committed. */
    if (world->spec->recoverable && world->running > 1 && world->registered && !world->opaque &&
        !rank->commits) {
        struct link *link = link_stand_in(service, world, rank->id);
        struct buf frame = {0};

        frame_write(&frame, TAG_FIRST_REQUEST, &(uint8_t){COMMAND_COMMIT}, PMIX_COMMAND);
        if (link)
            link_to_server(link, &frame);
        buf_clear(&frame);
    }
}

static void on_connection(evutil_socket_t listener, short what, void *arg)
{
    struct pmix_service *service = arg;
    struct error err;

    if (service->state != SERVER_SERVING) {
        event_del(service->listener);
        server_load(service);
        return;
    }
    int fd = port_accept(listener);
    if (fd >= 0) {
        struct link *link = link_new(service);

        link->client = conduit_new(service->loop, fd, on_client_input, link);
    } else if (errno != EAGAIN) {
        error_set(&err, "cannot accept a rank's PMIx connection: %s", strerror(errno));
        error_hint(&err, "each rank needs up to 7 open files: raise the hard limit (ulimit -Hn)");
        event_del(service->listener);
        server_fail(service, &err);
    }
}

void links_listen(struct pmix_service *service)
{
    int fd = port_listen(&service->port);

    if (fd < 0) /* without a loopback interface PMIx_Init() fails, and other programs run */
        return;
    service->listener = event_new(service->loop, fd, EV_READ | EV_PERSIST, on_connection, service);
    links_resume(service);
}

void links_resume(struct pmix_service *service)
{
    if (service->listener)
        event_add(service->listener, NULL);
}

void links_close(struct pmix_service *service, const struct world *world)
{
    MAP_EACH (entry, &service->links)
        if (!world || ((struct link *)entry->value)->world == world)
            link_free(entry->value);
    if (world)
        return;
    map_clear(&service->links, NULL);
    if (service->listener) {
        int fd = event_get_fd(service->listener);

        event_free(service->listener);
        close(fd);
    }
}
