#include "head/core/other_launches.h"

#include "head/core/job.h"
#include "head/core/world.h"
#include "head/exchange/exchange.h"

void other_launches_send(void *ctx, uint64_t client, const ConnectMsg *peer)
{
    head_to_client(ctx, client, &peer->base);
}

const char *other_launches_job_label(void *ctx, uint32_t id)
{
    const struct head *head = ctx;
    const struct job *job = map_get(&head->jobs, id);

    return job ? job->label : head->config.id;
}

bool other_launches_is_active(void *ctx, uint32_t id, uint32_t rank)
{
    const struct world *world = map_get(&((struct head *)ctx)->worlds, id);

    return world && world->ranks[rank].active;
}

static bool has_active_rank(const struct job *job)
{
    VEC_EACH (world, &job->attempt.live)
        for (uint32_t rank = 0; rank < (*world)->wire->size; rank++)
            if (rank_is_live(&(*world)->ranks[rank]) && (*world)->ranks[rank].active)
                return true;
    return false;
}

/* Ranks that have finalized wait for nobody. */
void other_launches_peer_failed(void *ctx, uint32_t id, const char *text)
{
    struct job *job = map_get(&((struct head *)ctx)->jobs, id);

    if (job && job->attempt.stop == STOP_NONE && has_active_rank(job)) {
        cause_fail(job, cause_plain(job, CAUSE__KIND__ABORT, 1, xstrdup(text)));
        job_touch(job);
    }
}

static void join(struct head *head, uint64_t client, const ConnectMsg *peer)
{
    ConnectMsg refusal = {WIRE(connect_msg), .kind = CONNECT_MSG__KIND__WELCOME, .text = "it has just ended"};

    if (strcmp(peer->text, TUTTI_VERSION) != 0) {
        refusal.text = "it was started by another version of tutti, " TUTTI_VERSION;
        head_to_client(head, client, &refusal.base);
        return;
    }
    uint32_t job = head->config.pool->one_job ? 1 : 0; /* for a whole launch */

    MAP_EACH (entry, &head->jobs)
        if (strcmp(((struct job *)entry->value)->label, peer->label) == 0)
            job = entry->id;
    if (*peer->label && !map_get(&head->jobs, job))
        head_to_client(head, client, &refusal.base);
    else
        exchange_peer_joins(head->exchange, client, job, head->config.id);
}

/* Jobs of one pool, and of launches that have connected to it, meet here already. */
static bool leads_back_here(const struct head *head, const ConnectMsg *welcome)
{
    for (size_t i = 0; i < welcome->n_launches; i++)
        if (strcmp(welcome->launches[i], head->config.id) == 0)
            return true;
    return false;
}

void other_launches_receive(struct head *head, uint64_t client, const ConnectMsg *peer)
{
    if (peer->kind == CONNECT_MSG__KIND__JOIN)
        join(head, client, peer);
    else if (!leads_back_here(head, peer))
        exchange_peer_message(head->exchange, client, peer, head->now);
}
