/* Spawns children that succeed or fail, and hears how each has ended.  Needs a recoverable job. */
#include "pmix_probe.h"

static atomic_int heard;
static pmix_status_t outcome;
static pmix_nspace_t ended;

static void on_end(size_t id, pmix_status_t code, const pmix_proc_t *source, pmix_info_t info[], size_t count,
                   pmix_info_t results[], size_t result_count, pmix_event_notification_cbfunc_fn_t done,
                   void *context)
{
    const pmix_value_t *status = find(info, count, PMIX_JOB_TERM_STATUS),
                       *name = find(info, count, PMIX_NSPACE);

    REQUIRE(status && name);
    outcome = status->data.status;
    snprintf(ended, sizeof ended, "%s", name->data.string);
    heard++;
    done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, context);
}

static pmix_status_t run(char *script)
{
    pmix_app_t app = {.cmd = "sh", .argv = (char *[]){"sh", "-c", script, NULL}, .maxprocs = 1};
    pmix_info_t wish = flag(PMIX_NOTIFY_COMPLETION);
    pmix_nspace_t child;
    int before = heard;

    OK(PMIx_Spawn(&wish, 1, &app, 1, child));
    REQUIRE(reaches(&heard, before + 1));
    REQUIRE(strcmp(ended, child) == 0);
    return outcome;
}

int main(void)
{
    pmix_status_t code = PMIX_EVENT_JOB_END;

    begin();
    REQUIRE(PMIx_Register_event_handler(&code, 1, NULL, 0, on_end, NULL, NULL) >= 0);
    OK(run("exit 0"));
    REQUIRE(run("exit 3") != PMIX_SUCCESS);
    REQUIRE(run("kill -KILL $$") != PMIX_SUCCESS);
    return end(true);
}
