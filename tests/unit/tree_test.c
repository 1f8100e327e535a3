/* The head and its nodes, joined by a queue in which nothing is delayed. The simulator adds random faults. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/base/buf.h"
#include "lib/wire/msg.h"
#include "tree/core/tree_head.h"
#include "tree/core/tree_node.h"

enum {
    HOSTS = 7,
    HEAD = HOSTS,
    TIMEOUT = 60000,
};

/* One end of a link. */
struct end {
    struct host *host;
    struct end *peer;
    bool closed, deaf;
};

struct host {
    struct world *world;
    uint32_t node, starter;
    Listener listener;
    struct tree_node *tree;
    struct end *tree_io;
    Boot *boot; /* until it is started */
    struct host *dialled;
    bool stuck, frozen, ended;
    struct buf got;
    msec_t lease;
    unsigned host_event; /* a bit for each kind */
};

struct packet {
    struct end *to;
    struct blob *bytes; /* NULL: the link has ended */
};

struct world {
    struct host hosts[HOSTS + 1];
    struct tree_head *tree;
    VEC(struct packet) packets;
    VEC(struct end *) links;
    size_t pieces_down;
    msec_t now;
};

static void on_send(void *ctx, void *link, const struct frame *frame)
{
    struct end *end = link;
    struct world *world = end->host->world;

    world->pieces_down += frame->type == FRAME_DOWN && !(frame->flags & FRAME_CONTROL);
    if (!end->peer->deaf)
        VEC_PUSH(&world->packets, (struct packet){end->peer, frame_pack(frame)});
}

static void on_drop(void *ctx, void *link)
{
    struct end *end = link;

    end->closed = true;
    VEC_PUSH(&end->host->world->packets, (struct packet){end->peer, NULL});
}

static Listener *on_listener(void *ctx)
{
    return &((struct host *)ctx)->listener;
}

static void on_start(void *ctx, const Boot *boot)
{
    struct host *starter = ctx, *host = &starter->world->hosts[boot->node];

    host->starter = starter->node;
    if (!host->stuck)
        host->boot = wire_copy(boot);
}

static bool on_booted(void *ctx, uint32_t node)
{
    return ((struct host *)ctx)->world->hosts[node].tree != NULL;
}

static void on_cancel(void *ctx, uint32_t node)
{
}

static void on_message(void *ctx, uint32_t node, const uint8_t *data, size_t size, struct blob *owner)
{
    buf_add(&((struct host *)ctx)->got, data, size);
}

static void on_closed(void *ctx)
{
}

static void on_host_event(void *ctx, uint32_t node, enum host_event host_event, const char *detail,
                          const char *hint)
{
    ((struct host *)ctx)->world->hosts[node].host_event |= 1U << host_event;
}

static void on_debug_log(void *ctx, const char *line)
{
}

static void on_dial(void *ctx, Listener *const *listeners, size_t count, bool urgent)
{
    struct host *host = ctx;

    host->dialled = NULL;
    for (size_t i = 0; i < count && !host->dialled; i++)
        if (!host->world->hosts[listeners[i]->node].frozen)
            host->dialled = &host->world->hosts[listeners[i]->node];
}

static void on_probe(void *ctx, Listener *listener)
{
}

static bool on_hold(void *ctx)
{
    return false;
}

static void on_ended(void *ctx, const char *why)
{
    ((struct host *)ctx)->ended = true;
}

static msec_t hold_confirmed(void *ctx, msec_t least)
{
    return ((struct host *)ctx)->world->hosts[HEAD].frozen ? 0 : MSEC_NEVER;
}

static void on_lease(void *ctx, msec_t until)
{
    ((struct host *)ctx)->lease = until;
}

#define TREE_OPS                                                                             \
    {                                                                                        \
        on_send, on_drop, on_listener, on_start, on_booted, on_cancel, on_message, on_closed \
    }
static const struct tree_head_ops tree_head_ops = {TREE_OPS, on_host_event, on_debug_log};
static const struct tree_node_ops tree_node_ops = {TREE_OPS, on_dial,        on_probe, on_hold,
                                                   on_ended, hold_confirmed, on_lease};

static struct end *connect_up(struct host *child, struct host *parent)
{
    struct end *ends = xcalloc(2, sizeof *ends);

