/* tutti daemon: what ssh or a batch system starts on each host. */
#include "cli/commands.h"
#include "client/diagnostics.h"
#include "detach/standby.h"
#include "node/main.h"

int verb_daemon(struct command *command)
{
    struct error err = {0};
    struct boot *boot = boot_receive(&err);

    if (!boot)
        return say_error(&err, STATUS_TUTTI);
    return boot->link->orders->standby ? standby_main(boot) : node_main(boot);
}
