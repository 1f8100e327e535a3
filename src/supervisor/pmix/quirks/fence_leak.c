/* libpmix 4.2 and 5.0 leak memory in each fence that collects values. A world on one node has no use for
 * collecting, so the key that asks for it is hidden. */
#include "supervisor/pmix/collectives.h"
#include "supervisor/pmix/quirks/quirks.h"

void fence_leak_avoid(const struct pmix_service *service, const Arrive *arrive, struct buf *body)
{
    if (arrive->kind == ARRIVE__KIND__FENCE && collective_is_one_local_world(service, arrive))
        client_request_hide_key(body, PMIX_COLLECT_DATA);
}
