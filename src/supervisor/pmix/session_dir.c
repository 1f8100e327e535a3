#include "supervisor/pmix/session_dir.h"

#include <unistd.h>

#include "lib/os/descendants.h"
#include "supervisor/pmix/service_state.h"

/* Open MPI does without shared memory if it is given a list of other transports. */
static bool needs_shared_files(const struct bind_request *ranks)
{
    const char *btl = env_get(ranks->env->items, ranks->env->count, "OMPI_MCA_btl");

    return ranks->count > 1 && (!btl || *btl == '^' || strstr(btl, "sm") || strstr(btl, "vader"));
}

static void warn_of_isolation(struct pmix_service *service, const struct pmix_world *here)
{
    Request request = {WIRE(request), .world = here->start->world->id, .what_case = REQUEST__WHAT_WARNING};

    request.warning =
        "ranks see neither their host's TMPDIR nor its /dev/shm, so Open MPI cannot share memory "
        "between containers, and version 4 may hang in MPI_Init\n"
        "give the containers the host's /dev/shm, or run with --mca btl self,tcp";
    service_send(service, &request.base);
}

const char *session_dir_base(struct pmix_service *service, const struct pmix_world *here)
{
    if (!descendants_lack(getpid(), here->dir))
        return here->dir;
    if (!descendants_lack(getpid(), here->shm_dir))
        return here->shm_dir;
    if (needs_shared_files(here->ranks))
        warn_of_isolation(service, here);
    return here->dir;
}
