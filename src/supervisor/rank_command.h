/* The command that a rank runs: its program's, behind the wrappers that options put before it. */
#pragma once

#include "supervisor/world.h"

/* Fills the empty `argv`, and returns the file to run, which lives as long as the world. */
const char *rank_command(const struct supervised_rank *rank, const App *app, struct strv *argv);