    ends[0] = (struct end){.host = child, .peer = &ends[1]};
    ends[1] = (struct end){.host = parent, .peer = &ends[0]};
    VEC_PUSH(&child->world->links, ends);
    return child->tree_io = ends;
}

static void deliver(struct world *world, struct packet packet)
{
    struct host *host = packet.to->host;
    struct frame frame;

    if (packet.to->closed || host->frozen)
        return;
    packet.to->closed = !packet.bytes;
    if (packet.bytes)
        assert_int_equal(frame_parse(packet.bytes->data, packet.bytes->size, &frame), packet.bytes->size);
    if (packet.bytes && host->tree)
        tree_node_receive(host->tree, packet.to, &frame, world->now);
    else if (packet.bytes)
        tree_head_receive(world->tree, packet.to, &frame, world->now);
    else if (host->tree)
        tree_node_link_ended(host->tree, packet.to, "reset", world->now);
    else
        tree_head_link_ended(world->tree, packet.to, "reset", world->now);
}

static void step_host(struct world *world, struct host *host)
{
    if (host->boot) {
        host->boot->pool = wire_copy(&(PoolSpec){WIRE(pool_spec), .host_timeout_ms = TIMEOUT});
        host->tree = tree_node_new(host->boot, connect_up(host, &world->hosts[host->starter]), &tree_node_ops,
                                   host, world->now);
        wire_free(host->boot);
        host->boot = NULL;
    }
    if (host->dialled)
        tree_node_dialed(host->tree, connect_up(host, host->dialled), world->now);
    host->dialled = NULL;
    if (host->tree && tree_node_deadline(host->tree) <= world->now)
        tree_node_tick(host->tree, world->now);
}

static void run(struct world *world, msec_t time)
{
    for (msec_t until = world->now + time; world->now < until; world->now += 10) {
        for (size_t i = 0; i < world->packets.count; i++) {
            deliver(world, world->packets.items[i]);
            blob_unref(world->packets.items[i].bytes);
        }
        world->packets.count = 0;
        for (size_t i = 0; i < HOSTS; i++)
            if (!world->hosts[i].frozen)
                step_host(world, &world->hosts[i]);
        if (!world->hosts[HEAD].frozen && tree_head_deadline(world->tree) <= world->now)
            tree_head_tick(world->tree, world->now);
    }
}

static void say_up(struct world *world, uint32_t node, const char *text)
{
    struct blob *message = blob_of(text, strlen(text));

    tree_node_send(world->hosts[node].tree, message, false);
    blob_unref(message);
}

static void say_down(struct world *world, uint32_t first, uint32_t last, const char *text)
{
    struct blob *message = blob_of(text, strlen(text));
    struct idset nodes = {0};

    idset_add_range(&nodes, first, last);
    tree_head_send(world->tree, &nodes, message);
    idset_clear(&nodes);
    blob_unref(message);
}

/* 0 and 4 hang below the head; 1 and 3 below 0; 2 below 1; 5 and 6 below 4. */
static void launch(struct world *world)
{
    HostSpec spec = {WIRE(host_spec), .name = "host"}, *specs[HOSTS];

    for (size_t i = 0; i < HOSTS; i++)
        specs[i] = &spec;
    tree_head_add(world->tree, specs, NULL, HOSTS, world->now);
    run(world, 2000);
    for (uint32_t i = 0; i < HOSTS; i++)
        if (world->hosts[i].tree)
            say_up(world, i, "");
    run(world, 500);
}

static int set_up(void **state)
{
    struct world *world = *state = xcalloc(1, sizeof *world);

    for (uint32_t i = 0; i <= HOSTS; i++)
        world->hosts[i] = (struct host){.world = world, .node = i, .listener = {WIRE(listener), .node = i}};
    world->tree = tree_head_new(&(struct tree_head_config){TREE_HEAD_STARTS_TREE, 2, TIMEOUT, TIMEOUT},
                                &tree_head_ops, &world->hosts[HEAD], 0);
    return 0;
}

static int tear_down(void **state)
{
    struct world *world = *state;

    for (size_t i = 0; i <= HOSTS; i++) {
        tree_node_free(world->hosts[i].tree);
        buf_clear(&world->hosts[i].got);
    }
    tree_head_free(world->tree);
    VEC_EACH (packet, &world->packets)
        blob_unref(packet->bytes);
    VEC_EACH (link, &world->links)
        free(*link);
    VEC_CLEAR(&world->packets);
    VEC_CLEAR(&world->links);
    free(world);
    return 0;
}

