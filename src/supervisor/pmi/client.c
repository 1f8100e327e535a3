#include "supervisor/pmi/client.h"

#include <assert.h>
#include <signal.h>

static bool respond(struct pmi_client *client, const struct pmi_envelope *envelope, const char *code,
                    const struct pmi_field *fields, size_t count)
{
    struct pmi_server *server = client->world->server;
    VEC(struct pmi_field) all = {0};
    struct buf text = {0};

    VEC_PUSH(&all, (struct pmi_field){"cmd", envelope->command});
    VEC_PUSH(&all, (struct pmi_field){"thrid", envelope->thread});
    VEC_PUSH(&all, (struct pmi_field){"rc", code});
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(&all, fields[i]);

    bool fits = pmi_format(&text, envelope->form, all.items, all.count);
    if (fits)
        server->ops.write(server->ctx, client->world->world->id, client->rank, text.data, text.size);
    buf_clear(&text);
    VEC_CLEAR(&all);
    return fits;
}

void pmi_client_answer(struct pmi_client *client, const struct pmi_envelope *envelope,
                       const struct pmi_field *fields, size_t count)
{
    if (!respond(client, envelope, "0", fields, count))
        pmi_client_refuse(client, envelope, "value_does_not_fit_the_protocol");
}

void pmi_client_refuse(struct pmi_client *client, const struct pmi_envelope *envelope, const char *why)
{
    respond(client, envelope, "1", PMI_FIELDS({envelope->form == PMI_FORM_2 ? "errmsg" : "msg", why}));
}

void pmi_client_give(struct pmi_client *client, const struct pmi_envelope *envelope, const char *value)
{
    if (envelope->form == PMI_FORM_2)
        pmi_client_answer(client, envelope,
                          PMI_FIELDS({"found", value ? "TRUE" : "FALSE"}, {"value", value}));
    else if (value)
        pmi_client_answer(client, envelope, PMI_FIELDS({"value", value}));
    else
        pmi_client_refuse(client, envelope, "key_not_found");
}

void pmi_client_start_waiting(struct pmi_client *client, enum pmi_wait wait,
                              const struct pmi_envelope *envelope)
{
    assert(client->wait == WAIT_NONE);
    client->wait = wait;
    client->awaited = (struct pmi_envelope){
        .form = envelope->form,
        .command = xstrdup(envelope->command),
        .thread = envelope->thread ? xstrdup(envelope->thread) : NULL,
    };
    client->world->entered += wait == WAIT_LOCAL_RANKS;
    client->world->watching += wait == WAIT_ATTRIBUTE;
}

void pmi_client_stop_waiting(struct pmi_client *client)
{
    client->world->entered -= client->wait == WAIT_LOCAL_RANKS;
    client->world->watching -= client->wait == WAIT_ATTRIBUTE;
    if (client->wait == WAIT_REPLY)
        map_remove(&client->world->server->requests, client->request);
    free(client->awaited.command);
    free(client->awaited.thread);
    free(client->attribute);
    client->awaited = (struct pmi_envelope){0};
    client->attribute = NULL;
    client->wait = WAIT_NONE;
}

void pmi_client_reset(struct pmi_client *client)
{
    pmi_client_stop_waiting(client);
    wire_free(client->spawn);
    client->spawn = NULL;
    client->spawn_size = 0;
}

void pmi_client_abort(struct pmi_client *client, int code, const char *text, bool broke_protocol)
{
    struct pmi_server *server = client->world->server;
    Abort abort = {
        WIRE(abort),          .world = client->world->world->id, .rank = client->rank, .code = code,
        .text = (char *)text, .broke_protocol = broke_protocol,
    };

    client->silenced = true;
    pmi_client_reset(client);
    server->ops.send(server->ctx, &abort.base);
    server->ops.signal(server->ctx, abort.world, client->rank, SIGKILL);
}
