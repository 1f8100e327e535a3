#include "supervisor/pmi/server.h"

#include <signal.h>

#include "lib/wire/layout.h"
#include "supervisor/pmi/client.h"
#include "supervisor/pmi/commands.h"
#include "supervisor/pmi/mapping.h"
#include "supervisor/pmi/waits.h"

struct pmi_server *pmi_server_new(uint32_t node, const struct pmi_ops *ops, void *ctx)
{
    struct pmi_server *server = xmalloc(sizeof *server);

    *server = (struct pmi_server){.node = node, .ops = *ops, .ctx = ctx};
    return server;
}

static void client_free(void *value)
{
    struct pmi_client *client = value;

    pmi_client_reset(client);
    pmi_reader_clear(&client->reader);
    free(client);
}

static void world_free(void *value)
{
    struct pmi_world *world = value;

    if (!world)
        return;
    map_clear(&world->clients, client_free);
    pmi_space_clear(&world->space);
    pmi_space_clear(&world->attributes);
    idset_clear(&world->lost);
    wire_free(world->world);
    free(world->mapping);
    free(world->memory_kinds);
    free(world);
}

void pmi_server_free(struct pmi_server *server)
{
    if (!server)
        return;
    map_clear(&server->worlds, world_free);
    map_clear(&server->requests, NULL);
    free(server);
}

/* Leaves out the host names, which grow with the job. */
static World *copy_world(const World *original)
{
    World brief = *original;

    brief.hosts = NULL;
    return wire_copy(&brief);
}

void pmi_server_add_world(struct pmi_server *server, const Start *start)
{
    struct pmi_world *world = xmalloc(sizeof *world);
    bool is_singleton = start->spec && start->spec->singleton_port && !start->world->parent;
    /* --memory-alloc-kinds sets Open MPI's parameter, and MPICH asks for the same here. */
    const char *kinds =
        start->spec ? env_get(start->spec->env_set, start->spec->n_env_set, "OMPI_MCA_mpi_memory_alloc_kinds")
                    : NULL;
    struct idset ranks = {0};

    *world = (struct pmi_world){
        .server = server,
        .world = copy_world(start->world),
        .memory_kinds = xstrdup(kinds ? kinds : ""),
        .is_singleton = is_singleton,
        .singleton_pid = is_singleton ? start->spec->singleton_pid : 0,
    };
    for (size_t i = 0; i < start->world->n_preput; i++)
        pmi_space_set(&world->space, start->world->preput[i]->key, start->world->preput[i]->value);
    layout_ranks_on(start->world, server->node, &ranks);
    IDSET_EACH (rank, &ranks) {
        struct pmi_client *client = xmalloc(sizeof *client);

        *client = (struct pmi_client){.world = world, .rank = rank, .local_rank = world->live++};
        map_put(&world->clients, rank, client);
    }
    idset_clear(&ranks);
    world_free(map_put(&server->worlds, start->world->id, world));
}

static struct pmi_client *find_client(const struct pmi_server *server, uint32_t world, uint32_t rank)
{
    struct pmi_world *found = map_get(&server->worlds, world);

    return found ? map_get(&found->clients, rank) : NULL;
}

static void put_default(struct strv *env, const char *name, const char *value)
{
    if (!env_get(env->items, env->count, name))
        env_putf(env, "%s=%s", name, value);
}

void pmi_server_rank_env(const struct pmi_server *server, uint32_t world, uint32_t rank, int fd,
                         struct strv *env)
{
    /* They would lead the library to another launcher. Sites point Intel MPI at Slurm's libpmi, for srun. */
    static const char *const other_launchers[] = {"PMI_PORT", "PMI_ID", "I_MPI_PMI_LIBRARY", "I_MPI_PMI"};
    const struct pmi_client *client = find_client(server, world, rank);

    if (!client)
        return;
    for (size_t i = 0; i < COUNT_OF(other_launchers); i++)
        env_put(env, other_launchers[i]);
    env_putf(env, "PMI_FD=%d", fd);
    env_putf(env, "PMI_RANK=%u", rank);
    env_putf(env, "PMI_SIZE=%u", client->world->world->size);
    env_put(env, client->world->world->parent ? "PMI_SPAWNED=1" : "PMI_SPAWNED");
    env_putf(env, "MPI_LOCALNRANKS=%zu", client->world->clients.count);
    env_putf(env, "MPI_LOCALRANKID=%u", client->local_rank);
    put_default(env, "MPIR_CVAR_PMI_VERSION", "1"); /* or MPICH 5 aborts on seeing PMIx's variables */
    /* By this one Intel MPI knows its own launcher, and then ignores those two if a rank's script sets them.
     */
    put_default(env, "I_MPI_INFO_VEND", "0");
    put_default(env, "GFORTRAN_UNBUFFERED_PRECONNECTED", "y");
}

