/* A gate holds the requests for one collective until every member on this node has sent its own, and then
 * gives them to libpmix together. A member that has ended is stood in for if its job is recoverable. If the
 * collective cannot succeed, libpmix never sees it. */
#include "pmix/state.h"

struct entry {
    struct link *link;
    uint32_t tag;
    struct buf request, reply;
};

enum gate_state {
    GATE_HOLDING,
    GATE_EXPIRED, /* while holding; the head has yet to hear of it */
    GATE_GIVEN,   /* to libpmix, which has neither passed it on nor answered */
    GATE_WAITING, /* for a Release of its own */
    GATE_PASSED,  /* on, by libpmix */
    GATE_DECIDED,
};

struct gate {
    Arrive *arrive;
    char *key;
    enum gate_state state;
    VEC(struct entry) entries;
    size_t expected;
    msec_t deadline;
    bool doomed; /* a member has ended and its job is not recoverable */
    bool given;  /* so each entry gets a reply from libpmix */
    pmix_status_t status;
    uint32_t context_id;
};

struct member {
    struct world *world;
    struct rank *rank;
};

struct members {
    struct member *items;
    size_t count, capacity;
};

static bool names_rank(const Arrive *arrive, const struct world *world, uint32_t rank)
{
    for (size_t i = 0; i < arrive->n_members; i++) {
        const Proc *proc = arrive->members[i];

        if ((proc->rank == RANK_ALL || rank - proc->rank <= proc->more) &&
            strcmp(proc->world, world->spec->name) == 0)
            return true;
    }
    return false;
}

/* Those on this node whose requests come through gates. The caller clears the list. */
static struct members local_members(struct pmix_service *service, const Arrive *arrive)
{
    struct members members = {0};

    for (size_t i = 0; i < arrive->n_members;) {
        struct world *world = map_get_name(&service->named, arrive->members[i]->world);
        struct idset ranks = {0};
        size_t first = i;

        for (; i < arrive->n_members && strcmp(arrive->members[i]->world, arrive->members[first]->world) == 0;
             i++)
            proc_ranks(arrive->members[i], world ? world->spec->size : 0, &ranks);
        if (world)
            world_register(service, world);
        for (size_t at = 0; world && !world->opaque && at < world->rank_count; at++)
            if (idset_has(&ranks, world->ranks[at].id))
                VEC_PUSH(&members, (struct member){world, &world->ranks[at]});
        idset_clear(&ranks);
    }
    return members;
}

static void set_absent(struct gate *gate, const struct world *world, const struct rank *rank)
{
    if (!gate->arrive->absent)
        gate->arrive->absent = proc_new(world->spec->name, rank->id);
}

static void count_expected(struct pmix_service *service, struct gate *gate)
{
    struct members members = local_members(service, gate->arrive);

    gate->expected = 0;
    VEC_EACH (member, &members) {
        gate->expected += !member->rank->ended;
        if (member->rank->ended && !member->world->spec->recoverable) {
            gate->doomed = true;
            set_absent(gate, member->world, member->rank);
        }
    }
    VEC_CLEAR(&members);
}

static void remove_entry(struct gate *gate, size_t index)
{
    buf_clear(&gate->entries.items[index].request);
    buf_clear(&gate->entries.items[index].reply);
    VEC_REMOVE(&gate->entries, index);
}

static void gate_free(struct gate *gate)
{
    while (gate->entries.count)
        remove_entry(gate, gate->entries.count - 1);
    VEC_CLEAR(&gate->entries);
    wire_free(gate->arrive);
    free(gate->key);
    free(gate);
}

/* The one with this key that has left and has no answer yet. libpmix would mix up two of them. */
static struct gate *find_under_way(const struct pmix_service *service, const char *key)
{
    VEC_EACH (gate, &service->gates)
        if ((*gate)->state != GATE_HOLDING && (*gate)->state != GATE_EXPIRED &&
            (*gate)->state != GATE_DECIDED && strcmp((*gate)->key, key) == 0)
            return *gate;
    return NULL;
}

static uint64_t time_left(const struct gate *gate)
{
    msec_t now = clock_now();

    return gate->deadline == MSEC_NEVER ? 0 : gate->deadline > now ? gate->deadline - now : 1;
}

static void ask_head(struct pmix_service *service, struct gate *gate)
{
    gate->state = GATE_WAITING;
    gate->arrive->timeout_ms = time_left(gate);
    call_arrive(service, call_new(NULL, NULL, wire_copy(gate->arrive), NULL));
}

