#include "ompi.h"

#include "lib/wire/layout.h"
#include "lib/wire/procs.h"
#include "process.h"
#include "program.h"
#include "scale.h"

enum {
    MAX_TIMEOUT_MS = 3000,
};

/* A collective of a whole world, and for a connect of its parent too. */
struct meeting {
    struct daemon *daemon;
    Arrive__Kind kind;
    struct world *world;
    uint32_t value_size;
    bool arrived;
};

static bool takes_part(const struct meeting *meeting, const struct rank *rank)
{
    return rank->world == meeting->world ||
           (meeting->kind == ARRIVE__KIND__CONNECT && rank == meeting->world->parent);
}

static size_t member_count(const struct meeting *meeting)
{
    return meeting->world->size + (meeting->kind == ARRIVE__KIND__CONNECT);
}

static uint64_t some_timeout(struct daemon *daemon)
{
    return roughly(daemon->station.actor.agenda, 1, MAX_TIMEOUT_MS);
}

static bool is_too_large(const struct meeting *meeting, size_t ranks)
{
    World world = {WIRE(world), .size = meeting->world->size, .fence_limit = meeting->world->fence_limit};

    return meeting->kind == ARRIVE__KIND__FENCE &&
           layout_exceeds_fence_limit(&world, ranks, ranks * meeting->value_size);
}

static void send_arrival(struct meeting *meeting, size_t entered, const struct rank *gone)
{
    const struct rank *parent = meeting->world->parent;
    bool connects = meeting->kind == ARRIVE__KIND__CONNECT;
    Arrive *arrive = wire_new(&arrive__descriptor);

    arrive->kind = meeting->kind;
    if (connects)
        WIRE_APPEND(arrive, members, proc_new(parent->world->name, parent->number));
    WIRE_APPEND(arrive, members, proc_new(meeting->world->name, RANK_ALL));
    /* A server cannot foresee the size of a fence over a list of ranks. Odd worlds stand for those. */
    arrive->withheld = (meeting->daemon->station.sim->scale || meeting->world->id % 2 == 0) &&
                       is_too_large(meeting, entered);
    if (!arrive->withheld && meeting->value_size)
        arrive->data =
            (ProtobufCBinaryData){entered * meeting->value_size, xcalloc(entered, meeting->value_size)};
    arrive->timeout_ms = connects && meeting->world->id % 2 ? some_timeout(meeting->daemon) : 0;
    arrive->absent = gone ? proc_new(gone->world->name, gone->number) : NULL;
    meeting->arrived = true;
    daemon_send(meeting->daemon, &arrive->base);
    wire_free(arrive);
}

static void arrive_if_complete(struct meeting *meeting)
{
    const struct rank *gone = NULL;
    size_t entered = 0;

    if (meeting->arrived)
        return;
    for (size_t i = meeting->daemon->ranks.count; i--;) { /* the last are most likely to be late */
        struct rank **rank = &meeting->daemon->ranks.items[i];

        if (!takes_part(meeting, *rank))
            continue;
        if ((*rank)->life == RANK_DEAD)
            gone = *rank;
        else if ((*rank)->meeting == meeting)
            entered++;
        else
            return;
    }
    if (entered)
        send_arrival(meeting, entered, gone);
}

static void enter(struct rank *rank, Arrive__Kind kind, struct world *world, uint32_t value_size)
{
    struct daemon *daemon = rank->daemon;

    VEC_EACH (meeting, &daemon->meetings)
        if ((*meeting)->kind == kind && (*meeting)->world == world)
            rank->meeting = *meeting;
    if (!rank->meeting) {
        struct meeting meeting = {.daemon = daemon, .kind = kind, .world = world, .value_size = value_size};

        rank->meeting = agenda_keep(process_actor(rank)->agenda, xmemdup(&meeting, sizeof meeting), free);
        VEC_PUSH(&daemon->meetings, rank->meeting);
    }
    arrive_if_complete(rank->meeting);
}

void ompi_rank_ended(struct rank *rank)
{
    VEC_EACH (meeting, &rank->daemon->meetings)
        arrive_if_complete(*meeting);
}

static void leave(struct meeting *meeting, const Release *release)
{
    bool whole = release->outcome == OUTCOME__OUTCOME_OK;
    size_t size = is_too_large(meeting, 1) ? 0 : member_count(meeting) * meeting->value_size;

    meeting->daemon->has_values |= release->data.len > 0;
    EXPECT(&meeting->daemon->station.actor,
           !whole || meeting->world->job->spec->recoverable || release->data.len == size,
           "a collective of world %u succeeds without all its members", meeting->world->id);
    VEC_EACH (rank, &meeting->daemon->ranks) {
        if ((*rank)->meeting == meeting) {
            (*rank)->meeting = NULL;
            program_answer(*rank, whole || release->outcome == OUTCOME__OUTCOME_PARTIAL);
        }
    }
}

static void take_release(struct daemon *daemon, const Release *release)
{
    const struct world *world =
        sim_world_named(daemon->station.sim, release->members[release->n_members - 1]->world);

    for (size_t i = 0; i < daemon->meetings.count; i++) {
        struct meeting *meeting = daemon->meetings.items[i];

        if (meeting->arrived && meeting->kind == release->kind && meeting->world == world) {
            VEC_REMOVE(&daemon->meetings, i);
            leave(meeting, release);
            return;
        }
    }
    violated(&daemon->station.actor, "a Release came for another collective");
}

static void take_reply(struct daemon *daemon, const Reply *reply)
{
    VEC_EACH (rank, &daemon->ranks) {
        if ((*rank)->request == reply->id) {
            (*rank)->children = sim_world_named(daemon->station.sim, reply->world);
            program_answer(*rank, reply->outcome == OUTCOME__OUTCOME_OK);
        }
    }
}

