/* A fence, a connect and a group construct that the last rank does not join.
 * Usage: pmix_collectives timeout|late|dies|never-starts|leaves SIZE */
#include <signal.h>

#include "pmix_probe.h"

static atomic_int answers, successes, timeouts, losses;

static void on_answer(pmix_status_t status, void *context)
{
    successes += status == PMIX_SUCCESS;
    timeouts += status == PMIX_ERR_TIMEOUT;
    answers++;
}

static void on_group(pmix_status_t status, pmix_info_t *info, size_t count, void *context,
                     pmix_release_cbfunc_t release, void *release_context)
{
    on_answer(status, context);
}

static void on_loss(size_t id, pmix_status_t code, const pmix_proc_t *source, pmix_info_t info[],
                    size_t count, pmix_info_t results[], size_t result_count,
                    pmix_event_notification_cbfunc_fn_t done, void *context)
{
    const pmix_value_t *affected = find(info, count, PMIX_EVENT_AFFECTED_PROC);

    REQUIRE(affected && affected->data.proc->rank == job_size - 1);
    losses++;
    done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, context);
}

/* Four at once, so that a time-out is waited for once. */
static void enter_all(const char *group, const pmix_info_t *info, size_t count)
{
    pmix_proc_t *listed = calloc(job_size + 1, sizeof *listed);

    for (uint32_t rank = 0; rank <= job_size; rank++) /* rank 0 twice */
        listed[rank] = member(job, rank % job_size);
    answers = successes = timeouts = 0;
    OK(PMIx_Fence_nb(&job, 1, info, count, on_answer, NULL));
    OK(PMIx_Fence_nb(listed, job_size + 1, info, count, on_answer, NULL));
    OK(PMIx_Connect_nb((pmix_proc_t[]){member(job, 0), job}, 2, info, count, on_answer, NULL));
    OK(PMIx_Group_construct_nb(group, &job, 1, info, count, on_group, NULL));
    free(listed);
}

static void try_all(const char *group, const pmix_info_t *info, size_t count)
{
    enter_all(group, info, count);
    REQUIRE(reaches(&answers, 4));
}

/* The node has this rank's earlier requests by the time that the last rank hears it. */
static void tell_last(void)
{
    char key[32];

    snprintf(key, sizeof key, "done.%u", self.rank);
    pmix_info_t name = info_of(key, "yes", PMIX_STRING);
    OK(PMIx_Publish(&name, 1));
}

static void await_others(void)
{
    pmix_info_t wait = flag(PMIX_WAIT);
    pmix_pdata_t done = {0};

    for (uint32_t rank = 0; rank < self.rank; rank++) {
        snprintf(done.key, sizeof done.key, "done.%u", rank);
        OK(PMIx_Lookup(&done, 1, &wait, 1));
    }
}

static void time_out(void)
{
    pmix_info_t second = info_of(PMIX_TIMEOUT, &(int){1}, PMIX_INT);

    if (self.rank == job_size - 1) {
        await_others();
    } else {
        try_all("late", &second, 1);
        REQUIRE(timeouts == 4);
        tell_last();
    }
    try_all("timely", &second, 0);
    REQUIRE(successes == 4);
}

/* The last rank makes the same calls as the others, but only after theirs have timed out. */
static void come_late(void)
{
    pmix_info_t second = info_of(PMIX_TIMEOUT, &(int){1}, PMIX_INT);
    pmix_info_t minute = info_of(PMIX_TIMEOUT, &(int){60}, PMIX_INT);
    bool is_last = self.rank == job_size - 1;

    if (is_last)
        await_others();
    try_all("again", is_last ? &minute : &second, 1);
    REQUIRE(timeouts == 4);
    tell_last();
    try_all("again", &minute, 1);
    REQUIRE(successes == 4);
}

static void outlive(bool during)
{
    pmix_status_t code = PMIX_ERR_PROC_ABORTED_BY_SIG;
    pmix_proc_t victim = member(job, job_size - 1);
    pmix_value_t *value;

    REQUIRE(PMIx_Register_event_handler(&code, 1, NULL, 0, on_loss, NULL, NULL) >= 0);
    if (during && self.rank == victim.rank) {
        await_others();
        printf("ready %d\n", getpid());
        fflush(stdout);
        pause();
    } else if (during) {
        enter_all("broken", NULL, 0);
        tell_last();
        REQUIRE(reaches(&answers, 4) && successes == 0);
    }
    REQUIRE(reaches(&losses, 1));
    try_all("survivors", NULL, 0);
    REQUIRE(successes == 4);
    REQUIRE(PMIx_Get(&victim, "never put", NULL, 0, &value) != PMIX_SUCCESS);
    REQUIRE(losses == 1);
}

int main(int argc, char **argv)
{
    const char *rank = getenv("PMIX_RANK");

    REQUIRE(argc == 3 && rank);
    uint32_t size = strtoul(argv[2], NULL, 10);
    bool is_last = strtoul(rank, NULL, 10) == size - 1;
    if (is_last && strcmp(argv[1], "never-starts") == 0)
        raise(SIGKILL);
    begin();
    REQUIRE(job_size == size);
    if (strcmp(argv[1], "timeout") == 0) {
        time_out();
    } else if (strcmp(argv[1], "late") == 0) {
        come_late();
    } else if (strcmp(argv[1], "leaves") != 0) {
        outlive(strcmp(argv[1], "dies") == 0);
    } else if (!is_last) {
        try_all("short", NULL, 0);
        REQUIRE(successes == 0);
    }
    return end(self.rank == 0);
}
