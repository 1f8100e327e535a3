#include "tree/core/children.h"

#include "lib/base/buf.h"
#include "lib/base/map.h"
#include "lib/wire/msg.h"

enum {
    LONGEST_CLOSING_MS = 20000 /* for children that keep sending but never exit */
};

/* A link from below. It is `active` while its node uses it: a node that has moved to TCP keeps ssh as a
 * spare. */
struct tree_child {
    void *link;
    uint32_t node;
    uint64_t epoch;
    bool active, silent;
    msec_t heard;
    struct idset routed;  /* the nodes that are reached through this link */
    struct idset sending; /* during children_multicast() */
};

struct route {
    struct tree_child *via;
    uint64_t epoch;
};

struct children {
    struct children_config config;
    struct map children; /* by link */
    struct map routes;   /* by node */
    struct map agents;   /* by node: the number of the start attempt that its agent runs */
    size_t active_count;
    msec_t next_beat, last_heard;
    enum {
        CHILDREN_OPEN,
        CHILDREN_CLOSING,
        CHILDREN_CLOSED
    } state;
    msec_t closing_since, closing_timeout;
};

struct children *children_new(const struct children_config *config)
{
    struct children *children = xcalloc(1, sizeof *children);

    children->config = *config;
    children->next_beat = config->timeouts->now + config->timeouts->heartbeat;
    return children;
}

static void child_free(void *arg)
{
    struct tree_child *child = arg;

    idset_clear(&child->routed);
    free(child);
}

void children_free(struct children *children)
{
    if (!children)
        return;
    map_clear(&children->children, child_free);
    map_clear(&children->routes, free);
    map_clear(&children->agents, free);
    free(children);
}

static void transmit(struct children *children, const struct tree_child *child, const struct frame *frame)
{
    children->config.ops->send(children->config.ctx, child->link, frame);
}

static void report(struct children *children, const LinkReport *link_report)
{
    children->config.report(children->config.owner, link_report);
}

static LinkReport link_report_of(const struct children *children, const struct tree_child *child,
                                 LinkReport__Kind kind)
{
    return (LinkReport){WIRE(link_report),
                        .kind = kind,
                        .node = child->node,
                        .epoch = child->epoch,
                        .silent_ms = children->config.timeouts->now - child->heard,
                        .detail = "",
                        .hint = ""};
}

static void set_active(struct children *children, struct tree_child *child, bool active)
{
    children->active_count = children->active_count - child->active + active;
    child->active = active;
    child->silent = false;
}

static void forget(struct children *children, struct tree_child *child)
{
    set_active(children, child, false);
    IDSET_EACH (node, &child->routed)
        free(map_remove(&children->routes, node));
    map_remove(&children->children, (uintptr_t)child->link);
    child_free(child);
}

static void drop(struct children *children, struct tree_child *child)
{
    children->config.ops->drop(children->config.ctx, child->link);
    forget(children, child);
}

static struct tree_child *child_on(struct children *children, void *link)
{
    struct tree_child *child = map_get(&children->children, (uintptr_t)link);

    if (!child) {
        child = xcalloc(1, sizeof *child);
        child->link = link;
        child->node = ID_NONE;
        map_put(&children->children, (uintptr_t)link, child);
    }
    return child;
}

void children_heard(struct children *children, void *link)
{
    struct tree_child *child = child_on(children, link);

    child->heard = children->last_heard = children->config.timeouts->now;
    if (child->silent) {
        LinkReport link_report = link_report_of(children, child, LINK_REPORT__KIND__HEARD);

        child->silent = false;
        report(children, &link_report);
    }
}

static bool attach(struct children *children, struct tree_child *child, struct frame *frame)
{
    struct route *route = map_get(&children->routes, frame->node);

    if (route && frame->seq <= route->epoch) {
        if (epoch_attempt(frame->seq) < epoch_attempt(route->epoch))
            transmit(children, child,
                     &(struct frame){.type = FRAME_EXPEL, .node = frame->node, .seq = frame->seq});
        return false;
    }
    if (route) {
        idset_remove(&route->via->routed, frame->node);
        if (route->via->node == frame->node)
            set_active(children, route->via, false);
    } else {
        route = xmalloc(sizeof *route);
        map_put(&children->routes, frame->node, route);
    }
    *route = (struct route){child, frame->seq};
    idset_add(&child->routed, frame->node);
    if (frame->parent == frame->node) { /* a node names itself, and its parent corrects that */
        frame->parent = children->config.node;
        child->node = frame->node;
        child->epoch = frame->seq;
        set_active(children, child, true);
    }
    return true;
}

