#include "supervisor/mpi_families.h"

#include "supervisor/pmix/elf_deps.h"
#include "supervisor/world.h"

/* The names that the MPICH ABI fixes, which Intel MPI, MVAPICH 2 and Cray MPICH share, and MVAPICH 4's. */
static bool is_mpich(const char *library)
{
    return ends_with(library, "/libmpi.so.12") || ends_with(library, "/libmpi.so.0") ||
           strstr(library, "/libmpich.so");
}

static struct elf_deps libraries_of(const struct env_host *host, const JobSpec *spec, const App *app,
                                    const struct strv *env, const struct supervised_preload *preload)
{
    struct supervised_app found = {0};
    struct elf_deps libraries = {0};

    if (app->n_argv)
        supervisor_locate_app(host, spec, app, env, preload, &found);
    if (found.program)
        libraries = elf_deps_find(found.program, found.env.items, found.env.count);
    supervisor_app_clear(&found);
    return libraries;
}

bool mpi_families_check(const struct env_host *host, const JobSpec *spec, const struct strv *env,
                        const struct supervised_preload *preload, struct error *err)
{
    const char *open_mpi = NULL, *mpich = NULL;

    for (size_t i = 0; spec->n_apps > 1 && i < spec->n_apps; i++) {
        struct elf_deps libraries = libraries_of(host, spec, spec->apps[i], env, preload);

        if (libraries.open_mpi)
            open_mpi = spec->apps[i]->argv[0];
        else if (libraries.mpi && is_mpich(libraries.mpi))
            mpich = spec->apps[i]->argv[0];
        elf_deps_clear(&libraries);
    }
    if (!open_mpi || !mpich)
        return true;
    error_set(err, "'%s' uses Open MPI and '%s' uses MPICH, which cannot form one job", open_mpi, mpich);
    return error_hint(err, "build both with the same MPI, or give each a launch of its own");
}
