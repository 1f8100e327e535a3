/* Publish, lookup and unpublish. One table serves the whole pool and both protocols, and the launches
 * that have connected to it.
 *
 * A name is filed under its scope: its key, together with the rank, world, host or pool that its range
 * reaches. Whoever asks is in four scopes for each key, so no request has to look at other names. */
#include <stdio.h>

#include "head/exchange/ports.h"
#include "lib/base/buf.h"
#include "lib/base/words.h"
#include "lib/wire/procs.h"

/* A port whose owner cannot be told from its name gets this long to accept: the MPI may name ports in a way
 * that we do not know. */
enum {
    UNKNOWN_PORT_TIMEOUT_MS = 3000
};

/* A Range, from the narrowest to the widest. */
enum reach {
    REACH_RANK,
    REACH_WORLD,
    REACH_NODE,
    REACH_POOL,
    REACH_COUNT,
};

struct name {
    char *key, *text, *scope;
    struct buf packed;
    Proc *publisher;
    struct asker owner;
    enum reach reach;
    Publish__Until until;
};

/* A lookup that waits for names to be published. */
struct lookup {
    struct asker asker;
    Lookup *what;
    uint32_t publisher_world; /* the id of `what->publisher`'s */
    size_t repeats;           /* keys that it names more than once */
    size_t lacking;           /* it cannot succeed before so many more of its keys are published */
    bool advises;             /* the timeout is that of name_advice_waits() */
    struct timeout timeout;
};

static enum reach reach_of(Range range)
{
    return range == RANGE__RANGE_PROC    ? REACH_RANK
           : range == RANGE__RANGE_WORLD ? REACH_WORLD
           : range == RANGE__RANGE_NODE  ? REACH_NODE
                                         : REACH_POOL;
}

/* Equal for two ranks that are within reach of each other. */
static uint64_t area_of(enum reach reach, const struct asker *asker)
{
    const uint64_t areas[] = {(uint64_t)asker->world << 32 | asker->rank, asker->world, asker->node, 0};

    return areas[reach];
}

/* The caller frees it. */
static char *scope_of(enum reach reach, const struct asker *asker, const char *key)
{
    return xasprintf("%d %llx %s", reach, (unsigned long long)area_of(reach, asker), key);
}

static struct words rank_key(uint32_t world, uint32_t rank)
{
    struct words key;

    snprintf(key.text, sizeof key.text, "%u %u", world, rank);
    return key;
}

static struct words job_key(uint32_t job)
{
    return rank_key(job, RANK_ALL);
}

/* Either one name, or a queue of names that are read once: several clients may connect to one MPI port. */
static const struct map *names_in(const struct exchange *exchange, enum reach reach,
                                  const struct asker *asker, const char *key)
{
    char *scope = scope_of(reach, asker, key);
    const struct map *names = index_get(&exchange->names_by_scope, scope);

    free(scope);
    return names;
}

static void remove_name(struct exchange *exchange, struct name *name)
{
    index_remove(&exchange->names_by_scope, name->scope, name);
    index_remove(&exchange->names_by_rank, rank_key(name->owner.world, name->owner.rank).text, name);
    index_remove(&exchange->names_by_job, job_key(name->owner.job).text, name);
    free(name->key);
    free(name->text);
    free(name->scope);
    buf_clear(&name->packed);
    wire_free(name->publisher);
    free(name);
}

static void file_under(struct map *index, const char *key, struct lookup *lookup, bool add)
{
    if (add)
        index_add(index, key, lookup);
    else
        index_remove(index, key, lookup);
}

/* Adds it to, or removes it from, every scope and rank that may end its wait. */
static void file_lookup(struct exchange *exchange, struct lookup *lookup, bool add)
{
    const Lookup *what = lookup->what;

    for (size_t i = 0; i < what->n_keys; i++) {
        for (enum reach reach = 0; reach < REACH_COUNT; reach++) {
            char *scope = scope_of(reach, &lookup->asker, what->keys[i]);

            if (!add)
                index_remove(&exchange->lookups_by_scope, scope, lookup);
            else if (!index_add(&exchange->lookups_by_scope, scope, lookup) && reach == REACH_RANK)
                lookup->repeats++;
            free(scope);
        }
    }
    file_under(&exchange->lookups_by_rank, rank_key(lookup->asker.world, lookup->asker.rank).text, lookup,
               add);
    if (what->publisher)
        file_under(&exchange->lookups_by_rank, rank_key(lookup->publisher_world, what->publisher->rank).text,
                   lookup, add);
}

