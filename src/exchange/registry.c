/* Published names. One table serves the whole pool and both protocols. */
#include "base/buf.h"
#include "exchange/state.h"
#include "wire/procs.h"

struct name {
    char *key, *text;
    struct buf packed;
    Proc *publisher;
    struct asker owner;
    uint32_t job;
    Range range;
    Publish__Until until;
};

struct lookup {
    struct asker asker;
    Lookup *what;
};

static void remove_name(struct exchange *exchange, size_t index)
{
    struct name *name = exchange->names.items[index];

    VEC_REMOVE(&exchange->names, index);
    free(name->key);
    free(name->text);
    buf_clear(&name->packed);
    wire_free(name->publisher);
    free(name);
}

static void remove_lookup(struct exchange *exchange, size_t index)
{
    struct lookup *lookup = exchange->lookups.items[index];

    VEC_REMOVE(&exchange->lookups, index);
    wire_free(lookup->what);
    free(lookup);
}

/* From 0, the narrowest, to 3, the pool. */
static int breadth(Range range)
{
    return range == RANGE__RANGE_PROC    ? 0
           : range == RANGE__RANGE_WORLD ? 1
           : range == RANGE__RANGE_NODE  ? 2
                                         : 3;
}

static bool in_range(Range range, const struct asker *a, const struct asker *b)
{
    const bool within[] = {a->world == b->world && a->rank == b->rank, a->world == b->world,
                           a->node == b->node, true};

    return within[breadth(range)];
}

/* The index of the name with the narrowest range, and the oldest of those; SIZE_MAX if there is none. */
static size_t find_name(const struct exchange *exchange, const struct asker *asker, Range range,
                        const char *key)
{
    size_t best = SIZE_MAX;

    for (size_t i = 0; i < exchange->names.count; i++) {
        const struct name *name = exchange->names.items[i];

        if (strcmp(name->key, key) == 0 && in_range(name->range, &name->owner, asker) &&
            in_range(range, &name->owner, asker) &&
            (asker->protocol == PROTOCOL__PROTOCOL_PMIX || !name->packed.size) &&
            (best == SIZE_MAX || breadth(name->range) < breadth(exchange->names.items[best]->range)))
            best = i;
    }
    return best;
}

static void add_found(Reply *reply, const struct name *name)
{
    Pair pair = {WIRE(pair), .key = name->key, .value = name->text};
    ProtobufCBinaryData packed = {name->packed.size, xmemdup(buf_text(&name->packed), name->packed.size + 1)};

    WIRE_APPEND(reply, names, wire_copy(&pair));
    WIRE_APPEND(reply, packed, packed);
    WIRE_APPEND(reply, publishers, wire_copy(name->publisher));
}

static bool publisher_has_ended(const struct exchange *exchange, const Lookup *lookup)
{
    const struct world *world =
        lookup->publisher ? map_get_name(&exchange->named, lookup->publisher->world) : NULL;

    return lookup->publisher && (!world || idset_has(&world->ended, lookup->publisher->rank));
}

/* False if it has to wait. */
static bool try_lookup(struct exchange *exchange, const struct asker *asker, const Lookup *lookup)
{
    size_t found = 0;

    for (size_t i = 0; i < lookup->n_keys; i++)
        found += find_name(exchange, asker, lookup->range, lookup->keys[i]) != SIZE_MAX;
    if (found < lookup->wait_for && found < lookup->n_keys && !publisher_has_ended(exchange, lookup))
        return false;

    Reply *reply = wire_new(&reply__descriptor);
    for (size_t i = 0; i < lookup->n_keys; i++) {
        size_t index = find_name(exchange, asker, lookup->range, lookup->keys[i]);

        if (index == SIZE_MAX)
            continue;
        add_found(reply, exchange->names.items[index]);
        if (exchange->names.items[index]->until == PUBLISH__UNTIL__FIRST_READ)
            remove_name(exchange, index);
    }
    reply->outcome = found ? OUTCOME__OUTCOME_OK : OUTCOME__OUTCOME_NOT_FOUND;
    send_reply(exchange, asker, reply);
    wire_free(reply);
    return true;
}

static void retry_lookups(struct exchange *exchange)
{
    for (size_t i = 0; i < exchange->lookups.count;) {
        const struct lookup *lookup = exchange->lookups.items[i];

        if (try_lookup(exchange, &lookup->asker, lookup->what))
            remove_lookup(exchange, i);
        else
            i++;
    }
}

void registry_lookup(struct exchange *exchange, const struct asker *asker, const Lookup *lookup)
{
    const struct world *world = map_get(&exchange->worlds, asker->world);

    if (idset_has(&world->ended, asker->rank)) {
        send_outcome(exchange, asker, OUTCOME__OUTCOME_MEMBER_GONE);
    } else if (!try_lookup(exchange, asker, lookup)) {
        struct lookup waiting = {*asker, wire_copy(lookup)};

        VEC_PUSH(&exchange->lookups, xmemdup(&waiting, sizeof waiting));
    }
}

/* The index of the name that publishing `key` would hide, or SIZE_MAX. Names that are read once queue up
 * instead, since several clients may connect to one MPI port at a time. */
static size_t find_rival(const struct exchange *exchange, const struct asker *asker, const Publish *publish,
                         const char *key)
{
    for (size_t i = 0; i < exchange->names.count; i++) {
        const struct name *name = exchange->names.items[i];

        if (strcmp(name->key, key) == 0 && breadth(name->range) == breadth(publish->range) &&
            in_range(name->range, &name->owner, asker) &&
            !(name->until == PUBLISH__UNTIL__FIRST_READ && publish->until == PUBLISH__UNTIL__FIRST_READ))
            return i;
    }
    return SIZE_MAX;
}

