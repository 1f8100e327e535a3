/* tutti daemon: what ssh or a batch system starts on each host. */
#include "cli/commands.h"
#include "client/diagnostics.h"
#include "node/main.h"

int verb_daemon(struct command *command)
{
    struct error err = {0};
    struct boot *boot = boot_receive(&err);

    return boot ? node_main(boot) : say_error(&err, STATUS_TUTTI);
}
