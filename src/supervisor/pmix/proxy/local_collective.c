#include "supervisor/pmix/service_state.h"

/* One member's request, held back from libpmix. */
struct held_request {
    struct connection *conn;
    uint32_t tag;
    struct buf request, reply; /* bodies of frames */
};

enum round_state {
    ROUND_HOLDING,
    ROUND_EXPIRED, /* while holding; the head has yet to hear of it */
    ROUND_GIVEN,   /* to libpmix, which has neither passed it on nor answered */
    ROUND_WAITING, /* for the answer to an Arrive that libpmix had no part in */
    ROUND_PASSED,  /* to the head, by libpmix */
    ROUND_DECIDED,
};

/* One round of a collective. */
struct local_collective {
    Arrive *arrive;
    char *key;
    enum round_state state;
    VEC(struct held_request) entries;
    size_t expected;
    msec_t deadline;
    bool doomed; /* a member has ended and its job is not recoverable */
    bool given;  /* so each entry gets a reply from libpmix */
    pmix_status_t status;
    uint32_t context_id;
};

struct member {
    struct served_world *world;
    struct served_rank *rank;
};

struct members {
    struct member *items;
    size_t count, capacity;
};

static bool names_rank(const Arrive *arrive, const struct served_world *world, uint32_t rank)
{
    for (size_t i = 0; i < arrive->n_members; i++) {
        const Proc *proc = arrive->members[i];

        if ((proc->rank == RANK_ALL || rank - proc->rank <= proc->more) &&
            strcmp(proc->world, world->spec->name) == 0)
            return true;
    }
    return false;
}

/* Those on this node whose requests the proxy reads. The caller clears the list. */
static struct members local_members(struct pmix_service *service, const Arrive *arrive)
{
    struct members members = {0};

    for (size_t i = 0; i < arrive->n_members;) {
        struct served_world *world = map_get_name(&service->named, arrive->members[i]->world);
        struct idset ranks = {0};
        size_t first = i;

        for (; i < arrive->n_members && strcmp(arrive->members[i]->world, arrive->members[first]->world) == 0;
             i++)
            proc_ranks(arrive->members[i], world ? world->spec->size : 0, &ranks);
        for (size_t at = 0; world && !world->passthrough && at < world->rank_count; at++)
            if (idset_has(&ranks, world->ranks[at].id))
                VEC_PUSH(&members, (struct member){world, &world->ranks[at]});
        idset_clear(&ranks);
    }
    return members;
}

static void set_absent(struct local_collective *round, const struct served_world *world,
                       const struct served_rank *rank)
{
    if (!round->arrive->absent)
        round->arrive->absent = proc_new(world->spec->name, rank->id);
}

static void count_expected(struct pmix_service *service, struct local_collective *round)
{
    struct members members = local_members(service, round->arrive);

    round->expected = 0;
    VEC_EACH (member, &members) {
        round->expected += !member->rank->ended;
        if (member->rank->ended && !member->world->spec->recoverable) {
            round->doomed = true;
            set_absent(round, member->world, member->rank);
        }
    }
    VEC_CLEAR(&members);
}

static void remove_entry(struct local_collective *round, size_t index)
{
    buf_clear(&round->entries.items[index].request);
    buf_clear(&round->entries.items[index].reply);
    VEC_REMOVE(&round->entries, index);
}

static void round_free(struct local_collective *round)
{
    while (round->entries.count)
        remove_entry(round, round->entries.count - 1);
    VEC_CLEAR(&round->entries);
    wire_free(round->arrive);
    free(round->key);
    free(round);
}

/* The one with this key that libpmix or the head is working on. There is at most one: libpmix would mix up
 * two. */
static struct local_collective *find_under_way(const struct pmix_service *service, const char *key)
{
    VEC_EACH (round, &service->collectives.open)
        if ((*round)->state != ROUND_HOLDING && (*round)->state != ROUND_EXPIRED &&
            (*round)->state != ROUND_DECIDED && strcmp((*round)->key, key) == 0)
            return *round;
    return NULL;
}

static uint64_t time_left(const struct local_collective *round)
{
    msec_t now = clock_now();

    return round->deadline == MSEC_NEVER ? 0 : round->deadline > now ? round->deadline - now : 1;
}

