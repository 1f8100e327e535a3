#include "cli/query_hosts.h"

struct runner *query_hosts_begin(const struct command *command, struct error *err)
{
    struct head_process_config own = {command->pool, .verbose = command->verbose};

    return runner_new(&(struct runner_config){own, command->pool_name, command->quiet}, err);
}

Answer *query_hosts_ask(struct runner *runner, JobSpec *examine)
{
    Ask ask = {WIRE(ask), .what = examine ? ASK__WHAT__EXAMINE : ASK__WHAT__READY, .spec = examine};
    Answer *answer = head_link_ask(runner_head_link(runner), &ask, MSEC_NEVER);

    runner_status(runner, "");
    return answer;
}

int query_hosts_status(struct runner *runner, const Answer *answer)
{
    if (!answer && runner_interrupt(runner))
        return STATUS_SIGNAL + runner_interrupt(runner);
    if (!answer || answer->status)
        runner_say(runner, "%s", answer ? answer->error : "lost the pool");
    return answer ? (int)answer->status : STATUS_TUTTI;
}

bool query_hosts_shapes(const PoolSpec *pool, HostShape **shapes, struct error *err)
{
    struct runner *runner = runner_new(&(struct runner_config){.own.spec = pool}, err);

    if (!runner)
        return false;
    Answer *answer = query_hosts_ask(runner, NULL);
    bool ok = answer && !answer->status;
    if (!ok)
        error_set(err, "%s", answer ? answer->error : "interrupted");
    for (size_t i = 0; ok && i < pool->n_hosts; i++)
        shapes[i] = wire_copy(answer->hosts[i]->shape);
    wire_free(answer);
    runner_free(runner, STATUS_SIGNAL + runner_interrupt(runner));
    return ok;
}
