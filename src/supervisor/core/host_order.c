#include "supervisor/core/host_order.h"

#include "lib/base/buf.h"
#include "lib/base/strv.h"
#include "lib/wire/layout.h"

struct ordered_host {
    const char *name;
    uint32_t place; /* from 1; 0: none of its ranks has been seen yet */
};

struct host_order host_order_of(const World *world, uint32_t own_node)
{
    struct idset nodes = {0};
    struct strv names = {0};
    struct buf list = {0};
    size_t named = 0;

    layout_nodes(world, &nodes);
    strv_split(&names, world->hosts, ",");
    struct ordered_host *hosts = xcalloc(idset_last(&nodes) + 1, sizeof *hosts);
    IDSET_EACH (node, &nodes)
        hosts[node].name = named < names.count ? names.items[named++] : "";

    struct host_order order = {.ranks = xcalloc(idset_count(&nodes) + 1, sizeof *order.ranks)};
    uint32_t *node_of = layout_expand(world);
    for (uint32_t rank = 0; rank < world->size; rank++) {
        struct ordered_host *host = &hosts[node_of[rank]];

        if (!host->place) {
            buf_printf(&list, "%s%s", order.count ? "," : "", host->name);
            host->place = ++order.count;
        }
        order.ranks[host->place - 1]++;
        if (node_of[rank] == own_node)
            order.own = host->place - 1;
    }
    order.names = buf_take(&list);
    free(node_of);
    free(hosts);
    strv_clear(&names);
    idset_clear(&nodes);
    return order;
}

void host_order_clear(struct host_order *order)
{
    free(order->ranks);
    free(order->names);
}
