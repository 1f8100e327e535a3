/* libpmix 4.2 to 6.1 adds a handler without codes to its list of default handlers only if that list exists,
 * and never creates it, so the handler gets no new events. Watching for the list's own code creates it.
 * This is done only for programs without MPI: Open MPI 4's default handler would abort on those events. */
#include <limits.h>

#include "supervisor/pmix/proxy/proxy.h"

void default_handler_enlist(struct connection *conn, const struct client_request *watch)
{
    struct buf body = {0};

    if (watch->codes.count || conn->quirks.events.watches_all || !conn->world->pmix_only)
        return;
    write_client_values(conn->version, &body, &(uint8_t){COMMAND_WATCH_EVENTS}, 1, PMIX_COMMAND);
    write_client_values(conn->version, &body, &(size_t){1}, 1, PMIX_SIZE);
    write_client_values(conn->version, &body, &(pmix_status_t){INT_MIN}, 1, PMIX_STATUS);
    write_client_values(conn->version, &body, &(size_t){0}, 1, PMIX_SIZE);
    proxy_to_server(conn, frame_of(TAG_PROXY, &body));
    buf_clear(&body);
}