static void take_fetch(struct daemon *daemon, const Fetch *fetch)
{
    const struct world *world = map_get(&daemon->station.sim->worlds, fetch->world);
    uint8_t *values = xcalloc(1, world->program->value_size);

    daemon_send(
        daemon,
        &(Fetched){WIRE(fetched), .id = fetch->id, .data = {world->program->value_size, values}}.base);
    free(values);
}

void ompi_receive(struct daemon *daemon, const Msg *msg)
{
    if (msg->body_case == MSG__BODY_RELEASE && msg->release->kind != ARRIVE__KIND__BARRIER)
        take_release(daemon, msg->release);
    else if (msg->body_case == MSG__BODY_REPLY && msg->reply->protocol == PROTOCOL__PROTOCOL_PMIX)
        take_reply(daemon, msg->reply);
    else if (msg->body_case == MSG__BODY_FETCH)
        take_fetch(daemon, msg->fetch);
}

static void ask(struct rank *rank, Request request)
{
    request.id = rank->request = ++rank->daemon->last_request;
    request.world = rank->world->id;
    request.rank = rank->number;
    daemon_send(rank->daemon, &request.base);
}

static void use_name(struct rank *rank, enum step step)
{
    char *key = xasprintf("s%u-%u", rank->world->id,
                          step == STEP_PUBLISH ? rank->number : program_peer(rank)->number);
    Pair name = {WIRE(pair), .key = key, .value = "port"};
    Publish publish = {WIRE(publish), .n_names = 1, .names = (Pair *[]){&name}, .until = rank->number % 3};
    Lookup lookup = {WIRE(lookup), .n_keys = 1, .keys = &key, .wait_for = 1};

    if (step == STEP_PUBLISH)
        ask(rank, (Request){WIRE(request), .what_case = REQUEST__WHAT_PUBLISH, .publish = &publish});
    else
        ask(rank, (Request){WIRE(request), .timeout_ms = some_timeout(rank->daemon),
                            .what_case = REQUEST__WHAT_LOOKUP, .lookup = &lookup});
    free(key);
}

static void get_value(struct rank *rank, uint32_t of)
{
    Proc peer = {WIRE(proc), .world = rank->world->name, .rank = of};

    ask(rank, (Request){WIRE(request), .what_case = REQUEST__WHAT_GET,
                        .get = &(Get){WIRE(get), .proc = &peer, .key = "pml"}});
}

static void spawn(struct rank *rank)
{
    char *name = xasprintf("%u", rank->world->program->child);
    SpawnApp app = {WIRE(spawn_app), .program = name, .n_argv = 1, .argv = &name,
                    .count = between(process_actor(rank)->agenda, 1, 4)};
    Spawn wanted = {WIRE(spawn), .n_apps = 1, .apps = (SpawnApp *[]){&app}};

    ask(rank, (Request){WIRE(request), .what_case = REQUEST__WHAT_SPAWN, .spawn = &wanted});
    free(name);
}

void ompi_step(struct rank *rank, enum step step)
{
    Phase phase = {WIRE(phase), .world = rank->world->id, .rank = rank->number, .active = rank->active};

    if (rank->daemon->lacks_library)
        return;
    if (step == STEP_INIT || step == STEP_FINALIZE)
        daemon_send(rank->daemon, &phase.base);
    if (step == STEP_BARRIER || step == STEP_SYNC)
        enter(rank, ARRIVE__KIND__FENCE, rank->world,
              step == STEP_SYNC ? 0 : rank->world->program->value_size);
    else if (step == STEP_CONNECT_PARENT)
        enter(rank, ARRIVE__KIND__CONNECT, rank->world, rank->world->program->value_size);
    else if (step == STEP_CONNECT_CHILDREN && rank->children)
        enter(rank, ARRIVE__KIND__CONNECT, rank->children, rank->children->program->value_size);
    else if (step == STEP_GET)
        get_value(rank, program_peer(rank)->number);
    else if (step == STEP_MEET_PEERS && scale_peer(rank) != ID_NONE)
        get_value(rank, scale_peer(rank));
    else if (step == STEP_PUBLISH || step == STEP_LOOKUP)
        use_name(rank, step);
    else if (step == STEP_SPAWN)
        spawn(rank);
    else
        program_answer(rank, true);
}

static void offer_library(struct daemon *daemon, uint32_t id, Libpmix offer)
{
    offer.path = "/usr/lib64/libpmix.so.2";
    offer.version = 5 << 16;
    daemon_send(daemon, &(Request){WIRE(request), .id = id, .job = daemon->station.sim->jobs.items[0]->id,
                                   .what_case = REQUEST__WHAT_LIBPMIX, .libpmix = &offer}
                             .base);
}

void ompi_choose_library(struct daemon *daemon, const Msg *msg)
{
    if (msg->body_case == MSG__BODY_START) {
        daemon->lacks_library = true;
        offer_library(daemon, 0, (Libpmix){WIRE(libpmix), .scanned = true});
        offer_library(daemon, ++daemon->last_request, (Libpmix){WIRE(libpmix)});
    } else if (msg->body_case == MSG__BODY_REPLY && daemon->lacks_library) {
        daemon->lacks_library = false;
        VEC_EACH (rank, &daemon->ranks)
            if (program_waits_in(*rank, STEP_INIT))
                ompi_step(*rank, STEP_INIT);
    }
}

void ompi_abort(struct rank *rank)
{
    daemon_send(
        rank->daemon,
        &(Abort){WIRE(abort), .world = rank->world->id, .rank = rank->number, .code = rank->abort_code}.base);
    if (percent(process_actor(rank)->agenda, 70)) /* or it waits to be killed */
        process_end(rank, rank->abort_code & 0xff, 0);
}
