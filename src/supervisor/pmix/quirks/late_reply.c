/* libpmix 4.2 to 6.1 packs the reply to a get that had to wait in its own way, which a client before version
 * 4 cannot read. The proxy drops that reply and asks again. The values are there by then, so libpmix answers
 * at once, and in the client's packing. */
#include "supervisor/pmix/proxy/inspect.h"

static void body_free(void *body)
{
    if (body)
        buf_clear(body);
    free(body);
}

void late_reply_keep_get(struct connection *conn, const struct client_request *request)
{
    if (request->command != COMMAND_GET || !packs_fixed_width(conn->version))
        return;
    struct buf *body = xcalloc(1, sizeof *body);

    buf_add(body, request->frame.body, request->frame.size);
    body_free(map_put(&conn->quirks.open_gets, request->frame.tag, body));
}

bool late_reply_ask_again(struct connection *conn, struct proxy_frame reply)
{
    struct buf *body = map_get(&conn->quirks.open_gets, reply.tag);
    bool late = body && reply_changes_packing(reply, conn->version);

    if (late && body->size) {
        inspect_get_again(conn, frame_of(reply.tag, body));
        buf_clear(body);
        return true;
    }
    if (late) /* for the second time, so what it asks for is not among the values */
        proxy_refuse(conn, reply.tag, PMIX_ERR_NOT_FOUND);
    body_free(map_remove(&conn->quirks.open_gets, reply.tag));
    return late;
}

void late_reply_clear(struct connection *conn)
{
    map_clear(&conn->quirks.open_gets, body_free);
}
