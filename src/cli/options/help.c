#include "cli/options/help.h"

#include <stdio.h>

#include "cli/options/option.h"
#include "lib/base/buf.h"
#include "lib/base/words.h"
#include "lib/placement/text.h"

enum {
    HELP_COLUMN = 26,
    LINE_WIDTH = 80,
};

/* It must fit 24 lines of 80 columns, with the prompt. */
static const char overview[] =
    "Examples:\n"
    "  tutti -n 4 ./solver in.dat               Run 4 ranks on this host\n"
    "  tutti -n 64 -H n1,n2 ./solver            Run 64 on two hosts, over ssh\n"
    "  tutti --detach --name night ./solver     Leave a job running, with a log\n"
    "  tutti ps night                           See what its ranks are doing\n"
    "\n"
    "Usage: tutti [run] [OPTIONS] PROGRAM [ARGS]\n"
    "  -n N, --ppn N          Ranks in all, or on each host; by default, all slots\n"
    "  -H HOSTS, -f FILE      Hosts; in a Slurm job, all of its own by default\n"
    "  -x NAME=VALUE          Set a variable       --wdir DIR      Start in DIR\n"
    "  --bind-to PART         core, socket, none   --stdin RANKS   Who gets input\n"
    "  --tag-output           Rank on each line    --report FILE   The end, as JSON\n"
    "  --timeout TIME         Stop after TIME      --grace TIME    Time to clean up\n"
    "\n"
    "Other commands: tutti COMMAND ...\n"
    "  ps, logs, attach, wait   Watch jobs\n"
    "  kill, restart, gdb       Stop, restart or debug a job\n"
    "  map, doctor              Show where ranks would go; check the hosts\n"
    "  batch, pool start NAME   Run many jobs; keep hosts ready for them\n"
    "\n"
    "More: 'tutti help run' (all its options), 'tutti help COMMAND', 'man tutti',\n"
    "'tutti help all' (with mpirun's, Hydra's and srun's), 'tutti --version'.\n";

/* What follows "tutti", between '|'. */
static const char *const examples[] = {
    [VERB_RUN] =
        "-n 4 ./solver in.dat|-H n1,n2 --ppn 8 -x OMP_NUM_THREADS=2 ./solver|-n 6 ./ocean : -n 2 ./ice",
    [VERB_MAP] = "map -H n1,n2 --ppn 2 --cpus-per-rank 4",
    [VERB_DOCTOR] = "doctor -H n1,n2 ./solver",
    [VERB_PS] = "ps|ps --stacks night",
    [VERB_ATTACH] = "--detach --name night ./solver|attach night",
    [VERB_LOGS] = "logs night|logs --follow --rank 0 night",
    [VERB_WAIT] = "wait --timeout 2h night",
    [VERB_KILL] = "kill night|kill --signal USR1 night",
    [VERB_RESTART] = "restart night",
    [VERB_GDB] = "gdb night 3|gdb night 3 -batch -ex bt",
    [VERB_POOL_START] = "pool start work -H n1,n2|--pool work -n 4 ./solver",
    [VERB_POOL_STOP] = "pool stop work",
    [VERB_POOL_STATUS] = "pool status work",
    [VERB_POOL_ADD] = "pool add work n3,n4",
    [VERB_POOL_DRAIN] = "pool drain work n1",
    [VERB_BATCH] =
        "batch --log sweep.log --resume jobs.txt|batch --array 1-100 --results out -- ./solver case{}.dat",
};