static void ask_head(struct pmix_service *service, struct local_collective *round)
{
    round->state = ROUND_WAITING;
    round->arrive->timeout_ms = time_left(round);
    call_arrive(service, call_new(NULL, NULL, wire_copy(round->arrive), NULL));
}

static void give(struct pmix_service *service, struct local_collective *round)
{
    struct members members = local_members(service, round->arrive);
    const struct held_request *model = &round->entries.items[0];

    round->state = ROUND_GIVEN;
    round->given = true;
    VEC_EACH (member, &members) {
        struct connection *conn =
            member->rank->ended ? proxy_stand_in(service, member->world, member->rank->id) : NULL;

        if (conn)
            proxy_to_server(conn, frame_of(model->tag, &model->request));
    }
    VEC_CLEAR(&members);
    VEC_EACH (entry, &round->entries) {
        proxy_to_server(entry->conn, frame_of(entry->tag, &entry->request));
        buf_clear(&entry->request);
    }
    if (round->arrive->kind == ARRIVE__KIND__CONSTRUCT)
        wire_free(map_put_name(&service->collectives.groups, round->arrive->group, wire_copy(round->arrive)));
    else if (round->arrive->kind == ARRIVE__KIND__DESTRUCT)
        wire_free(map_remove_name(&service->collectives.groups, round->arrive->group));
}

static void answer_entry(const struct local_collective *round, struct held_request *entry)
{
    Arrive__Kind kind = round->arrive->kind;

    if (round->status != PMIX_SUCCESS || (!round->given && kind != ARRIVE__KIND__CONNECT)) {
        proxy_refuse(entry->conn, entry->tag, round->status);
        return;
    }
    if (!round->given)
        jobdata_leak_connect_reply(entry->conn, round->arrive, &entry->reply);
    if (kind == ARRIVE__KIND__CONNECT)
        remote_layout_add(entry->conn, round->arrive, &entry->reply);
    if (kind == ARRIVE__KIND__CONSTRUCT && group_v4_needs_translating(entry->conn)) {
        buf_clear(&entry->reply);
        group_v4_construct_reply(round->context_id, &entry->reply);
    }
    proxy_to_client(entry->conn, frame_of(entry->tag, &entry->reply));
}

static void answer_entries(struct local_collective *round)
{
    for (size_t i = round->entries.count; i-- > 0;) {
        struct held_request *entry = &round->entries.items[i];

        if (round->given && !entry->reply.size)
            continue;
        answer_entry(round, entry);
        remove_entry(round, i);
    }
}

/* Does whatever has become possible, oldest round first. */
static void advance(struct pmix_service *service)
{
    msec_t deadline = MSEC_NEVER;

    for (size_t i = 0; i < service->collectives.open.count;) {
        struct local_collective *round = service->collectives.open.items[i];

        if (round->state == ROUND_DECIDED || round->state == ROUND_EXPIRED)
            answer_entries(round);
        if (round->state == ROUND_EXPIRED && !service->closing && !find_under_way(service, round->key))
            ask_head(service, round);
        if (!round->entries.count && round->state != ROUND_WAITING && round->state != ROUND_EXPIRED) {
            VEC_REMOVE(&service->collectives.open, i);
            round_free(round);
            continue;
        }
        if (round->state == ROUND_HOLDING && (round->doomed || round->entries.count >= round->expected) &&
            !service->closing && !find_under_way(service, round->key)) {
            if (round->arrive->absent || jobdata_leak_can_connect(service, round->arrive))
                ask_head(service, round);
            else
                give(service, round);
        }
        if (round->state == ROUND_HOLDING)
            deadline = msec_min(deadline, round->deadline);
        i++;
    }
    timer_set(service->collectives.timer, deadline);
}

static bool has_rank(const struct local_collective *round, const struct served_world *world, uint32_t rank)
{
    VEC_EACH (entry, &round->entries)
        if (entry->conn->rank == rank && entry->conn->world == world)
            return true;
    return false;
}

/* Takes `arrive`. */
static struct local_collective *find_or_add(struct connection *conn, Arrive *arrive)
{
    struct pmix_service *service = conn->service;
    char *key = collective_key(arrive->kind, arrive->group, arrive->members, arrive->n_members);

