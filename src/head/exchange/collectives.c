/* A round is one use of a collective. It waits for every server, one for each job on a node, that has a
 * running member.
 *
 * Rounds are numbered by counting: a server sends one Arrive for each, even for one that it has given up on,
 * so its nth Arrive belongs to the nth round. A round that fails early therefore stays until the late servers
 * have arrived and have been told the same. */
#include "head/exchange/state.h"
#include "lib/base/buf.h"
#include "lib/base/words.h"
#include "lib/wire/layout.h"
#include "lib/wire/procs.h"

/* The members that belong to one world. */
struct part {
    uint32_t world, job;
    struct idset ranks;
    struct idset absent; /* ended, their nodes say; the head has yet to hear of it */
};

struct round {
    char *key;
    Arrive *first; /* without its data */
    VEC(struct part) parts;
    struct map missing, arrived; /* by job, sets of nodes; those that have their Release are in neither */
    struct buf data;
    struct timeout timeout;
    uint64_t fence_limit; /* or 0 */
    bool on_demand; /* a fence that is too large: it carries no data, and servers fetch what they need */
    bool released;
    Outcome outcome; /* any but OK and PARTIAL ends the round at once */
};

enum {
    MAX_MISSING_NAMED = 4
};

static const char *kind_name(Arrive__Kind kind)
{
    static const char *const names[] = {"fence",      "barrier",         "connect",
                                        "disconnect", "group construct", "group destruct"};

    return (size_t)kind < COUNT_OF(names) ? names[kind] : "?";
}

static void round_free(struct exchange *exchange, struct round *round)
{
    index_remove(&exchange->rounds, round->key, round);
    timeouts_set(&exchange->timeouts, &round->timeout, MSEC_NEVER);
    VEC_EACH (part, &round->parts) {
        idset_clear(&part->ranks);
        idset_clear(&part->absent);
    }
    VEC_CLEAR(&round->parts);
    map_clear(&round->missing, idset_free);
    map_clear(&round->arrived, idset_free);
    buf_clear(&round->data);
    wire_free(round->first);
    free(round->key);
    free(round);
}

static struct part *find_part(const struct round *round, uint32_t world)
{
    VEC_EACH (part, &round->parts)
        if (part->world == world)
            return part;
    return NULL;
}

static bool is_anyone_missing(const struct round *round)
{
    MAP_EACH (entry, &round->missing)
        if (!idset_is_empty(entry->value))
            return true;
    return false;
}

/* The job whose server has sent `arrive`. */
static uint32_t job_of(const struct round *round, const Arrive *arrive)
{
    return round->parts.count && !arrive->job ? round->parts.items[0].job : arrive->job;
}

static void add_members(struct exchange *exchange, struct round *round)
{
    bool forgotten = false, recoverable = false;

    for (size_t i = 0; i < round->first->n_members; i++) {
        const Proc *member = round->first->members[i];
        const struct exchange_world *world = map_get_name(&exchange->named, member->world);

        forgotten |= !world && !connections_is_parting(exchange, round->first, member->world);
        if (!world)
            continue;
        recoverable |= world->spec->recoverable;
        if (round->first->kind == ARRIVE__KIND__FENCE)
            round->fence_limit = world->spec->fence_limit;
        if (!find_part(round, world->spec->id))
            VEC_PUSH(&round->parts, (struct part){.world = world->spec->id, .job = world->spec->job});
        if (!proc_ranks(member, world->spec->size, &find_part(round, world->spec->id)->ranks))
            round->outcome = OUTCOME__OUTCOME_NOT_FOUND;
    }
    if (forgotten && !recoverable)
        round->outcome = OUTCOME__OUTCOME_NOT_FOUND;
}

static void expect_nodes(struct exchange *exchange, struct round *round, const struct part *part)
{
    const struct exchange_world *world = map_get(&exchange->worlds, part->world);
    struct idset *missing = nodes_of_job(&round->missing, part->job);
    uint32_t ended = ID_NONE;

    if (idset_is_empty(&world->ended) && idset_count(&part->ranks) == world->spec->size) {
        idset_add_all(missing, &world->nodes);
        return;
    }
    IDSET_EACH (rank, &part->ranks) {
        if (!idset_has(&world->ended, rank))
            idset_add(missing, world->node_of[rank]);
        else if (ended == ID_NONE)
            ended = rank;
    }
    if (ended == ID_NONE)
        return;
    exchange->ops.missed(exchange->ctx, part->world, ended);
    if (!world->spec->recoverable)
        round->outcome = OUTCOME__OUTCOME_MEMBER_GONE;
}

