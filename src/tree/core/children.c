#include "tree/core/children.h"

#include "lib/base/buf.h"
#include "lib/base/map.h"
#include "lib/wire/msg.h"

enum {
    CLOSING_LIMIT = 20000 /* for children that talk on and never end */
};

/* A link from below. Its node may leave it idle for another and come back to it. */
struct child {
    void *link;
    uint32_t node;
    uint64_t epoch;
    bool active, silent;
    msec_t heard;
    struct idset routed;  /* the nodes whose route this is */
    struct idset sending; /* during fan_multicast() */
};

struct route {
    struct child *via;
    uint64_t epoch;
};

struct fan {
    struct fan_config config;
    struct map children; /* by link */
    struct map routes;   /* by node */
    struct map agents;   /* each node's attempt */
    size_t active_count;
    msec_t next_beat, last_heard;
    enum {
        FAN_OPEN,
        FAN_CLOSING,
        FAN_CLOSED
    } state;
    msec_t closing_since, closing_patience;
};

struct fan *fan_new(const struct fan_config *config)
{
    struct fan *fan = xcalloc(1, sizeof *fan);

    fan->config = *config;
    fan->next_beat = config->pace->now + config->pace->beat;
    return fan;
}

static void child_free(void *arg)
{
    struct child *child = arg;

    idset_clear(&child->routed);
    free(child);
}

void fan_free(struct fan *fan)
{
    if (!fan)
        return;
    map_clear(&fan->children, child_free);
    map_clear(&fan->routes, free);
    map_clear(&fan->agents, free);
    free(fan);
}

static void transmit(struct fan *fan, const struct child *child, const struct frame *frame)
{
    fan->config.ops->send(fan->config.ctx, child->link, frame);
}

static void tell(struct fan *fan, const Sighting *sighting)
{
    fan->config.sighted(fan->config.owner, sighting);
}

static Sighting sighting_of(const struct fan *fan, const struct child *child, Sighting__Kind kind)
{
    return (Sighting){WIRE(sighting),
                      .kind = kind,
                      .node = child->node,
                      .epoch = child->epoch,
                      .silent_ms = fan->config.pace->now - child->heard,
                      .detail = "",
                      .hint = ""};
}

static void set_active(struct fan *fan, struct child *child, bool active)
{
    fan->active_count = fan->active_count - child->active + active;
    child->active = active;
    child->silent = false;
}

static void forget(struct fan *fan, struct child *child)
{
    set_active(fan, child, false);
    IDSET_EACH (node, &child->routed)
        free(map_remove(&fan->routes, node));
    map_remove(&fan->children, (uintptr_t)child->link);
    child_free(child);
}

static void drop(struct fan *fan, struct child *child)
{
    fan->config.ops->drop(fan->config.ctx, child->link);
    forget(fan, child);
}

static struct child *child_on(struct fan *fan, void *link)
{
    struct child *child = map_get(&fan->children, (uintptr_t)link);

    if (!child) {
        child = xcalloc(1, sizeof *child);
        child->link = link;
        child->node = ID_NONE;
        map_put(&fan->children, (uintptr_t)link, child);
    }
    return child;
}

void fan_heard(struct fan *fan, void *link)
{
    struct child *child = child_on(fan, link);

    child->heard = fan->last_heard = fan->config.pace->now;
    if (child->silent) {
        Sighting sighting = sighting_of(fan, child, SIGHTING__KIND__HEARD);

        child->silent = false;
        tell(fan, &sighting);
    }
}

static bool attach(struct fan *fan, struct child *child, struct frame *frame)
{
    struct route *route = map_get(&fan->routes, frame->node);

    if (route && frame->seq <= route->epoch) {
        if (epoch_attempt(frame->seq) < epoch_attempt(route->epoch))
            transmit(fan, child,
                     &(struct frame){.type = FRAME_EXPEL, .node = frame->node, .seq = frame->seq});
        return false;
    }
    if (route) {
        idset_remove(&route->via->routed, frame->node);
        if (route->via->node == frame->node)
            set_active(fan, route->via, false);
    } else {
        route = xmalloc(sizeof *route);
        map_put(&fan->routes, frame->node, route);
    }
    *route = (struct route){child, frame->seq};
    idset_add(&child->routed, frame->node);
    if (frame->parent == frame->node) { /* the first hop fills it in */
        frame->parent = fan->config.node;
        child->node = frame->node;
        child->epoch = frame->seq;
        set_active(fan, child, true);
    }
    return true;
}

