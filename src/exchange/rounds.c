/* A round is one use of a collective. It waits for every node that has a running member. */
#include "base/buf.h"
#include "base/words.h"
#include "exchange/state.h"
#include "wire/layout.h"
#include "wire/procs.h"

/* The members that belong to one world. */
struct part {
    uint32_t world;
    struct idset ranks;
    struct idset absent; /* ended, their nodes say; the head has yet to hear of it */
};

struct round {
    char *key;
    Arrive *first; /* without its data */
    VEC(struct part) parts;
    struct idset missing, arrived; /* nodes */
    struct buf data;
    msec_t deadline;
    Outcome outcome; /* any but OK and PARTIAL ends the round at once */
};

enum {
    MAX_MISSING_NAMED = 4
};

static void round_free(struct round *round)
{
    VEC_EACH (part, &round->parts) {
        idset_clear(&part->ranks);
        idset_clear(&part->absent);
    }
    VEC_CLEAR(&round->parts);
    idset_clear(&round->missing);
    idset_clear(&round->arrived);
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

static void add_members(struct exchange *exchange, struct round *round)
{
    bool forgotten = false, recoverable = false;

    for (size_t i = 0; i < round->first->n_members; i++) {
        const Proc *member = round->first->members[i];
        const struct world *world = map_get_name(&exchange->named, member->world);

        forgotten |= !world;
        if (!world)
            continue;
        recoverable |= world->spec->recoverable;
        if (!find_part(round, world->spec->id))
            VEC_PUSH(&round->parts, (struct part){.world = world->spec->id});
        if (!proc_ranks(member, world->spec->size, &find_part(round, world->spec->id)->ranks))
            round->outcome = OUTCOME__OUTCOME_NOT_FOUND;
    }
    if (forgotten && !recoverable)
        round->outcome = OUTCOME__OUTCOME_NOT_FOUND;
}

static void expect_nodes(struct exchange *exchange, struct round *round, const struct part *part)
{
    const struct world *world = map_get(&exchange->worlds, part->world);
    uint32_t ended = ID_NONE;

    if (idset_is_empty(&world->ended) && idset_count(&part->ranks) == world->spec->size) {
        idset_add_all(&round->missing, &world->nodes);
        return;
    }
    IDSET_EACH (rank, &part->ranks) {
        if (!idset_has(&world->ended, rank))
            idset_add(&round->missing, world->node_of[rank]);
        else if (ended == ID_NONE)
            ended = rank;
    }
    if (ended == ID_NONE)
        return;
    exchange->ops.missed(exchange->ctx, part->world, ended);
    if (!world->spec->recoverable)
        round->outcome = OUTCOME__OUTCOME_MEMBER_GONE;
}

/* Takes `key`. */
static struct round *round_open(struct exchange *exchange, char *key, const Arrive *arrive)
{
    struct round *round = xcalloc(1, sizeof *round);
    Arrive bare = *arrive;

    bare.data.len = 0;
    round->key = key;
    round->first = wire_copy(&bare);
    round->deadline = MSEC_NEVER;
    add_members(exchange, round);
    VEC_EACH (part, &round->parts)
        expect_nodes(exchange, round, part);
    VEC_PUSH(&exchange->rounds, round);
    return round;
}

/* Every node learns of every world, and each world stays known while the others' jobs run. */
static void introduce_worlds(struct exchange *exchange, const struct round *round)
{
    VEC_EACH (part, &round->parts) {
        struct world *world = map_get(&exchange->worlds, part->world);

        if (!world)
            continue;
        world_describe(exchange, world, &round->arrived);
        VEC_EACH (other, &round->parts) {
            const struct world *met = map_get(&exchange->worlds, other->world);

            if (met)
                idset_add(&world->jobs, met->spec->job);
        }
    }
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
            message.context_id = ++exchange->last_context_id;
            wire_free(map_put_name(&exchange->groups, first->group, wire_copy(first)));
        }
    }
    if (first->kind == ARRIVE__KIND__DESTRUCT)
        wire_free(map_remove_name(&exchange->groups, first->group));
    if (!idset_is_empty(&round->arrived))
        exchange->ops.send(exchange->ctx, &round->arrived, &message.base);
}

static bool is_decided(const struct round *round)
{
    if (round->outcome != OUTCOME__OUTCOME_OK && round->outcome != OUTCOME__OUTCOME_PARTIAL)
        return true;
    VEC_EACH (part, &round->parts)
        if (!idset_is_empty(&part->absent))
            return false;
    return idset_is_empty(&round->missing);
}

static void release_decided(struct exchange *exchange)
{
    for (size_t i = 0; i < exchange->rounds.count;) {
        struct round *round = exchange->rounds.items[i];

        if (is_decided(round)) {
            release(exchange, round);
            VEC_REMOVE(&exchange->rounds, i);
            round_free(round);
        } else {
            i++;
        }
    }
}

static void mark_partial(struct round *round)
{
    if (round->outcome == OUTCOME__OUTCOME_OK && round->first->kind != ARRIVE__KIND__BARRIER)
        round->outcome = OUTCOME__OUTCOME_PARTIAL;
}

static void note_absent(struct exchange *exchange, struct round *round, const Proc *absent)
{
    const struct world *world = map_get_name(&exchange->named, absent->world);
    struct part *part = world ? find_part(round, world->spec->id) : NULL;

    mark_partial(round);
    if (part && idset_has(&part->ranks, absent->rank) && !idset_has(&world->ended, absent->rank))
        idset_add(&part->absent, absent->rank);
}