static void assert_host_event_only_of(const struct world *world, uint32_t node, unsigned host_event)
{
    for (uint32_t i = 0; i < HOSTS; i++)
        assert_int_equal(world->hosts[i].host_event, i == node ? host_event : 0);
}

static void a_multicast_crosses_each_link_once_and_is_then_forgotten(void **state)
{
    struct world *world = *state;

    launch(world);
    say_down(world, 0, HOSTS - 1, "a");
    run(world, 5500);
    assert_int_equal(world->pieces_down, HOSTS);
    for (uint32_t i = 0; i < HOSTS; i++) {
        assert_string_equal(buf_text(&world->hosts[i].got), "a");
        assert_int_equal(tree_head_backlog(world->tree, i), 0);
    }
}

static void what_a_broken_link_swallowed_is_sent_again_in_order(void **state)
{
    struct world *world = *state;

    launch(world);
    struct end *link = world->hosts[0].tree_io;
    say_down(world, 0, 3, "a");
    say_up(world, 2, "x");
    run(world, 20);
    link->deaf = link->peer->deaf = true;
    say_down(world, 2, 2, "b");
    say_down(world, 1, 4, "c");
    say_up(world, 2, "y");
    run(world, 20);
    VEC_PUSH(&world->packets, (struct packet){link, NULL});
    run(world, 10);
    say_down(world, 2, 2, "d");
    say_up(world, 2, "z");
    run(world, 500);
    assert_string_equal(buf_text(&world->hosts[2].got), "abcd");
    assert_string_equal(buf_text(&world->hosts[3].got), "ac");
    assert_string_equal(buf_text(&world->hosts[HEAD].got), "xyz");
    assert_int_equal(tree_node_backlog(world->hosts[2].tree), 0);
    assert_host_event_only_of(world, ID_NONE, 0);
}

static void output_that_cannot_flow_is_overtaken_and_not_lost(void **state)
{
    struct world *world = *state;
    struct buf *got = &world->hosts[HEAD].got;
    struct blob *output = blob_new(32 << 10);

    launch(world);
    memset(output->data, 'o', output->size);
    for (int i = 0; i < 100; i++)
        tree_node_send(world->hosts[2].tree, output, true);
    say_up(world, 2, "x");
    run(world, 100);
    assert_int_equal(strspn(buf_text(got), "o"), 2 * output->size);
    assert_int_equal(got->size, 100 * output->size + 1);
    blob_unref(output);
}

static void a_stuck_host_holds_up_nobody_and_alone_is_blamed(void **state)
{
    struct world *world = *state;

    world->hosts[1].stuck = true;
    launch(world);
    run(world, 5000);
    assert_non_null(world->hosts[2].tree);
    assert_int_equal(world->hosts[2].starter, 0);
    assert_int_equal(world->hosts[1].starter, HEAD);
    run(world, TIMEOUT - world->now - 100);
    assert_host_event_only_of(world, ID_NONE, 0);
    run(world, 200);
    assert_host_event_only_of(world, 1, 1U << HOST_FAILED);
}

static void a_frozen_relay_alone_is_lost(void **state)
{
    struct world *world = *state;

    launch(world);
    world->hosts[0].frozen = true;
    say_down(world, 0, 3, "a");
    run(world, 10100);
    assert_host_event_only_of(world, 0, 1U << HOST_SILENT);
    assert_string_equal(buf_text(&world->hosts[2].got), "a");
    run(world, (msec_t)2 * TIMEOUT);
    assert_host_event_only_of(world, 0, 1U << HOST_SILENT | 1U << HOST_FENCED | 1U << HOST_LOST);
    assert_int_equal(tree_head_backlog(world->tree, 0), 0);
    world->hosts[0].frozen = false;
    run(world, 10000);
    assert_true(world->hosts[0].ended);
    assert_false(world->hosts[1].ended);
}

static void a_pause_of_the_head_ends_nothing(void **state)
{
    struct world *world = *state;

    launch(world);
    world->hosts[HEAD].frozen = true;
    run(world, (msec_t)3 * TIMEOUT);
    world->hosts[HEAD].frozen = false;
    run(world, 20000);
    assert_host_event_only_of(world, ID_NONE, 0);
    for (uint32_t i = 0; i < HOSTS; i++)
        assert_false(world->hosts[i].ended);
}

