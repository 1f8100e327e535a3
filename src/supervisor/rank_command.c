#include "supervisor/rank_command.h"

#include "lib/wire/rank_ranges.h"

#define SHELL "/bin/sh"

static bool wraps(const Wrapper *wrapper, const struct supervised_rank *rank)
{
    return !wrapper->n_ranks || (!rank->world->start->world->parent &&
                                 rank_ranges_have(wrapper->ranks, wrapper->n_ranks, rank->id));
}

const char *rank_command(const struct supervised_rank *rank, const App *app, struct strv *argv)
{
    /* The shell finds the wrapper in the rank's PATH, or says that it cannot. It interprets no word. */
    static char *const run_words[] = {SHELL, "-c", "exec \"$@\"", "tutti"};
    const JobSpec *spec = rank->world->start->spec;

    for (size_t i = 0; i < spec->n_wrappers; i++) {
        if (!wraps(spec->wrappers[i], rank))
            continue;
        if (!argv->count)
            strv_extend(argv, run_words, COUNT_OF(run_words));
        strv_extend(argv, spec->wrappers[i]->argv, spec->wrappers[i]->n_argv);
    }
    bool wrapped = argv->count > 0;

    if (app->index_argv && !wrapped)
        strv_addf(argv, "%s-%u", app->argv[0], rank->id);
    else
        strv_add(argv, wrapped ? rank->app->program : app->argv[0]);
    strv_extend(argv, app->argv + 1, app->n_argv - 1);
    return wrapped ? SHELL : rank->app->program;
}
