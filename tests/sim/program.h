/* Takes a rank through the steps of its program. */
#pragma once

#include "model.h"

bool program_is_missing(const struct rank *rank);
bool program_waits_in(const struct rank *rank, enum step step);
/* Lets it go on, if it can. */
void program_wake(struct rank *rank);
void program_answer(struct rank *rank, bool succeeded);
/* Whose value or name it asks for. */
struct rank *program_peer(const struct rank *rank);