static void give(struct pmix_service *service, struct gate *gate)
{
    struct members members = local_members(service, gate->arrive);

    gate->state = GATE_GIVEN;
    gate->given = true;
    VEC_EACH (member, &members) {
        struct link *link =
            member->rank->ended ? link_stand_in(service, member->world, member->rank->id) : NULL;

        if (link)
            link_to_server(link, &gate->entries.items[0].request);
    }
    VEC_CLEAR(&members);
    VEC_EACH (entry, &gate->entries) {
        link_to_server(entry->link, &entry->request);
        buf_clear(&entry->request);
    }
    if (gate->arrive->kind == ARRIVE__KIND__CONSTRUCT)
        wire_free(map_put_name(&service->groups, gate->arrive->group, wire_copy(gate->arrive)));
    else if (gate->arrive->kind == ARRIVE__KIND__DESTRUCT)
        wire_free(map_remove_name(&service->groups, gate->arrive->group));
}

static void answer_entry(const struct gate *gate, const struct entry *entry)
{
    bool succeeded = gate->status == PMIX_SUCCESS;
    Arrive__Kind kind = gate->arrive->kind;

    if (succeeded && kind == ARRIVE__KIND__CONNECT)
        thrift_connected(entry->link, entry->tag, gate->arrive, &entry->reply);
    else if (succeeded && kind == ARRIVE__KIND__CONSTRUCT && groups_need_translating(entry->link))
        groups_constructed(entry->link, entry->tag, gate->context_id);
    else if (succeeded && gate->given)
        link_to_client(entry->link, &entry->reply);
    else
        link_refuse(entry->link, entry->tag, gate->status);
}

static void answer_entries(struct gate *gate)
{
    for (size_t i = gate->entries.count; i-- > 0;) {
        struct entry *entry = &gate->entries.items[i];

        if (gate->given && !entry->reply.size)
            continue;
        answer_entry(gate, entry);
        remove_entry(gate, i);
    }
}

/* Does whatever has become possible, oldest gate first. */
static void advance(struct pmix_service *service)
{
    msec_t deadline = MSEC_NEVER;

    for (size_t i = 0; i < service->gates.count;) {
        struct gate *gate = service->gates.items[i];

        if (gate->state == GATE_DECIDED || gate->state == GATE_EXPIRED)
            answer_entries(gate);
        if (gate->state == GATE_EXPIRED && !service->closing && !find_under_way(service, gate->key))
            ask_head(service, gate);
        if (!gate->entries.count && gate->state != GATE_WAITING && gate->state != GATE_EXPIRED) {
            VEC_REMOVE(&service->gates, i);
            gate_free(gate);
            continue;
        }
        if (gate->state == GATE_HOLDING && (gate->doomed || gate->entries.count >= gate->expected) &&
            !service->closing && !find_under_way(service, gate->key))
            (gate->arrive->absent || thrift_can_connect(service, gate->arrive) ? ask_head : give)(service,
                                                                                                  gate);
        if (gate->state == GATE_HOLDING)
            deadline = msec_min(deadline, gate->deadline);
        i++;
    }
    alarm_set(service->gate_alarm, deadline);
}

static bool has_rank(const struct gate *gate, const struct world *world, uint32_t rank)
{
    VEC_EACH (entry, &gate->entries)
        if (entry->link->rank == rank && entry->link->world == world)
            return true;
    return false;
}

/* Takes `arrive`. */
static struct gate *find_or_add(struct link *link, Arrive *arrive)
{
    struct pmix_service *service = link->service;
    char *key = collective_key(arrive->kind, arrive->group, arrive->members, arrive->n_members);

    VEC_EACH (gate, &service->gates) {
        if ((*gate)->state == GATE_HOLDING && strcmp((*gate)->key, key) == 0 &&
            !has_rank(*gate, link->world, link->rank)) {
            wire_free(arrive);
            free(key);
            return *gate;
        }
    }
    struct gate *gate = xmalloc(sizeof *gate);
    *gate = (struct gate){.arrive = arrive, .key = key, .deadline = MSEC_NEVER};
    count_expected(service, gate);
    VEC_PUSH(&service->gates, gate);
    return gate;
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
static bool is_too_late(struct rank *rank, const Arrive *arrive)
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

bool gates_request(struct link *link, enum command command, struct frame *frame)
{
    struct entry entry = {.link = link, .tag = frame->tag};
    Arrive *arrive = collective_read(link, command, frame, &entry.request);

    if (!arrive || !names_rank(arrive, link->world, link->rank)) {
        bool refused = arrive && !may_leave_caller_out(link->service, arrive);

        if (refused)
            link_refuse(link, frame->tag, PMIX_ERR_BAD_PARAM);
        wire_free(arrive);
        buf_clear(&entry.request);
        return refused;
    }
    if (is_too_late(world_rank(link->world, link->rank), arrive)) {
        link_refuse(link, frame->tag, PMIX_ERR_TIMEOUT);
        wire_free(arrive);
        buf_clear(&entry.request);
        return true;
    }
    msec_t deadline = arrive->timeout_ms ? clock_now() + (msec_t)arrive->timeout_ms : MSEC_NEVER;
    struct gate *gate = find_or_add(link, arrive);

    gate->deadline = msec_min(gate->deadline, deadline);
    VEC_PUSH(&gate->entries, entry);
    advance(link->service);
    return true;
}

static void take_reply(struct pmix_service *service, struct gate *gate, struct entry *entry,
                       struct frame *frame)
{
    pmix_status_t status = PMIX_ERROR;

