#include "cli/options/mistakes.h"

#include <limits.h>
#include <unistd.h>

#include "cli/options/parse.h"
#include "cli/options/spelling.h"
#include "lib/base/words.h"
#include "lib/placement/text.h"

static bool is_number(const char *word)
{
    return *word && !word[strspn(word, "0123456789")];
}

static bool may_use_other_hosts(const struct command *launch)
{
    char here[HOST_NAME_MAX + 1] = "";

    if (!launch->pool || launch->pool->n_hosts > 1)
        return true;
    gethostname(here, sizeof here - 1);
    return launch->pool->n_hosts == 1 && !same_host_name(launch->pool->hosts[0]->name, here);
}

/* For the first program, where a command of tutti could have stood. */
static char *advise_command(const struct request *request, const App *app)
{
    if (request->verb_named || request->use == USE_LINE || request->in_app_file ||
        strcmp(request->persona.name, "tutti") != 0)
        return NULL;
    const char *name = app->argv[0], *command = spelling_command("", name, SPELLING_SLIP);

    if (!command)
        return NULL;
    if (strcmp(command, name) == 0)
        return xasprintf("a command goes before its options: tutti %s [OPTIONS] ...", command);
    return xasprintf("nor is it a command of tutti; did you mean 'tutti %s'?", command);
}

/* For a word that was hardly meant as a program. */
static char *advise_on_word(const App *app, const struct command *launch)
{
    const char *name = app->argv[0], *stray = spelling_stray_characters(name);

    if (name[strcspn(name, "=/ ")] == '=')
        return xasprintf("to set a variable for the ranks, put -x before it: -x %.200s", name);
    if (stray)
        return xstrdup(stray);
    if (is_number(name) && launch->array)
        return xstrdup("--array takes its numbers as one word, as in 1-100 or 1,4,7");
    if (is_number(name))
        return xasprintf("to run so many ranks, give -n %.20s", name);
    if (text_is_one_of(name, "-|n|np"))
        return xstrdup("an option begins with a dash, and has no blank after that, as in -n 4");
    if (*name == '~' || strchr(name, '$'))
        return xstrdup("no shell has expanded it: take away the quotes, or write out the path");
    if (text_is_one_of(name, "cd|source|export|module|ulimit"))
        return xstrdup(
            "it is a shell's command: run it before tutti, or give the ranks a shell with bash -c '...'");
    return NULL;
}

void mistakes_prepare_advice(const struct request *request, const struct command *launch)
{
    const JobSpec *job = request->command->job;

    for (size_t i = 0; job && i < job->n_apps; i++) {
        App *app = job->apps[i];
        char *advice = NULL;

        if (app->n_argv == 0)
            continue;
        if (may_use_other_hosts(launch) && parse_is_program(request, app->argv[0]))
            advice =
                xstrdup("this host has it: put it where all hosts find it, or copy it with --preload-binary");
        if (!advice)
            advice = advise_on_word(app, launch);
        if (!advice && i == 0)
            advice = advise_command(request, app);
        if (advice)
            wire_set(&app->if_missing, advice);
        free(advice);
    }
}

void mistakes_warn_of_late_count(struct request *request)
{
    const struct command *command = request->command;

    if (command->verb != VERB_RUN || !command->pool || command->pool->in_allocation)
        return;
    const App *app = command->job->apps[0];

    for (size_t i = 1; i + 1 < app->n_argv; i++) {
        if (text_is_one_of(app->argv[i], "-n|-np|--np") && is_number(app->argv[i + 1]) &&
            parse_is_program(request, app->argv[0])) {
            request_warn(request,
                         "'%s %.20s' goes to the program, and every slot gets a rank; %s's options go before "
                         "the program",
                         app->argv[i], app->argv[i + 1], request->persona.name);
            return;
        }
    }
}