static void report_death(struct children *children, const struct frame *frame)
{
    char *how = frame_text(frame);

    report(children, &(LinkReport){WIRE(link_report), .kind = LINK_REPORT__KIND__DIED, .node = frame->node,
                                   .epoch = frame->seq, .detail = how, .hint = ""});
    free(how);
}

bool children_receive(struct children *children, void *link, struct frame *frame)
{
    children_heard(children, link);
    struct tree_child *child = map_get(&children->children, (uintptr_t)link);
    if (!child)
        return false;

    switch (frame->type) {
    case FRAME_ATTACH:
        return attach(children, child, frame);
    case FRAME_UP:
    case FRAME_ACK:
    case FRAME_LEASE:
        return idset_has(&child->routed, frame->node);
    case FRAME_DIED:
        drop(children, child);
        report_death(children, frame);
        return false;
    default:
        return false;
    }
}

void children_link_ended(struct children *children, void *link, const char *why)
{
    struct tree_child *child = child_on(children, link);
    LinkReport link_report = link_report_of(children, child, LINK_REPORT__KIND__BROKEN);
    bool active = child->active;

    link_report.detail = (char *)why;
    if (!child->silent)
        link_report.silent_ms = 0;
    forget(children, child);
    if (active && children->state == CHILDREN_OPEN)
        report(children, &link_report);
}

static void transmit_to_set(struct children *children, struct tree_child *child, struct frame frame)
{
    struct buf ranges = {0};

    IDSET_EACH_RANGE (range, &child->sending) {
        frame_write_range(range, (uint8_t *)buf_reserve(&ranges, FRAME_RANGE_SIZE));
        buf_commit(&ranges, FRAME_RANGE_SIZE);
        frame.ranges = (const uint8_t *)ranges.data;
        frame.range_count = ranges.size / FRAME_RANGE_SIZE;
        if (frame.range_count == FRAME_MAX_RANGES || range.last == idset_last(&child->sending)) {
            transmit(children, child, &frame);
            buf_clear(&ranges);
        }
    }
    idset_clear(&child->sending);
}

void children_multicast(struct children *children, const struct idset *nodes, const struct frame *frame)
{
    VEC(struct tree_child *) targets = {0};
    struct frame shared = *frame;
    struct blob *copy = NULL;
    struct tree_child *via = NULL;
    uint32_t served = 0; /* the last node of its run */

    /* A link serves runs of nodes, so the route of the first of a run stands for the rest. */
    for (struct idrange run = idset_next_range(nodes, 0); run.first != ID_NONE;
         run = idset_next_range(nodes, run.last + 1)) {
        if (!via || run.first > served) {
            const struct route *route = map_get(&children->routes, run.first);

            via = route ? route->via : NULL;
            served = via ? idset_next_range(&via->routed, run.first).last : run.first;
        }
        run.last = served < run.last ? served : run.last;
        if (!via)
            continue;
        if (idset_is_empty(&via->sending))
            VEC_PUSH(&targets, via);
        idset_add_range(&via->sending, run.first, run.last);
    }
    if (targets.count > 1 && !frame->owner && frame->size) {
        shared.owner = copy = blob_of(frame->data, frame->size);
        shared.data = copy->data;
    }
    VEC_EACH (child, &targets)
        transmit_to_set(children, *child, shared);
    blob_unref(copy);
    VEC_CLEAR(&targets);
}

void children_unicast(struct children *children, const struct frame *frame)
{
    struct route *route = map_get(&children->routes, frame->node);
    bool expels = frame->type == FRAME_EXPEL;

    if (!route || (expels && epoch_attempt(frame->seq) < epoch_attempt(route->epoch)))
        return;
    struct tree_child *child = route->via;
    transmit(children, child, frame);
    if (expels && child->node == frame->node) {
        drop(children, child);
    } else if (expels) {
        idset_remove(&child->routed, frame->node);
        free(map_remove(&children->routes, frame->node));
    }
}

