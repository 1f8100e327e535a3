#include "node/control.h"

#include <unistd.h>

#include "lib/control/control_server.h"

struct gate {
    const char *id;
    struct state_dir *dir;
    struct lobby *lobby;
    struct sink head;
};

static void on_message(void *ctx, uint32_t client, struct blob *message)
{
    struct gate *gate = ctx;

    sink_send(gate->head,
              &(Relay){WIRE(relay), .client = client, .message = {message->size, message->data}}.base);
}

static void on_gone(void *ctx, uint32_t client)
{
    sink_send(((struct gate *)ctx)->head, &(Relay){WIRE(relay), .client = client}.base);
}

struct gate *gate_new(struct event_base *loop, const struct boot *boot, struct sink head)
{
    struct error ignored = {0};

    if (boot->forked || boot->pool->launcher == LAUNCHER__LAUNCHER_LOCAL)
        return NULL;
    struct gate *gate = xmalloc(sizeof *gate);
    *gate = (struct gate){.id = boot->id, .dir = state_dir_make(&ignored), .head = head};
    gate->lobby = lobby_new(loop, &(struct lobby_ops){on_message, on_gone}, gate);
    if (!gate->dir || !lobby_listen(gate->lobby, gate->dir, boot->id, boot->node, &ignored)) {
        gate_free(gate, NULL);
        return NULL;
    }
    if (*boot->pool->name)
        lobby_take_name(gate->lobby, boot->pool->name);
    return gate;
}

void gate_receive(struct gate *gate, const Msg *msg)
{
    if (gate && msg->body_case == MSG__BODY_RELAY) {
        struct blob *message = blob_of(msg->relay->message.data, msg->relay->message.len);

        lobby_send(gate->lobby, msg->relay->client, message);
        blob_unref(message);
    } else if (gate && msg->record->status) {
        lobby_record(gate->lobby, msg->record->status);
    }
}

static void say_farewell(struct gate *gate, const char *why)
{
    struct blob *packed = msg_pack(&(Farewell){WIRE(farewell), .why = (char *)why}.base);
    char *head_socket = xasprintf("%s.sock", gate->id);
    int head = state_dir_connect(gate->dir, head_socket); /* if it shares this folder, it knows better */

    if (head >= 0)
        close(head);
    else
        lobby_record_loss(gate->lobby, why);
    free(head_socket);
    lobby_send_all(gate->lobby, packed);
    blob_unref(packed);
}

void gate_free(struct gate *gate, const char *why)
{
    if (!gate)
        return;
    if (why)
        say_farewell(gate, why);
    lobby_close(gate->lobby);
    state_dir_free(gate->dir);
    free(gate);
}