/* Nobody can unpublish it any more, so it gives way to a new one. */
static bool is_orphan(const struct exchange *exchange, const struct name *name)
{
    const struct world *world = map_get(&exchange->worlds, name->owner.world);

    return !world || idset_has(&world->ended, name->owner.rank);
}

static void add_name(struct exchange *exchange, const struct asker *asker, const Publish *publish,
                     size_t index)
{
    const World *world = ((struct world *)map_get(&exchange->worlds, asker->world))->spec;
    size_t rival = find_rival(exchange, asker, publish, publish->names[index]->key);
    struct name name = {.key = xstrdup(publish->names[index]->key),
                        .text = xstrdup(publish->names[index]->value),
                        .publisher = proc_new(world->name, asker->rank),
                        .owner = *asker,
                        .job = world->job,
                        .range = publish->range,
                        .until = publish->until};

    if (rival != SIZE_MAX)
        remove_name(exchange, rival);
    if (index < publish->n_packed && publish->packed[index].len)
        buf_add(&name.packed, publish->packed[index].data, publish->packed[index].len);
    VEC_PUSH(&exchange->names, xmemdup(&name, sizeof name));
}

void registry_publish(struct exchange *exchange, const struct asker *asker, const Publish *publish)
{
    for (size_t i = 0; i < publish->n_names; i++) {
        size_t rival = find_rival(exchange, asker, publish, publish->names[i]->key);

        if (rival != SIZE_MAX && !is_orphan(exchange, exchange->names.items[rival])) {
            send_outcome(exchange, asker, OUTCOME__OUTCOME_DUPLICATE);
            return;
        }
    }
    for (size_t i = 0; i < publish->n_names; i++)
        add_name(exchange, asker, publish, i);
    send_outcome(exchange, asker, OUTCOME__OUTCOME_OK);
    retry_lookups(exchange);
}

/* MPI lets any rank of a program withdraw a name that one of them has published. */
static bool is_withdrawn(const struct name *name, const struct asker *asker, const Unpublish *unpublish)
{
    bool named = unpublish->n_keys == 0 && name->owner.rank == asker->rank;

    for (size_t i = 0; i < unpublish->n_keys; i++)
        named |= strcmp(name->key, unpublish->keys[i]) == 0;
    return named && name->owner.world == asker->world && in_range(name->range, &name->owner, asker) &&
           (unpublish->range == RANGE__RANGE_DEFAULT || breadth(unpublish->range) == breadth(name->range));
}

void registry_unpublish(struct exchange *exchange, const struct asker *asker, const Unpublish *unpublish)
{
    size_t before = exchange->names.count;

    for (size_t i = before; i-- > 0;)
        if (is_withdrawn(exchange->names.items[i], asker, unpublish))
            remove_name(exchange, i);
    bool missing = unpublish->n_keys && exchange->names.count == before;
    send_outcome(exchange, asker, missing ? OUTCOME__OUTCOME_NOT_FOUND : OUTCOME__OUTCOME_OK);
}

void registry_ranks_ended(struct exchange *exchange, const struct world *world, const struct idset *ranks)
{
    for (size_t i = exchange->names.count; i-- > 0;) {
        const struct name *name = exchange->names.items[i];

        if (name->until == PUBLISH__UNTIL__RANK_ENDS && name->owner.world == world->spec->id &&
            idset_has(ranks, name->owner.rank))
            remove_name(exchange, i);
    }
    for (size_t i = exchange->lookups.count; i-- > 0;) {
        const struct asker *asker = &exchange->lookups.items[i]->asker;

        if (asker->world == world->spec->id && idset_has(ranks, asker->rank)) {
            send_outcome(exchange, asker, OUTCOME__OUTCOME_MEMBER_GONE);
            remove_lookup(exchange, i);
        }
    }
    if (world->spec->parent)
        retry_lookups(exchange);
}

void registry_job_ended(struct exchange *exchange, uint32_t job)
{
    for (size_t i = exchange->names.count; i-- > 0;) {
        const struct name *name = exchange->names.items[i];
        bool reaches_others = breadth(name->range) >= breadth(RANGE__RANGE_NODE);

        if (name->job == job && (name->until == PUBLISH__UNTIL__JOB_ENDS || !reaches_others))
            remove_name(exchange, i);
    }
}

void registry_tick(struct exchange *exchange, msec_t now)
{
    for (size_t i = exchange->lookups.count; i-- > 0;) {
        const struct asker *asker = &exchange->lookups.items[i]->asker;

        if (has_expired(exchange, asker->deadline, now)) {
            send_outcome(exchange, asker, OUTCOME__OUTCOME_TIMED_OUT);
            remove_lookup(exchange, i);
        }
    }
}

char *registry_describe(const struct exchange *exchange, uint32_t job)
{
    VEC_EACH (lookup, &exchange->lookups) {
        const struct asker *asker = &(*lookup)->asker;
        const struct world *world = map_get(&exchange->worlds, asker->world);

        if (world && world->spec->job == job)
            return xasprintf("lookup: rank %u on %s waits for '%.100s' to be published", asker->rank,
                             host_name(exchange, asker->node), (*lookup)->what->keys[0]);
    }
    return NULL;
}

void registry_clear(struct exchange *exchange)
{
    while (exchange->names.count)
        remove_name(exchange, exchange->names.count - 1);
    while (exchange->lookups.count)
        remove_lookup(exchange, exchange->lookups.count - 1);
    VEC_CLEAR(&exchange->names);
    VEC_CLEAR(&exchange->lookups);
}
