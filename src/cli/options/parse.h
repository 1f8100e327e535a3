/* Reads a command line into a struct command. */
#pragma once

#include "cli/options/verbs.h"

/* Reads the option at `*next`, and moves past it and its operands. */
bool parse_option(struct request *request, char *const **next, struct error *err);
/* Whether a rank on this host would find a program of that name. */
bool parse_is_program(const struct request *request, const char *word);
/* Fills the command of a new request, unless it finds an action. */
bool parse_command(struct request *request, const struct invocation *invocation, struct error *err);
