#include "supervisor/pmix/library.h"

#include <dlfcn.h>

struct libpmix libpmix;

static void *find(void *handle, const char *name, const char **missing)
{
    void *function = dlsym(handle, name);

    if (!function)
        *missing = name;
    return function;
}

bool libpmix_open(const char *path, struct error *err)
{
    /* Its plugins expect its symbols to be global. */
    void *handle = dlopen(*path ? path : LIBPMIX_SONAME, RTLD_LAZY | RTLD_GLOBAL);
    const char *missing = NULL;

    if (!handle) {
        error_set(err, "cannot load libpmix: %s", dlerror());
        return error_hint(err, "install libpmix 4.2 or newer, or name one with --libpmix");
    }
#define LIBPMIX_FIND(name) libpmix.name = (__typeof__(libpmix.name))find(handle, "PMIx_" #name, &missing);
    LIBPMIX_FUNCTIONS(LIBPMIX_FIND)
    if (missing) {
        error_set(err, "%s has no %s", *path ? path : LIBPMIX_SONAME, missing);
        return error_hint(err, "name a libpmix of version 4.2 or newer with --libpmix");
    }
    libpmix.version = libpmix_version_in(libpmix.Get_version(), strlen(libpmix.Get_version()));
    return true;
}
