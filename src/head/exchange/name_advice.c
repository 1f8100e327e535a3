/* Says why a lookup or a connect does not succeed. Programs also look for names that they can do without, so
 * a single miss is mentioned only if its rank fails soon after it. */
#include "head/exchange/ports.h"

enum {
    MISS_BLAME_MS = 10000
};

#define HOW_TO_MEET \
    "start one of the two with --connect-to JOB, where JOB is the other's name or id in tutti ps"

/* The name that a job has last looked for in vain. */
struct miss {
    char *key;
    uint32_t world, rank;
    msec_t first, last;
    bool told;
};

static void miss_free(void *value)
{
    if (value)
        free(((struct miss *)value)->key);
    free(value);
}

/* Takes `text`. */
static void say(struct exchange *exchange, uint32_t job, char *text)
{
    explain_to_job(exchange, job, text);
    free(text);
}

static void tell_miss(struct exchange *exchange, uint32_t job, struct miss *miss)
{
    if (!miss->told)
        say(exchange, job,
            xasprintf("rank %u has looked up '%.100s', which neither this job nor any that it can reach has "
                      "published\nif another launch publishes it, " HOW_TO_MEET,
                      miss->rank, miss->key));
    miss->told = true;
}

static struct miss *note_miss(struct exchange *exchange, const struct asker *asker, const char *key)
{
    struct miss *miss = map_get(&exchange->misses, asker->job);

    if (!miss) {
        miss = xcalloc(1, sizeof *miss);
        map_put(&exchange->misses, asker->job, miss);
    }
    if (!miss->key || strcmp(miss->key, key) != 0) {
        free(miss->key);
        miss->key = xstrdup(key);
        miss->first = asker->asked;
    }
    miss->world = asker->world;
    miss->rank = asker->rank;
    miss->last = asker->asked;
    return miss;
}

void name_advice_answered(struct exchange *exchange, const struct asker *asker, const Lookup *lookup,
                          bool found)
{
    struct miss *miss = map_get(&exchange->misses, asker->job);

    if (is_foreign(asker->job) || !lookup->n_keys || port_side_of(lookup->keys[0]) != PORT_NONE)
        return;
    if (!found) {
        miss = note_miss(exchange, asker, lookup->keys[0]);
        if (miss->last - miss->first >= NAME_ADVICE_MS)
            tell_miss(exchange, asker->job, miss);
    } else if (miss && !miss->told && strcmp(miss->key, lookup->keys[0]) == 0) {
        name_advice_forget(exchange, asker->job);
    }
}

void name_advice_published(struct exchange *exchange, const char *key)
{
    MAP_EACH (entry, &exchange->misses) {
        const struct miss *miss = entry->value;

        if (!miss->told && strcmp(miss->key, key) == 0)
            name_advice_forget(exchange, entry->id);
    }
}

void name_advice_ranks_lost(struct exchange *exchange, const World *world, const struct idset *ranks,
                            msec_t now)
{
    struct miss *miss = map_get(&exchange->misses, world->job);

    if (miss && miss->world == world->id && idset_has(ranks, miss->rank) && now - miss->last <= MISS_BLAME_MS)
        tell_miss(exchange, world->job, miss);
}

/* A job that has company may well have to wait for it. */
static bool is_alone(const struct exchange *exchange)
{
    return idset_count(&exchange->running) == 1 && !exchange->peers.downstreams.count &&
           !exchange->peers.upstreams.count;
}

void name_advice_waits(struct exchange *exchange, const struct asker *asker, const char *key)
{
    if (!is_alone(exchange))
        return;
    struct miss *miss = note_miss(exchange, asker, key);

    if (port_side_of(key) == PORT_NONE) {
        tell_miss(exchange, asker->job, miss);
    } else if (!miss->told) {
        miss->told = true;
        say(exchange, asker->job,
            xasprintf(
                "rank %u waits in MPI_Comm_accept\nanother launch can connect to it with --connect-to %s",
                asker->rank, peers_job_label(exchange, asker->job)));
    }
}

void name_advice_no_port(struct exchange *exchange, const struct asker *asker)
{
    say(exchange, asker->job,
        xasprintf("rank %u cannot connect: the job that has opened the port has ended, or is out of reach\n"
                  "if another launch has opened it, " HOW_TO_MEET,
                  asker->rank));
}

void name_advice_forget(struct exchange *exchange, uint32_t job)
{
    miss_free(map_remove(&exchange->misses, job));
}

void name_advice_clear(struct exchange *exchange)
{
    map_clear(&exchange->misses, miss_free);
}
