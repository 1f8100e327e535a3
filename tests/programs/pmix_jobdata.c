/* Job data, late values, logging, clean-up and signals, for two apps of two ranks each. Makes the files
 * scratch.RANK, which must be gone afterwards. */
#include <limits.h>
#include <signal.h>

#include "pmix_probe.h"

static atomic_int signals;

static void on_signal(int signo)
{
    signals++;
}

static uint32_t peers_below(uint32_t limit)
{
    const char *host = get(self, PMIX_HOSTNAME)->data.string;
    uint32_t count = 0;

    for (uint32_t rank = 0; rank < limit; rank++)
        count += strcmp(get(member(job, rank), PMIX_HOSTNAME)->data.string, host) == 0;
    return count;
}

static void check_keys(const char *program)
{
    char dir[PATH_MAX];

    REQUIRE(job_size == 4 && get(job, PMIX_JOB_NUM_APPS)->data.uint32 == 2);
    REQUIRE(get(job, PMIX_UNIV_SIZE)->data.uint32 > 0 && get(job, PMIX_MAX_PROCS)->data.uint32 >= 4);
    REQUIRE(get(job, PMIX_NUM_NODES)->data.uint32 == 4 / peers_below(4));
    REQUIRE(get(job, PMIX_LOCAL_SIZE)->data.uint32 == peers_below(4));
    REQUIRE(get(job, PMIX_LOCAL_PROCS)->data.darray->size == peers_below(4));
    REQUIRE(get(job, PMIX_LOCALLDR)->data.rank == self.rank - peers_below(self.rank));
    REQUIRE(get(self, PMIX_LOCAL_RANK)->data.uint16 == peers_below(self.rank));
    REQUIRE(get(self, PMIX_NODE_RANK)->data.uint16 == peers_below(self.rank));
    REQUIRE(get(self, PMIX_APPNUM)->data.uint32 == self.rank / 2);
    REQUIRE(get(self, PMIX_APP_RANK)->data.rank == self.rank % 2);
    REQUIRE(get(self, PMIX_GLOBAL_RANK)->data.rank == self.rank);
    REQUIRE(get(job, PMIX_APP_SIZE)->data.uint32 == 2);
    REQUIRE(get(job, PMIX_APPLDR)->data.rank == self.rank / 2 * 2);
    REQUIRE(strcmp(get(job, PMIX_APP_ARGV)->data.string, program) == 0);
    REQUIRE(getcwd(dir, sizeof dir) && strcmp(get(job, PMIX_WDIR)->data.string, dir) == 0);
    REQUIRE(access(get(job, PMIX_NSDIR)->data.string, W_OK) == 0);
    REQUIRE(strstr(get(job, PMIX_NODE_LIST)->data.string, get(self, PMIX_HOSTNAME)->data.string));
    get(self, PMIX_NODEID);
}

/* Rank 0 asks for a key that the last rank commits only in its second go. */
static void check_late_value(void)
{
    pmix_info_t patiently = info_of(PMIX_TIMEOUT, &(int){20}, PMIX_INT);
    pmix_proc_t last = member(job, 3);
    pmix_value_t *value;

    put("early", 1);
    OK(PMIx_Fence(NULL, 0, NULL, 0));
    if (self.rank == 3) {
        usleep(100 * 1000);
        put("late", 2);
    } else if (self.rank == 0) {
        OK(PMIx_Get(&last, "late", &patiently, 1, &value));
        REQUIRE(value->data.uint32 == 2);
    }
}

static void check_control(void)
{
    pmix_info_t wake = info_of(PMIX_JOB_CTRL_SIGNAL, &(int){SIGUSR2}, PMIX_INT), *results;
    pmix_proc_t last = member(job, 3);
    char dir[PATH_MAX], path[PATH_MAX + 32];
    size_t count;

    snprintf(path, sizeof path, "%s/scratch.%u", getcwd(dir, sizeof dir), self.rank);
    FILE *file = fopen(path, "w");
    REQUIRE(file && fclose(file) == 0);
    pmix_info_t cleanup = info_of(PMIX_REGISTER_CLEANUP, path, PMIX_STRING);
    OK(PMIx_Job_control(&self, 1, &cleanup, 1, &results, &count));

    if (self.rank == 0)
        OK(PMIx_Job_control(&last, 1, &wake, 1, &results, &count));
    REQUIRE(reaches(&signals, self.rank == 3));
    OK(PMIx_Fence(NULL, 0, NULL, 0));
    REQUIRE(signals == (self.rank == 3));
}

int main(int argc, char **argv)
{
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    begin();
    check_keys(argv[0]);
    check_late_value();
    check_control();
    if (self.rank == 3) {
        pmix_info_t line = info_of(PMIX_LOG_STDERR, "logged by rank 3\n", PMIX_STRING);

        OK(PMIx_Log(&line, 1, NULL, 0));
    }
    return end(self.rank == 0);
}