    buf_add(&entry->reply, frame->data, frame->size);
    read_value(&frame->body, &status, PMIX_STATUS);
    /* libpmix finishes by itself what it takes for local, which a group over several nodes is not. */
    if (gate->state == GATE_GIVEN && status == PMIX_SUCCESS)
        ask_head(service, gate);
    else if (gate->state != GATE_WAITING)
        gate->state = GATE_DECIDED;
    advance(service);
}

bool gates_reply(struct link *link, struct frame *frame)
{
    VEC_EACH (gate, &link->service->gates) {
        VEC_EACH (entry, &(*gate)->entries) {
            if ((*gate)->given && entry->link == link && entry->tag == frame->tag) {
                take_reply(link->service, *gate, entry, frame);
                return true;
            }
        }
    }
    return false;
}

void gates_passed_on(struct pmix_service *service, const char *key, Arrive *arrive)
{
    struct gate *gate = find_under_way(service, key);

    if (gate && gate->state == GATE_GIVEN) {
        gate->state = GATE_PASSED;
        arrive->timeout_ms = time_left(gate);
    }
}

/* libpmix 5 gives a failed fence's status to one rank and success to the others, so the head's counts. */
void gates_released(struct pmix_service *service, const char *key, const Release *release)
{
    struct gate *gate = find_under_way(service, key);

    if (!gate || gate->state == GATE_GIVEN)
        return;
    gate->status = to_pmix_status(release->outcome);
    gate->context_id = release->context_id;
    if (gate->state == GATE_WAITING)
        gate->state = GATE_DECIDED;
    advance(service);
}

void gates_link_lost(struct link *link, bool wholly)
{
    VEC_EACH (gate, &link->service->gates)
        for (size_t i = (*gate)->entries.count; i-- > 0;)
            if ((*gate)->entries.items[i].link == link && (wholly || (*gate)->state == GATE_HOLDING))
                remove_entry(*gate, i);
    advance(link->service);
}

void gates_review(struct pmix_service *service, const struct world *world, const struct rank *ended)
{
    VEC_EACH (gate, &service->gates) {
        if ((*gate)->state != GATE_HOLDING)
            continue;
        if (ended && names_rank((*gate)->arrive, world, ended->id))
            set_absent(*gate, world, ended);
        count_expected(service, *gate);
    }
    MAP_EACH (entry, &service->groups)
        if (!ended && !has_known_member(service, entry->value))
            wire_free(map_remove_name(&service->groups, entry->name));
    advance(service);
}

bool gates_hold(const struct pmix_service *service, const struct world *world, uint32_t rank)
{
    VEC_EACH (gate, &service->gates)
        if (has_rank(*gate, world, rank))
            return true;
    return false;
}

/* The round fails for the members that are late too: here, and through the head on the other nodes. */
static void expire(struct pmix_service *service, struct gate *gate)
{
    struct members members = local_members(service, gate->arrive);

    gate->state = GATE_EXPIRED;
    gate->status = PMIX_ERR_TIMEOUT;
    gate->arrive->failure = OUTCOME__OUTCOME_TIMED_OUT;
    VEC_EACH (member, &members) {
        size_t *rounds = map_get_name(&member->rank->missed, gate->key);

        if (member->rank->ended || has_rank(gate, member->world, member->rank->id))
            continue;
        if (!rounds) {
            rounds = xcalloc(1, sizeof *rounds);
            map_put_name(&member->rank->missed, gate->key, rounds);
        }
        ++*rounds;
    }
    VEC_CLEAR(&members);
}

void gates_tick(void *arg)
{
    struct pmix_service *service = arg;
    msec_t now = clock_now();

    VEC_EACH (gate, &service->gates)
        if ((*gate)->state == GATE_HOLDING && (*gate)->deadline <= now)
            expire(service, *gate);
    advance(service);
}

void gates_clear(struct pmix_service *service)
{
    VEC_EACH (gate, &service->gates)
        gate_free(*gate);
    VEC_CLEAR(&service->gates);
    map_clear(&service->groups, wire_free);
}
