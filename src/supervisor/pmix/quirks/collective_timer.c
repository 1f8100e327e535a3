/* libpmix 4.2 to 6.1 leaves the timer for a connect's PMIX_TIMEOUT running after it has passed the connect on
 * to tutti, and then ends it twice. tutti keeps the time for all collectives itself, and hides the key. */
#include "supervisor/pmix/quirks/quirks.h"

void collective_timer_disable(const Arrive *arrive, struct buf *body)
{
    if (arrive->timeout_ms)
        client_request_hide_key(body, PMIX_TIMEOUT);
}
