#include "cli/options/compat/await_pool.h"

#include <unistd.h>

#include "cli/options/compat/foreign_options.h"
#include "client/head_link.h"
#include "lib/os/loop.h"

enum {
    RETRY_US = 10000 /* as in libpmix */
};

bool set_pool_uri(struct request *request, const char *value, struct error *err)
{
    wire_set(&request->pool_uri, value);
    wire_set(&request->command->pool_name, "");
    return true;
}

/* Returns once the pool's hosts are up, since a job that came sooner would get only some of them. */
static bool pool_is_up(const char *name)
{
    struct event_base *loop = loop_new();
    struct head_link *link = head_link_join_pool(loop, name, &(struct error){0});
    Answer *answer =
        link ? head_link_ask(link, &(Ask){WIRE(ask), .what = ASK__WHAT__READY}, MSEC_NEVER) : NULL;
    bool up = answer != NULL;

    wire_free(answer);
    head_link_free(link);
    event_base_free(loop);
    return up;
}

bool await_pool(struct request *request, struct error *err)
{
    const struct command *command = request->command;
    uint32_t retries = request->pool_retries ? request->pool_retries : request->pool_retry_seconds > 0;

    if (command->verb == VERB_POOL_START || !command->pool_name)
        return true;
    for (;; retries--) {
        /* The file is read each time: it may still name the pool of an earlier run. */
        bool named = !request->pool_uri || read_pool_uri(request, request->pool_uri, err);

        if (!retries || (named && pool_is_up(command->pool_name)))
            return named || error_prefix(err, "--dvm-uri: ");
        *err = (struct error){0};
        if (request->pool_retry_seconds)
            sleep(request->pool_retry_seconds);
        else
            usleep(RETRY_US);
    }
}
