/* Bytes from links, for the frame parser and then for the head's end of the tree and for a relay.
 * The input is a run of frames, each after a byte that picks its link and lets time pass. */
#include <assert.h>

#include "fuzz.h"
#include "lib/wire/msg.h"
#include "tree/core/tree_head.h"
#include "tree/core/tree_node.h"

enum {
    LINKS = 4, /* the first leads up from the relay */
    HOSTS = 6,
    TIMEOUT = 10000,
    TIME_STEP = 100,
};

/* A link is a pointer to whether it has been dropped. */
struct end {
    bool dropped[LINKS];
    Listener listener;
};

static void check_frame(void *ctx, void *link, const struct frame *frame)
{
    struct blob *packed = frame_pack(frame);
    struct frame again;
    ssize_t size = frame_parse(packed->data, packed->size, &again);

    assert(!*(bool *)link && size == (ssize_t)packed->size);
    blob_unref(packed);
}

static void drop(void *ctx, void *link)
{
    *(bool *)link = true;
}

static Listener *listener(void *ctx)
{
    return &((struct end *)ctx)->listener;
}

static bool booted(void *ctx, uint32_t node)
{
    return node % 2;
}

static void decode(void *ctx, uint32_t node, const uint8_t *data, size_t size, struct blob *owner)
{
    wire_free(msg_unpack(data, size));
}

static void ignore_start(void *ctx, const Boot *boot)
{
}

static void ignore_cancel(void *ctx, uint32_t node)
{
}

static void ignore_close(void *ctx)
{
}

static void ignore_text(void *ctx, const char *text)
{
}

static void ignore_host_event(void *ctx, uint32_t node, enum host_event event, const char *detail,
                              const char *hint)
{
}

static void ignore_dial(void *ctx, Listener *const *listeners, size_t count, bool urgent)
{
}

static void ignore_probe(void *ctx, Listener *listener)
{
}

static bool never_on_hold(void *ctx)
{
    return false;
}

#define TREE_OPS                                                                               \
    {                                                                                          \
        check_frame, drop, listener, ignore_start, booted, ignore_cancel, decode, ignore_close \
    }

static struct tree_head *start_root(struct end *end)
{
    static const struct tree_head_ops ops = {TREE_OPS, ignore_host_event, ignore_text};
    struct tree_head *tree =
        tree_head_new(&(struct tree_head_config){TREE_HEAD_STARTS_TREE, 2, TIMEOUT, TIMEOUT}, &ops, end, 0);
    HostSpec host = {WIRE(host_spec), .name = "n"}, *hosts[HOSTS];

    for (size_t i = 0; i < HOSTS; i++)
        hosts[i] = &host;
    tree_head_add(tree, hosts, NULL, HOSTS, 0);
    return tree;
}

static msec_t never_confirmed(void *ctx, msec_t least)
{
    return MSEC_NEVER;
}

static void ignore_lease(void *ctx, msec_t until)
{
}

static struct tree_node *start_relay(struct end *end)
{
    static const struct tree_node_ops ops = {TREE_OPS,    ignore_dial,     ignore_probe, never_on_hold,
                                             ignore_text, never_confirmed, ignore_lease};
    PoolSpec pool = {WIRE(pool_spec), .host_timeout_ms = TIMEOUT};
    Boot boot = {WIRE(boot), .attempt = 1, .head_host = "head", .pool = &pool};

    return tree_node_new(&boot, end->dropped, &ops, end, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct end head = {.listener = {WIRE(listener)}}, relay = head;
    struct tree_head *tree = start_root(&head);
    struct tree_node *tree_node = start_relay(&relay);
    msec_t now = 0;

    for (size_t at = 0; at < size;) {
        struct frame frame;
        size_t link = data[at] % LINKS;

        now += data[at++] / LINKS * TIME_STEP;

        ssize_t length = frame_parse(data + at, size - at, &frame);
        if (length <= 0 || (size_t)length > size - at)
            break;
        at += length;
        if (!head.dropped[link])
            tree_head_receive(tree, &head.dropped[link], &frame, now);
        if (!relay.dropped[link])
            tree_node_receive(tree_node, &relay.dropped[link], &frame, now);
        tree_head_tick(tree, now);
        tree_node_tick(tree_node, now);
    }
    tree_node_free(tree_node);
    tree_head_free(tree);
    return 0;
}