static void remove_lookup(struct exchange *exchange, struct lookup *lookup)
{
    file_lookup(exchange, lookup, false);
    timeouts_set(&exchange->timeouts, &lookup->timeout, MSEC_NEVER);
    wire_free(lookup->what);
    free(lookup);
}

/* The oldest of a rank's names with that key, or NULL. */
static struct name *find_own_name(const struct exchange *exchange, uint32_t world, uint32_t rank,
                                  const char *key)
{
    MAP_EACH (entry, index_get(&exchange->names_by_rank, rank_key(world, rank).text))
        if (strcmp(((struct name *)entry->value)->key, key) == 0)
            return entry->value;
    return NULL;
}

/* Of several ranks that connect to one port, only the one that the other side has heard from may read its
 * answer. Otherwise the two sides would go on with different partners. */
static bool waits_its_turn(const struct exchange *exchange, const struct asker *asker, const char *key)
{
    if (port_side_of(key) != PORT_ACCEPT)
        return false;
    char *own = port_other_key(key);
    bool unread = find_own_name(exchange, asker->world, asker->rank, own) != NULL;

    free(own);
    return unread;
}

/* The one with the narrowest range, and the oldest of those; NULL if there is none. */
static struct name *find_name(const struct exchange *exchange, const struct asker *asker, Range range,
                              const char *key)
{
    if (waits_its_turn(exchange, asker, key))
        return NULL;
    for (enum reach reach = 0; reach < REACH_COUNT; reach++) {
        MAP_EACH (entry, names_in(exchange, reach, asker, key)) {
            struct name *name = entry->value;

            if (area_of(reach_of(range), &name->owner) == area_of(reach_of(range), asker) &&
                (asker->protocol == PROTOCOL__PROTOCOL_PMIX || !name->packed.size))
                return name;
        }
    }
    return NULL;
}

static void add_found(Reply *reply, const struct name *name)
{
    Pair pair = {WIRE(pair), .key = name->key, .value = name->text};
    ProtobufCBinaryData packed = {name->packed.size, xmemdup(buf_text(&name->packed), name->packed.size + 1)};

    WIRE_APPEND(reply, names, wire_copy(&pair));
    WIRE_APPEND(reply, packed, packed);
    WIRE_APPEND(reply, publishers, wire_copy(name->publisher));
}

/* How many more of its keys it has to wait for. */
static size_t count_lacking(const struct exchange *exchange, const struct asker *asker, const Lookup *lookup)
{
    size_t lacking = lookup->wait_for < lookup->n_keys ? lookup->wait_for : lookup->n_keys;

    for (size_t i = 0; lacking && i < lookup->n_keys; i++)
        lacking -= find_name(exchange, asker, lookup->range, lookup->keys[i]) != NULL;
    return lacking;
}

static void take_name(struct exchange *exchange, struct name *name)
{
    downstream_name_taken(exchange, &name->owner, name->publisher, name->key);
    remove_name(exchange, name);
}

static enum port_side side_awaited(const Lookup *lookup)
{
    return lookup->n_keys == 1 && lookup->wait_for ? port_side_of(lookup->keys[0]) : PORT_NONE;
}

/* A rank whose connect has failed must not be accepted later. */
static void fail_connect(struct exchange *exchange, const struct asker *asker, const Lookup *lookup)
{
    char *key = port_other_key(lookup->keys[0]);
    struct name *own = find_own_name(exchange, asker->world, asker->rank, key);

    if (own)
        take_name(exchange, own);
    name_advice_no_port(exchange, asker);
    free(key);
}

static void answer_lookup(struct exchange *exchange, const struct asker *asker, const Lookup *lookup)
{
    Reply *reply = wire_new(&reply__descriptor);

    for (size_t i = 0; i < lookup->n_keys; i++) {
        struct name *name = find_name(exchange, asker, lookup->range, lookup->keys[i]);

        if (name)
            add_found(reply, name);
        if (name && name->until == PUBLISH__UNTIL__FIRST_READ)
            take_name(exchange, name);
    }
    if (!reply->n_names && side_awaited(lookup) == PORT_ACCEPT)
        fail_connect(exchange, asker, lookup);
    name_advice_answered(exchange, asker, lookup, reply->n_names > 0);
    reply->outcome = reply->n_names ? OUTCOME__OUTCOME_OK : OUTCOME__OUTCOME_NOT_FOUND;
    send_reply(exchange, asker, reply);
    wire_free(reply);
}

