/* libpmix 4.2 to 6.1 gives a new event to every rank that watches for its code, whatever its range. It also
 * replays the events in its cache whenever a rank connects or adds a handler, even to a rank that has had
 * them or has no handler for them yet. The filter lets each event reach exactly its range, once. */
#include "supervisor/pmix/events.h"
#include "supervisor/pmix/proxy/proxy.h"

struct sent_event {
    uint64_t hash;
    pmix_status_t code;
    struct buf held; /* the frame's body, until the client watches for it */
    bool by_code_only;
    bool replayed; /* since the client last added a handler */
};

/* Equal events may really have been raised twice, so each one that was sent accounts for one replay. */
static bool is_new(struct event_filter *filter, const struct server_event *event)
{
    VEC_EACH (sent, &filter->sent) {
        if (event->is_replay && sent->hash == event->hash && !sent->replayed) {
            sent->replayed = true;
            return false;
        }
    }
    if (filter->sent.count == MAX_CACHED_EVENTS) {
        buf_clear(&filter->sent.items[0].held);
        VEC_REMOVE(&filter->sent, 0);
    }
    VEC_PUSH(&filter->sent, (struct sent_event){.hash = event->hash,
                                                .code = event->code,
                                                .by_code_only = event->by_code_only,
                                                .replayed = event->is_replay});
    return true;
}

static bool is_watched(const struct event_filter *filter, pmix_status_t code, bool by_code_only)
{
    VEC_EACH (watched, &filter->watched)
        if (*watched == code)
            return true;
    return filter->watches_all && !by_code_only;
}

bool event_filter_admit(struct connection *conn, struct proxy_frame frame)
{
    struct event_filter *filter = &conn->quirks.events;
    struct server_event event;

    if (!server_event_parse(frame, conn->version, &event))
        return true;
    bool same_world = strcmp(event.source.nspace, conn->world->spec->name) == 0;

    if (!event.is_replay && event.range == PMIX_RANGE_NAMESPACE && !same_world)
        return false;
    if (!event.is_replay && !conn->world->pmix_only && !is_watched(filter, event.code, true))
        return false; /* see default_handler.c */
    if (event.is_replay && same_world && event.source.rank == conn->rank)
        return false; /* a client delivers its own events itself */
    if (!is_new(filter, &event))
        return false;
    if (!event.is_replay || is_watched(filter, event.code, event.by_code_only))
        return true;
    /* Without a handler the client would drop it or, in version 4, forget its source. */
    buf_add(&filter->sent.items[filter->sent.count - 1].held, frame.body, frame.size);
    return false;
}

void event_filter_watch(struct connection *conn, const struct client_request *watch)
{
    struct event_filter *filter = &conn->quirks.events;

    filter->watches_all |= !watch->codes.count;
    VEC_EACH (code, &watch->codes)
        if (!is_watched(filter, *code, true))
            VEC_PUSH(&filter->watched, *code);
    VEC_EACH (sent, &filter->sent) {
        sent->replayed = false;
        if (sent->held.size && is_watched(filter, sent->code, sent->by_code_only)) {
            proxy_to_client(conn, frame_of(TAG_EVENT, &sent->held));
            buf_clear(&sent->held);
        }
    }
}

void event_filter_clear(struct event_filter *filter)
{
    VEC_EACH (sent, &filter->sent)
        buf_clear(&sent->held);
    VEC_CLEAR(&filter->sent);
    VEC_CLEAR(&filter->watched);
}
