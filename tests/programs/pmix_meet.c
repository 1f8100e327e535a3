/* Two jobs find each other by name, connect, and read each other's values. Then each tells the other
 * of an event. With "group" they also try to form a group, and print how that went.
 * Usage: pmix_meet OWN_NAME OTHER_NAME [group] */
#include "pmix_probe.h"

static pmix_status_t event_code = PMIX_EXTERNAL_ERR_BASE - 1;
static atomic_int events_seen;

static void on_event(size_t id, pmix_status_t code, const pmix_proc_t *source, pmix_info_t info[],
                     size_t count, pmix_info_t results[], size_t result_count,
                     pmix_event_notification_cbfunc_fn_t done, void *arg)
{
    const pmix_value_t *number = find(info, count, "probe.number");

    if (strcmp(source->nspace, self.nspace) != 0 && number && number->data.uint32 == 7)
        events_seen++;
    done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, arg);
}

static void form_group(const pmix_proc_t both[2])
{
    pmix_info_t *results = NULL;
    size_t count = 0;
    pmix_status_t status = PMIx_Group_construct("both", both, 2, NULL, 0, &results, &count);

    puts(status == PMIX_SUCCESS ? "group formed" : "group refused");
}

/* The other job publishes its namespace. */
static pmix_proc_t look_up(const char *name)
{
    pmix_info_t wait = flag(PMIX_WAIT);
    pmix_pdata_t found = {0};
    pmix_proc_t other = {.rank = PMIX_RANK_WILDCARD};

    snprintf(found.key, sizeof found.key, "%s", name);
    OK(PMIx_Lookup(&found, 1, &wait, 1));
    REQUIRE(found.value.type == PMIX_PROC);
    memcpy(other.nspace, found.value.data.proc->nspace, sizeof other.nspace);
    return other;
}

int main(int argc, char **argv)
{
    REQUIRE(argc >= 3);
    begin();
    printf("ready %d\n", getpid());
    fflush(stdout);
    REQUIRE(PMIx_Register_event_handler(&event_code, 1, NULL, 0, on_event, NULL, NULL) >= 0);
    put("probe.value", 1000 * argv[1][0] + self.rank);
    if (self.rank == 0) {
        pmix_info_t name = info_of(argv[1], &job, PMIX_PROC);

        OK(PMIx_Publish(&name, 1));
    }
    pmix_proc_t other = look_up(argv[2]);
    bool first = strcmp(argv[1], argv[2]) < 0;
    pmix_proc_t both[] = {first ? job : other, first ? other : job};

    OK(PMIx_Connect(both, 2, NULL, 0));
    for (uint32_t rank = 0; rank < get(other, PMIX_JOB_SIZE)->data.uint32; rank++)
        REQUIRE(get(member(other, rank), "probe.value")->data.uint32 == 1000 * argv[2][0] + rank);
    pmix_info_t number = info_of("probe.number", &(uint32_t){7}, PMIX_UINT32);
    if (self.rank == 0)
        OK(PMIx_Notify_event(event_code, &self, PMIX_RANGE_SESSION, &number, 1, NULL, NULL));
    REQUIRE(reaches(&events_seen, 1));
    if (argc > 3)
        form_group(both);
    OK(PMIx_Fence(both, 2, NULL, 0));
    OK(PMIx_Disconnect(both, 2, NULL, 0));
    return end(self.rank == 0);
}
