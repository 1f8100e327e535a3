/* Ranks that wait for a message from a dead job would wait for ever. So, as MPI and PMIx specify, jobs share
 * their fate from a connect until the matching disconnect, for which Open MPI uses a fence. At other times a
 * job's failure is nothing to the other. */
#include "head/exchange/ports.h"

static bool is_own_world(const struct exchange *exchange, const char *name)
{
    const struct exchange_world *world = map_get_name(&exchange->named, name);

    return world && !is_foreign(world->spec->id);
}

static void drop(struct exchange *exchange, size_t index)
{
    free(exchange->peers.connections.items[index].world);
    VEC_REMOVE(&exchange->peers.connections, index);
}

static void count(struct exchange *exchange, uint32_t job, const char *world, bool connects)
{
    for (size_t i = 0; i < exchange->peers.connections.count; i++) {
        struct foreign_connection *connection = &exchange->peers.connections.items[i];

        if (connection->job != job || strcmp(connection->world, world) != 0)
            continue;
        if (connects)
            connection->count++;
        else if (--connection->count == 0)
            drop(exchange, i);
        return;
    }
    if (connects)
        VEC_PUSH(&exchange->peers.connections, (struct foreign_connection){job, 1, xstrdup(world)});
}

void connections_note_request(struct exchange *exchange, uint32_t job, const Request *request)
{
    bool looks_up = request->what_case == REQUEST__WHAT_LOOKUP;

    if (request->protocol == PROTOCOL__PROTOCOL_PMI &&
        (looks_up || request->what_case == REQUEST__WHAT_PUBLISH))
        idset_add(&exchange->peers.pmi_jobs, job);
    else if (looks_up && request->lookup->n_keys && port_side_of(request->lookup->keys[0]) != PORT_NONE)
        idset_add(&exchange->peers.port_jobs, job);
}

bool connections_is_parting(const struct exchange *exchange, const Arrive *arrive, const char *world)
{
    bool disconnects =
        arrive->kind == ARRIVE__KIND__DISCONNECT ||
        (arrive->kind == ARRIVE__KIND__FENCE && idset_has(&exchange->peers.port_jobs, arrive->job));

    return disconnects && connections_exist(exchange, world);
}

void connections_count(struct exchange *exchange, const Release *release)
{
    bool connects = release->kind == ARRIVE__KIND__CONNECT;

    if (connects ? release->outcome != OUTCOME__OUTCOME_OK
                 : release->kind != ARRIVE__KIND__DISCONNECT && release->kind != ARRIVE__KIND__FENCE)
        return;
    for (size_t i = 0; i < release->n_members; i++) {
        const char *world = release->members[i]->world;

        if ((i == 0 || strcmp(world, release->members[i - 1]->world) != 0) && !is_own_world(exchange, world))
            count(exchange, release->job, world, connects);
    }
}

bool connections_exist(const struct exchange *exchange, const char *world)
{
    VEC_EACH (connection, &exchange->peers.connections)
        if (strcmp(connection->world, world) == 0)
            return true;
    return false;
}

/* Tells a recoverable job's ranks that all of a world is lost. False if the job is not recoverable. */
static bool tell_survivors(struct exchange *exchange, uint32_t job, const World *lost)
{
    Gone *gone = wire_copy(&(Gone){WIRE(gone), .world = lost->id, .lost = true});
    struct idset nodes = {0};

    MAP_EACH (entry, &exchange->worlds) {
        const struct exchange_world *world = entry->value;

        if (world->spec->job == job && world->spec->recoverable && !world->over) {
            WIRE_APPEND(gone, audience, xstrdup(world->spec->name));
            idset_add_all(&nodes, &world->nodes);
        }
    }
    for (uint32_t rank = 0; gone->n_audience && rank < lost->size; rank++)
        WIRE_APPEND(gone, ranks, rank);
    send_to_nodes(exchange, &nodes, &gone->base);
    bool told = gone->n_audience > 0;
    idset_clear(&nodes);
    wire_free(gone);
    return told;
}

void connections_end(struct exchange *exchange, const World *shown, const char *label, bool broke)
{
    char *text = xasprintf("job %s has failed while this job was connected to it", label);

    for (size_t i = exchange->peers.connections.count; i-- > 0;) {
        const struct foreign_connection *connection = &exchange->peers.connections.items[i];

        if (strcmp(connection->world, shown->name) != 0)
            continue;
        if (broke && tell_survivors(exchange, connection->job, shown))
            explain_to_job(exchange, connection->job, text);
        else if (broke)
            exchange->ops.peer_failed(exchange->ctx, connection->job, text);
        drop(exchange, i);
    }
    free(text);
    downstream_departed(exchange, shown->name, label, broke);
}

/* MPICH connects and disconnects without a word to its launcher, so it would be wrong to stop the job. */
void connections_warn(struct exchange *exchange, const char *label)
{
    IDSET_EACH (job, &exchange->peers.pmi_jobs) {
        char *text =
            xasprintf("job %s has failed; if this job is still connected to it, it may wait for ever\n"
                      "MPICH does not tell whether it is: tutti ps --stacks %s shows what it is doing",
                      label, peers_job_label(exchange, job));

        explain_to_job(exchange, job, text);
        free(text);
    }
}

void connections_job_ended(struct exchange *exchange, uint32_t job)
{
    idset_remove(&exchange->peers.pmi_jobs, job);
    idset_remove(&exchange->peers.port_jobs, job);
    for (size_t i = exchange->peers.connections.count; i-- > 0;)
        if (exchange->peers.connections.items[i].job == job)
            drop(exchange, i);
}
