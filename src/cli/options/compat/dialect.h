/* Which launcher tutti stands in for, by the name that it was called by. */
#pragma once

#include "cli/options/command.h"

enum dialect {
    DIALECT_TUTTI = 1,
    DIALECT_OPEN_MPI = 2,
    DIALECT_HYDRA = 4,
    DIALECT_TORCHRUN = 8,
};

struct persona {
    const char *name;
    enum dialect dialect;
    enum verb verb;      /* where the command line names none */
    bool prrte;          /* it tags output as Open MPI 5 does */
    bool pooled;         /* prte, prun, pterm */
    bool only_version;   /* prte_info */
    const char *version; /* its version line, after tutti's own name and version */
};

/* `path` is what was executed, which may be a link to a link. TUTTI_DIALECT in `env` overrides the name. */
bool persona_find(const char *argv0, const char *path, const struct strv *env, struct persona *persona,
                  struct error *err);
struct persona persona_native(void);
void persona_print_version(const struct persona *persona);
/* Executes the next program of that name in PATH that is not tutti. Returns only on failure. */
bool persona_hand_over(const char *name, char **argv, struct error *err);
