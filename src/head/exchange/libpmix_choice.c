/* Picks one libpmix for all of a job's servers, since different release series cannot read each other's fence
 * data.
 *
 * Each host that starts a part of a world tells which libpmix its programs link, and does not wait. A host
 * asks only when it is about to load the library. The choice is made at the first such question, once every
 * host has told: it is the newest that was offered, unless a server runs already. It holds until the try
 * ends.
 *
 * A host that has all of a job's first world tells nothing beforehand, and only reports what it has loaded.
 */
#include "head/exchange/state.h"
#include "lib/wire/procs.h"

struct libpmix_choice {
    Libpmix *best;             /* NULL until one is offered; `fixed` once it is chosen */
    struct idset unscanned;    /* nodes that have yet to tell what their programs link */
    VEC(struct asker) waiting; /* for the choice */
    bool warned_outgrown, warned_pair;
};

#define VERSION_FORMAT "%u.%u.%u"
#define VERSION_PARTS(version) (version) >> 16, (version) >> 8 & 0xff, (version)&0xff

static void choice_free(void *value)
{
    struct libpmix_choice *choice = value;

    if (!choice)
        return;
    wire_free(choice->best);
    idset_clear(&choice->unscanned);
    VEC_CLEAR(&choice->waiting);
    free(choice);
}

static bool is_made(const struct libpmix_choice *choice)
{
    return choice && choice->best && choice->best->fixed;
}

Libpmix *libpmix_choice_made(const struct exchange *exchange, uint32_t job)
{
    const struct libpmix_choice *choice = map_get(&exchange->libpmix_choices, job);

    return is_made(choice) ? choice->best : NULL;
}

static void answer_if_ready(struct exchange *exchange, struct libpmix_choice *choice)
{
    if (!choice->waiting.count || (!is_made(choice) && !idset_is_empty(&choice->unscanned)))
        return;
    if (choice->best)
        choice->best->fixed = true;

    /* The servers of one job mostly ask under the same id, and then one Reply does for them all. */
    const struct asker *first = choice->waiting.items;
    Reply reply = {WIRE(reply), .libpmix = choice->best};
    struct idset alike = {0};

    VEC_EACH (asker, &choice->waiting) {
        if (asker->id == first->id && is_plain_asker(asker))
            idset_add(&alike, asker->node);
        else
            send_reply(exchange, asker, &reply);
    }
    reply.id = first->id;
    send_to_nodes(exchange, &alike, &reply.base);
    idset_clear(&alike);
    VEC_CLEAR(&choice->waiting);
}

void libpmix_choice_add_world(struct exchange *exchange, const struct exchange_world *world)
{
    struct libpmix_choice *choice = map_get(&exchange->libpmix_choices, world->spec->job);

    if (!choice) {
        choice = xcalloc(1, sizeof *choice);
        map_put(&exchange->libpmix_choices, world->spec->job, choice);
    }
    if (world->spec->parent || idset_count(&world->nodes) > 1)
        idset_add_all(&choice->unscanned, &world->nodes);
}

/* A process can hold only one libpmix, and a spawned or wrapped program may show its own after the choice. */
static void warn_if_outgrown(struct exchange *exchange, uint32_t job, struct libpmix_choice *choice,
                             const Libpmix *offer)
{
    if (!*offer->program || choice->warned_outgrown ||
        libpmix_series(offer->version) <= libpmix_series(choice->best->version))
        return;
    char *text = xasprintf(
        "%s uses libpmix " VERSION_FORMAT ", but its job already serves with " VERSION_FORMAT
        ", which may answer it wrongly\nstart the job with --libpmix %s",
        offer->program, VERSION_PARTS(offer->version), VERSION_PARTS(choice->best->version), offer->path);
    explain_to_job(exchange, job, text);
    choice->warned_outgrown = true;
    free(text);
}

void libpmix_choice_request(struct exchange *exchange, const struct asker *asker, const Libpmix *offer)
{
    struct libpmix_choice *choice = map_get(&exchange->libpmix_choices, asker->job);

    if (!choice) { /* the try has ended */
        if (asker->id)
            send_outcome(exchange, asker, OUTCOME__OUTCOME_OK);
        return;
    }
    if (is_made(choice)) {
        warn_if_outgrown(exchange, asker->job, choice, offer);
    } else if (offer->fixed || offer->version > (choice->best ? choice->best->version : 0)) {
        wire_free(choice->best);
        choice->best = wire_copy(offer);
    }
    if (offer->scanned)
        idset_remove(&choice->unscanned, asker->node);
    if (asker->id)
        VEC_PUSH(&choice->waiting, *asker);
    answer_if_ready(exchange, choice);
}

/* A host whose ranks have ended, or were lost before they started, has nothing more to tell. */
void libpmix_choice_ranks_ended(struct exchange *exchange, const struct exchange_world *world,
                                const struct idset *ranks)
{
    struct libpmix_choice *choice = map_get(&exchange->libpmix_choices, world->spec->job);

    if (!choice || idset_is_empty(&choice->unscanned))
        return;
    IDSET_EACH (rank, ranks)
        idset_remove(&choice->unscanned, world->node_of[rank]);
    answer_if_ready(exchange, choice);
}

void libpmix_choice_job_ended(struct exchange *exchange, uint32_t job)
{
    choice_free(map_remove(&exchange->libpmix_choices, job));
}

void libpmix_choice_clear(struct exchange *exchange)
{
    map_clear(&exchange->libpmix_choices, choice_free);
}

static void warn_of_pair(struct exchange *exchange, uint32_t job, struct libpmix_choice *choice,
                         const Libpmix *other, bool in_pool)
{
    const Libpmix *own = choice->best;

    if (choice->warned_pair)
        return;
    char *text = xasprintf(
        "this job is served by libpmix " VERSION_FORMAT ", and cannot form a group "
        "with a job that is served by " VERSION_FORMAT "\nstart %s with --libpmix %s to serve %s jobs alike",
        VERSION_PARTS(own->version), VERSION_PARTS(other->version), in_pool ? "the pool" : "both launches",
        own->version > other->version ? own->path : other->path, in_pool ? "all of its" : "their");
    explain_to_job(exchange, job, text);
    choice->warned_pair = true;
    free(text);
}

bool libpmix_choice_check_pair(struct exchange *exchange, uint32_t job, uint32_t other)
{
    struct libpmix_choice *ours = map_get(&exchange->libpmix_choices, job);
    struct libpmix_choice *theirs = map_get(&exchange->libpmix_choices, other);

    if (!is_made(ours) || !is_made(theirs) ||
        libpmix_series(ours->best->version) == libpmix_series(theirs->best->version))
        return true;
    bool in_pool = !is_foreign(job) && !is_foreign(other);
    warn_of_pair(exchange, job, ours, theirs->best, in_pool);
    warn_of_pair(exchange, other, theirs, ours->best, in_pool);
    return false;
}
