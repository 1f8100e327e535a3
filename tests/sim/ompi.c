#include "ompi.h"

#include "lib/wire/procs.h"
#include "process.h"
#include "program.h"

enum {
    MAX_TIMEOUT_MS = 3000,
};

/* A collective of a whole world, and for a connect of its parent too. */
struct meeting {
    struct daemon *daemon;
    Arrive__Kind kind;
    struct world *world;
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

static void send_arrival(struct meeting *meeting, size_t entered, const struct rank *gone)
{
    const struct rank *parent = meeting->world->parent;
    bool connects = meeting->kind == ARRIVE__KIND__CONNECT;
    Arrive *arrive = wire_new(&arrive__descriptor);

    arrive->kind = meeting->kind;
    if (connects)
        WIRE_APPEND(arrive, members, proc_new(parent->world->name, parent->number));
    WIRE_APPEND(arrive, members, proc_new(meeting->world->name, RANK_ALL));
    arrive->data = (ProtobufCBinaryData){entered * meeting->world->program->value_size,
                                         xcalloc(entered, meeting->world->program->value_size)};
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
    VEC_EACH (rank, &meeting->daemon->ranks) {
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

static void enter(struct rank *rank, Arrive__Kind kind, struct world *world)
{
    struct daemon *daemon = rank->daemon;

    VEC_EACH (meeting, &daemon->meetings)
        if ((*meeting)->kind == kind && (*meeting)->world == world)
            rank->meeting = *meeting;
    if (!rank->meeting) {
        struct meeting meeting = {.daemon = daemon, .kind = kind, .world = world};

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

    EXPECT(&meeting->daemon->station.actor,
           !whole || meeting->world->job->spec->recoverable ||
               release->data.len == member_count(meeting) * meeting->world->program->value_size,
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

/* A request's id names its rank and step. */
static uint64_t request_id(const struct rank *rank)
{
    return (uint64_t)rank->world->id << 40 | (uint64_t)rank->number << 16 | rank->step;
}

static void take_reply(struct daemon *daemon, const Reply *reply)
{
    VEC_EACH (rank, &daemon->ranks) {
        if (request_id(*rank) == reply->id) {
            (*rank)->children = sim_world_named(daemon->station.sim, reply->world);
            program_answer(*rank, reply->outcome == OUTCOME__OUTCOME_OK);
        }
    }
}

void ompi_receive(struct daemon *daemon, const Msg *msg)
{
    if (msg->body_case == MSG__BODY_RELEASE && msg->release->kind != ARRIVE__KIND__BARRIER)
        take_release(daemon, msg->release);
    else if (msg->body_case == MSG__BODY_REPLY && msg->reply->protocol == PROTOCOL__PROTOCOL_PMIX)
        take_reply(daemon, msg->reply);
    else if (msg->body_case == MSG__BODY_FETCH)
        daemon_send(daemon, &(Fetched){WIRE(fetched), .id = msg->fetch->id}.base);
}

static void ask(struct rank *rank, Request request)
{
    request.id = request_id(rank);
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

static void get_value(struct rank *rank)
{
    Proc peer = {WIRE(proc), .world = rank->world->name, .rank = program_peer(rank)->number};

    ask(rank,
        (Request){WIRE(request), .what_case = REQUEST__WHAT_GET, .get = &(Get){WIRE(get), .proc = &peer}});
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

    if (step == STEP_INIT || step == STEP_FINALIZE)
        daemon_send(rank->daemon, &phase.base);
    if (step == STEP_BARRIER)
        enter(rank, ARRIVE__KIND__FENCE, rank->world);
    else if (step == STEP_CONNECT_PARENT)
        enter(rank, ARRIVE__KIND__CONNECT, rank->world);
    else if (step == STEP_CONNECT_CHILDREN && rank->children)
        enter(rank, ARRIVE__KIND__CONNECT, rank->children);
    else if (step == STEP_GET)
        get_value(rank);
    else if (step == STEP_PUBLISH || step == STEP_LOOKUP)
        use_name(rank, step);
    else if (step == STEP_SPAWN)
        spawn(rank);
    else
        program_answer(rank, true);
}

void ompi_abort(struct rank *rank)
{
    daemon_send(
        rank->daemon,
        &(Abort){WIRE(abort), .world = rank->world->id, .rank = rank->number, .code = rank->abort_code}.base);
    if (percent(process_actor(rank)->agenda, 70)) /* or it waits to be killed */
        process_end(rank, rank->abort_code & 0xff, 0);
}
