#include "tree/relay.h"

#include "tree/launch/starter.h"
#include "tree/net/listener.h"

void relay_drop(void *ctx, void *link)
{
    struct relay *relay = ctx;

    link_free(map_remove(&relay->links, (uintptr_t)link));
}

static void on_frame(void *ctx, struct link *link, const struct frame *frame)
{
    struct relay *relay = ctx;

    relay->ops->frame(relay, link, frame);
}

static void on_link_end(void *ctx, struct link *link, const char *why)
{
    struct relay *relay = ctx;

    relay->ops->link_ended(relay, link, why);
    relay_drop(relay, link);
}

struct link *relay_adopt(struct relay *relay, struct channel channel)
{
    static const struct link_ops ops = {on_frame, on_link_end};
    struct link *link = link_new(relay->context.loop, channel, &ops, relay);

    map_put(&relay->links, (uintptr_t)link, link);
    return link;
}

static void on_accepted(void *ctx, struct channel channel)
{
    relay_adopt(ctx, channel);
}

static void on_linked(void *ctx, int fd)
{
    relay_adopt(ctx, (struct channel){fd, fd, NULL});
}

static void on_agent_end(void *ctx, const struct agent_end *end)
{
    struct relay *relay = ctx;

    relay->ops->agent_ended(relay, end);
}

void relay_init(struct relay *relay, struct event_base *loop, struct reaper *reaper, enum method method,
                const Boot *launch, const struct relay_ops *ops)
{
    static const struct launch_context_ops launch_context_ops = {on_linked, on_agent_end};

    *relay = (struct relay){.context = {loop, reaper, method, &launch_context_ops, relay},
                            .ops = ops,
                            .launch = launch,
                            .tls = tls_context_new(launch->key.data)};
    relay->starter = starter_new(&relay->context);
}

void relay_clear(struct relay *relay)
{
    MAP_EACH (entry, &relay->links)
        link_free(entry->value);
    map_clear(&relay->links, NULL);
    starter_free(relay->starter);
    listener_free(relay->listener);
    tls_context_free(relay->tls);
}

Boot relay_complete(const struct relay *relay, const Boot *boot)
{
    const Boot *launch = relay->launch;
    Boot full = *boot;

    full.version = launch->version;
    full.id = launch->id;
    full.key = launch->key;
    full.head_host = launch->head_host;
    full.pool = launch->pool;
    full.program = launch->program;
    return full;
}

void relay_launch(struct relay *relay, const Boot *boot, const struct fork_entry *entry)
{
    Boot full = relay_complete(relay, boot);

    starter_start(relay->starter, &full, entry);
}

void relay_send(void *ctx, void *link, const struct frame *frame)
{
    link_send(link, frame);
}

Listener *relay_listener(void *ctx)
{
    struct relay *relay = ctx;

    if (!relay->listener)
        relay->listener = listener_new(relay->context.loop, relay->tls, relay->launch->node,
                                       relay->launch->pool, on_accepted, relay, &relay->listener_trouble);
    return listener_description(relay->listener);
}

bool relay_booted(void *ctx, uint32_t node)
{
    struct relay *relay = ctx;

    return starter_has_booted(relay->starter, node);
}

void relay_cancel(void *ctx, uint32_t node)
{
    struct relay *relay = ctx;

    starter_cancel(relay->starter, node);
}
