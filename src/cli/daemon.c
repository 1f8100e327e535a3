/* tutti daemon: what ssh or a batch system starts on each host. */
#include "cli/commands.h"
#include "client/diagnostics.h"
#include "detach/reach_by_call.h"
#include "detach/standby.h"
#include "node/main.h"
#include "tree/launch/caller.h"

static int serve(struct boot *boot, const struct error *err)
{
    if (!boot)
        return say_error(err, STATUS_TUTTI);
    if (*boot->link->orders->reach_job_dir)
        return reach_by_call_main(boot);
    return boot->link->orders->standby ? standby_main(boot) : node_main(boot);
}

static int serve_call(Boot *orders, int fd)
{
    struct error err = {0};

    return serve(boot_called(orders, fd, &err), &err);
}

int verb_daemon(struct command *command)
{
    struct error err = {0};

    return serve(boot_receive(&err), &err);
}

int verb_calling_daemon(char *const *arguments)
{
    struct error err = {0};

    return caller_run(arguments, serve_call, &err) ? 0 : say_error(&err, STATUS_TUTTI);
}
