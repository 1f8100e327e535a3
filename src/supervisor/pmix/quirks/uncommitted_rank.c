/* In libpmix 4.2 to 6.1, a get of a local rank's values waits until that rank commits, even after it has
 * ended. In a recoverable job the survivors go on, so the proxy commits nothing in its name. */
#include "supervisor/pmix/proxy/proxy.h"

void uncommitted_rank_ended(struct pmix_service *service, struct served_world *world,
                            const struct served_rank *rank)
{
    if (!world->spec->recoverable || !world->running || !world->registered || world->passthrough ||
        rank->commits)
        return;
    struct connection *conn = proxy_stand_in(service, world, rank->id);
    struct buf body = {0};

    if (!conn)
        return;
    write_client_values(conn->version, &body, &(uint8_t){COMMAND_COMMIT}, 1, PMIX_COMMAND);
    proxy_to_server(conn, frame_of(TAG_FIRST_REQUEST, &body));
    buf_clear(&body);
}
