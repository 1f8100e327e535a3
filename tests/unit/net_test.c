/* A listener and a dialer in one process, over the loopback interface. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <unistd.h>

#include "lib/os/loop.h"
#include "lib/wire/msg.h"
#include "tree/net/address.h"
#include "tree/net/dialer.h"
#include "tree/net/listener.h"

struct bench {
    struct event_base *loop;
    struct tls_context *listener_key, *dialer_key;
    struct listener *listener;
    struct dialer *dialer;
    struct link *inner, *outer;
    uint64_t frames;
    bool failed, refused, probe_heard;
    char *end;
};

static void on_frame(void *ctx, struct link *link, const struct frame *frame)
{
    struct bench *bench = ctx;

    if (!frame)
        return;
    assert_int_equal(frame->seq, bench->frames++);
    assert_int_equal(frame->size, frame->ack);
    for (size_t i = 0; i < frame->size; i++)
        if (frame->data[i] != i % 251)
            fail();
}

static void on_end(void *ctx, struct link *link, const char *why)
{
    struct bench *bench = ctx;

    bench->end = xstrdup(why);
    bench->inner = NULL;
    link_free(link);
}

static const struct link_ops link_ops = {on_frame, on_end};

static void on_accepted(void *ctx, struct channel channel)
{
    struct bench *bench = ctx;

    bench->inner = link_new(bench->loop, channel, &link_ops, bench);
}

static void on_connected(void *ctx, struct channel channel)
{
    struct bench *bench = ctx;

    bench->outer = link_new(bench->loop, channel, &link_ops, bench);
}

static void on_failed(void *ctx, bool head_refused, const char *why)
{
    struct bench *bench = ctx;

    bench->failed = true;
    bench->refused = head_refused;
}

static void on_probe_heard(void *ctx)
{
    ((struct bench *)ctx)->probe_heard = true;
}

static int set_up(void **state)
{
    static const PoolSpec pool = {WIRE(pool_spec)};
    struct bench *bench = *state = xcalloc(1, sizeof *bench);
    struct error err;

    bench->loop = loop_new();
    bench->listener_key = tls_context_new((const uint8_t[TLS_KEY_SIZE]){1});
    bench->listener =
        listener_new(bench->loop, bench->listener_key, NODE_HEAD, &pool, on_accepted, bench, &err);
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;

    link_free(bench->inner);
    link_free(bench->outer);
    dialer_free(bench->dialer);
    listener_free(bench->listener);
    tls_context_free(bench->listener_key);
    tls_context_free(bench->dialer_key);
    event_base_free(bench->loop);
    free(bench->end);
    free(bench);
    return 0;
}

static Listener make_dialer(struct bench *bench, uint8_t key, uint32_t node)
{
    static const struct dialer_ops ops = {on_connected, on_failed, on_probe_heard};
    static char *addresses[] = {"127.0.0.1"};

    bench->dialer_key = tls_context_new((const uint8_t[TLS_KEY_SIZE]){key});
    bench->dialer = dialer_new(bench->loop, bench->dialer_key, &ops, bench);
    return (Listener){WIRE(listener), .node = node, .port = listener_description(bench->listener)->port,
                      .n_addresses = 1, .addresses = addresses};
}

static void dial(struct bench *bench, uint8_t key, uint32_t node)
{
    Listener listener = make_dialer(bench, key, node);

    dialer_start(bench->dialer, (Listener *[]){&listener}, 1, false);
    while (!bench->failed && !(bench->inner && bench->outer))
        event_base_loop(bench->loop, EVLOOP_ONCE);
}

/* Far more than the kernel buffers, in sizes on both sides of every threshold. */
static void carry_frames(struct bench *bench)
{
    static const size_t sizes[] = {0, 1, 2047, 2048, 16384, 32736, 32737, 100000, FRAME_MAX_DATA};
    struct blob *data = blob_new(FRAME_MAX_DATA);
    uint64_t count = 40 * COUNT_OF(sizes);

    for (size_t i = 0; i < data->size; i++)
        data->data[i] = i % 251;
    for (uint64_t seq = 0; seq < count; seq++) {
        size_t size = sizes[seq % COUNT_OF(sizes)];

        link_send(bench->outer, &(struct frame){.type = FRAME_UP,
                                                .seq = seq,
                                                .ack = size,
                                                .data = data->data,
                                                .size = size,
                                                .owner = seq % 2 ? data : NULL});
    }
    while (bench->frames < count && !bench->end)
        event_base_loop(bench->loop, EVLOOP_ONCE);
    assert_null(bench->end);
    assert_int_equal(data->references, 1);
    blob_unref(data);
}

static void frames_cross_tls(void **state)
{
    struct bench *bench = *state;

    dial(bench, 1, NODE_HEAD);
    assert_false(bench->failed);
    carry_frames(bench);
}

static void frames_cross_a_socket_pair_until_one_is_malformed(void **state)
{
    struct bench *bench = *state;
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    on_accepted(bench, (struct channel){ends[0], ends[0], NULL});
    on_connected(bench, (struct channel){ends[1], ends[1], NULL});
    carry_frames(bench);
    link_send(bench->outer, &(struct frame){.type = FRAME_LEASE + 1});
    while (!bench->end)
        event_base_loop(bench->loop, EVLOOP_ONCE);
    assert_string_equal(bench->end, "a malformed frame came");
}

static void assert_turned_away(const struct bench *bench)
{
    assert_true(bench->failed);
    assert_false(bench->refused);
    assert_null(bench->inner);
}

static void another_key_is_refused(void **state)
{
    dial(*state, 2, NODE_HEAD);
    assert_turned_away(*state);
}

static void a_connection_for_another_node_is_refused(void **state)
{
    dial(*state, 1, 5);
    assert_turned_away(*state);
}

static void a_probe_succeeds_and_makes_no_link(void **state)
{
    struct bench *bench = *state;
    Listener listener = make_dialer(bench, 1, NODE_HEAD);

    dialer_probe(bench->dialer, &listener);
    while (!bench->probe_heard)
        event_base_loop(bench->loop, EVLOOP_ONCE);
    assert_false(bench->failed || bench->inner || bench->outer || dialer_is_on_hold(bench->dialer));
}

static void interfaces_are_chosen_by_name_or_subnet(void **state)
{
    const struct {
        char *filter;
        bool passes;
    } cases[] = {
        {"lo", true}, {"l?", true}, {"127.0.0.0/9", true}, {"127.128.0.0/9", false}, {"127.0.0.1/99", false}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct strv addresses = {0};

        address_list(&addresses, &cases[i].filter, 1);
        assert_int_equal(address_is_among(&addresses, "127.0.0.1"), cases[i].passes);
        strv_clear(&addresses);
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(frames_cross_tls),
        TEST(frames_cross_a_socket_pair_until_one_is_malformed),
        TEST(another_key_is_refused),
        TEST(a_connection_for_another_node_is_refused),
        TEST(a_probe_succeeds_and_makes_no_link),
        cmocka_unit_test(interfaces_are_chosen_by_name_or_subnet),
    };

    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
