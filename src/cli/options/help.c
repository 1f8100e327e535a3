#include "cli/options/help.h"

#include <stdio.h>

#include "cli/options/option.h"
#include "lib/base/buf.h"
#include "lib/placement/text.h"

enum {
    HELP_COLUMN = 30,
    LINE_WIDTH = 100,
};

/* Prints `text` from `column` on, and goes on at `indent` when a line is full. */
static void print_wrapped(const char *text, int column, int indent)
{
    while (*text) {
        int length = (int)strcspn(text, " ");

        if (column > indent && column + length > LINE_WIDTH)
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

static void print_option(const struct option *option, bool all)
{
    char *names = spell(option, !all, "");
    int width = 2 + (int)strlen(names);

    printf("  ");
    print_wrapped(names, 2, 2);
    if (width + 2 > HELP_COLUMN)
        printf("\n%*s", HELP_COLUMN, "");
    else
        printf("%*s", HELP_COLUMN - width, "");
    print_wrapped(option->help, HELP_COLUMN, HELP_COLUMN);
    printf("\n");
    free(names);
}

static void print_usage(const struct request *request)
{
    bool native = strcmp(request->persona.name, "tutti") == 0;

    for (const struct verb_syntax *syntax = verb_syntaxes; syntax->words; syntax++) {
        if (syntax->verb != request->command->verb)
            continue;
        if (native)
            printf("Usage: tutti %s %s\n%s.\n", syntax->words, syntax->operands, syntax->summary);
        else
            printf("Usage: %s %s\nThis is tutti, in another launcher's dialect.\n", request->persona.name,
                   syntax->verb == VERB_RUN ? syntax->operands : "[OPTIONS]");
    }
    if (!native || request->verb_named)
        return;
    printf("\nOther commands, each with its own --help:\n");
    for (const struct verb_syntax *syntax = verb_syntaxes + 1; syntax->words; syntax++)
        printf("  %s %-*s%s\n", syntax->words, HELP_COLUMN - 3 - (int)strlen(syntax->words), syntax->operands,
               syntax->summary);
}

void help_print(const struct request *request, bool all)
{
    const char *heading = NULL;

    all |= request->persona.dialect != DIALECT_TUTTI;
    print_usage(request);
    for (const struct option *option = options; option->help && (all || !option->foreign); option++) {
        if (option->effect == EFFECT_HEADING)
            heading = option->help;
        if (!option_is_in(option, request->persona.dialect) || !(option->uses & request->use))
            continue;
        if (heading)
            printf("\n%s:\n", heading);
        heading = NULL;
        print_option(option, all);
    }
    printf("\nLong options take one dash or two, and '=' or a space. 'man tutti' has the rest.\n");
}

static void print_escaped(const char *text, const char *special)
{
    for (; *text; text++)
        printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
}

void help_print_manual(void)
{
    for (const struct option *option = options; option->help; option++) {
        if (option->effect == EFFECT_HEADING)
            printf("## %s\n\n", option->help);
        if (!option_is_in(option, DIALECT_TUTTI))
            continue;
        char *names = spell(option, false, "*");

        print_escaped(names, "_");
        printf("\n\t%s", option->effect == EFFECT_REFUSED ? "Instead: " : "");
        print_escaped(option->help, "*_");
        printf(".\n\n");
        free(names);
    }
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
        const char *options, *choices;
    } values[] = {
        {"map-by|mapby", "slot|node|socket|numa|l3cache|core|hwthread|ppr:|seq"},
        {"rank-by|rankby", "slot|node|fill|span|socket|numa|core"},
        {"bind-to|binding", "none|hwthread|core|l3cache|numa|socket"},
        {"launcher|bootstrap", "ssh|slurm|pbs|lsf|sge|local"},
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
        if (strcmp(values[i].options, option->names) == 0)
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
    else if (args && *args)
        complete_word(&request, args);
    request_clear(&request);
    command_clear(&command);
}
