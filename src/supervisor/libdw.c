#include "supervisor/libdw.h"

#include <dlfcn.h>

bool libdw_load(struct libdw *dw, struct error *err)
{
    void *library = dlopen("libdw.so.1", RTLD_NOW);

#define LOAD(name) &&(dw->name = (__typeof__(dw->name))dlsym(library, #name))
    return (library LIBDW_FUNCTIONS(LOAD)) || error_set(err, "elfutils is not installed: %s", dlerror());
}
