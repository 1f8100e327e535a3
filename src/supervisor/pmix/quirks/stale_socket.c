/* When a client that has not finalized is deregistered, libpmix 4.2 closes its socket but goes on watching
 * the descriptor. The next client to get that descriptor is never heard, and hangs in PMIx_Init(). Such a
 * client is therefore not deregistered: libpmix closes its socket properly on seeing the proxy's end close.
 */
#include "supervisor/pmix/quirks/quirks.h"

bool stale_socket_forbids_deregistering(const struct served_rank *rank)
{
    return libpmix.version < LIBPMIX_VERSION(5, 0, 0) && rank->unfinalized;
}
