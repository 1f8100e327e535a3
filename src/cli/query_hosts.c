#include "cli/query_hosts.h"

struct job_client *query_hosts_begin(const struct command *command, struct error *err)
{
    struct head_process_config own = {command->pool, .verbose = command->verbose};

    return job_client_new(
        &(struct job_client_config){own, .pool_name = command->pool_name, .quiet = command->quiet}, err);
}

Answer *query_hosts_ask(struct job_client *client, JobSpec *examine)
{
    Ask ask = {WIRE(ask), .what = examine ? ASK__WHAT__EXAMINE : ASK__WHAT__READY, .spec = examine};
    Answer *answer = head_link_ask(job_client_head_link(client), &ask, MSEC_NEVER);

    job_client_status(client, "");
    return answer;
}

int query_hosts_status(struct job_client *client, const Answer *answer)
{
    if (!answer && job_client_interrupt(client))
        return STATUS_SIGNAL + job_client_interrupt(client);
    if (!answer || answer->status)
        job_client_say(client, "%s", answer ? answer->error : "lost touch with the hosts");
    return answer ? (int)answer->status : STATUS_TUTTI;
}

bool query_hosts_shapes(const PoolSpec *pool, HostShape **shapes, struct error *err)
{
    struct job_client *client = job_client_new(&(struct job_client_config){.own.spec = pool}, err);

    if (!client)
        return false;
    Answer *answer = query_hosts_ask(client, NULL);
    bool ok = answer && !answer->status;
    if (!ok)
        error_set(err, "%s", answer ? answer->error : "interrupted");
    for (size_t i = 0; ok && i < pool->n_hosts; i++)
        shapes[i] = wire_copy(answer->hosts[i]->shape);
    wire_free(answer);
    job_client_free(client, STATUS_SIGNAL + job_client_interrupt(client));
    return ok;
}
