#include "node/tree_io.h"

#include "lib/os/boot_clock.h"
#include "tree/boot.h"
#include "tree/core/tree_node.h"
#include "tree/net/dialer.h"
#include "tree/relay.h"

struct node_tree_io {
    struct relay relay;
    struct boot *boot;
    const struct node_tree_io_ops *ops;
    void *ctx;
    struct tree_node *tree;
    struct dialer *dialer;
    struct timer *timer;
    msec_t lease; /* 0 once it has been passed on */
    /* Passed on in the loop's next turn, after the frames for the nodes below have been sent. */
    bool ended, closed;
    char *why;
};

static void rearm(struct node_tree_io *tree_io)
{
    msec_t deadline =
        tree_io->ended || tree_io->closed || tree_io->lease ? 0 : tree_node_deadline(tree_io->tree);

    if (deadline && deadline != MSEC_NEVER)
        deadline += clock_now() - boot_clock_now();
    timer_set(tree_io->timer, deadline);
}

static void end_link_if_cut_off(struct node_tree_io *tree_io)
{
    struct link *link = tree_node_doubted_link(tree_io->tree);

    if (link && link_is_unreachable(link)) {
        tree_node_link_ended(tree_io->tree, link, "the network does not answer", boot_clock_now());
        relay_drop(&tree_io->relay, link);
    }
}

static void on_timer(void *ctx)
{
    struct node_tree_io *tree_io = ctx;

    if (tree_io->lease) {
        msec_t until = tree_io->lease;

        tree_io->lease = 0;
        tree_io->ops->lease(tree_io->ctx, until);
    }
    if (tree_io->ended) {
        tree_io->ended = false;
        tree_io->ops->ended(tree_io->ctx, tree_io->why, tree_node_head_vanished(tree_io->tree));
    }
    tree_node_tick(tree_io->tree, boot_clock_now());
    end_link_if_cut_off(tree_io);
    bool closed = tree_io->closed;
    tree_io->closed = false;
    rearm(tree_io);
    if (closed)
        tree_io->ops->closed(tree_io->ctx);
}

static void on_frame(void *ctx, struct link *link, const struct frame *frame)
{
    struct node_tree_io *tree_io = ctx;

    tree_node_receive(tree_io->tree, link, frame, boot_clock_now());
    rearm(tree_io);
}

static void on_link_end(void *ctx, struct link *link, const char *why)
{
    struct node_tree_io *tree_io = ctx;

    tree_node_link_ended(tree_io->tree, link, why, boot_clock_now());
    rearm(tree_io);
}

static void on_agent_end(void *ctx, const struct agent_end *end)
{
    struct node_tree_io *tree_io = ctx;

    tree_node_agent_ended(tree_io->tree, end, boot_clock_now());
    rearm(tree_io);
}

static void on_connected(void *ctx, struct channel channel)
{
    struct node_tree_io *tree_io = ctx;

    tree_io->boot->way = "TCP";
    tree_node_dialed(tree_io->tree, relay_adopt(&tree_io->relay, channel), boot_clock_now());
    rearm(tree_io);
}

static void on_dial_failed(void *ctx, bool head_refused, const char *why)
{
    struct node_tree_io *tree_io = ctx;

    tree_node_dial_failed(tree_io->tree, head_refused, why, boot_clock_now());
    rearm(tree_io);
}

static void on_probe_heard(void *ctx)
{
    struct node_tree_io *tree_io = ctx;

    tree_io->boot->way = "TCP";
    tree_node_probe_heard(tree_io->tree, boot_clock_now());
    rearm(tree_io);
}

static void start(void *ctx, const Boot *boot)
{
    relay_launch(ctx, boot, NULL);
}

static void deliver(void *ctx, uint32_t node, const uint8_t *data, size_t size, struct blob *owner)
{
    struct node_tree_io *tree_io = ctx;

    tree_io->ops->message(tree_io->ctx, data, size);
}

static void note_closed(void *ctx)
{
    struct node_tree_io *tree_io = ctx;

    tree_io->closed = true;
}

static void dial(void *ctx, Listener *const *listeners, size_t count, bool urgent)
{
    struct node_tree_io *tree_io = ctx;

    dialer_start(tree_io->dialer, listeners, count, urgent);
}

static void probe(void *ctx, Listener *listener)
{
    dialer_probe(((struct node_tree_io *)ctx)->dialer, listener);
}

static bool on_hold(void *ctx)
{
    return dialer_is_on_hold(((struct node_tree_io *)ctx)->dialer);
}

static void note_ended(void *ctx, const char *why)
{
    struct node_tree_io *tree_io = ctx;

    tree_io->ended = true;
    tree_io->lease = 0;
    tree_io->why = why ? xstrdup(why) : NULL;
}

/* That a head is merely stopped proves nothing if another may take over from it. */
static msec_t hold_confirmed(void *ctx, msec_t least)
{
    struct node_tree_io *tree_io = ctx;

    return tree_io->boot->pool->head_may_move ? MSEC_NEVER : dialer_hold_confirmed(tree_io->dialer, least);
}

static void note_lease(void *ctx, msec_t until)
{
    ((struct node_tree_io *)ctx)->lease = until;
}

struct node_tree_io *node_tree_io_new(struct event_base *loop, struct reaper *reaper, struct boot *boot,
                                      const struct node_tree_io_ops *ops, void *ctx)
{
    static const struct relay_ops relay_ops = {on_frame, on_link_end, on_agent_end};
    static const struct dialer_ops dialer_ops = {on_connected, on_dial_failed, on_probe_heard};
    static const struct tree_node_ops tree_node_ops = {
        {relay_send, relay_drop, relay_listener, start, relay_booted, relay_cancel, deliver, note_closed},
        dial,
        probe,
        on_hold,
        note_ended,
        hold_confirmed,
        note_lease};
    struct node_tree_io *tree_io = xcalloc(1, sizeof *tree_io);
    struct boot_link *first = boot->link;
    struct link *link = NULL;

    relay_init(&tree_io->relay, loop, reaper, METHOD_SSH, first->orders, &relay_ops);
    tree_io->boot = boot;
    tree_io->ops = ops;
    tree_io->ctx = ctx;
    tree_io->dialer = dialer_new(loop, tree_io->relay.tls, &dialer_ops, tree_io);
    tree_io->timer = timer_new(loop, on_timer, tree_io);
    if (first->in >= 0)
        link = relay_adopt(&tree_io->relay, (struct channel){first->in, first->out, NULL});
    if (boot->forked)
        link_share_arena(link);
    first->in = first->out = -1;
    tree_io->tree = tree_node_new(first->orders, link, &tree_node_ops, tree_io, boot_clock_now());
    rearm(tree_io);
    return tree_io;
}

void node_tree_io_free(struct node_tree_io *tree_io)
{
    if (!tree_io)
        return;
    tree_node_free(tree_io->tree);
    dialer_free(tree_io->dialer);
    relay_clear(&tree_io->relay);
    timer_free(tree_io->timer);
    free(tree_io->why);
    free(tree_io);
}

void node_tree_io_send(struct node_tree_io *tree_io, struct blob *message, bool bulk)
{
    tree_node_send(tree_io->tree, message, bulk);
    rearm(tree_io);
}

void node_tree_io_want_lease(struct node_tree_io *tree_io)
{
    tree_node_want_lease(tree_io->tree);
    rearm(tree_io);
}

void node_tree_io_close(struct node_tree_io *tree_io)
{
    tree_io->ended = false;
    tree_node_close(tree_io->tree, boot_clock_now());
    rearm(tree_io);
}
