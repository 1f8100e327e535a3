#include "supervisor/pmix/library.h"

#include <dlfcn.h>

#include "supervisor/pmix/elf.h"

/* Where the binary tarball has its libpmix. */
#define BUNDLED_FILE "/lib/" LIBPMIX_SONAME
#define BUNDLED_PREFIX "/lib/tutti/bundled"

enum {
    MAX_DEPTH = 8 /* of libraries that need libraries */
};

struct libpmix libpmix;

static void *find(void *handle, const char *name, const char **missing)
{
    void *function = dlsym(handle, name);

    if (!function)
        *missing = name;
    return function;
}

/* A site's libpmix may find its own libraries only by LD_LIBRARY_PATH, which the job has and a daemon that
 * ssh has started lacks. Once they are loaded from `dirs`, the loader knows them by name. */
static void *load(const char *path, int flags, const struct strv *dirs,
                  int depth) // NOLINT(misc-no-recursion)
{
    void *handle = dlopen(path, flags);
    struct dynamic dynamic = {0};

    if (handle || depth == MAX_DEPTH || !elf_read(path, &dynamic))
        return handle;
    for (size_t i = 0; i < dynamic.needed.count; i++) {
        void *needed = dlopen(dynamic.needed.items[i], RTLD_LAZY | RTLD_NOLOAD);

        for (size_t dir = 0; dir < dirs->count && !needed; dir++) {
            char *file = xasprintf("%s/%s", dirs->items[dir], dynamic.needed.items[i]);

            needed = *dirs->items[dir] == '/' ? load(file, RTLD_LAZY, dirs, depth + 1) : NULL;
            free(file);
        }
    }
    dynamic_clear(&dynamic);
    return dlopen(path, flags);
}

/* The tarball may lie anywhere, so its libpmix must be told where its plugins are. */
static void tell_bundled_its_place(void)
{
    Dl_info file;

    if (!dladdr((void *)libpmix.Get_version, &file) ||
        !ends_with(file.dli_fname, BUNDLED_PREFIX BUNDLED_FILE))
        return;
    char *prefix = xstrndup(file.dli_fname, strlen(file.dli_fname) - strlen(BUNDLED_FILE));
    setenv("PMIX_PREFIX", prefix, 1);
    free(prefix);
}

bool libpmix_open(const char *path, const char *library_path, struct error *err)
{
    const char *name = *path ? path : LIBPMIX_SONAME, *missing = NULL;
    struct strv dirs = {0};

    strv_split(&dirs, library_path ? library_path : "", ":;");
    void *handle = load(name, RTLD_LAZY | RTLD_GLOBAL, &dirs, 0); /* its plugins expect global symbols */
    strv_clear(&dirs);
    if (!handle) {
        error_set(err, "cannot load libpmix, which Open MPI and PMIx programs need: %s", dlerror());
        return error_hint(err, "install libpmix 4.2 or newer, or name one with --libpmix");
    }
#define LIBPMIX_FIND(name) libpmix.name = (__typeof__(libpmix.name))find(handle, "PMIx_" #name, &missing);
    LIBPMIX_FUNCTIONS(LIBPMIX_FIND)
    if (libpmix.Get_version)
        libpmix.version = libpmix_version_in(libpmix.Get_version(), strlen(libpmix.Get_version()));
    if (libpmix.version < LIBPMIX_OLDEST) {
        error_set(err, "%s is too old: Open MPI and PMIx programs need libpmix 4.2 or newer", name);
        return error_hint(err,
                          "name a newer one with --libpmix, or use tutti's binary tarball, which has one");
    }
    if (missing) {
        error_set(err, "%s has no %s", name, missing);
        return error_hint(err, "name a libpmix of version 4.2 or newer with --libpmix");
    }
    tell_bundled_its_place();
    return true;
}
