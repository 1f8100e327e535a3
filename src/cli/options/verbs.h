/* The verbs, and which of them a command line begins with. */
#pragma once

#include "cli/options/request.h"

struct verb_syntax {
    const char *words; /* as typed, between blanks */
    enum verb verb;
    const char *operands, *summary;
};

/* Ends with an entry whose `words` is NULL. */
extern const struct verb_syntax verb_syntaxes[];

const struct verb_syntax *verb_syntax(enum verb verb);

struct invocation {
    char *const *argv; /* ends with NULL */
    const char *path;  /* what was executed */
    char *const *env;  /* ends with NULL; its strings must outlast the command */
};

/* Reads the dialect and the verb into a new request. Returns the first argument after them, or NULL. */
char *const *parse_verb(struct request *request, const struct invocation *invocation, struct error *err);