/* Every server learns of every world, and each world stays known while the others' jobs run. */
static void introduce_worlds(struct exchange *exchange, const struct round *round)
{
    VEC_EACH (part, &round->parts) {
        struct exchange_world *world = map_get(&exchange->worlds, part->world);

        if (!world)
            continue;
        MAP_EACH (entry, &round->arrived)
            world_describe(exchange, world, entry->id, entry->value);
        VEC_EACH (other, &round->parts) {
            const struct exchange_world *met = map_get(&exchange->worlds, other->world);

            if (met)
                idset_add(&world->jobs, met->spec->job);
        }
    }
}

/* A rank also gets ids from the launches above its own, so the top bits say how far down this one is. */
static uint32_t new_context_id(struct exchange *exchange, const struct round *round)
{
    char *const *ids;
    size_t depth = round->parts.count ? upstream_launches(exchange, round->parts.items[0].job, &ids) : 0;

    return ++exchange->last_context_id + ((uint32_t)depth << 28);
}

static void release(struct exchange *exchange, struct round *round)
{
    const Arrive *first = round->first;
    Release message = {WIRE(release),
                       .kind = first->kind,
                       .group = first->group,
                       .members = first->members,
                       .n_members = first->n_members,
                       .outcome = round->outcome};

    if (round->outcome == OUTCOME__OUTCOME_OK) {
        message.data = (ProtobufCBinaryData){round->data.size, (uint8_t *)round->data.data};
        if (round->parts.count > 1)
            introduce_worlds(exchange, round);
        if (first->kind == ARRIVE__KIND__CONSTRUCT) {
            message.context_id = new_context_id(exchange, round);
            wire_free(map_put_name(&exchange->groups, first->group, wire_copy(first)));
        }
    }
    if (first->kind == ARRIVE__KIND__DESTRUCT && !round->released)
        wire_free(map_remove_name(&exchange->groups, first->group));
    MAP_EACH (entry, &round->arrived) {
        message.job = entry->id;
        send_to_nodes(exchange, entry->value, &message.base);
    }
    round->released = true;
    map_clear(&round->arrived, idset_free);
    buf_clear(&round->data);
    timeouts_set(&exchange->timeouts, &round->timeout, MSEC_NEVER);
}

static bool has_failed(const struct round *round)
{
    return round->outcome != OUTCOME__OUTCOME_OK && round->outcome != OUTCOME__OUTCOME_PARTIAL;
}

static bool is_decided(const struct round *round)
{
    if (has_failed(round))
        return true;
    VEC_EACH (part, &round->parts)
        if (!idset_is_empty(&part->absent))
            return false;
    return !is_anyone_missing(round);
}

/* Releases the round if it is decided, and may free it. One that lacks a member need not wait for late nodes:
 * every later round fails in the same way. */
static void settle(struct exchange *exchange, struct round *round)
{
    if (!is_decided(round))
        return;
    release(exchange, round);
    if (!is_anyone_missing(round) || round->outcome == OUTCOME__OUTCOME_MEMBER_GONE ||
        round->outcome == OUTCOME__OUTCOME_NOT_FOUND)
        round_free(exchange, round);
}

static void expire_round(struct exchange *exchange, void *owner)
{
    struct round *round = owner;

    round->outcome = OUTCOME__OUTCOME_TIMED_OUT;
    settle(exchange, round);
}

static struct round *round_open(struct exchange *exchange, const char *key, const Arrive *arrive)
{
    struct round *round = xcalloc(1, sizeof *round);
    Arrive bare = *arrive;

    bare.data.len = 0;
    round->key = xstrdup(key);
    round->first = wire_copy(&bare);
    round->timeout = (struct timeout){.expire = expire_round, .owner = round, .deadline = MSEC_NEVER};
    add_members(exchange, round);
    VEC_EACH (part, &round->parts)
        expect_nodes(exchange, round, part);
    index_add(&exchange->rounds, key, round);
    return round;
}

static void mark_partial(struct round *round)
{
    if (round->outcome == OUTCOME__OUTCOME_OK && round->first->kind != ARRIVE__KIND__BARRIER)
        round->outcome = OUTCOME__OUTCOME_PARTIAL;
}

static void note_absent(struct exchange *exchange, struct round *round, const Proc *absent)
{
    const struct exchange_world *world = map_get_name(&exchange->named, absent->world);
    struct part *part = world ? find_part(round, world->spec->id) : NULL;

    mark_partial(round);
    if (part && idset_has(&part->ranks, absent->rank) && !idset_has(&world->ended, absent->rank))
        idset_add(&part->absent, absent->rank);
}

