#include "head/core/service.h"

#include "lib/base/mem.h"

struct pending_host_event {
    uint32_t node;
    enum host_event kind;
    char *detail, *hint;
};

struct service {
    struct service_config config;
    struct tree_head *tree;
    struct head *head;
    msec_t now;
    /* Neither state machine may be called from within itself, so what the tree says of hosts waits here. */
    VEC(struct pending_host_event) host_events;
    bool closing; /* the jobs hear nothing more */
};

static void close_tree(void *ctx)
{
    struct service *service = ctx;

    if (service->closing)
        return;
    service->closing = true;
    tree_head_close(service->tree, service->now);
    if (service->config.observer)
        service->config.observer->closing(service->config.ctx);
}

static void to_nodes(void *ctx, const struct idset *nodes, struct blob *message)
{
    struct service *service = ctx;

    if (service->config.observer)
        service->config.observer->sent(service->config.ctx, nodes, message);
    tree_head_send(service->tree, nodes, message);
}

static void to_client(void *ctx, uint64_t client, struct blob *message)
{
    struct service *service = ctx;
    uint32_t node = head_node_of_client(client), number = (uint32_t)client;

    if (node == ID_NONE) {
        service->config.ops->to_client(service->config.ctx, number, message);
        return;
    }
    struct blob *relay =
        msg_pack(&(Relay){WIRE(relay), .client = number, .message = {message->size, message->data}}.base);
    to_nodes(service, IDSET_OF(node), relay);
    blob_unref(relay);
}

static void add_hosts(void *ctx, HostSpec *const *hosts, size_t count)
{
    struct service *service = ctx;
    bool *here = xcalloc(count, sizeof *here);

    service->config.ops->locate_hosts(service->config.ctx, hosts, count, here);
    tree_head_add(service->tree, hosts, here, count, service->now);
    free(here);
}

static void dismiss(void *ctx, uint32_t node)
{
    struct service *service = ctx;

    if (service->config.observer)
        service->config.observer->dismissed(service->config.ctx, node);
    tree_head_dismiss(service->tree, node, service->now);
}

static void translate_spawn(void *ctx, const struct spawn_order *order)
{
    struct service *service = ctx;

    service->config.ops->translate_spawn(service->config.ctx, order);
}

static void record(void *ctx, uint32_t job, const JobStatus *status)
{
    struct service *service = ctx;

    service->config.ops->record(service->config.ctx, job, status);
}

static void step_head(struct service *service, const struct head_event *event)
{
    if (!service->closing)
        head_step(service->head, event, service->now);
}

static void queue_host_event(void *ctx, uint32_t node, enum host_event kind, const char *detail,
                             const char *hint)
{
    struct service *service = ctx;
    char *words = service->config.ops->host_event(service->config.ctx, node, kind, detail);
    char *text = words && *words ? xasprintf("%s; last heard: %s", detail, words) : xstrdup(detail);

    VEC_PUSH(&service->host_events, (struct pending_host_event){node, kind, text, xstrdup(hint)});
    free(words);
}

/* Each may add further ones. */
static void deliver_host_events(struct service *service)
{
    for (size_t i = 0; i < service->host_events.count; i++) {
        struct pending_host_event pending = service->host_events.items[i];

        step_head(service,
                  &(struct head_event){HEAD_HOST_EVENT, .node = pending.node, .host_event = pending.kind,
                                       .detail = pending.detail, .hint = pending.hint});
        free(pending.detail);
        free(pending.hint);
    }
    VEC_CLEAR(&service->host_events);
}

static void deliver_relayed(struct service *service, uint32_t node, const struct blob *packed)
{
    Msg *msg = msg_unpack(packed->data, packed->size);

    if (msg && msg->body_case == MSG__BODY_RELAY) {
        struct blob *message = blob_of(msg->relay->message.data, msg->relay->message.len);

        step_head(service, &(struct head_event){message->size ? HEAD_CLIENT_MESSAGE : HEAD_CLIENT_GONE,
                                                .client = head_client_at(node, msg->relay->client),
                                                .message = message});
        blob_unref(message);
    }
    wire_free(msg);
}

