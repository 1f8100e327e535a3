/* tutti daemon: what ssh or a batch system starts on each host. */
#include "cli/verbs.h"
#include "client/say.h"
#include "daemon/node_main.h"

int verb_daemon(struct command *command)
{
    struct error err = {0};
    struct boot *boot = boot_receive(&err);

    return boot ? node_main(boot) : say_error(&err, STATUS_TUTTI);
}