static void explain_no_room(struct exchange *exchange, const struct round *round)
{
    char *text = xasprintf("a %s fails on all ranks: the values that it collects exceed %s\n"
                           "put less before it or, with PMIx, leave out PMIX_COLLECT_DATA: values are then "
                           "fetched on demand",
                           kind_name(round->first->kind), words_size(COLLECTIVE_MAX_DATA).text);
    struct idset jobs = {0};

    VEC_EACH (part, &round->parts) {
        const struct exchange_world *world = map_get(&exchange->worlds, part->world);

        if (world)
            idset_add(&jobs, world->spec->job);
    }
    IDSET_EACH (job, &jobs)
        explain_to_job(exchange, job, text);
    idset_clear(&jobs);
    free(text);
}

static void contribute(struct exchange *exchange, struct round *round, const Arrive *arrive, msec_t now)
{
    msec_t deadline = deadline_after(arrive->timeout_ms, now);

    if (deadline < round->timeout.deadline)
        timeouts_set(&exchange->timeouts, &round->timeout, deadline);
    if (arrive->absent)
        note_absent(exchange, round, arrive->absent);
    if (arrive->unlimited)
        round->fence_limit = 0;
    round->on_demand |=
        arrive->withheld || (round->fence_limit && round->data.size + arrive->data.len > round->fence_limit);
    if (arrive->failure)
        round->outcome = arrive->failure;
    else if (round->on_demand)
        buf_clear(&round->data);
    else if (round->data.size + arrive->data.len > COLLECTIVE_MAX_DATA)
        round->outcome = OUTCOME__OUTCOME_NO_ROOM;
    else if (arrive->data.len)
        buf_add(&round->data, arrive->data.data, arrive->data.len);
    if (round->outcome == OUTCOME__OUTCOME_NO_ROOM)
        explain_no_room(exchange, round);
}

/* What servers exchange to construct a group differs between releases of libpmix. Values fetched on demand,
 * names and events do not, and no other collective over several jobs carries data. */
static bool can_share_data(struct exchange *exchange, const struct round *round, uint32_t job)
{
    bool can = true;

    if (round->first->kind == ARRIVE__KIND__CONSTRUCT)
        VEC_EACH (part, &round->parts)
            can &= libpmix_choice_check_pair(exchange, job, part->job);
    return can;
}

/* The oldest that lacks this server, or NULL. A call without a timeout cannot time out: its ranks have
 * skipped the rounds that did. */
static struct round *find_round(struct exchange *exchange, const char *key, uint32_t node,
                                const Arrive *arrive)
{
    MAP_EACH (entry, index_get(&exchange->rounds, key)) {
        struct round *round = entry->value;
        struct idset *missing = nodes_of_job(&round->missing, job_of(round, arrive));

        if (!idset_has(missing, node))
            continue;
        if (arrive->timeout_ms || round->outcome != OUTCOME__OUTCOME_TIMED_OUT)
            return round;
        idset_remove(missing, node);
        settle(exchange, round);
    }
    return NULL;
}

void collectives_arrive(struct exchange *exchange, uint32_t node, const Arrive *arrive, msec_t now)
{
    char *key = collective_key(arrive->kind, arrive->group, arrive->members, arrive->n_members);
    struct round *round = find_round(exchange, key, node, arrive);

    if (!round)
        round = round_open(exchange, key, arrive);
    free(key);
    /* A node whose members have all ended since they entered must not count toward the next round. */
    if (!idset_remove(nodes_of_job(&round->missing, job_of(round, arrive)), node) &&
        round->outcome == OUTCOME__OUTCOME_OK)
        round->outcome = OUTCOME__OUTCOME_MEMBER_GONE;
    idset_add(nodes_of_job(&round->arrived, job_of(round, arrive)), node);
    if (!has_failed(round) && !can_share_data(exchange, round, job_of(round, arrive)))
        round->outcome = OUTCOME__OUTCOME_UNSUPPORTED;
    if (!has_failed(round))
        contribute(exchange, round, arrive, now);
    settle(exchange, round);
}

static bool has_running_member(const struct exchange *exchange, const struct round *round, uint32_t job,
                               uint32_t node)
{
    bool found = false;

    VEC_EACH (part, &round->parts) {
        const struct exchange_world *world = map_get(&exchange->worlds, part->world);
        struct idset ranks = {0};

        if (!world || part->job != job)
            continue;
        layout_ranks_on(world->spec, node, &ranks);
        IDSET_EACH (rank, &ranks)
            found |= idset_has(&part->ranks, rank) && !idset_has(&world->ended, rank);
        idset_clear(&ranks);
    }
    return found;
}