static void tell_death(struct fan *fan, const struct frame *frame)
{
    char *how = frame_text(frame);

    tell(fan, &(Sighting){WIRE(sighting), .kind = SIGHTING__KIND__DIED, .node = frame->node,
                          .epoch = frame->seq, .detail = how, .hint = ""});
    free(how);
}

bool fan_receive(struct fan *fan, void *link, struct frame *frame)
{
    fan_heard(fan, link);
    struct child *child = map_get(&fan->children, (uintptr_t)link);
    if (!child)
        return false;

    switch (frame->type) {
    case FRAME_ATTACH:
        return attach(fan, child, frame);
    case FRAME_UP:
    case FRAME_ACK:
    case FRAME_LEASE:
        return idset_has(&child->routed, frame->node);
    case FRAME_DIED:
        drop(fan, child);
        tell_death(fan, frame);
        return false;
    default:
        return false;
    }
}

void fan_link_ended(struct fan *fan, void *link, const char *why)
{
    struct child *child = child_on(fan, link);
    Sighting sighting = sighting_of(fan, child, SIGHTING__KIND__BROKEN);
    bool active = child->active;

    sighting.detail = (char *)why;
    if (!child->silent)
        sighting.silent_ms = 0;
    forget(fan, child);
    if (active && fan->state == FAN_OPEN)
        tell(fan, &sighting);
}

static void transmit_to_set(struct fan *fan, struct child *child, struct frame frame)
{
    struct buf ranges = {0};

    for (size_t i = 0; i < child->sending.ranges.count; i++) {
        frame_write_range(child->sending.ranges.items[i], (uint8_t *)buf_reserve(&ranges, FRAME_RANGE_SIZE));
        buf_commit(&ranges, FRAME_RANGE_SIZE);
        frame.ranges = (const uint8_t *)ranges.data;
        frame.range_count = ranges.size / FRAME_RANGE_SIZE;
        if (frame.range_count == FRAME_MAX_RANGES || i + 1 == child->sending.ranges.count) {
            transmit(fan, child, &frame);
            buf_clear(&ranges);
        }
    }
    idset_clear(&child->sending);
}

void fan_multicast(struct fan *fan, const struct idset *nodes, const struct frame *frame)
{
    VEC(struct child *) targets = {0};
    struct frame shared = *frame;
    struct blob *copy = NULL;

    IDSET_EACH (node, nodes) {
        struct route *route = map_get(&fan->routes, node);

        if (!route)
            continue;
        if (idset_is_empty(&route->via->sending))
            VEC_PUSH(&targets, route->via);
        idset_add(&route->via->sending, node);
    }
    if (targets.count > 1 && !frame->owner && frame->size) {
        shared.owner = copy = blob_of(frame->data, frame->size);
        shared.data = copy->data;
    }
    VEC_EACH (child, &targets)
        transmit_to_set(fan, *child, shared);
    blob_unref(copy);
    VEC_CLEAR(&targets);
}

void fan_unicast(struct fan *fan, const struct frame *frame)
{
    struct route *route = map_get(&fan->routes, frame->node);
    bool expels = frame->type == FRAME_EXPEL;

    if (!route || (expels && epoch_attempt(frame->seq) < epoch_attempt(route->epoch)))
        return;
    struct child *child = route->via;
    transmit(fan, child, frame);
    if (expels && child->node == frame->node) {
        drop(fan, child);
    } else if (expels) {
        idset_remove(&child->routed, frame->node);
        free(map_remove(&fan->routes, frame->node));
    }
}