void rounds_arrive(struct exchange *exchange, uint32_t node, const Arrive *arrive, msec_t now)
{
    char *key = collective_key(arrive->kind, arrive->group, arrive->members, arrive->n_members);
    struct round *round = NULL;

    VEC_EACH (open, &exchange->rounds)
        if (!round && idset_has(&(*open)->missing, node) && strcmp((*open)->key, key) == 0)
            round = *open;
    if (round)
        free(key);
    else
        round = round_open(exchange, key, arrive);

    /* A node whose members have all ended since they entered must not count toward the next round. */
    if (!idset_remove(&round->missing, node) && round->outcome == OUTCOME__OUTCOME_OK)
        round->outcome = OUTCOME__OUTCOME_MEMBER_GONE;
    idset_add(&round->arrived, node);
    round->deadline = msec_min(round->deadline, expire_after(exchange, arrive->timeout_ms, now));
    if (arrive->absent)
        note_absent(exchange, round, arrive->absent);
    if (round->data.size + arrive->data.len > MSG_MAX_SIZE / 2)
        round->outcome = OUTCOME__OUTCOME_NO_ROOM;
    else if (arrive->data.len)
        buf_add(&round->data, arrive->data.data, arrive->data.len);
    if (is_decided(round))
        release_decided(exchange);
}

static bool has_running_member(const struct exchange *exchange, const struct round *round, uint32_t node)
{
    bool found = false;

    VEC_EACH (part, &round->parts) {
        const struct world *world = map_get(&exchange->worlds, part->world);
        struct idset ranks = {0};

        if (!world)
            continue;
        layout_ranks_on(world->spec, node, &ranks);
        IDSET_EACH (rank, &ranks)
            found |= idset_has(&part->ranks, rank) && !idset_has(&world->ended, rank);
        idset_clear(&ranks);
    }
    return found;
}

static void member_ended(struct exchange *exchange, struct round *round, const struct world *world,
                         uint32_t rank)
{
    struct part *part = find_part(round, world->spec->id);
    uint32_t node = world->node_of[rank];

    if (!part || !idset_has(&part->ranks, rank) || round->outcome == OUTCOME__OUTCOME_MEMBER_GONE)
        return;
    if (!idset_remove(&part->absent, rank) && !idset_has(&round->missing, node))
        return; /* it had entered */
    exchange->ops.missed(exchange->ctx, world->spec->id, rank);
    if (!world->spec->recoverable) {
        round->outcome = OUTCOME__OUTCOME_MEMBER_GONE;
        return;
    }
    mark_partial(round);
    if (!has_running_member(exchange, round, node))
        idset_remove(&round->missing, node);
}

void rounds_ranks_ended(struct exchange *exchange, const struct world *world, const struct idset *ranks)
{
    VEC_EACH (round, &exchange->rounds)
        IDSET_EACH (rank, ranks)
            member_ended(exchange, *round, world, rank);
    release_decided(exchange);
}

void rounds_node_lost(struct exchange *exchange, uint32_t node)
{
    VEC_EACH (round, &exchange->rounds)
        idset_remove(&(*round)->arrived, node);
}

void rounds_tick(struct exchange *exchange, msec_t now)
{
    VEC_EACH (round, &exchange->rounds)
        if (has_expired(exchange, (*round)->deadline, now))
            (*round)->outcome = OUTCOME__OUTCOME_TIMED_OUT;
    release_decided(exchange);
}

void rounds_clear(struct exchange *exchange)
{
    VEC_EACH (round, &exchange->rounds)
        round_free(*round);
    VEC_CLEAR(&exchange->rounds);
}

struct tally {
    size_t members, missing;
    struct buf names;
};

/* `nodes` are those that have not arrived; NULL means all. */
static void count_missing(const struct exchange *exchange, const struct part *part, const struct idset *nodes,
                          const struct map *arrived, struct tally *tally)
{
    const struct world *world = map_get(&exchange->worlds, part->world);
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
static char *describe_tally(Arrive__Kind kind, struct tally *tally)
{
    static const char *const kinds[] = {"fence",      "barrier",         "connect",
                                        "disconnect", "group construct", "group destruct"};
    char *text = NULL;

    if (tally->missing > MAX_MISSING_NAMED)
        buf_printf(&tally->names, " and %zu more", tally->missing - MAX_MISSING_NAMED);
    if (tally->missing)
        text = xasprintf("%s: %zu of %zu rank%s; missing %s",
                         (size_t)kind < COUNT_OF(kinds) ? kinds[kind] : "?", tally->members - tally->missing,
                         tally->members, plural(tally->members), buf_text(&tally->names));
    buf_clear(&tally->names);
    return text;
}

static bool involves_job(const struct exchange *exchange, const struct round *round, uint32_t job)
{
    VEC_EACH (part, &round->parts) {
        const struct world *world = map_get(&exchange->worlds, part->world);

        if (world && world->spec->job == job)
            return true;
    }
    return false;
}

char *rounds_describe(const struct exchange *exchange, uint32_t job, const struct map *arrived)
{
    struct tally tally = {0};

    VEC_EACH (round, &exchange->rounds) {
        if (!involves_job(exchange, *round, job))
            continue;
        VEC_EACH (part, &(*round)->parts)
            count_missing(exchange, part, &(*round)->missing, arrived, &tally);
        return describe_tally((*round)->first->kind, &tally);
    }
    /* No node is complete yet, so the head knows only who waits. */
    MAP_EACH (entry, &exchange->worlds) {
        const struct world *world = entry->value;
        const struct idset *waiting = arrived ? map_get(arrived, entry->id) : NULL;
        struct part part = {.world = world->spec->id};

        if (world->spec->job != job || !waiting || idset_is_empty(waiting))
            continue;
        idset_add_range(&part.ranks, 0, world->spec->size - 1);
        count_missing(exchange, &part, NULL, arrived, &tally);
        idset_clear(&part.ranks);
    }
    return describe_tally(ARRIVE__KIND__FENCE, &tally);
}
