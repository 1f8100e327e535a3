#include "detach/peer_links.h"

#include <stdlib.h>

#include "lib/base/map.h"
#include "lib/os/loop.h"
#include "tree/net/dialer.h"

struct peer_link {
    struct peer_links *all;
    uint32_t peer;
    struct dialer *dialer;
    struct standby_link *link; /* NULL while it is not connected */
    StandbyMsg *waiting;       /* while it is being dialled */
    msec_t unanswered_since;   /* MSEC_NEVER: all is answered */
};

struct peer_links {
    struct event_base *loop;
    const Peers *peers;
    struct tls_context *tls;
    struct map links;
    struct peer_links_ops ops;
    void *ctx;
};

static void hang_up(struct peer_link *link)
{
    standby_link_free(link->link);
    link->link = NULL;
    wire_free(link->waiting);
    link->waiting = NULL;
}

static void on_message(void *ctx, const StandbyMsg *msg)
{
    struct peer_link *link = ctx;

    link->unanswered_since = MSEC_NEVER;
    link->all->ops.message(link->all->ctx, link->peer, msg);
}

static void on_failed(void *ctx, bool refused, const char *why)
{
    struct peer_link *link = ctx;

    hang_up(link);
    link->all->ops.lost(link->all->ctx, link->peer, why);
}

static void on_closed(void *ctx)
{
    on_failed(ctx, false, NULL);
}

static void on_connected(void *ctx, struct channel channel)
{
    struct peer_link *link = ctx;

    link->link =
        standby_link_new(link->all->loop, channel, &(struct standby_link_ops){on_message, on_closed}, link);
    link->unanswered_since = clock_now();
    standby_link_send(link->link, link->waiting);
    wire_free(link->waiting);
    link->waiting = NULL;
}

struct peer_links *peer_links_new(struct event_base *loop, const Peers *peers,
                                  const struct peer_links_ops *ops, void *ctx)
{
    struct peer_links *links = xmalloc(sizeof *links);

    *links = (struct peer_links){
        .loop = loop, .peers = peers, .tls = tls_context_new(peers->key.data), .ops = *ops, .ctx = ctx};
    return links;
}

static void peer_link_free(void *value)
{
    struct peer_link *link = value;

    hang_up(link);
    dialer_free(link->dialer);
    free(link);
}

void peer_links_free(struct peer_links *links)
{
    if (!links)
        return;
    map_clear(&links->links, peer_link_free);
    tls_context_free(links->tls);
    free(links);
}

void peer_links_send(struct peer_links *links, uint32_t peer, const StandbyMsg *msg)
{
    static const struct dialer_ops ops = {.connected = on_connected, .failed = on_failed};
    struct peer_link *link = map_get(&links->links, peer);

    if (!link) {
        link = xmalloc(sizeof *link);
        *link = (struct peer_link){
            .all = links, .peer = peer, .dialer = dialer_new(links->loop, links->tls, &ops, link)};
        map_put(&links->links, peer, link);
    }
    if (link->link) {
        link->unanswered_since = msec_min(link->unanswered_since, clock_now());
        standby_link_send(link->link, msg);
        return;
    }
    if (!link->waiting)
        dialer_start(link->dialer, &links->peers->peers[peer]->listener, 1, true);
    wire_free(link->waiting);
    link->waiting = wire_copy(msg);
}

void peer_links_drop_if_silent(struct peer_links *links, uint32_t peer, msec_t timeout)
{
    struct peer_link *link = map_get(&links->links, peer);

    if (link && link->link && link->unanswered_since < clock_now() - timeout)
        hang_up(link);
}
