#include "supervisor/core/host_order.h"

#include "lib/base/buf.h"
#include "lib/wire/world_hosts.h"

static int compare_leaders(const void *left, const void *right)
{
    uint32_t one = ((const struct world_host *)left)->leader,
             other = ((const struct world_host *)right)->leader;

    return (one > other) - (one < other);
}

struct host_order host_order_of(const World *world, uint32_t own_node)
{
    struct world_hosts hosts = world_hosts_of(world);
    struct host_order order = {.ranks = xcalloc(hosts.count + 1, sizeof *order.ranks)};
    struct buf list = {0};

    qsort(hosts.items, hosts.count, sizeof *hosts.items, compare_leaders);
    VEC_EACH (host, &hosts) {
        buf_printf(&list, "%s%s", order.count ? "," : "", host->name);
        if (host->node == own_node)
            order.own = order.count;
        order.ranks[order.count++] = host->size;
    }
    order.names = buf_take(&list);
    world_hosts_clear(&hosts);
    return order;
}

void host_order_clear(struct host_order *order)
{
    free(order->ranks);
    free(order->names);
}
