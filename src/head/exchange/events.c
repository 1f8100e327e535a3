/* Routes PMIx events, word of lost ranks, and signals to the servers of their targets. None is acknowledged.
 */
#include "head/exchange/state.h"
#include "lib/wire/procs.h"

static void add_running_nodes(const struct exchange_world *world, const struct idset *ranks,
                              struct idset *nodes)
{
    IDSET_EACH (rank, ranks)
        if (!idset_has(&world->ended, rank))
            idset_add(nodes, world->node_of[rank]);
}

static void add_nodes_of(const struct exchange *exchange, const Proc *proc, struct idset *nodes)
{
    const struct exchange_world *world = map_get_name(&exchange->named, proc->world);
    struct idset ranks = {0};

    if (!world)
        return;
    proc_ranks(proc, world->spec->size, &ranks);
    add_running_nodes(world, &ranks, nodes);
    idset_clear(&ranks);
}

static void add_servers_of(const struct exchange *exchange, const Proc *proc, struct map *servers)
{
    const struct exchange_world *world = map_get_name(&exchange->named, proc->world);

    if (world)
        add_nodes_of(exchange, proc, nodes_of_job(servers, world->spec->job));
}

/* The server that raised it has told its own ranks already. */
void events_route(struct exchange *exchange, uint32_t origin, const Event *event)
{
    struct map servers = {0};
    Event copy = *event;

    if (event->range == RANGE__RANGE_CUSTOM) {
        for (size_t i = 0; i < event->n_targets; i++)
            add_servers_of(exchange, event->targets[i], &servers);
    } else if (event->range == RANGE__RANGE_WORLD && event->source) {
        add_servers_of(exchange, &(Proc){.world = event->source->world, .rank = RANK_ALL}, &servers);
    } else if (event->range == RANGE__RANGE_DEFAULT || event->range == RANGE__RANGE_SESSION ||
               event->range == RANGE__RANGE_GLOBAL) {
        MAP_EACH (entry, &exchange->named)
            add_servers_of(exchange, &(Proc){.world = entry->name, .rank = RANK_ALL}, &servers);
    }
    MAP_EACH (entry, &servers) {
        copy.job = entry->id;
        if (copy.job == event->job)
            idset_remove(entry->value, origin);
        send_to_nodes(exchange, entry->value, &copy.base);
    }
    map_clear(&servers, idset_free);
    upstream_share_event(exchange, origin, event);
}

void events_loss(struct exchange *exchange, struct exchange_world *world, const struct idset *ranks)
{
    Gone *gone = wire_new(&gone__descriptor);

    gone->world = world->spec->id;
    gone->lost = true;
    IDSET_EACH (rank, ranks)
        WIRE_APPEND(gone, ranks, rank);
    MAP_EACH (entry, &exchange->worlds) {
        const struct exchange_world *other = entry->value;

        if (world_is_acquainted(world, other)) {
            WIRE_APPEND(gone, audience, xstrdup(other->spec->name));
            world_describe(exchange, world, other->spec->job, &other->nodes);
        }
    }
    send_to_nodes(exchange, &world->known, &gone->base);
    wire_free(gone);
}

static void signal_proc(struct exchange *exchange, const Proc *target, uint32_t signo)
{
    const struct exchange_world *world = map_get_name(&exchange->named, target->world);
    Signal *message = wire_new(&signal__descriptor);
    struct idset nodes = {0};

    message->job = world->spec->job;
    message->world = world->spec->id;
    message->signal = signo;
    for (uint32_t offset = 0; target->rank != RANK_ALL && offset <= target->more; offset++)
        WIRE_APPEND(message, ranks, target->rank + offset);
    add_nodes_of(exchange, target, &nodes);
    send_to_nodes(exchange, &nodes, &message->base);
    idset_clear(&nodes);
    wire_free(message);
}

void events_signal(struct exchange *exchange, const struct asker *asker, const SignalRanks *asked)
{
    bool all_exist = true;

    for (size_t i = 0; i < asked->n_targets; i++) {
        const struct exchange_world *world = map_get_name(&exchange->named, asked->targets[i]->world);
        struct idset ranks = {0};

        all_exist &=
            world && !is_foreign(world->spec->id) && proc_ranks(asked->targets[i], world->spec->size, &ranks);
        idset_clear(&ranks);
    }
    for (size_t i = 0; all_exist && i < asked->n_targets; i++)
        signal_proc(exchange, asked->targets[i], asked->signal);
    send_outcome(exchange, asker, all_exist ? OUTCOME__OUTCOME_OK : OUTCOME__OUTCOME_NOT_FOUND);
}
