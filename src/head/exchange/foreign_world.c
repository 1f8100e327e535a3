/* Each launch numbers its hosts in its own way, so a world that crosses to another is matched by host names.
 */
#include "head/exchange/state.h"
#include "lib/base/buf.h"
#include "lib/placement/names.h"
#include "lib/wire/layout.h"

/* "localhost" means another host to each launch. */
static void index_name(struct name_index *index, const struct host *host, size_t which)
{
    if (!names_loopback(host->names.items[which]))
        name_index_add(index, host->names.items[which], host->node);
}

/* The names that the user gave come first: emulated hosts share the others. */
static void index_hosts(const struct exchange *exchange, struct name_index *index)
{
    MAP_EACH (entry, &exchange->hosts)
        index_name(index, entry->value, 0);
    MAP_EACH (entry, &exchange->hosts)
        for (size_t i = 1; i < ((struct host *)entry->value)->names.count; i++)
            index_name(index, entry->value, i);
}

/* A host that we do not use is remembered, so that it has the same number in every world. */
static uint32_t match_host(struct exchange *exchange, const struct name_index *index, const char *name,
                           const char *aliases)
{
    struct strv names = {0};
    uint32_t node = ID_NONE;

    if (!names_loopback(name) || !*aliases)
        strv_add(&names, name);
    strv_split(&names, aliases, ",");
    for (size_t i = 0; i < names.count && node == ID_NONE; i++)
        node = name_index_find(index, names.items[i]);
    if (node != ID_NONE) {
        strv_clear(&names);
        return node;
    }
    struct host *host = xmemdup(&(struct host){.names = names, .node = peers_new_id(exchange)}, sizeof *host);
    map_put(&exchange->hosts, host->node, host);
    return host->node;
}

static const char *next_field(char **rest, const char *separator)
{
    const char *field = strsep(rest, separator);

    return field ? field : "";
}

/* Our number for the host of each rank. */
static uint32_t *match_hosts(struct exchange *exchange, const World *theirs)
{
    char *names = xstrdup(theirs->hosts), *aliases = xstrdup(theirs->aliases);
    char *more_names = names, *more_aliases = aliases;
    uint32_t *hosts = layout_expand(theirs);
    struct name_index index = {0};
    struct idset nodes = {0};
    struct map ours = {0};

    index_hosts(exchange, &index);
    layout_nodes(theirs, &nodes);
    IDSET_EACH (node, &nodes) {
        const char *name = next_field(&more_names, ",");
        uint32_t host = match_host(exchange, &index, name, next_field(&more_aliases, ";"));

        map_put(&ours, node, map_get(&exchange->hosts, host));
    }
    for (uint32_t rank = 0; rank < theirs->size; rank++)
        hosts[rank] = ((struct host *)map_get(&ours, hosts[rank]))->node;
    map_clear(&ours, NULL);
    idset_clear(&nodes);
    name_index_clear(&index);
    free(names);
    free(aliases);
    return hosts;
}

void foreign_world_name_hosts(const struct exchange *exchange, World *world)
{
    struct idset nodes = {0};
    struct buf names = {0};

    layout_nodes(world, &nodes);
    IDSET_EACH (node, &nodes)
        buf_printf(&names, "%s%s", names.size ? "," : "", host_name(exchange, node));
    char *aliases = exchange_aliases(exchange, world);
    wire_set(&world->hosts, buf_text(&names));
    wire_set(&world->aliases, aliases);
    free(aliases);
    buf_clear(&names);
    idset_clear(&nodes);
}

World *foreign_world_show(struct exchange *exchange, const World *theirs, uint32_t id, uint32_t **hosts)
{
    uint32_t *host_of = match_hosts(exchange, theirs);
    World bare = *theirs;

    bare.n_layout = 0;
    World *shown = wire_copy(&bare);
    shown->id = id;
    shown->job = FIRST_FOREIGN;
    layout_encode(shown, host_of);
    foreign_world_name_hosts(exchange, shown);
    if (hosts)
        *hosts = host_of;
    else
        free(host_of);
    return shown;
}
