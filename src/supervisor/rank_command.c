#include "supervisor/rank_command.h"

#include "lib/base/template.h"
#include "lib/wire/rank_ranges.h"

#define SHELL "/bin/sh"

static bool wraps(const Wrapper *wrapper, const struct supervised_rank *rank)
{
    return !wrapper->n_ranks || (!rank->world->start->world->parent &&
                                 rank_ranges_have(wrapper->ranks, wrapper->n_ranks, rank->id));
}

static void add_arguments(const struct supervised_rank *rank, const App *app, struct strv *argv)
{
    if (!rank->world->start->spec->as_torchrun) {
        strv_extend(argv, app->argv + 1, app->n_argv - 1);
        return;
    }
    char *local_rank = xasprintf("%td", rank - rank->world->ranks);

    for (size_t i = 1; i < app->n_argv; i++)
        strv_take(argv, template_fill(app->argv[i], "local_rank", local_rank));
    free(local_rank);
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
    add_arguments(rank, app, argv);
    return wrapped ? SHELL : rank->app->program;
}