void children_broadcast(struct children *children, const struct frame *frame)
{
    MAP_EACH (entry, &children->children) {
        const struct tree_child *child = entry->value;

        if (child->active)
            transmit(children, child, frame);
    }
}

void children_start(struct children *children, const Boot *boot, Listener *const *ancestors, size_t count)
{
    VEC(Listener *) listeners = {0};
    Boot full = *boot;

    if (!boot->here)
        VEC_PUSH(&listeners, children->config.ops->listener(children->config.ctx));
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(&listeners, ancestors[i]);
    full.listeners = listeners.items;
    full.n_listeners = listeners.count;
    if (!boot->host->applicant) /* a host that joins starts its own node, so there is no agent to wait for */
        map_put(&children->agents, boot->node, xmemdup(&boot->attempt, sizeof boot->attempt));
    children->config.ops->start(children->config.ctx, &full);
    VEC_CLEAR(&listeners);
}

void children_agent_ended(struct children *children, const struct agent_end *end)
{
    uint32_t *attempt = map_remove(&children->agents, end->node);

    if (attempt && children->state == CHILDREN_OPEN)
        report(children,
               &(LinkReport){WIRE(link_report),
                             .kind = end->died ? LINK_REPORT__KIND__DIED : LINK_REPORT__KIND__AGENT_ENDED,
                             .node = end->node, .epoch = epoch_first(*attempt), .detail = (char *)end->detail,
                             .hint = (char *)end->hint, .presumed = end->presumed});
    free(attempt);
}

void children_withdraw(struct children *children, uint32_t node)
{
    if (!map_get(&children->agents, node) || children->config.ops->booted(children->config.ctx, node))
        return;
    children->config.ops->cancel(children->config.ctx, node);
    children_agent_ended(children, &(struct agent_end){node, false, "it did not answer", "", false});
}

void children_cancel(struct children *children, uint32_t node)
{
    uint32_t *attempt = map_remove(&children->agents, node);

    if (attempt)
        children->config.ops->cancel(children->config.ctx, node);
    free(attempt);
}

void children_close(struct children *children, msec_t timeout)
{
    if (children->state != CHILDREN_OPEN)
        return;
    children->state = CHILDREN_CLOSING;
    children->closing_since = children->last_heard = children->config.timeouts->now;
    children->closing_timeout = timeout;
}

static msec_t closing_deadline(const struct children *children)
{
    if (children->state != CHILDREN_CLOSING)
        return MSEC_NEVER;
    if (!children->active_count && !children->agents.count)
        return children->closing_since;
    return msec_min(children->last_heard + children->closing_timeout,
                    children->closing_since + LONGEST_CLOSING_MS);
}

msec_t children_deadline(const struct children *children)
{
    return children->state == CHILDREN_CLOSED ? MSEC_NEVER
                                              : msec_min(children->next_beat, closing_deadline(children));
}

static void finish_closing(struct children *children)
{
    children->state = CHILDREN_CLOSED;
    MAP_EACH (entry, &children->children)
        drop(children, entry->value);
    MAP_EACH (entry, &children->agents)
        children_cancel(children, entry->id);
    children->config.ops->closed(children->config.ctx);
}

static void send_heartbeats(struct children *children)
{
    const struct tree_timeouts *timeouts = children->config.timeouts;
    VEC(LinkReport) silent = {0};

    children->next_beat = timeouts->now + timeouts->heartbeat;
    children_broadcast(children, &(struct frame){.type = FRAME_BEAT});
    MAP_EACH (entry, &children->children) {
        struct tree_child *child = entry->value;

        if (child->active && !child->silent && timeouts->now - child->heard >= timeouts->suspect) {
            child->silent = true;
            VEC_PUSH(&silent, link_report_of(children, child, LINK_REPORT__KIND__SILENT));
        }
    }
    VEC_EACH (link_report, &silent)
        report(children, link_report);
    VEC_CLEAR(&silent);
}

void children_tick(struct children *children)
{
    msec_t now = children->config.timeouts->now;

    if (now >= closing_deadline(children))
        finish_closing(children);
    else if (now >= children->next_beat)
        send_heartbeats(children);
}