/* Prints `text` from `column` on, and goes on at `indent` when a line is full. */
static void print_wrapped(const char *text, int column, int indent)
{
    while (*text) {
        int length = (int)strcspn(text, " ");

        if (column > indent && column + 1 + length > LINE_WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        else if (column > indent)
            column += printf(" ");
        column += printf("%.*s", length, text);
        text += length + (text[length] == ' ');
    }
}

/* "-n, --np N", with `mark` around each name. A brief one has one letter and one word at most. */
static char *spell(const struct option *option, bool brief, const char *mark)
{
    struct strv names = {0};
    struct buf text = {0};

    strv_split(&names, option->names, "|");
    for (size_t i = 0; i < names.count && !(brief && i > 0 && strlen(names.items[i - 1]) > 1); i++)
        buf_printf(&text, "%s%s%s%s%s", i ? ", " : "", mark, option_dashes(strlen(names.items[i])),
                   names.items[i], mark);
    if (*option->operands)
        buf_printf(&text, " %s", option->operands);
    strv_clear(&names);
    return buf_take(&text);
}

static void print_entry(const char *names, const char *text)
{
    int width = 2 + (int)strlen(names);

    printf("  ");
    print_wrapped(names, 2, 2);
    if (width + 2 > HELP_COLUMN)
        printf("\n%*s", HELP_COLUMN, "");
    else
        printf("%*s", HELP_COLUMN - width, "");
    print_wrapped(text, HELP_COLUMN, HELP_COLUMN);
    printf("\n");
}

/* The table's text ends in the verbs that have the option, as in "(ps)", which their own help leaves out. */
static void print_own_options(const struct request *request)
{
    const char *heading = "\nOptions:\n";

    for (const struct option *option = options; option->help && !option->foreign; option++) {
        if (!option_is_in(option, request->persona.dialect) || !option_is_own(option, request->use))
            continue;
        const char *verbs = ends_with(option->help, ")") ? strrchr(option->help, '(') : NULL;
        char *names = spell(option, true, "");
        char *text = xstrndup(option->help, verbs ? (size_t)(verbs - option->help) : strlen(option->help));

        fputs(heading, stdout);
        heading = "";
        print_entry(names, text);
        free(names);
        free(text);
    }
}

/* With `all`, every spelling too. */
static void print_options(const struct request *request, bool all)
{
    const char *heading = NULL;
    bool foreign = false;

    print_own_options(request);
    for (const struct option *option = options; option->help && (all || !option->foreign); option++) {
        if (option->effect == EFFECT_HEADING) {
            heading = option->help;
            foreign = option->foreign;
        }
        if (!option_is_in(option, request->persona.dialect) || !(option->uses & request->use) ||
            (!foreign && option_is_own(option, request->use)))
            continue;
        char *names = spell(option, !all, "");

        if (heading)
            printf("\n%s:\n", heading);
        heading = NULL;
        print_entry(names, option->help);
        free(names);
    }
    printf("\nLong options take one dash or two, and '=' or a space. 'man tutti' has the rest.\n");
}

static void print_examples(enum verb verb)
{
    struct strv lines = {0};

    strv_split(&lines, examples[verb], "|");
    printf("\nExample%s:\n", plural(lines.count));
    for (size_t i = 0; i < lines.count; i++)
        printf("  tutti %s\n", lines.items[i]);
    strv_clear(&lines);
}

static void print_verbs(const char *beginning)
{
    for (const struct verb_syntax *syntax = verb_syntaxes; syntax->words; syntax++) {
        char *usage = xasprintf("%s %s", syntax->words, syntax->operands);

        if (starts_with(usage, beginning))
            print_entry(usage, syntax->summary);
        free(usage);
    }
}

void help_print(const struct request *request, bool all)
{
    const struct verb_syntax *syntax = verb_syntax(request->command->verb);

    if (strcmp(request->persona.name, "tutti") != 0) {
        printf("Usage: %s %s\nThis is tutti, in another launcher's dialect.\n", request->persona.name,
               syntax->verb == VERB_RUN ? syntax->operands : "[OPTIONS]");
        print_options(request, true);
    } else if (request->verb_named) {
        printf("Usage: tutti %s %s\n%s.\n", syntax->words, syntax->operands, syntax->summary);
        print_examples(syntax->verb);
        print_options(request, all);
    } else if (syntax->verb == VERB_POOL_START) {
        printf("Usage: tutti pool COMMAND ...\n");
        print_examples(syntax->verb);
        printf("\nCommands, each with its own --help:\n");
        print_verbs("pool ");
    } else if (all) {
        printf("Commands, each with its own --help:\n");
        print_verbs("");
        print_options(request, true);
    } else {
        fputs(overview, stdout);
    }
}

static void print_escaped(const char *text, const char *special)
{
    for (; *text; text++)
        printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
}

/* 'tutti help all' has their reasons. */
static void print_manual_names(enum effect effect, const char *introduction)
{
    struct strv names = {0};
    struct buf text = {0};

    for (const struct option *option = options; option->help; option++)
        if (option->effect == effect && option_is_in(option, DIALECT_TUTTI))
            strv_split(&names, option->names, "|");
    buf_puts(&text, introduction);
    for (size_t i = 0; i < names.count; i++)
        buf_printf(&text, " *%s%s*%s", option_dashes(strlen(names.items[i])), names.items[i],
                   i + 1 < names.count ? "," : ".");
    print_wrapped(text.data, 0, 0);
    printf("\n\n");
    buf_clear(&text);
    strv_clear(&names);
}

void help_print_manual(void)
{
    const char *heading = NULL;

    for (const struct option *option = options; option->help; option++) {
        if (option->effect == EFFECT_HEADING)
            heading = option->help;
        if (!option_is_in(option, DIALECT_TUTTI) || option->effect >= EFFECT_NONE)
            continue;
        char *names = spell(option, false, "*");

        if (heading)
            printf("## %s\n\n", heading);
        heading = NULL;
        print_escaped(names, "_");
        printf("\n\t");
        print_escaped(option->help, "*_");
        printf(".\n\n");
        free(names);
    }
    printf("## Other launchers' remaining options\n\n");
    print_manual_names(EFFECT_NONE, "These are accepted and change nothing; *tutti help all* says why:");
    print_manual_names(EFFECT_REFUSED, "These are refused, with what to do instead:");
}

static void offer(const char *prefix, const char *choices, const char *typed)
{
    struct strv words = {0};

    strv_split(&words, choices, "|");
    for (size_t i = 0; i < words.count; i++) {
        char *word =
            xasprintf("%s%s", prefix ? prefix : option_dashes(strlen(words.items[i])), words.items[i]);

        if (starts_with(word, typed))
            puts(word);
        free(word);
    }
    strv_clear(&words);
}

static void complete_operand(const struct option *option, const char *typed)
{
    static const struct {
        const char *option, *choices;
    } values[] = {
        {"map-by", "slot|node|socket|numa|l3cache|core|hwthread|ppr:|seq"},
        {"rank-by", "slot|node|fill|span|socket|numa|core"},
        {"bind-to", "none|hwthread|core|l3cache|numa|socket"},
        {"launcher", "ssh|slurm|pbs|lsf|sge|local"},
        {"membind", "firsttouch|bind|interleave"},
        {"with-ft", "ulfm|mpi"},
        {"signal", "TERM|INT|HUP|KILL|USR1|USR2|STOP|CONT"},
    };

    if (text_is_one_of(option->operands, "FILE|FILES"))
        puts("<files>");
    if (text_is_one_of(option->operands, "DIR|DIRS"))
        puts("<directories>");
    if (text_is_one_of(option->operands, "HOSTS"))
        puts("<hosts>");
    if (text_is_one_of(option->operands, "COMMAND"))
        puts("<commands>");
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (option == option_named(values[i].option))
            offer("", values[i].choices, typed);
}

/* Offers the first words of the verbs, or the second of those that begin with `first`. */
static void complete_verb(const char *first, const char *typed)
{
    for (const struct verb_syntax *syntax = verb_syntaxes; syntax->words; syntax++) {
        char *word = xstrndup(syntax->words, strcspn(syntax->words, " "));

        if (first && strcmp(first, word) == 0)
            offer("", syntax->words + strlen(word) + 1, typed);
        else if (!first && !(syntax[1].words && starts_with(syntax[1].words, word)))
            offer("", word, typed);
        free(word);
    }
}

/* `word` may end in =VALUE. */
static const struct option *option_typed(const struct request *request, const char *word)
{
    const char *bare = word + strspn(word, "-");
    char *name = xstrndup(bare, strcspn(bare, "="));
    const struct option *option =
        *word == '-' ? option_find(name, request->persona.dialect, request->use) : NULL;

    free(name);
    return option;
}

/* After --option=, only the values are offered. */
static void complete_word(const struct request *request, char *const *args)
{
    enum verb verb = request->command->verb;
    bool takes_programs = verb <= VERB_DOCTOR, in_program = false, after_operand = false;

    for (;; args++) {
        const struct option *option = in_program ? NULL : option_typed(request, *args);
        const char *equals = strchr(*args, '=');

        if (option && equals && !args[1]) {
            complete_operand(option, equals + 1);
            return;
        }
        if (!args[1])
            break;
        for (size_t i = option && !equals ? option_operand_count(option) : 0; i > 0; i--) {
            if (!(++args)[1]) {
                complete_operand(option, *args);
                return;
            }
            if (strchr(*args, '='))
                break; /* NAME=VALUE is both operands */
        }
        if (!option && **args != '-') {
            after_operand = true;
            in_program = takes_programs && strcmp(*args, ":") != 0;
        }
    }
    if (in_program || **args != '-') {
        if (takes_programs || verb == VERB_BATCH)
            puts(takes_programs && !in_program ? "<commands>" : "<files>");
        else if (after_operand && (verb == VERB_POOL_ADD || verb == VERB_POOL_DRAIN))
            puts("<hosts>");
        return;
    }
    for (const struct option *option = options; option->help; option++)
        if (option_is_in(option, request->persona.dialect) && option->uses & request->use &&
            option->effect < EFFECT_NONE)
            offer(NULL, option->names, *args);
}

static bool begins_a_verb(const char *typed)
{
    for (const struct verb_syntax *syntax = verb_syntaxes; syntax->words; syntax++)
        if (starts_with(syntax->words, typed))
            return true;
    return false;
}

void help_complete(const struct invocation *invocation)
{
    char *const *argv = invocation->argv;
    struct command command;
    struct request request;
    struct error ignored;

    request_init(&request, &command, NULL);
    char *const *args = parse_verb(&request, invocation, &ignored);
    bool native = strcmp(request.persona.name, "tutti") == 0;

    if (native && !argv[2] && begins_a_verb(argv[1]))
        complete_verb(NULL, argv[1]);
    else if (native && strcmp(argv[1], "pool") == 0 && !argv[3])
        complete_verb(argv[1], argv[2]);
    else if (native && strcmp(argv[1], "help") == 0 && argv[2] && !argv[3])
        complete_verb(NULL, argv[2]);
    else if (args && *args)
        complete_word(&request, args);
    request_clear(&request);
    command_clear(&command);
}