    VEC_EACH (round, &service->collectives.open) {
        if ((*round)->state == ROUND_HOLDING && strcmp((*round)->key, key) == 0 &&
            !has_rank(*round, conn->world, conn->rank)) {
            wire_free(arrive);
            free(key);
            return *round;
        }
    }
    struct local_collective *round = xmalloc(sizeof *round);
    *round = (struct local_collective){.arrive = arrive, .key = key, .deadline = MSEC_NEVER};
    count_expected(service, round);
    VEC_PUSH(&service->collectives.open, round);
    service->collectives.begun++;
    return round;
}

static bool has_known_member(const struct pmix_service *service, const Arrive *arrive)
{
    for (size_t i = 0; i < arrive->n_members; i++)
        if (map_get_name(&service->named, arrive->members[i]->world))
            return true;
    return false;
}

/* Such a list may stand for members that only libpmix knows: those of a group that is being formed or, in a
 * fence before version 5, was formed by invitation. Any other would hang, or end without its members. */
static bool may_leave_caller_out(const struct pmix_service *service, const Arrive *arrive)
{
    if (arrive->kind == ARRIVE__KIND__CONSTRUCT || arrive->kind == ARRIVE__KIND__DESTRUCT)
        return true;
    return arrive->kind == ARRIVE__KIND__FENCE && libpmix.version < LIBPMIX_VERSION(5, 0, 0) &&
           !has_known_member(service, arrive);
}

/* Whether this call is for a round that has timed out already. A call without a timeout cannot time out: the
 * rank has skipped those rounds. */
static bool is_too_late(struct served_rank *rank, const Arrive *arrive)
{
    if (!rank->missed.count)
        return false;
    char *key = collective_key(arrive->kind, arrive->group, arrive->members, arrive->n_members);
    size_t *rounds = map_get_name(&rank->missed, key);
    bool late = rounds && arrive->timeout_ms;

    if (!late || --*rounds == 0)
        free(map_remove_name(&rank->missed, key));
    free(key);
    return late;
}

static Arrive__Kind kind_of(enum command command)
{
    return command == COMMAND_FENCE        ? ARRIVE__KIND__FENCE
           : command == COMMAND_CONNECT    ? ARRIVE__KIND__CONNECT
           : command == COMMAND_DISCONNECT ? ARRIVE__KIND__DISCONNECT
           : command == COMMAND_CONSTRUCT  ? ARRIVE__KIND__CONSTRUCT
                                           : ARRIVE__KIND__DESTRUCT;
}

/* What the client asks for, or NULL if only libpmix knows. Adds to `body` the request that libpmix should
 * get. */
static Arrive *translate(const struct connection *conn, struct client_request *request, struct buf *body)
{
    Arrive *arrive;

    if (request->has_procs) {
        member_list_normalize(conn->service, request, body);
        arrive = arrive_new(kind_of(request->command), request->name, request->procs, request->info.items,
                            request->info.count);
        request->procs = (struct procs){0};
    } else {
        arrive = group_v4_destruct(conn, request, body);
    }
    if (arrive) {
        collective_timer_disable(arrive, body);
        fence_leak_avoid(conn->service, arrive, body);
    }
    return arrive;
}

bool local_collectives_request(struct connection *conn, struct client_request *request)
{
    struct held_request entry = {.conn = conn, .tag = request->frame.tag};
    Arrive *arrive = translate(conn, request, &entry.request);

    if (!arrive || !names_rank(arrive, conn->world, conn->rank)) {
        bool refused = arrive && !may_leave_caller_out(conn->service, arrive);

        if (refused)
            proxy_refuse(conn, entry.tag, PMIX_ERR_BAD_PARAM);
        wire_free(arrive);
        buf_clear(&entry.request);
        return refused;
    }
    if (is_too_late(world_rank(conn->world, conn->rank), arrive)) {
        proxy_refuse(conn, entry.tag, PMIX_ERR_TIMEOUT);
        wire_free(arrive);
        buf_clear(&entry.request);
        return true;
    }
    msec_t deadline = arrive->timeout_ms ? clock_now() + (msec_t)arrive->timeout_ms : MSEC_NEVER;
    struct local_collective *round = find_or_add(conn, arrive);

    round->deadline = msec_min(round->deadline, deadline);
    VEC_PUSH(&round->entries, entry);
    advance(conn->service);
    return true;
}