void fan_tell_children(struct fan *fan, const struct frame *frame)
{
    MAP_EACH (entry, &fan->children) {
        const struct child *child = entry->value;

        if (child->active)
            transmit(fan, child, frame);
    }
}

void fan_start(struct fan *fan, const Boot *boot, Door *const *ancestors, size_t count)
{
    VEC(Door *) doors = {0};
    Boot full = *boot;

    if (!boot->here)
        VEC_PUSH(&doors, fan->config.ops->door(fan->config.ctx));
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(&doors, ancestors[i]);
    full.doors = doors.items;
    full.n_doors = doors.count;
    map_put(&fan->agents, boot->node, xmemdup(&boot->attempt, sizeof boot->attempt));
    fan->config.ops->start(fan->config.ctx, &full);
    VEC_CLEAR(&doors);
}

void fan_agent_ended(struct fan *fan, const struct agent_end *end)
{
    uint32_t *attempt = map_remove(&fan->agents, end->node);

    if (attempt && fan->state == FAN_OPEN)
        tell(fan, &(Sighting){
                      WIRE(sighting), .kind = end->died ? SIGHTING__KIND__DIED : SIGHTING__KIND__AGENT_ENDED,
                      .node = end->node, .epoch = epoch_first(*attempt), .detail = (char *)end->detail,
                      .hint = (char *)end->hint, .presumed = end->presumed});
    free(attempt);
}

void fan_withdraw(struct fan *fan, uint32_t node)
{
    if (!map_get(&fan->agents, node) || fan->config.ops->booted(fan->config.ctx, node))
        return;
    fan->config.ops->cancel(fan->config.ctx, node);
    fan_agent_ended(fan, &(struct agent_end){node, false, "it did not answer", "", false});
}

void fan_cancel(struct fan *fan, uint32_t node)
{
    uint32_t *attempt = map_remove(&fan->agents, node);

    if (attempt)
        fan->config.ops->cancel(fan->config.ctx, node);
    free(attempt);
}

void fan_close(struct fan *fan, msec_t patience)
{
    if (fan->state != FAN_OPEN)
        return;
    fan->state = FAN_CLOSING;
    fan->closing_since = fan->last_heard = fan->config.pace->now;
    fan->closing_patience = patience;
}

static msec_t closing_deadline(const struct fan *fan)
{
    if (fan->state != FAN_CLOSING)
        return MSEC_NEVER;
    if (!fan->active_count && !fan->agents.count)
        return fan->closing_since;
    return msec_min(fan->last_heard + fan->closing_patience, fan->closing_since + CLOSING_LIMIT);
}

msec_t fan_deadline(const struct fan *fan)
{
    return fan->state == FAN_CLOSED ? MSEC_NEVER : msec_min(fan->next_beat, closing_deadline(fan));
}

static void finish_closing(struct fan *fan)
{
    fan->state = FAN_CLOSED;
    MAP_EACH (entry, &fan->children)
        drop(fan, entry->value);
    MAP_EACH (entry, &fan->agents)
        fan_cancel(fan, entry->id);
    fan->config.ops->closed(fan->config.ctx);
}

static void beat(struct fan *fan)
{
    const struct pace *pace = fan->config.pace;
    VEC(Sighting) silent = {0};

    fan->next_beat = pace->now + pace->beat;
    fan_tell_children(fan, &(struct frame){.type = FRAME_BEAT});
    MAP_EACH (entry, &fan->children) {
        struct child *child = entry->value;

        if (child->active && !child->silent && pace->now - child->heard >= pace->patience) {
            child->silent = true;
            VEC_PUSH(&silent, sighting_of(fan, child, SIGHTING__KIND__SILENT));
        }
    }
    VEC_EACH (sighting, &silent)
        tell(fan, sighting);
    VEC_CLEAR(&silent);
}

void fan_tick(struct fan *fan)
{
    msec_t now = fan->config.pace->now;

    if (now >= closing_deadline(fan))
        finish_closing(fan);
    else if (now >= fan->next_beat)
        beat(fan);
}