static void deliver_message(void *ctx, uint32_t node, const uint8_t *data, size_t size, struct blob *owner)
{
    struct service *service = ctx;
    struct blob *message = blob_part(owner, data, size);

    deliver_host_events(service);
    if (service->config.observer)
        service->config.observer->received(service->config.ctx, node, message);
    if (msg_type(message) == MSG__BODY_RELAY)
        deliver_relayed(service, node, message);
    else
        step_head(service, &(struct head_event){HEAD_NODE_MESSAGE, .node = node, .message = message});
    blob_unref(message);
}

static void debug_log(void *ctx, const char *line)
{
    struct service *service = ctx;

    service->config.ops->debug_log(service->config.ctx, line);
}

static void closed(void *ctx)
{
    struct service *service = ctx;

    service->config.ops->closed(service->config.ctx);
}

/* The tree has one context for all its operations, so those on links and agents pass through here. */

static void send_frame(void *ctx, void *link, const struct frame *frame)
{
    struct service *service = ctx;

    service->config.links->send(service->config.links_ctx, link, frame);
}

static void drop_link(void *ctx, void *link)
{
    struct service *service = ctx;

    service->config.links->drop(service->config.links_ctx, link);
}

static Listener *get_listener(void *ctx)
{
    struct service *service = ctx;

    return service->config.links->listener(service->config.links_ctx);
}

static void start_agent(void *ctx, const Boot *boot)
{
    struct service *service = ctx;

    service->config.links->start(service->config.links_ctx, boot);
}

static bool has_booted(void *ctx, uint32_t node)
{
    struct service *service = ctx;

    return service->config.links->booted(service->config.links_ctx, node);
}

static void cancel_agent(void *ctx, uint32_t node)
{
    struct service *service = ctx;

    service->config.links->cancel(service->config.links_ctx, node);
}

struct service *service_new(const struct service_config *config, msec_t now)
{
    static const struct tree_head_ops tree_ops = {
        {send_frame, drop_link, get_listener, start_agent, has_booted, cancel_agent, deliver_message, closed},
        queue_host_event,
        debug_log};
    static const struct head_ops head_ops = {.to_nodes = to_nodes,
                                             .to_client = to_client,
                                             .add_hosts = add_hosts,
                                             .dismiss = dismiss,
                                             .translate_spawn = translate_spawn,
                                             .record = record,
                                             .stopped = close_tree};
    const PoolSpec *pool = config->head.pool;
    struct service *service = xmalloc(sizeof *service);

    *service = (struct service){.config = *config, .now = now};
    /* A host that has joined is up already, and has only a process to start. */
    msec_t start_timeout = (msec_t)(pool->join ? pool->host_timeout_ms : pool->start_timeout_ms);
    service->tree = tree_head_new(&(struct tree_head_config){.starts = config->starts,
                                                             .fanout = pool->fanout,
                                                             .start_timeout = start_timeout,
                                                             .host_timeout = (msec_t)pool->host_timeout_ms},
                                  &tree_ops, service, now);
    service->head = head_new(&config->head, &head_ops, service, now);
    deliver_host_events(service);
    return service;
}

void service_free(struct service *service)
{
    if (!service)
        return;
    head_free(service->head);
    tree_head_free(service->tree);
    free(service);
}

static void tick(struct service *service, const struct head_event *event)
{
    if (tree_head_deadline(service->tree) <= service->now)
        tree_head_tick(service->tree, service->now);
    deliver_host_events(service);
    if (head_deadline(service->head) <= service->now)
        step_head(service, event);
}

void service_step(struct service *service, const struct head_event *event, msec_t now)
{
    service->now = now;
    switch (event->kind) {
    case HEAD_FRAME:
        tree_head_receive(service->tree, event->link, event->frame, now);
        break;
    case HEAD_LINK_ENDED:
        tree_head_link_ended(service->tree, event->link, event->detail, now);
        break;
    case HEAD_AGENT_ENDED:
        tree_head_agent_ended(service->tree, event->agent_end, now);
        break;
    case HEAD_SUSPEND_TIMEOUTS:
        tree_head_suspend_timeouts(service->tree, event->duration, now);
        break;
    case HEAD_CLOSE:
        close_tree(service);
        break;
    case HEAD_TICK:
        tick(service, event);
        break;
    default:
        step_head(service, event);
    }
    deliver_host_events(service);
}

msec_t service_deadline(const struct service *service)
{
    return msec_min(tree_head_deadline(service->tree),
                    service->closing ? MSEC_NEVER : head_deadline(service->head));
}

size_t service_backlog(const struct service *service, uint32_t node)
{
    return tree_head_backlog(service->tree, node);
}
