#include "detach/reach_by_call.h"

#include <libgen.h>
#include <signal.h>
#include <unistd.h>

#include "detach/reach.h"
#include "lib/control/records.h"
#include "lib/link/link.h"
#include "lib/os/loop.h"

enum {
    START_TIMEOUT_MS = 10000,
    FLUSH_MS = 2000,
};

struct passage {
    struct launch_context context;
    int fd;
    struct link *client, *head;
    bool answered;
};

json_t *reach_by_call_describe(const PoolSpec *pool, const HostSpec *host, struct agent_way way)
{
    json_t *agent = json_array();
    struct strv words = {0};

    remote_add_agent(&words, METHOD_SSH, pool);
    for (size_t i = 0; i < words.count; i++)
        json_array_append_new(agent, json_string_nocheck(words.items[i]));
    strv_clear(&words);
    return json_pack("{so ss ss si si si si si}", "agent", agent, "host", host->name, "user", host->user,
                     "port", host->port, "first_port", pool->first_port, "last_port", pool->last_port, "form",
                     way.form, "streams", way.streams);
}

static void on_frame(void *ctx, struct link *link, const struct frame *frame)
{
    struct passage *passage = ctx;

    passage->answered |= link == passage->head;
    if (frame)
        link_send(link == passage->head ? passage->client : passage->head, frame);
}

static void on_link_ended(void *ctx, struct link *link, const char *why)
{
    event_base_loopbreak(((struct passage *)ctx)->context.loop);
}

static void on_linked(void *ctx, int fd)
{
    static const struct link_ops ops = {on_frame, on_link_ended};
    struct passage *passage = ctx;
    int client = dup(passage->fd);

    passage->head = link_new(passage->context.loop, (struct channel){fd, fd, NULL}, &ops, passage);
    passage->client = link_new(passage->context.loop, (struct channel){client, client, NULL}, &ops, passage);
}

static void on_agent_ended(void *ctx, const struct agent_end *end)
{
    struct passage *passage = ctx;

    /* The head's last frames may still be on their way through this process. */
    event_base_loopexit(passage->context.loop, &(struct timeval){.tv_usec = passage->head ? 100000 : 0});
}

static uint32_t number(const json_t *described, const char *key)
{
    return json_integer_value(json_object_get(described, key));
}

bool reach_by_call(const json_t *described, const json_t *description, int fd)
{
    static const struct launch_context_ops ops = {on_linked, on_agent_ended};
    struct event_base *loop = loop_new();
    struct passage passage = {{loop, reaper_new(loop), METHOD_SSH, &ops, &passage}, .fd = fd};
    Boot *boot =
        boot_describe_launch(&(PoolSpec){WIRE(pool_spec), .first_port = number(described, "first_port"),
                                         .last_port = number(described, "last_port")},
                             record_text(description, "job"));
    const json_t *word;
    size_t i;

    json_array_foreach (json_object_get(described, "agent"), i, word)
        WIRE_APPEND(boot->pool, agent, xstrdup(json_is_string(word) ? json_string_value(word) : ""));
    boot->host = wire_copy(&(HostSpec){WIRE(host_spec), .name = (char *)record_text(described, "host"),
                                       .user = (char *)record_text(described, "user"),
                                       .port = number(described, "port")});
    boot->node = 0;
    boot->start_timeout_ms = START_TIMEOUT_MS;
    wire_set(&boot->program, record_text(description, "program"));
    wire_set(&boot->reach_job_dir, record_text(description, "directory"));
    signal(SIGPIPE, SIG_IGN);
    struct agent *agent = agent_new_calling(
        &passage.context, boot, (struct agent_way){number(described, "form"), number(described, "streams")});

    event_base_dispatch(loop);
    if (passage.client)
        link_flush(passage.client, FLUSH_MS);
    link_free(passage.client);
    link_free(passage.head);
    agent_free(agent);
    reaper_free(passage.context.reaper);
    event_base_free(loop);
    wire_free(boot);
    return passage.answered;
}

int reach_by_call_main(struct boot *boot)
{
    dup2(boot->link->in, STDIN_FILENO);
    dup2(boot->link->out, STDOUT_FILENO);
    setenv("TUTTI_LOG_DIR", dirname(boot->link->orders->reach_job_dir), 1);
    int status = reach_relay_main(boot->id);

    boot_free(boot);
    return status;
}