static void member_ended(struct exchange *exchange, struct round *round, const struct exchange_world *world,
                         uint32_t rank)
{
    struct part *part = find_part(round, world->spec->id);
    uint32_t node = world->node_of[rank];

    if (!part || !idset_has(&part->ranks, rank) || round->outcome == OUTCOME__OUTCOME_MEMBER_GONE)
        return;
    struct idset *missing = nodes_of_job(&round->missing, part->job);

    if (round->released) {
        if (idset_has(missing, node) && !has_running_member(exchange, round, part->job, node))
            idset_remove(missing, node);
        return;
    }
    if (!idset_remove(&part->absent, rank) && !idset_has(missing, node))
        return; /* it had entered */
    exchange->ops.missed(exchange->ctx, world->spec->id, rank);
    if (!world->spec->recoverable) {
        round->outcome = OUTCOME__OUTCOME_MEMBER_GONE;
        return;
    }
    mark_partial(round);
    if (!has_running_member(exchange, round, part->job, node))
        idset_remove(missing, node);
}

void collectives_ranks_ended(struct exchange *exchange, const struct exchange_world *world,
                             const struct idset *ranks)
{
    MAP_EACH (collective, &exchange->rounds) {
        MAP_EACH (entry, (struct map *)collective->value) {
            IDSET_EACH (rank, ranks)
                member_ended(exchange, entry->value, world, rank);
            settle(exchange, entry->value);
        }
    }
}

void collectives_node_lost(struct exchange *exchange, uint32_t node)
{
    MAP_EACH (collective, &exchange->rounds)
        MAP_EACH (entry, (struct map *)collective->value)
            MAP_EACH (job, &((struct round *)entry->value)->arrived)
                idset_remove(job->value, node);
}

void collectives_clear(struct exchange *exchange)
{
    MAP_EACH (collective, &exchange->rounds)
        MAP_EACH (entry, (struct map *)collective->value)
            round_free(exchange, entry->value);
    map_clear(&exchange->rounds, NULL);
}

struct missing_ranks {
    size_t members, missing;
    struct buf names;
};

/* `nodes` are those that have not arrived; NULL means all. */
static void count_missing(const struct exchange *exchange, const struct part *part, const struct idset *nodes,
                          const struct map *arrived, struct missing_ranks *tally)
{
    const struct exchange_world *world = map_get(&exchange->worlds, part->world);
    const struct idset *waiting = arrived ? map_get(arrived, part->world) : NULL;

    IDSET_EACH (rank, &part->ranks) {
        if (!world || idset_has(&world->ended, rank))
            continue;
        tally->members++;
        if ((nodes && !idset_has(nodes, world->node_of[rank])) || (waiting && idset_has(waiting, rank)))
            continue;
        if (++tally->missing <= MAX_MISSING_NAMED)
            buf_printf(&tally->names, "%s%srank %u on %s", tally->missing > 1 ? ", " : "",
                       world->spec->parent ? "spawned " : "", rank,
                       host_name(exchange, world->node_of[rank]));
    }
}

/* NULL if nobody is missing. */
static char *describe_missing(Arrive__Kind kind, struct missing_ranks *tally)
{
    char *text = NULL;

    if (tally->missing > MAX_MISSING_NAMED)
        buf_printf(&tally->names, " and %zu more", tally->missing - MAX_MISSING_NAMED);
    if (tally->missing)
        text =
            xasprintf("%s: %zu of %zu rank%s; missing %s", kind_name(kind), tally->members - tally->missing,
                      tally->members, plural(tally->members), buf_text(&tally->names));
    buf_clear(&tally->names);
    return text;
}

static bool involves_job(const struct exchange *exchange, const struct round *round, uint32_t job)
{
    VEC_EACH (part, &round->parts) {
        const struct exchange_world *world = map_get(&exchange->worlds, part->world);

        if (world && world->spec->job == job)
            return true;
    }
    return false;
}

char *collectives_describe(const struct exchange *exchange, uint32_t job, const struct map *arrived)
{
    struct missing_ranks tally = {0};

    MAP_EACH (collective, &exchange->rounds) {
        MAP_EACH (entry, (struct map *)collective->value) {
            const struct round *round = entry->value;

            if (round->released || !involves_job(exchange, round, job))
                continue;
            VEC_EACH (part, &round->parts)
                count_missing(exchange, part, map_get(&round->missing, part->job), arrived, &tally);
            return describe_missing(round->first->kind, &tally);
        }
    }
    /* No node is complete yet, so the head knows only who waits. */
    MAP_EACH (entry, &exchange->worlds) {
        const struct exchange_world *world = entry->value;
        const struct idset *waiting = arrived ? map_get(arrived, entry->id) : NULL;
        struct part part = {.world = world->spec->id};

        if (world->spec->job != job || !waiting || idset_is_empty(waiting))
            continue;
        idset_add_range(&part.ranks, 0, world->spec->size - 1);
        count_missing(exchange, &part, NULL, arrived, &tally);
        idset_clear(&part.ranks);
    }
    return describe_missing(ARRIVE__KIND__FENCE, &tally);
}
