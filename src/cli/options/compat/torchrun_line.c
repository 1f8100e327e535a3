#include "cli/options/compat/torchrun_line.h"

#include <ctype.h>
#include <stdio.h>

#include "cli/options/option.h"
#include "cli/options/parse.h"
#include "lib/placement/text.h"

/* The names and defaults are those of torch/distributed/run.py. */
static const struct syntax {
    const char *name, *operand, *fallback, *help;
    const char *choices; /* all values that tutti takes, between '|' */
    char letter;
    bool refused; /* any other value is; `help` says what to do instead */
} syntaxes[TORCHRUN_OPTIONS] = {
    [TORCHRUN_NNODES] = {"nnodes", "N|MIN:MAX", "1", .help = "Make one job of this command on so many hosts"},
    [TORCHRUN_NPROC_PER_NODE] = {"nproc-per-node", "N", "1",
                                 .help = "Run N ranks here; also gpu, cpu or auto"},
    [TORCHRUN_STANDALONE] = {"standalone", NULL, NULL,
                             .help = "Run on this host alone, whatever --rdzv-* say"},
    [TORCHRUN_RDZV_BACKEND] = {"rdzv-backend", "NAME", "static", .help = "static or c10d"},
    [TORCHRUN_RDZV_ENDPOINT] = {"rdzv-endpoint", "HOST[:PORT]", NULL, .help = "Where the hosts meet"},
    [TORCHRUN_RDZV_ID] = {"rdzv-id", "ID", "none", .help = "Tells this job's hosts from another's"},
    [TORCHRUN_RDZV_CONF] = {"rdzv-conf", "KEY=VALUE,...", "", .help = "join_timeout, timeout and is_host"},
    [TORCHRUN_NODE_RANK] = {"node-rank", "I", "0", .help = "This host's place among the hosts"},
    [TORCHRUN_MASTER_ADDR] = {"master-addr", "HOST", "127.0.0.1", .help = "With static, the host of rank 0"},
    [TORCHRUN_MASTER_PORT] = {"master-port", "PORT", NULL,
                              .help = "With static, where the hosts meet (29500)"},
    [TORCHRUN_LOCAL_ADDR] = {"local-addr", "HOST", NULL, .help = "The MASTER_ADDR, if rank 0 runs here"},
    [TORCHRUN_MAX_RESTARTS] = {"max-restarts", "N", "0", .help = "Start a failed job again, up to N times"},
    [TORCHRUN_SHUTDOWN_TIMEOUT] = {"shutdown-timeout", "SECONDS", NULL,
                                   .help = "From SIGTERM to SIGKILL (30)"},
    [TORCHRUN_SIGNALS_TO_HANDLE] = {"signals-to-handle", "LIST", "",
                                    .help = "Signals that the ranks must get"},
    [TORCHRUN_MODULE] = {"module", NULL, NULL, .help = "SCRIPT is a module, as for python -m", .letter = 'm'},
    [TORCHRUN_NO_PYTHON] = {"no-python", NULL, NULL, .help = "SCRIPT is a program"},
    [TORCHRUN_RUN_PATH] = {"run-path", NULL, NULL,
                           .help = "SCRIPT is a Python script, whatever those two say"},
    [TORCHRUN_ROLE] = {"role", "NAME", "default", .help = "The ranks' ROLE_NAME"},
    [TORCHRUN_NUMA_BINDING] = {"numa-binding", "MODE", NULL, .help = "Bind each rank near its GPU",
                               .choices = "node|socket|exclusive|core-complex"},
    [TORCHRUN_VIRTUAL_LOCAL_RANK] = {"virtual-local-rank", NULL, NULL,
                                     .help = "Show each rank only its own GPU, with LOCAL_RANK=0"},
    [TORCHRUN_LOG_DIR] = {"log-dir", "DIR", NULL, .help = "Put the files of the next two options under DIR"},
    [TORCHRUN_REDIRECTS] = {"redirects", "STREAMS", "0",
                            .help = "Send to files: 1 stdout, 2 stderr, 3 both; by local rank, 0:1,1:2",
                            .letter = 'r'},
    [TORCHRUN_TEE] = {"tee", "STREAMS", "0", .help = "The same, and also show them, with a label",
                      .letter = 't'},
    [TORCHRUN_LOCAL_RANKS_FILTER] = {"local-ranks-filter", "LIST", NULL,
                                     .help = "Show only these local ranks' output"},
    [TORCHRUN_MONITOR_INTERVAL] = {"monitor-interval", "SECONDS", NULL,
                                   .help = "No effect: a failure is seen at once"},
    [TORCHRUN_START_METHOD] = {"start-method", "METHOD", NULL,
                               .help = "No effect: each rank is a new program",
                               .choices = "spawn|fork|forkserver"},
    [TORCHRUN_EVENT_LOG_HANDLER] = {"event-log-handler", "NAME", NULL, .help = "use --events FILE",
                                    .choices = "null", .refused = true},
    [TORCHRUN_LOGS_SPECS] = {"logs-specs", "NAME", NULL,
                             .help = "tutti loads no Python; use --log-dir and --tee", .choices = "default",
                             .refused = true},
    [TORCHRUN_DUPLICATE_STDOUT_FILTERS] = {"duplicate-stdout-filters", "LIST", NULL,
                                           .help = "grep the files of --tee", .choices = "", .refused = true},
    [TORCHRUN_DUPLICATE_STDERR_FILTERS] = {"duplicate-stderr-filters", "LIST", NULL,
                                           .help = "grep the files of --tee", .choices = "", .refused = true},
    [TORCHRUN_HELP] = {"help", NULL, NULL, .help = "List the options", .letter = 'h'},
};

