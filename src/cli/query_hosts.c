#include "cli/query_hosts.h"

struct runner *survey_begin(const struct command *command, struct error *err)
{
    struct pool_config own = {command->pool, .verbose = command->verbose};

    return runner_new(&(struct runner_config){own, command->pool_name, command->quiet}, err);
}

Answer *survey_ask(struct runner *runner, JobSpec *examine)
{
    Ask ask = {WIRE(ask), .what = examine ? ASK__WHAT__EXAMINE : ASK__WHAT__READY, .spec = examine};
    Answer *answer = session_ask(runner_session(runner), &ask, MSEC_NEVER);

    runner_status(runner, "");
    return answer;
}

int survey_status(struct runner *runner, const Answer *answer)
{
    if (!answer && runner_interrupt(runner))
        return STATUS_SIGNAL + runner_interrupt(runner);
    if (!answer || answer->status)
        runner_say(runner, "%s", answer ? answer->error : "lost the pool");
    return answer ? (int)answer->status : STATUS_TUTTI;
}

bool survey_hosts(const PoolSpec *pool, HostShape **shapes, struct error *err)
{
    struct runner *runner = runner_new(&(struct runner_config){.own.spec = pool}, err);

    if (!runner)
        return false;
    Answer *answer = survey_ask(runner, NULL);
    bool ok = answer && !answer->status;
    if (!ok)
        error_set(err, "%s", answer ? answer->error : "interrupted");
    for (size_t i = 0; ok && i < pool->n_hosts; i++)
        shapes[i] = wire_copy(answer->hosts[i]->shape);
    wire_free(answer);
    runner_free(runner, STATUS_SIGNAL + runner_interrupt(runner));
    return ok;
}
