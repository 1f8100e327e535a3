#include "cli/options/verbs.h"

#include <unistd.h>

#include "cli/options/spelling.h"
#include "lib/placement/text.h"

#define PROGRAMS "[OPTIONS] PROGRAM [ARGS] [: [OPTIONS] PROGRAM [ARGS]]..."

const struct verb_syntax verb_syntaxes[] = {
    {"run", VERB_RUN, PROGRAMS, "Run a job; the word 'run' may be left out"},
    {"map", VERB_MAP, "[OPTIONS] [PROGRAM]", "Print where ranks would go, and start none"},
    {"doctor", VERB_DOCTOR, "[OPTIONS] [PROGRAM]", "Check hosts, ssh, versions, limits and network"},
    {"ps", VERB_PS, "[JOB]", "Show jobs, their ranks, and what they wait for"},
    {"attach", VERB_ATTACH, "JOB", "Follow a detached job's output, and exit with its status"},
    {"logs", VERB_LOGS, "JOB", "Print all output of a detached job"},
    {"wait", VERB_WAIT, "[JOB]", "Wait for a job to end, and exit with its status"},
    {"kill", VERB_KILL, "JOB", "Stop a job, or send it a signal"},
    {"restart", VERB_RESTART, "JOB", "Stop a job's ranks, and start them again"},
    {"gdb", VERB_GDB, "JOB RANK [GDB ARGS]", "Open gdb on a rank, on its host"},
    {"pool start", VERB_POOL_START, "NAME [OPTIONS]", "Start daemons that stay up and run many jobs"},
    {"pool stop", VERB_POOL_STOP, "NAME", "Stop a pool and its jobs"},
    {"pool status", VERB_POOL_STATUS, "[NAME]", "Show a pool's hosts and jobs"},
    {"pool add", VERB_POOL_ADD, "NAME HOSTS", "Add hosts to a pool"},
    {"pool drain", VERB_POOL_DRAIN, "NAME HOSTS", "Let hosts finish their jobs and leave a pool"},
    {"batch", VERB_BATCH, "[OPTIONS] FILE | --array LIST COMMAND", "Run a job for each line or number"},
    {0},
};

const struct verb_syntax *verb_syntax(enum verb verb)
{
    const struct verb_syntax *syntax = verb_syntaxes;

    while (syntax[1].words && syntax->verb != verb)
        syntax++;
    return syntax;
}

/* How many of `args` spell the verb, or 0. */
static size_t match_verb(const struct verb_syntax *syntax, char *const *args)
{
    size_t length = strcspn(syntax->words, " ");

    if (strlen(args[0]) != length || strncmp(args[0], syntax->words, length) != 0)
        return 0;
    if (!syntax->words[length])
        return 1;
    return args[1] && strcmp(args[1], syntax->words + length + 1) == 0 ? 2 : 0;
}

static bool asks_for_help(const char *word)
{
    return word && (strcmp(word, "-h") == 0 || text_is_one_of(word, "help|-help|--help"));
}

/* Returns how many of `args` name a verb. */
static size_t find_verb(struct request *request, char *const *args)
{
    for (const struct verb_syntax *syntax = verb_syntaxes; syntax->words; syntax++) {
        if (match_verb(syntax, args)) {
            request->command->verb = syntax->verb;
            request->verb_named = true;
            return match_verb(syntax, args);
        }
    }
    return 0;
}

/* What follows "help". The help of "pool" is that of its first verb, when that is not named. */
static bool read_topic(struct request *request, char *const *topic, struct error *err)
{
    request->action = ACTION_HELP;
    if (!*topic || asks_for_help(*topic) || find_verb(request, topic))
        return true;
    if (strcmp(*topic, "pool") == 0) {
        request->command->verb = VERB_POOL_START;
        return true;
    }
    if (strcmp(*topic, "all") == 0) {
        request->action = ACTION_HELP_ALL;
        return true;
    }
    const char *command = spelling_command("", *topic, SPELLING_SLIP);

    error_set(err, "there is no command '%.80s'", *topic);
    if (command && *command != '-' && !asks_for_help(command))
        return error_hint(err, "did you mean 'tutti help %s'?", command);
    return error_hint(err, "'tutti help all' lists all commands and options, and 'man tutti' explains them");
}

static bool explain_pool_verb(const char *typed, struct error *err)
{
    const char *command = typed ? spelling_command("pool", typed, SPELLING_SLIP) : NULL;

    error_set(err, "'tutti pool' needs one of start, stop, status, add and drain");
    return command ? error_hint(err, "did you mean 'tutti %s'?", command)
                   : error_hint(err, "'tutti help pool' shows how");
}

static char *const *read_verb(struct request *request, char *const *args, struct error *err)
{
    size_t count = find_verb(request, args);
    struct error unknown;

    if (count > 0)
        return args + count;
    if (strcmp(args[0], "help") == 0)
        return read_topic(request, args + 1, err) ? args : NULL;
    if (strcmp(args[0], "pool") == 0)
        return (asks_for_help(args[1]) ? read_topic(request, args, err) : explain_pool_verb(args[1], err))
                   ? args
                   : NULL;
    /* Open MPI's users name other topics after --help, and get all there is. */
    if (*args[0] == '-' && asks_for_help(args[0]) && !read_topic(request, args + 1, &unknown))
        request->action = ACTION_NONE;
    return args;
}

char *const *parse_verb(struct request *request, const struct invocation *invocation, struct error *err)
{
    struct command *command = request->command;
    char *const *args = invocation->argv + 1;
    size_t count = 0;

    while (invocation->env[count])
        count++;
    request_inherit_env(request, invocation->env, count);
    if (!persona_find(invocation->argv[0], invocation->path, &request->env, &request->persona, err))
        return NULL;
    command->verb = request->persona.verb;
    command->foreground = command->verb == VERB_POOL_START;
    if (request->persona.pooled)
        command->pool_name = command->foreground ? xasprintf("dvm-%d", (int)getpid()) : xstrdup("");
    if (request->persona.only_version)
        request->action = ACTION_VERSION;
    if (*args && strcmp(request->persona.name, "tutti") == 0)
        args = read_verb(request, args, err);
    request->use = USE_OF(command->verb);
    return args;
}
