#include "supervisor/home.h"

#include <unistd.h>

#include "lib/os/program.h"

void home_stand_in(const JobSpec *spec, const App *app, const struct strv *env, struct supervised_app *found)
{
    const char *own = getenv("HOME"), *given = env_get(env->items, env->count, "HOME");
    struct failure ignored;

    if (!own || *own != '/')
        return;
    if (given && strcmp(given, own) != 0 && !env_get(spec->env_set, spec->n_env_set, "HOME") &&
        access(given, F_OK) != 0)
        found->home = own;
    found->at_home = spec->cwd_or_home && !*app->wdir &&
                     !program_check_directory(found->directory, &ignored) &&
                     program_check_directory(own, &ignored);
    if (found->at_home) {
        free(found->directory);
        found->directory = xstrdup(own);
    }
}