void pmi_server_greet_singleton(struct pmi_server *server, uint32_t world)
{
    static const char opening[] = "cmd=singinit authtype=none\n";

    server->ops.write(server->ctx, world, 0, opening, strlen(opening));
}

/* False if the rank has broken the protocol. */
static bool serve(struct pmi_client *client, struct error *err)
{
    while (!client->silenced) {
        struct pmi_message message;
        enum pmi_read read = pmi_reader_next(&client->reader, &message, err);

        if (read != PMI_READ_MESSAGE)
            return read == PMI_READ_MORE;

        bool valid = pmi_command_run(client, &message, err);
        pmi_message_clear(&message);
        if (!valid)
            return false;
        pmi_waits_settle(client->world);
    }
    return true;
}

void pmi_server_input(struct pmi_server *server, uint32_t world, uint32_t rank, const char *data, size_t size)
{
    struct pmi_client *client = find_client(server, world, rank);
    struct error err;

    if (!client || client->silenced)
        return;
    pmi_reader_add(&client->reader, data, size);
    if (!serve(client, &err))
        pmi_client_abort(client, 1, err.text, true);
}

void pmi_server_rank_ended(struct pmi_server *server, uint32_t world, uint32_t rank)
{
    struct pmi_client *client = find_client(server, world, rank);

    if (!client || client->ended)
        return;
    client->ended = client->silenced = true;
    client->world->live--;
    client->world->last_ended = rank;
    pmi_client_reset(client);
    pmi_reader_clear(&client->reader);
    pmi_waits_settle(client->world);
}

static void take_release(struct pmi_server *server, const Release *release)
{
    if (release->kind != ARRIVE__KIND__BARRIER || release->n_members != 1)
        return;
    MAP_EACH (entry, &server->worlds) {
        struct pmi_world *world = entry->value;

        if (world->arrived && strcmp(world->world->name, release->members[0]->world) == 0)
            pmi_waits_release(world, release);
    }
}

static void take_gone(struct pmi_server *server, const Gone *gone)
{
    struct pmi_world *world = map_get(&server->worlds, gone->world);

    if (!world || !gone->lost)
        return;
    for (size_t i = 0; i < gone->n_ranks; i++)
        if (gone->ranks[i] < world->world->size)
            idset_add(&world->lost, gone->ranks[i]);
    MAP_EACH (entry, &world->clients) {
        const struct pmi_client *client = entry->value;

        if (client->active && !client->silenced)
            server->ops.signal(server->ctx, gone->world, client->rank, SIGUSR1);
    }
}

void pmi_server_receive(struct pmi_server *server, const Msg *msg)
{
    if (msg->body_case == MSG__BODY_RELEASE)
        take_release(server, msg->release);
    else if (msg->body_case == MSG__BODY_REPLY && msg->reply->protocol == PROTOCOL__PROTOCOL_PMI)
        pmi_waits_reply(server, msg->reply);
    else if (msg->body_case == MSG__BODY_GONE)
        take_gone(server, msg->gone);
    else if (msg->body_case == MSG__BODY_FORGET)
        world_free(map_remove(&server->worlds, msg->forget->world));
}

bool pmi_server_is_waiting(const struct pmi_server *server, uint32_t world, uint32_t rank)
{
    const struct pmi_client *client = find_client(server, world, rank);

    return client && (client->wait == WAIT_LOCAL_RANKS || client->wait == WAIT_RELEASE);
}

void pmi_server_shm_names(const struct pmi_server *server, uint32_t world, struct strv *names)
{
    const struct pmi_world *found = map_get(&server->worlds, world);
    unsigned inits = 1;

    if (!found)
        return;
    if (found->is_singleton) {
        pmi_singleton_shm_names(found->singleton_pid, names);
        return;
    }
    MAP_EACH (entry, &found->clients) {
        const struct pmi_client *client = entry->value;

        inits = client->inits > inits ? client->inits : inits;
    }
    pmi_mapping_shm_names(found->world, server->node, inits, names);
}
