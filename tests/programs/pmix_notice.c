/* The last rank prints the time and kills itself; every other rank prints the time at which it hears of that.
 * The times compare only on one machine.  Needs a recoverable job. */
#include <pmix.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static sem_t heard;

static void stamp(const char *what)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%s %lld.%09ld\n", what, (long long)now.tv_sec, now.tv_nsec);
    fflush(stdout);
}

static void on_loss(size_t id, pmix_status_t code, const pmix_proc_t *source, pmix_info_t info[],
                    size_t count, pmix_info_t results[], size_t result_count,
                    pmix_event_notification_cbfunc_fn_t done, void *context)
{
    stamp("heard");
    done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, context);
    sem_post(&heard);
}

int main(void)
{
    pmix_status_t code = PMIX_ERR_PROC_ABORTED_BY_SIG;
    pmix_proc_t self;
    pmix_value_t *size;

    sem_init(&heard, 0, 0);
    if (PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS)
        return 1;
    pmix_proc_t job = self;
    job.rank = PMIX_RANK_WILDCARD;
    if (PMIx_Get(&job, PMIX_JOB_SIZE, NULL, 0, &size) != PMIX_SUCCESS ||
        PMIx_Register_event_handler(&code, 1, NULL, 0, on_loss, NULL, NULL) < 0 ||
        PMIx_Fence(NULL, 0, NULL, 0) != PMIX_SUCCESS)
        return 1;
    if (self.rank == size->data.uint32 - 1) {
        usleep(200 * 1000); /* until the others have left the fence */
        stamp("died");
        raise(SIGKILL);
    }
    sem_wait(&heard);
    return PMIx_Finalize(NULL, 0) != PMIX_SUCCESS;
}
