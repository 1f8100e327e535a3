#include "network.h"

#include "lib/wire/msg.h"

enum {
    NS_PER_BYTE = 8, /* 1 Gbit/s */
    MAX_RESET_DELAY_MS = 300,
};

/* The data is shared, not copied, or a broadcast to 10,000 hosts would not fit in memory. */
struct packet {
    struct packet *next;
    msec_t arrival;
    struct blob *header; /* NULL for the end of the link */
    struct blob *owner;
    const uint8_t *data;
    size_t size;
};

void network_clear(struct network *network)
{
    VEC_CLEAR(&network->stations);
    VEC_CLEAR(&network->links);
}

static unsigned side_of(const struct machine *machine, msec_t now)
{
    return machine->cut_until > now ? machine->side : 0;
}

msec_t network_outage(const struct station *from, const struct machine *to)
{
    msec_t now = from->actor.agenda->now;
    unsigned here = side_of(from->machine, now), there = side_of(to, now);

    if (here == there)
        return 0;
    return msec_min(here ? from->machine->cut_until : MSEC_NEVER, there ? to->cut_until : MSEC_NEVER) - now;
}

msec_t network_latency(const struct station *from, const struct machine *to)
{
    return from->machine == to ? 0 : roughly(from->actor.agenda, 1, from->network->max_latency);
}

void station_join(struct station *station, uint32_t node)
{
    station->listener = (Listener){WIRE(listener), .node = node, .port = station->network->stations.count};
    VEC_PUSH(&station->network->stations, station);
}

void station_clear(struct station *station)
{
    VEC_CLEAR(&station->links);
    map_clear(&station->agents, NULL);
}

Listener *station_listener(void *station)
{
    return &((struct station *)station)->listener;
}

void station_exit(struct station *station)
{
    station->actor.dead = true;
    VEC_EACH (link, &station->links)
        if (!(*link)->closed)
            link_drop(station, *link);
}

static void packet_free(struct packet *packet)
{
    blob_unref(packet->header);
    blob_unref(packet->owner);
    free(packet);
}

static void discard_packets(struct link *link)
{
    for (struct packet *packet; (packet = link->first); packet_free(packet))
        link->first = packet->next;
}

static void link_free(void *link)
{
    discard_packets(link);
    free(link);
}

static struct link *end_new(struct station *station)
{
    struct link *link = agenda_keep(station->actor.agenda, xcalloc(1, sizeof *link), link_free);

    link->station = station;
    VEC_PUSH(&station->links, link);
    return link;
}

struct link *link_new(struct station *from, struct station *to)
{
    struct link *link = end_new(from);

    link->peer = end_new(to);
    link->peer->peer = link;
    if (from->machine != to->machine)
        VEC_PUSH(&from->network->links, link);
    return link;
}

static void count(struct station *station, const struct packet *packet)
{
    actor_work(&station->actor, station->network->frame_ns);
    station->frames++;
    station->bytes += packet->header->size + packet->size;
}

static void deliver(struct link *link, const struct packet *packet)
{
    struct station *station = link->station;
    struct frame frame;

    if (!packet->header) {
        link->closed = true;
        station->ops->link_ended(station, link);
        return;
    }
    ssize_t size = frame_parse(packet->header->data, packet->header->size, &frame);
    EXPECT(&station->actor, size == (ssize_t)packet->header->size && packet->size <= FRAME_MAX_DATA,
           "it was sent a malformed frame");
    frame.owner = packet->owner;
    frame.data = packet->data;
    frame.size = packet->size;
    count(station, packet);
    if (station->network->frame_ns)
        actor_work(&station->actor, (int64_t)(packet->header->size + packet->size) * NS_PER_BYTE);
    station->ops->receive(station, link, &frame);
}

static void pump(void *arg)
{
    struct link *link = arg;
    struct actor *actor = &link->station->actor;
    msec_t outage = network_outage(link->station, link->peer->station->machine);

    /* Where frames take time, a process reads on until that has run out. Elsewhere anything may come between.
     */
    for (struct packet *packet; (packet = link->first) && !outage && packet->arrival <= actor->agenda->now;) {
        link->first = packet->next;
        deliver(link, packet);
        packet_free(packet);
        if (!link->station->network->frame_ns || actor_time_ns(actor) / NS_PER_MS > actor->agenda->now)
            break;
    }
    link->pumping = link->first;
    if (link->first)
        after(actor, outage ? outage : link->first->arrival - actor->agenda->now, pump, link);
}

/* Takes `packet`. */
static void enqueue(struct link *link, struct packet *packet, msec_t delay)
{
    struct station *station = link->station;

    if (link->closed) {
        packet_free(packet);
        return;
    }
    delay += network_latency(station, link->peer->station->machine);
    packet->arrival = station->actor.agenda->now + delay;
    *(link->first ? &link->last->next : &link->first) = packet;
    link->last = packet;
    if (!link->pumping)
        after(&station->actor, delay, pump, link);
    link->pumping = true;
}

static msec_t time_to_send(struct station *station, size_t bytes)
{
    int64_t ready = actor_time_ns(&station->actor), *until = &station->machine->sending_until_ns;

    *until = (*until > ready ? *until : ready) + (int64_t)bytes * NS_PER_BYTE;
    return *until / NS_PER_MS - station->actor.agenda->now;
}

void link_send(void *station, void *end, const struct frame *frame)
{
    struct link *link = end;
    struct frame bare = *frame;

    EXPECT(station, link->station == station && !link->closed, "it sends on a link that it has let go");
    if (link->broken)
        return;

    struct packet *packet = xmalloc(sizeof *packet);
    bare.size = 0;
    *packet = (struct packet){.header = frame_pack(&bare), .data = frame->data, .size = frame->size};
    if (frame->owner) {
        packet->owner = blob_ref(frame->owner);
    } else if (frame->size) {
        packet->owner = blob_new(frame->size);
        packet->data = memcpy(packet->owner->data, frame->data, frame->size);
    }
    count(station, packet);
    enqueue(link->peer, packet, time_to_send(station, packet->header->size + packet->size));
}

void link_drop(void *station, void *end)
{
    struct link *link = end;

    EXPECT(station, !link->closed, "it drops a link that it has let go");
    link->closed = true;
    discard_packets(link);
    if (!link->broken)
        enqueue(link->peer, xcalloc(1, sizeof(struct packet)), 0);
}

static void end_both_ways(struct link *link, bool abruptly)
{
    if (link->broken)
        return;
    for (int i = 0; i < 2; i++, link = link->peer) {
        link->broken = true;
        if (abruptly)
            discard_packets(link);
        enqueue(link, xcalloc(1, sizeof(struct packet)),
                abruptly ? roughly(link->station->actor.agenda, 0, MAX_RESET_DELAY_MS) : 0);
    }
}

void link_hang_up(struct link *link)
{
    end_both_ways(link, false);
}

void link_reset(struct link *link)
{
    end_both_ways(link, true);
}