static void expire_lookup(struct exchange *exchange, void *owner)
{
    struct lookup *lookup = owner;

    if (lookup->advises) {
        lookup->advises = false;
        name_advice_waits(exchange, &lookup->asker, lookup->what->keys[0]);
        timeouts_set(&exchange->timeouts, &lookup->timeout, lookup->asker.deadline);
        return;
    }
    if (side_awaited(lookup->what) == PORT_ACCEPT && !lookup->what->publisher)
        fail_connect(exchange, &lookup->asker, lookup->what);
    name_advice_answered(exchange, &lookup->asker, lookup->what, false);
    send_outcome(exchange, &lookup->asker, OUTCOME__OUTCOME_TIMED_OUT);
    remove_lookup(exchange, lookup);
}

static void set_timeout(struct exchange *exchange, struct lookup *lookup, const World *world)
{
    msec_t deadline = lookup->asker.deadline;

    if (!lookup->what->publisher && !world->parent) {
        bool connects = side_awaited(lookup->what) == PORT_ACCEPT;

        deadline =
            msec_min(deadline, lookup->asker.asked + (connects ? UNKNOWN_PORT_TIMEOUT_MS : NAME_ADVICE_MS));
        lookup->advises = !connects && deadline < lookup->asker.deadline;
    }
    timeouts_set(&exchange->timeouts, &lookup->timeout, deadline);
}

static void start_lookup(struct exchange *exchange, const struct asker *asker, const Lookup *what)
{
    const struct exchange_world *world = map_get(&exchange->worlds, asker->world);
    const struct exchange_world *theirs =
        what->publisher ? map_get_name(&exchange->named, what->publisher->world) : NULL;
    bool publisher_has_ended =
        what->publisher && (!theirs || idset_has(&theirs->ended, what->publisher->rank));
    size_t lacking = count_lacking(exchange, asker, what);

    if (idset_has(&world->ended, asker->rank)) {
        send_outcome(exchange, asker, OUTCOME__OUTCOME_MEMBER_GONE);
    } else if (!lacking || publisher_has_ended) {
        answer_lookup(exchange, asker, what);
    } else {
        struct lookup *lookup = xmalloc(sizeof *lookup);

        *lookup = (struct lookup){.asker = *asker,
                                  .what = wire_copy(what),
                                  .publisher_world = theirs ? theirs->spec->id : 0,
                                  .lacking = lacking,
                                  .timeout = {.expire = expire_lookup, .owner = lookup}};
        file_lookup(exchange, lookup, true);
        set_timeout(exchange, lookup, world->spec);
    }
}

/* A name has been published in `scope`. */
static void wake_lookups(struct exchange *exchange, const char *scope)
{
    MAP_EACH (entry, index_get(&exchange->lookups_by_scope, scope)) {
        struct lookup *lookup = entry->value;

        if (!index_get(&exchange->names_by_scope, scope)->count) /* it was to be read once */
            break;
        if (--lookup->lacking > lookup->repeats)
            continue;
        lookup->lacking = count_lacking(exchange, &lookup->asker, lookup->what);
        if (!lookup->lacking) {
            answer_lookup(exchange, &lookup->asker, lookup->what);
            remove_lookup(exchange, lookup);
        }
    }
}

void pubsub_lookup(struct exchange *exchange, const struct asker *asker, const Lookup *what)
{
    Lookup whole = *what;
    Proc *owner = side_awaited(what) == PORT_ACCEPT ? port_owner(exchange, what->keys[0]) : NULL;

    whole.publisher = what->publisher ? what->publisher : owner;
    start_lookup(exchange, asker, &whole);
    wire_free(owner);
    if (side_awaited(what) == PORT_CONNECT) { /* it may now be the turn of a rank that connects */
        char *key = port_other_key(what->keys[0]), *scope = scope_of(REACH_POOL, asker, key);

        wake_lookups(exchange, scope);
        free(scope);
        free(key);
    }
}

