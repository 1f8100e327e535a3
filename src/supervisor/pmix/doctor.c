/* What `tutti doctor` says about a program's MPI and PMIx. */
#include "supervisor/pmix/service_state.h"

/* Takes `value`. */
static void add_fact(Examined *examined, const char *title, char *value)
{
    WIRE_APPEND(examined, facts, wire_copy(&(Pair){WIRE(pair), .key = (char *)title, .value = value}));
    free(value);
}

static char *describe_libpmix(const char *path)
{
    return xasprintf("%s (%s)", libpmix_version_words(libpmix_version(path)).text, path);
}

static void add_elf_deps(Examined *examined, const struct elf_deps *elf_deps)
{
    const char *family = elf_deps->open_mpi ? "Open MPI" : "MPICH family";

    add_fact(examined, "MPI",
             elf_deps->mpi ? xasprintf("%s (%s)", family, elf_deps->mpi) : xstrdup("none linked"));
    add_fact(examined, "PMIx",
             elf_deps->libpmix ? describe_libpmix(elf_deps->libpmix)
                               : xstrdup(elf_deps->open_mpi ? "loaded as a plugin" : "none linked"));
}

void pmix_service_examine(struct pmix_service *service, const char *program, const struct strv *env,
                          Examined *examined)
{
    const char *asked_for = service->config.pool->libpmix;
    struct elf_deps elf_deps =
        program ? elf_deps_find(program, env->items, env->count) : (struct elf_deps){0};
    char *usual = *asked_for ? xstrdup(asked_for) : libpmix_default();
    const char *serving = usual;
    struct error err = {0};

    if (program)
        add_elf_deps(examined, &elf_deps);
    if (elf_deps.libpmix && libpmix_is_newer(elf_deps.libpmix, asked_for)) {
        if (*asked_for)
            error_set(&err, "--libpmix is older than the program's own %s", elf_deps.libpmix);
        else
            serving = elf_deps.libpmix;
    }
    if (!serving)
        error_set(&err, "no %s was found, so Open MPI and PMIx programs cannot run", LIBPMIX_SONAME);
    bool usable = serving && select_library_check_option(asked_for, libpmix_version(serving), &err);
    add_fact(examined, "served by", usable ? describe_libpmix(serving) : xstrdup("none"));
    if (*err.text)
        WIRE_APPEND(examined, problems, xstrdup(err.text));
    elf_deps_clear(&elf_deps);
    free(usual);
}
