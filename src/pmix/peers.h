/* libpmix 4 keeps 3.5 KB for every rank that has ever connected, and no public call frees it. Its private
 * headers, which it installs for launchers, allow doing what version 5 does by itself. They describe only the
 * release that tutti was built with, so any other is left alone. */
#pragma once

#include <pmix_common.h>

/* Frees the closed connections of deregistered worlds. Only for libpmix's thread, as the callback of
 * PMIx_server_deregister_nspace(). */
void upcall_free_peers(pmix_status_t status, void *arg);
