/* When a client is deregistered, libpmix 4.2 closes its socket but goes on watching the descriptor. The next
 * client to get that descriptor is never heard, and hangs in PMIx_Init(). So clients are not deregistered
 * there: libpmix closes the socket properly, and cleans up after the client, when it sees the proxy's end
 * close. */
#include "supervisor/pmix/quirks/quirks.h"

bool stale_socket_forbids_deregistering(void)
{
    return libpmix.version < LIBPMIX_VERSION(5, 0, 0);
}
