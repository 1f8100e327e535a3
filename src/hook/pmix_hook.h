/* What the library of pmix_hook.c and the supervisor share. */
#pragma once

/* A get of this key brings all that the launcher knows of a rank and its host. It is not one of PMIx's
 * reserved keys, since for those a client may not ask its server, or not name the rank. */
#define PMIX_HOOK_KEY "tutti.place"

/* A link, as crash_hook.h explains. */
#define PMIX_HOOK_NAME "pmix-hook-fits-libasan.so"