/* The names that publishing `key` would hide. */
static const struct map *find_rivals(const struct exchange *exchange, const struct asker *asker,
                                     const Publish *publish, const char *key)
{
    static const struct map none;
    const struct map *names = names_in(exchange, reach_of(publish->range), asker, key);
    bool queues = names->count && publish->until == PUBLISH__UNTIL__FIRST_READ &&
                  ((struct name *)names->first->value)->until == PUBLISH__UNTIL__FIRST_READ;

    return queues ? &none : names;
}

/* Nobody can unpublish it any more, so it gives way to a new one. */
static bool is_orphan(const struct exchange *exchange, const struct name *name)
{
    const struct exchange_world *world = map_get(&exchange->worlds, name->owner.world);

    return !world || idset_has(&world->ended, name->owner.rank);
}

static void add_name(struct exchange *exchange, const struct asker *asker, const Publish *publish,
                     size_t index)
{
    const World *world = ((struct exchange_world *)map_get(&exchange->worlds, asker->world))->spec;
    const Pair *pair = publish->names[index];
    struct name *name = xmalloc(sizeof *name);

    MAP_EACH (entry, find_rivals(exchange, asker, publish, pair->key))
        remove_name(exchange, entry->value);
    *name = (struct name){.key = xstrdup(pair->key),
                          .text = xstrdup(pair->value),
                          .scope = scope_of(reach_of(publish->range), asker, pair->key),
                          .publisher = proc_new(world->name, asker->rank),
                          .owner = *asker,
                          .reach = reach_of(publish->range),
                          .until = publish->until};
    if (index < publish->n_packed && publish->packed[index].len)
        buf_add(&name->packed, publish->packed[index].data, publish->packed[index].len);
    name_advice_published(exchange, name->key);
    index_add(&exchange->names_by_scope, name->scope, name);
    index_add(&exchange->names_by_rank, rank_key(asker->world, asker->rank).text, name);
    index_add(&exchange->names_by_job, job_key(name->owner.job).text, name);
}

void pubsub_publish(struct exchange *exchange, const struct asker *asker, const Publish *publish)
{
    for (size_t i = 0; i < publish->n_names; i++) {
        MAP_EACH (entry, find_rivals(exchange, asker, publish, publish->names[i]->key)) {
            if (!is_orphan(exchange, entry->value)) {
                send_outcome(exchange, asker, OUTCOME__OUTCOME_DUPLICATE);
                return;
            }
        }
    }
    for (size_t i = 0; i < publish->n_names; i++)
        add_name(exchange, asker, publish, i);
    send_outcome(exchange, asker, OUTCOME__OUTCOME_OK);
    for (size_t i = 0; i < publish->n_names; i++) {
        char *scope = scope_of(reach_of(publish->range), asker, publish->names[i]->key);

        wake_lookups(exchange, scope);
        free(scope);
    }
}

/* MPI lets any rank of a program withdraw a name that one of them has published. Returns how many went. */
static size_t withdraw(struct exchange *exchange, const struct asker *asker, Range range,
                       const struct map *names)
{
    size_t count = 0;

    MAP_EACH (entry, names) {
        struct name *name = entry->value;

        if (name->owner.world == asker->world &&
            (range == RANGE__RANGE_DEFAULT || reach_of(range) == name->reach)) {
            remove_name(exchange, name);
            count++;
        }
    }
    return count;
}

void pubsub_unpublish(struct exchange *exchange, const struct asker *asker, const Unpublish *unpublish)
{
    size_t count = 0;

    if (!unpublish->n_keys)
        withdraw(exchange, asker, unpublish->range,
                 index_get(&exchange->names_by_rank, rank_key(asker->world, asker->rank).text));
    for (size_t i = 0; i < unpublish->n_keys; i++)
        for (enum reach reach = 0; reach < REACH_COUNT; reach++)
            count += withdraw(exchange, asker, unpublish->range,
                              names_in(exchange, reach, asker, unpublish->keys[i]));
    send_outcome(exchange, asker,
                 unpublish->n_keys && !count ? OUTCOME__OUTCOME_NOT_FOUND : OUTCOME__OUTCOME_OK);
}

