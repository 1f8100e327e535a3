/* The home directory of this host, in place of directories of the launcher's that the host lacks. */
#pragma once

#include "supervisor/world.h"

/* Sets `home` and `at_home`, and may replace `directory`. `env` is the ranks'. It may block. */
void home_stand_in(const JobSpec *spec, const App *app, const struct strv *env, struct supervised_app *found);