static char *variable_of(enum torchrun_option option)
{
    char *name = xasprintf("PET_%s", syntaxes[option].name);

    for (char *at = name; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper(*at));
    return name;
}

bool torchrun_line_blame(const struct torchrun_line *line, enum torchrun_option option, struct error *err)
{
    char *name = line->from_variable[option] ? variable_of(option) : xasprintf("--%s", syntaxes[option].name);

    error_prefix(err, "%s: ", name);
    free(name);
    return false;
}

/* `word` begins with "--". As with argparse, the beginning of a name will do. TORCHRUN_OPTIONS: none fits. */
static bool find_long(const char *word, enum torchrun_option *found, struct error *err)
{
    char *typed = xstrndup(word + 2, strcspn(word + 2, "="));
    struct strv fitting = {0};

    for (char *at = typed; (at = strchr(at, '_'));)
        *at = '-';
    for (enum torchrun_option option = 0; option < TORCHRUN_OPTIONS; option++) {
        if (starts_with(syntaxes[option].name, typed)) {
            strv_addf(&fitting, "--%s", syntaxes[option].name);
            *found = option;
        }
    }
    char *names = strv_join(fitting.items, fitting.count, ", ");
    bool ok = fitting.count < 2 || error_set(err, "--%.80s could be any of %s", typed, names);

    free(names);
    free(typed);
    strv_clear(&fitting);
    return ok;
}

static bool is_tuttis_own(const struct request *request, const char *word)
{
    char *name = xstrndup(word + 2, strcspn(word + 2, "="));
    bool found = starts_with(word, "--") && option_find(name, request->persona.dialect, request->use);

    free(name);
    return found;
}

/* Reads the option at `*next`, and moves past it and its value. */
static bool read_option(struct torchrun_line *line, struct request *request, char *const **next,
                        struct error *err)
{
    const char *word = **next, *value = word[1] == '-' ? strchr(word, '=') : word[2] ? word + 2 : NULL;
    enum torchrun_option option = 0;

    while (option < TORCHRUN_OPTIONS && syntaxes[option].letter != word[1])
        option++;
    if (word[1] == '-' && !find_long(word, &option, err))
        return false;
    if (option == TORCHRUN_OPTIONS && is_tuttis_own(request, word))
        return parse_option(request, next, err);
    if (option == TORCHRUN_OPTIONS) {
        error_set(err, "unknown option '%.*s'", (int)strcspn(word, "="), word);
        return error_hint(err, "'torchrun --help' lists the options");
    }
    ++*next;
    if (value && !syntaxes[option].operand)
        return error_set(err, "'%.80s': --%s takes no value", word, syntaxes[option].name);
    if (value)
        value += *value == '=';
    else if (!syntaxes[option].operand)
        value = "1";
    else if (**next && !starts_with(**next, "--")) /* else a variable of the user's script was empty */
        value = *(*next)++;
    else
        return error_set(err, "--%s: it needs %s after it", syntaxes[option].name, syntaxes[option].operand);
    line->values[option] = value;
    return true;
}

/* Settles an option's value: the typed one, its variable's, or the default. An empty one is none. */
static bool settle(struct torchrun_line *line, const struct request *request, enum torchrun_option option,
                   struct error *err)
{
    const struct syntax *syntax = &syntaxes[option];
    const char *value = line->values[option];
    bool on = true;

    if (!value) {
        char *name = variable_of(option);

        value = request_variable(request, name);
        line->from_variable[option] = value != NULL;
        free(name);
    }
    if (value && !syntax->operand && !option_parse_truth(value, &on, err))
        return false;
    line->values[option] = value = value && *value && on ? value : syntax->fallback;
    if (!value || !syntax->choices || text_is_one_of(value, syntax->choices))
        return true;
    if (!syntax->refused)
        return error_set(err, "'%.80s' is not one of %s", value, syntax->choices);
    error_set(err, "this is not supported");
    return error_hint(err, "%s", syntax->help);
}

bool torchrun_line_read(struct torchrun_line *line, struct request *request, char *const *args,
                        struct error *err)
{
    while (*args && **args == '-' && (*args)[1] && strcmp(*args, "--") != 0)
        if (!read_option(line, request, &args, err))
            return false;
    if (*args && strcmp(*args, "--") == 0)
        line->separator = args++;
    else if (*args && args[1] && strcmp(args[1], "--") == 0)
        line->separator = args + 1;
    line->script = args;
    if (line->values[TORCHRUN_HELP])
        request->action = ACTION_HELP;
    for (enum torchrun_option option = 0; !request->action && option < TORCHRUN_OPTIONS; option++)
        if (!settle(line, request, option, err))
            return torchrun_line_blame(line, option, err);
    return true;
}

void torchrun_print_help(void)
{
    printf("Usage: torchrun [OPTIONS] SCRIPT [ARGS]\nThis is tutti, in another launcher's dialect.\n\n");
    for (const struct syntax *syntax = syntaxes; syntax < syntaxes + TORCHRUN_OPTIONS; syntax++) {
        int width = syntax->letter ? printf("  -%c, ", syntax->letter) : printf("  ");

        width += printf("--%s %s", syntax->name, syntax->operand ? syntax->operand : "");
        printf("%*s%s%s\n", 35 - width, "", syntax->refused ? "Refused: " : "", syntax->help);
    }
    printf("\nNames take '-' or '_', and PET_NNODES and the like give defaults. The long options of\n"
           "'tutti run --help' work too, such as --key-file and --stall-timeout.\n");
}