static void a_dismissed_relay_stays_for_those_below(void **state)
{
    struct world *world = *state;

    launch(world);
    tree_head_dismiss(world->tree, 1, world->now);
    run(world, 500);
    assert_false(world->hosts[1].ended);
    tree_head_dismiss(world->tree, 2, world->now);
    run(world, 500);
    assert_true(world->hosts[2].ended);
    tree_node_agent_ended(world->hosts[1].tree, &(struct agent_end){2, true, "ended", "", false}, world->now);
    run(world, 500);
    assert_true(world->hosts[1].ended);
    for (uint32_t i = 0; i < HOSTS; i++)
        assert_int_equal(world->hosts[i].host_event, i == 1 || i == 2 ? 1U << HOST_FENCED : 0);
}

static void launch_with_lease(struct world *world, uint32_t node)
{
    launch(world);
    tree_node_want_lease(world->hosts[node].tree);
    run(world, 2 * (msec_t)TIMEOUT);
    for (uint32_t i = 0; i < HOSTS; i++)
        assert_true(i == node ? world->hosts[i].lease > world->now : world->hosts[i].lease == 0);
}

static void a_host_that_is_only_presumed_dead_is_fenced_after_its_lease(void **state)
{
    struct world *world = *state;

    launch_with_lease(world, 2);
    world->hosts[2].frozen = true;
    tree_node_agent_ended(world->hosts[1].tree, &(struct agent_end){2, true, "failed", "", true}, world->now);
    run(world, world->hosts[2].lease - world->now);
    assert_host_event_only_of(world, 2, 1U << HOST_LOST);
    run(world, TIMEOUT / 10);
    assert_host_event_only_of(world, 2, 1U << HOST_LOST | 1U << HOST_FENCED);
}

static void a_host_that_is_seen_to_die_is_fenced_at_once(void **state)
{
    struct world *world = *state;

    launch_with_lease(world, 2);
    tree_node_agent_ended(world->hosts[1].tree, &(struct agent_end){2, true, "killed", "", false},
                          world->now);
    run(world, 100);
    assert_host_event_only_of(world, 2, 1U << HOST_LOST | 1U << HOST_FENCED);
}

static void a_stopped_head_prolongs_a_lease_and_honours_it_when_it_wakes(void **state)
{
    struct world *world = *state;

    launch_with_lease(world, 2);
    world->hosts[HEAD].frozen = true;
    for (int i = 0; i < 30; i++) {
        run(world, TIMEOUT / 10);
        assert_true(world->hosts[2].lease > world->now);
    }
    world->hosts[HEAD].frozen = false;
    tree_head_dismiss(world->tree, 2, world->now);
    run(world, world->hosts[2].lease - world->now);
    assert_host_event_only_of(world, ID_NONE, 0);
}

static void a_stopped_head_brings_back_no_lease_that_has_run_out(void **state)
{
    struct world *world = *state;

    launch_with_lease(world, 1);
    tree_head_dismiss(world->tree, 1, world->now);
    run(world, TIMEOUT);
    assert_host_event_only_of(world, 1, 1U << HOST_FENCED);
    world->hosts[HEAD].frozen = true;
    run(world, TIMEOUT / 2);
    assert_true(world->hosts[1].lease < world->now - TIMEOUT / 2);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_multicast_crosses_each_link_once_and_is_then_forgotten),
        TEST(what_a_broken_link_swallowed_is_sent_again_in_order),
        TEST(output_that_cannot_flow_is_overtaken_and_not_lost),
        TEST(a_stuck_host_holds_up_nobody_and_alone_is_blamed),
        TEST(a_frozen_relay_alone_is_lost),
        TEST(a_pause_of_the_head_ends_nothing),
        TEST(a_dismissed_relay_stays_for_those_below),
        TEST(a_host_that_is_only_presumed_dead_is_fenced_after_its_lease),
        TEST(a_host_that_is_seen_to_die_is_fenced_at_once),
        TEST(a_stopped_head_prolongs_a_lease_and_honours_it_when_it_wakes),
        TEST(a_stopped_head_brings_back_no_lease_that_has_run_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