static void take_reply(struct pmix_service *service, struct local_collective *round,
                       struct held_request *entry, struct proxy_frame frame)
{
    buf_add(&entry->reply, frame.body, frame.size);
    /* libpmix finishes a collective by itself if it takes it for local, and can be wrong about a group. */
    if (round->state == ROUND_GIVEN && reply_status(frame, entry->conn->version) == PMIX_SUCCESS)
        ask_head(service, round);
    else if (round->state != ROUND_WAITING)
        round->state = ROUND_DECIDED;
    advance(service);
}

bool local_collectives_reply(struct connection *conn, struct proxy_frame frame)
{
    VEC_EACH (round, &conn->service->collectives.open) {
        VEC_EACH (entry, &(*round)->entries) {
            if ((*round)->given && entry->conn == conn && entry->tag == frame.tag) {
                take_reply(conn->service, *round, entry, frame);
                return true;
            }
        }
    }
    return false;
}

void local_collectives_passed_on(struct pmix_service *service, const char *key, Arrive *arrive)
{
    struct local_collective *round = find_under_way(service, key);

    if (round && round->state == ROUND_GIVEN) {
        round->state = ROUND_PASSED;
        arrive->timeout_ms = time_left(round);
    }
}

/* libpmix 5 gives a failed fence's status to one rank and success to the others, so the head's counts. */
void local_collectives_released(struct pmix_service *service, const char *key, const Release *release)
{
    struct local_collective *round = find_under_way(service, key);

    if (!round || round->state == ROUND_GIVEN)
        return;
    round->status = to_pmix_status(release->outcome);
    round->context_id = release->context_id;
    if (round->state == ROUND_WAITING)
        round->state = ROUND_DECIDED;
    advance(service);
}

void local_collectives_connection_lost(struct connection *conn, bool wholly)
{
    VEC_EACH (round, &conn->service->collectives.open)
        for (size_t i = (*round)->entries.count; i-- > 0;)
            if ((*round)->entries.items[i].conn == conn && (wholly || (*round)->state == ROUND_HOLDING))
                remove_entry(*round, i);
    advance(conn->service);
}

void local_collectives_review(struct pmix_service *service, const struct served_world *world,
                              const struct served_rank *ended)
{
    VEC_EACH (round, &service->collectives.open) {
        if ((*round)->state != ROUND_HOLDING)
            continue;
        if (ended && names_rank((*round)->arrive, world, ended->id))
            set_absent(*round, world, ended);
        count_expected(service, *round);
    }
    MAP_EACH (entry, &service->collectives.groups)
        if (!ended && !has_known_member(service, entry->value))
            wire_free(map_remove_name(&service->collectives.groups, entry->name));
    advance(service);
}

bool local_collectives_hold(const struct pmix_service *service, const struct served_world *world,
                            uint32_t rank)
{
    VEC_EACH (round, &service->collectives.open)
        if (has_rank(*round, world, rank))
            return true;
    return false;
}

/* The round fails for the members that are late too: here, and through the head on the other nodes. */
static void expire(struct pmix_service *service, struct local_collective *round)
{
    struct members members = local_members(service, round->arrive);

    round->state = ROUND_EXPIRED;
    round->status = PMIX_ERR_TIMEOUT;
    round->arrive->failure = OUTCOME__OUTCOME_TIMED_OUT;
    VEC_EACH (member, &members) {
        size_t *rounds = map_get_name(&member->rank->missed, round->key);

        if (member->rank->ended || has_rank(round, member->world, member->rank->id))
            continue;
        if (!rounds) {
            rounds = xcalloc(1, sizeof *rounds);
            map_put_name(&member->rank->missed, round->key, rounds);
        }
        ++*rounds;
    }
    VEC_CLEAR(&members);
}

static void on_timer(void *arg)
{
    struct pmix_service *service = arg;
    msec_t now = clock_now();

    VEC_EACH (round, &service->collectives.open)
        if ((*round)->state == ROUND_HOLDING && (*round)->deadline <= now)
            expire(service, *round);
    advance(service);
}

void local_collectives_init(struct pmix_service *service)
{
    service->collectives.timer = timer_new(service->loop, on_timer, service);
}

void local_collectives_clear(struct pmix_service *service)
{
    timer_free(service->collectives.timer);
    VEC_EACH (round, &service->collectives.open)
        round_free(*round);
    VEC_CLEAR(&service->collectives.open);
    map_clear(&service->collectives.groups, wire_free);
}
