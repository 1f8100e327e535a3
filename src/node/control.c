#include "node/control.h"

#include <unistd.h>

#include "lib/control/control_server.h"

struct node_control {
    const char *id;
    struct state_dir *dir;
    struct control_server *control_server;
    struct sink head;
};

static void on_message(void *ctx, uint32_t client, struct blob *message)
{
    struct node_control *control = ctx;

    sink_send(control->head,
              &(Relay){WIRE(relay), .client = client, .message = {message->size, message->data}}.base);
}

static void on_gone(void *ctx, uint32_t client)
{
    sink_send(((struct node_control *)ctx)->head, &(Relay){WIRE(relay), .client = client}.base);
}

struct node_control *node_control_new(struct event_base *loop, const struct boot *boot, struct sink head)
{
    struct error ignored = {0};

    if (boot->forked || boot->pool->launcher == LAUNCHER__LAUNCHER_LOCAL)
        return NULL;
    struct node_control *control = xmalloc(sizeof *control);
    *control = (struct node_control){.id = boot->id, .dir = state_dir_make(&ignored), .head = head};
    control->control_server =
        control_server_new(loop, &(struct control_server_ops){on_message, on_gone}, control);
    if (!control->dir ||
        !control_server_listen(control->control_server, control->dir, boot->id, boot->node, &ignored)) {
        node_control_free(control, NULL);
        return NULL;
    }
    if (*boot->pool->name)
        control_server_take_name(control->control_server, boot->pool->name);
    return control;
}

void node_control_receive(struct node_control *control, const Msg *msg)
{
    if (control && msg->body_case == MSG__BODY_RELAY) {
        struct blob *message = blob_of(msg->relay->message.data, msg->relay->message.len);

        control_server_send(control->control_server, msg->relay->client, message);
        blob_unref(message);
    } else if (control && msg->record->status) {
        control_server_record(control->control_server, msg->record->status);
    }
}

static void say_farewell(struct node_control *control, const char *why)
{
    struct blob *packed = msg_pack(&(Farewell){WIRE(farewell), .why = (char *)why}.base);
    char *head_socket = xasprintf("%s.sock", control->id);
    /* A head that still runs and shares this directory keeps the records itself. */
    int head = state_dir_connect(control->dir, head_socket);

    if (head >= 0)
        close(head);
    else
        control_server_record_loss(control->control_server, why);
    free(head_socket);
    control_server_send_all(control->control_server, packed);
    blob_unref(packed);
}

void node_control_free(struct node_control *control, const char *why)
{
    if (!control)
        return;
    if (why)
        say_farewell(control, why);
    control_server_close(control->control_server);
    state_dir_free(control->dir);
    free(control);
}
