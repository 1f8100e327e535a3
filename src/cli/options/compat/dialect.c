#include "cli/options/compat/dialect.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/placement/text.h"

/* Tools read the word after "(Open MPI)" as the version whose options they may use. */
#define OPEN_MPI_LINE ", compatible with mpirun (Open MPI) 4.1.4"
#define PRRTE_LINE ", compatible with prte (PRRTE) 3.0.14"

enum {
    NATIVE,
    OPEN_MPI,
    HYDRA,
    MAX_LINKS = 16,
};

static const struct {
    const char *names;
    struct persona persona;
} personas[] = {
    [NATIVE] = {"tutti", {.name = "tutti", .dialect = DIALECT_TUTTI, .version = ""}},
    [OPEN_MPI] = {"mpirun|mpiexec|orterun|mpirun.openmpi|mpiexec.openmpi|oshrun",
                  {.name = "mpirun", .dialect = DIALECT_OPEN_MPI, .version = OPEN_MPI_LINE}},
    [HYDRA] = {"mpiexec.hydra|mpirun.mpich|mpiexec.mpich",
               {.name = "mpiexec", .dialect = DIALECT_HYDRA, .version = ", compatible with Hydra 4.0.2"}},
    {"torchrun", {.name = "torchrun", .dialect = DIALECT_TORCHRUN, .version = ", compatible with torchrun"}},
    {"prterun", {.name = "prterun", .dialect = DIALECT_OPEN_MPI, .prrte = true, .version = OPEN_MPI_LINE}},
    {"prte",
     {.name = "prte",
      .dialect = DIALECT_OPEN_MPI,
      .verb = VERB_POOL_START,
      .pooled = true,
      .version = PRRTE_LINE}},
    {"prun",
     {.name = "prun", .dialect = DIALECT_OPEN_MPI, .prrte = true, .pooled = true, .version = PRRTE_LINE}},
    {"pterm",
     {.name = "pterm",
      .dialect = DIALECT_OPEN_MPI,
      .verb = VERB_POOL_STOP,
      .pooled = true,
      .version = PRRTE_LINE}},
    {"prte_info",
     {.name = "prte_info", .dialect = DIALECT_OPEN_MPI, .only_version = true, .version = "\nPRTE: 3.0.14"}},
};

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

static size_t persona_named(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(personas); i++)
        if (text_is_one_of(last_name(path), personas[i].names))
            return i;
    return NATIVE;
}

/* In Hydra's directory of commands, mpirun and mpiexec are links to mpiexec.hydra. */
static bool links_to_hydra(const char *path)
{
    char *at = xstrdup(path), target[PATH_MAX];

    for (int i = 0; i < MAX_LINKS && persona_named(at) != HYDRA; i++) {
        ssize_t length = readlink(at, target, sizeof target);

        if (length <= 0)
            break;
        char *next =
            xasprintf("%.*s%.*s", *target == '/' ? 0 : (int)(last_name(at) - at), at, (int)length, target);

        free(at);
        at = next;
    }
    bool found = persona_named(at) == HYDRA;

    free(at);
    return found;
}

struct persona persona_native(void)
{
    return personas[NATIVE].persona;
}

bool persona_find(const char *argv0, const char *path, const struct strv *env, struct persona *persona,
                  struct error *err)
{
    const char *chosen = env_get(env->items, env->count, "TUTTI_DIALECT");
    size_t named = persona_named(argv0), index = named;

    if (named == OPEN_MPI && links_to_hydra(path))
        index = HYDRA;
    if (named == NATIVE && env_get(env->items, env->count, "PRTE_MCA_schizo_proxy") &&
        !env_get(env->items, env->count, "PMIX_RANK"))
        index = persona_named("prterun"); /* OMPI_PRTERUN names tutti itself */
    *persona = personas[index].persona;
    if (!chosen || !*chosen || persona->pooled || persona->only_version ||
        persona->dialect == DIALECT_TORCHRUN)
        return true;
    if (text_is_one_of(chosen, "hydra"))
        *persona = personas[HYDRA].persona;
    else if (!text_is_one_of(chosen, "openmpi"))
        return error_set(err, "TUTTI_DIALECT is '%.80s', but it must be openmpi or hydra", chosen);
    else if (persona->dialect != DIALECT_OPEN_MPI)
        *persona = personas[OPEN_MPI].persona;
    if (named == NATIVE)
        persona->name = personas[NATIVE].persona.name;
    return true;
}

void persona_print_version(const struct persona *persona)
{
    printf("%stutti " TUTTI_VERSION "%s\n", persona->dialect == DIALECT_HYDRA ? "HYDRA build details: " : "",
           persona->version);
}

bool persona_hand_over(const char *name, char **argv, struct error *err)
{
    const char *search = getenv("PATH");
    struct strv dirs = {0};
    struct stat self = {0}, other;

    stat("/proc/self/exe", &self);
    strv_split(&dirs, search ? search : "", ":");
    for (size_t i = 0; i < dirs.count; i++) {
        char *path = xasprintf("%s/%s", dirs.items[i], name);

        if (stat(path, &other) == 0 && (other.st_dev != self.st_dev || other.st_ino != self.st_ino)) {
            char *own = argv[0];

            argv[0] = path;
            execv(path, argv);
            argv[0] = own;
        }
        free(path);
    }
    strv_clear(&dirs);
    error_set(err, "an Open MPI 5 program that was started without a launcher needs PRRTE's own %s to spawn",
              name);
    return error_hint(err, "start it with 'mpirun -n 1', or put PRRTE's directory in PATH");
}