static void rank_ended(struct exchange *exchange, const struct exchange_world *world, uint32_t rank)
{
    struct words key = rank_key(world->spec->id, rank);

    MAP_EACH (entry, index_get(&exchange->names_by_rank, key.text)) {
        struct name *name = entry->value;

        if (name->until == PUBLISH__UNTIL__RANK_ENDS || port_side_of(name->key) != PORT_NONE)
            remove_name(exchange, name);
    }
    MAP_EACH (entry, index_get(&exchange->lookups_by_rank, key.text)) {
        struct lookup *lookup = entry->value;

        if (lookup->asker.world == world->spec->id && idset_has(&world->ended, lookup->asker.rank))
            send_outcome(exchange, &lookup->asker, OUTCOME__OUTCOME_MEMBER_GONE);
        else /* it was the publisher */
            answer_lookup(exchange, &lookup->asker, lookup->what);
        remove_lookup(exchange, lookup);
    }
}

void pubsub_ranks_ended(struct exchange *exchange, const struct exchange_world *world,
                        const struct idset *ranks)
{
    if (!exchange->names_by_rank.count && !exchange->lookups_by_rank.count)
        return;
    IDSET_EACH (rank, ranks)
        rank_ended(exchange, world, rank);
}

void pubsub_job_ended(struct exchange *exchange, uint32_t job)
{
    MAP_EACH (entry, index_get(&exchange->names_by_job, job_key(job).text)) {
        struct name *name = entry->value;

        if (name->until == PUBLISH__UNTIL__JOB_ENDS || name->reach < REACH_NODE)
            remove_name(exchange, name);
    }
}

bool pubsub_is_only_here(const struct exchange *exchange, const struct asker *asker, const Lookup *what)
{
    const struct name *name = what->n_keys ? find_name(exchange, asker, what->range, what->keys[0]) : NULL;

    return name && !name->owner.answered;
}

void pubsub_follow(struct exchange *exchange, const struct asker *asker, const Request *request,
                   Outcome outcome)
{
    struct asker answered = *asker;

    answered.answered = true;
    if (request->what_case == REQUEST__WHAT_LOOKUP && outcome != OUTCOME__OUTCOME_MEMBER_GONE)
        name_advice_answered(exchange, asker, request->lookup, outcome == OUTCOME__OUTCOME_OK);
    else if (outcome == OUTCOME__OUTCOME_OK &&
             (request->what_case == REQUEST__WHAT_PUBLISH || request->what_case == REQUEST__WHAT_UNPUBLISH))
        serve_request(exchange, &answered, request);
}

void pubsub_taken(struct exchange *exchange, const char *world_name, uint32_t rank, const char *key)
{
    const struct exchange_world *world = map_get_name(&exchange->named, world_name);
    struct name *name = world ? find_own_name(exchange, world->spec->id, rank, key) : NULL;

    if (name)
        take_name(exchange, name);
}

char *pubsub_describe_lookup(const struct exchange *exchange, const struct asker *asker, const Lookup *what)
{
    return xasprintf("lookup: rank %u on %s waits for '%.100s' to be published", asker->rank,
                     host_name(exchange, asker->node), what->keys[0]);
}

char *pubsub_describe(const struct exchange *exchange, uint32_t job)
{
    MAP_EACH (rank, &exchange->lookups_by_rank) {
        const struct lookup *lookup = ((struct map *)rank->value)->first->value;
        const struct exchange_world *world = map_get(&exchange->worlds, lookup->asker.world);

        if (world && world->spec->job == job)
            return pubsub_describe_lookup(exchange, &lookup->asker, lookup->what);
    }
    return NULL;
}

void pubsub_clear(struct exchange *exchange)
{
    MAP_EACH (job, &exchange->names_by_job)
        MAP_EACH (entry, (struct map *)job->value)
            remove_name(exchange, entry->value);
    while (exchange->lookups_by_rank.count)
        remove_lookup(exchange, ((struct map *)exchange->lookups_by_rank.first->value)->first->value);
    map_clear(&exchange->names_by_scope, NULL);
    map_clear(&exchange->names_by_rank, NULL);
    map_clear(&exchange->names_by_job, NULL);
    map_clear(&exchange->lookups_by_scope, NULL);
    map_clear(&exchange->lookups_by_rank, NULL);
}
