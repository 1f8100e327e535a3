/* Two ranks talk to a PMI server. Bytes from 0xf8 on change which one sends, or play the head's part. */
#include <assert.h>

#include "fuzz.h"
#include "supervisor/pmi/codec.h"
#include "supervisor/pmi/server.h"

enum {
    WORLD = 1,
    SWITCH_RANK = 0xf8,
    END_RANK,
    ANSWER,
    REFUSE,
    LOSE_RANK,
};

static void keep_question(void *ctx, const ProtobufCMessage *body)
{
    Msg msg = msg_wrap(body), **question = ctx;

    if (msg.body_case == MSG__BODY_ARRIVE || msg.body_case == MSG__BODY_REQUEST) {
        wire_free(*question);
        *question = wire_copy(&msg);
    }
}

/* Whatever a rank says, each answer is exactly one message. */
static void check_answer(void *ctx, uint32_t world, uint32_t rank, const char *data, size_t size)
{
    struct pmi_reader reader = {0};
    struct pmi_message message;
    struct error err;

    pmi_reader_add(&reader, data, size);
    enum pmi_read first = pmi_reader_next(&reader, &message, &err);
    assert(first == PMI_READ_MESSAGE && reader.start == size);
    pmi_message_clear(&message);
    pmi_reader_clear(&reader);
}

static void ignore_signal(void *ctx, uint32_t world, uint32_t rank, int signo)
{
}

static void receive(struct pmi_server *server, const ProtobufCMessage *body)
{
    Msg msg = msg_wrap(body);

    pmi_server_receive(server, &msg);
}

static void answer(struct pmi_server *server, Msg **question, Outcome outcome)
{
    Msg *asked = *question;

    *question = NULL;
    if (asked && asked->body_case == MSG__BODY_ARRIVE) {
        Release release = {WIRE(release),      .kind = asked->arrive->kind,
                           .n_members = 1,     .members = asked->arrive->members,
                           .outcome = outcome, .data = asked->arrive->data};

        receive(server, &release.base);
    } else if (asked) {
        Reply reply = {WIRE(reply), .id = asked->request->id, .protocol = PROTOCOL__PROTOCOL_PMI,
                       .outcome = outcome, .world = ""};

        if (asked->request->what_case == REQUEST__WHAT_PUBLISH) {
            reply.n_names = 1;
            reply.names = asked->request->publish->names;
        }
        receive(server, &reply.base);
    }
    wire_free(asked);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Msg *question = NULL;
    struct pmi_server *server =
        pmi_server_new(0, &(struct pmi_ops){keep_question, check_answer, ignore_signal, NULL}, &question);
    World world = {WIRE(world), .id = WORLD,   .name = "kvs",
                   .size = 4,   .n_layout = 4, .layout = (uint32_t[]){0, 2, 2, 1}};
    uint32_t rank = 0;

    pmi_server_add_world(server, &(Start){WIRE(start), .world = &world});
    for (size_t from = 0, to = 0; to <= size; to++) {
        int order = to < size ? data[to] : SWITCH_RANK;

        if (order < SWITCH_RANK)
            continue;
        pmi_server_input(server, WORLD, rank, (const char *)data + from, to - from);
        from = to + 1;
        if (order == SWITCH_RANK)
            rank = !rank;
        else if (order == END_RANK)
            pmi_server_rank_ended(server, WORLD, rank);
        else if (order == ANSWER || order == REFUSE)
            answer(server, &question, order == ANSWER ? OUTCOME__OUTCOME_OK : OUTCOME__OUTCOME_FAILED);
        else if (order == LOSE_RANK)
            receive(server,
                    &(Gone){WIRE(gone), .world = WORLD, .n_ranks = 1, .ranks = (uint32_t[]){3}, .lost = true}
                         .base);
    }
    pmi_server_free(server);
    wire_free(question);
    return 0;
}
