/* Rank 0 raises two events for its world. A handler without codes must get once the one that is not marked
 * PMIX_EVENT_NON_DEFAULT. */
#include "pmix_probe.h"

enum {
    FOR_ANY = PMIX_EXTERNAL_ERR_BASE - 1,
    BY_CODE_ONLY = PMIX_EXTERNAL_ERR_BASE - 2,
};

static atomic_int wanted, unwanted;

static void on_event(size_t id, pmix_status_t code, const pmix_proc_t *source, pmix_info_t info[],
                     size_t count, pmix_info_t results[], size_t result_count,
                     pmix_event_notification_cbfunc_fn_t done, void *arg)
{
    wanted += code == FOR_ANY;
    unwanted += code == BY_CODE_ONLY;
    done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, arg);
}

int main(void)
{
    pmix_info_t by_code_only = flag(PMIX_EVENT_NON_DEFAULT);

    begin();
    REQUIRE(PMIx_Register_event_handler(NULL, 0, NULL, 0, on_event, NULL, NULL) >= 0);
    OK(PMIx_Fence(NULL, 0, NULL, 0));
    if (self.rank == 0) {
        OK(PMIx_Notify_event(BY_CODE_ONLY, &self, PMIX_RANGE_NAMESPACE, &by_code_only, 1, NULL, NULL));
        OK(PMIx_Notify_event(FOR_ANY, &self, PMIX_RANGE_NAMESPACE, NULL, 0, NULL, NULL));
    }
    REQUIRE(reaches(&wanted, 1));
    OK(PMIx_Fence(NULL, 0, NULL, 0));
    REQUIRE(wanted == 1 && !unwanted);
    return end(self.rank == 0);
}
