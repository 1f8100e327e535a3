#include "supervisor/pmi/waits.h"

#include "lib/wire/procs.h"
#include "supervisor/pmi/client.h"

static void arrive(struct pmi_world *world)
{
    Proc everyone = {WIRE(proc), .world = world->world->name, .rank = RANK_ALL};
    Proc absent = {WIRE(proc), .world = world->world->name, .rank = world->last_ended};
    Arrive arrival = {
        WIRE(arrive),
        .kind = ARRIVE__KIND__BARRIER,
        .n_members = 1,
        .members = (Proc *[]){&everyone},
        .data = {world->space.unsent.size, (uint8_t *)world->space.unsent.data},
        .absent = world->live < world->clients.count ? &absent : NULL,
    };

    world->server->ops.send(world->server->ctx, &arrival.base);
    buf_clear(&world->space.unsent);
    world->arrived = true;
    world->entered = 0;
    MAP_EACH (entry, &world->clients) {
        struct pmi_client *client = entry->value;

        if (client->wait == WAIT_LOCAL_RANKS)
            client->wait = WAIT_RELEASE;
    }
}

/* Answers those who wait for the attribute `key`, or for any if it is NULL. */
static void wake_watchers(struct pmi_world *world, const char *key, const char *value)
{
    MAP_EACH (entry, &world->clients) {
        struct pmi_client *client = entry->value;

        if (client->wait == WAIT_ATTRIBUTE && (!key || strcmp(client->attribute, key) == 0)) {
            pmi_client_give(client, &client->awaited, value);
            pmi_client_stop_waiting(client);
        }
    }
}

/* Ranks that have ended do not hold up a barrier here. The head fails it if it must. */
void pmi_waits_settle(struct pmi_world *world)
{
    if (world->watching && world->watching + world->entered == world->live)
        wake_watchers(world, NULL, NULL);
    if (world->entered && world->entered == world->live && !world->arrived)
        arrive(world);
}

static const char *outcome_word(Outcome outcome)
{
    switch (outcome) {
    case OUTCOME__OUTCOME_NOT_FOUND:
        return "name_not_found";
    case OUTCOME__OUTCOME_DUPLICATE:
        return "name_already_published";
    case OUTCOME__OUTCOME_TIMED_OUT:
        return "timed_out";
    case OUTCOME__OUTCOME_MEMBER_GONE:
        return "a_rank_has_ended";
    case OUTCOME__OUTCOME_UNSUPPORTED:
        return "not_supported";
    case OUTCOME__OUTCOME_NO_ROOM:
        return "no_room";
    case OUTCOME__OUTCOME_CANNOT_START:
        return "program_cannot_start";
    default:
        return "failed";
    }
}

static void leave_barrier(struct pmi_client *client, Outcome outcome)
{
    struct pmi_envelope envelope = client->awaited;

    if (outcome == OUTCOME__OUTCOME_OK) {
        pmi_client_answer(client, &envelope, NULL, 0);
    } else {
        if (envelope.form != PMI_FORM_2) /* MPICH 4 takes any barrier_out for a success */
            envelope.command = "barrier_failed";
        pmi_client_refuse(client, &envelope, outcome_word(outcome));
    }
    pmi_client_stop_waiting(client);
}

void pmi_waits_release(struct pmi_world *world, const Release *release)
{
    world->arrived = false;
    pmi_space_merge(&world->space, release->data.data, release->data.len);
    MAP_EACH (entry, &world->clients) {
        struct pmi_client *client = entry->value;

        if (client->wait == WAIT_RELEASE)
            leave_barrier(client, release->outcome);
    }
    pmi_waits_settle(world);
}

static char *attribute_name(const struct pmi_client *client, const char *key)
{
    return xasprintf("%u %s", client->inits, key);
}

bool pmi_attribute_put(struct pmi_client *client, const char *key, const char *value)
{
    struct pmi_world *world = client->world;

    if (world->attributes.bytes >= PMI_MAX_UNSENT)
        return false;

    char *name = attribute_name(client, key);
    pmi_space_set(&world->attributes, name, value);
    if (world->watching)
        wake_watchers(world, name, value);
    free(name);
    return true;
}

void pmi_attribute_get(struct pmi_client *client, const struct pmi_envelope *envelope, const char *key,
                       bool wait)
{
    char *name = attribute_name(client, key);
    const char *value = pmi_space_get(&client->world->attributes, name);

    if (value || !wait) {
        pmi_client_give(client, envelope, value);
        free(name);
        return;
    }
    pmi_client_start_waiting(client, WAIT_ATTRIBUTE, envelope);
    client->attribute = name;
}

void pmi_waits_ask(struct pmi_client *client, const struct pmi_envelope *envelope, Request *request)
{
    struct pmi_server *server = client->world->server;

    request->id = client->request = request_id_new(client->world->world->job, &server->last_request);
    request->protocol = PROTOCOL__PROTOCOL_PMI;
    request->world = client->world->world->id;
    request->rank = client->rank;
    pmi_client_start_waiting(client, WAIT_REPLY, envelope);
    map_put(&server->requests, request->id, client);
    server->ops.send(server->ctx, &request->base);
}

void pmi_waits_reply(struct pmi_server *server, const Reply *reply)
{
    struct pmi_client *client = map_get(&server->requests, reply->id);

    if (!client)
        return;

    const struct pmi_envelope *envelope = &client->awaited;
    const char *port = reply->n_names ? reply->names[0]->value : NULL;
    if (reply->outcome != OUTCOME__OUTCOME_OK)
        pmi_client_refuse(client, envelope, outcome_word(reply->outcome));
    else if (envelope->form != PMI_FORM_2)
        pmi_client_answer(client, envelope, PMI_FIELDS({"port", port}));
    else /* MPICH reads `port`, and Slurm's library `value` */
        pmi_client_answer(client, envelope,
                          PMI_FIELDS({"jobid", *reply->world ? reply->world : NULL},
                                     {"found", port ? "TRUE" : NULL}, {"port", port}, {"value", port}));
    pmi_client_stop_waiting(client);
}
