/* Reads a command line into a struct command. */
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
/* Reads the option at `*next`, and moves past it and its operands. */
bool parse_option(struct request *request, char *const **next, struct error *err);
/* Whether a rank on this host would find a program of that name. */
bool parse_is_program(const struct request *request, const char *word);
/* Fills the command of a new request, unless it finds an action. */
bool parse_command(struct request *request, const struct invocation *invocation, struct error *err);
