#include "pmix/peers.h"

#if PMIX_VERSION_MAJOR == 4 && \
    __has_include(<src/server/pmix_server_ops.h>) && __has_include(<include/pmix_server.h>)

#include <dlfcn.h>
#include <src/server/pmix_server_ops.h>

#include "pmix/library.h"

#define FIND(symbol) ((__typeof__(&(symbol)))dlsym(RTLD_DEFAULT, #symbol))

static bool is_registered(pmix_list_t *worlds, const pmix_namespace_t *wanted)
{
    pmix_namespace_t *world;

    PMIX_LIST_FOREACH(world, worlds, pmix_namespace_t)
    {
        if (world == wanted)
            return true;
    }
    return false;
}

void upcall_free_peers(pmix_status_t status, void *arg)
{
    const pmix_class_t *peer_class = FIND(pmix_peer_t_class);
    pmix_server_globals_t *server = FIND(pmix_server_globals);
    pmix_globals_t *globals = FIND(pmix_globals);
    __auto_type set_item = FIND(pmix_pointer_array_set_item);

    if (libpmix.version != LIBPMIX_VERSION(PMIX_VERSION_MAJOR, PMIX_VERSION_MINOR, PMIX_VERSION_RELEASE) ||
        !peer_class || !server || !globals || !set_item || peer_class->cls_sizeof != sizeof(pmix_peer_t))
        return;
    for (int i = 0; i < server->clients.size; i++) {
        pmix_peer_t *peer = pmix_pointer_array_get_item(&server->clients, i);

        if (!peer || peer->sd >= 0 || is_registered(&globals->nspaces, peer->nptr))
            continue;
        set_item(&server->clients, i, NULL);
        PMIX_RELEASE(peer);
    }
}

#else

void upcall_free_peers(pmix_status_t status, void *arg)
{
}

#endif
