#include "cli/options/parse.h"

#include <ctype.h>
#include <unistd.h>

#include "cli/options/compat/srun.h"
#include "cli/options/compat/torchrun.h"
#include "cli/options/environment.h"
#include "cli/options/handlers.h"
#include "cli/options/mistakes.h"
#include "cli/options/programs.h"
#include "cli/options/resolve.h"
#include "cli/options/spelling.h"
#include "client/diagnostics.h"
#include "lib/os/program.h"
#include "lib/placement/limits.h"
#include "lib/placement/text.h"

static const char *verb_words(enum verb verb)
{
    return verb_syntax(verb)->words;
}

static bool explain_misplaced(const struct request *request, const struct option *option, const char *typed,
                              struct error *err)
{
    if (request->use == USE_LINE)
        return error_set(err, "%s cannot be given for a single line", typed);
    if (strcmp(request->persona.name, "tutti") != 0)
        return error_set(err, "%s is not an option of %s", typed, request->persona.name);
    error_set(err, "%s is not an option of 'tutti %s'", typed, verb_words(request->command->verb));
    for (const struct verb_syntax *syntax = verb_syntaxes; syntax->words; syntax++)
        if ((option->uses & ~USE_LINE) == USE_OF(syntax->verb))
            return error_hint(err, "it belongs to 'tutti %s'", syntax->words);
    return error_hint(err, "'tutti %s --help' lists those that are", verb_words(request->command->verb));
}

/* Joins an option's operands, the first of which may be `attached`. The caller frees them. NULL on failure.
 */
static char *take_operands(const struct option *option, const char *attached, char *const **next,
                           struct error *err)
{
    size_t count = option->effect == EFFECT_REFUSED ? 0 : option_operand_count(option);
    const char *first = attached;

    if (option->call == ask_for_help && !first)
        first = **next && ***next != '-' ? **next : "";
    else if (count == 0 && first && option->call != ask_for_help && option->effect != EFFECT_REFUSED) {
        error_set(err, "it takes no value");
        return NULL;
    }
    if (count > 0 && !first && **next)
        first = *(*next)++;
    if (count == 0 || (first && (count == 1 || strchr(first, '='))))
        return xstrdup(first ? first : "");
    if (first && **next)
        return xasprintf("%s=%s", first, *(*next)++);
    error_set(err, "it needs %s after it", option->operands);
    return NULL;
}

/* For a value that was refused, and may not have been meant as one. */
static void explain_value(const struct request *request, const struct option *option, const char *value,
                          struct error *err)
{
    const char *stray = strchr(value, ' ') ? NULL : spelling_stray_characters(value);
    bool next_option = *value == '-' && isalpha((unsigned char)value[strspn(value, "-")]);

    if (stray)
        error_hint(err, "%s", stray);
    else if (*option->operands && (!*value || next_option || parse_is_program(request, value)))
        error_hint(err, "its %s seems to be left out; is a variable empty?", option->operands);
}

/* In "-n {}", the value is a number only once the task is known, so the option becomes part of its line. */
static bool leave_to_task(struct request *request, const struct option *option, const char *value,
                          struct error *err)
{
    struct command *command = request->command;

    if (request->use != USE_OF(VERB_BATCH) || !(option->uses & USE_LINE) || !strstr(value, "{}"))
        return false;
    if (!command->array)
        return error_hint(err, "{} stands for a number here only if --array comes before this option");
    strv_take(&command->array_words,
              xasprintf("--%.*s=%s", (int)strcspn(option->names, "|"), option->names, value));
    *err = (struct error){0};
    return true;
}

static bool apply_typed(struct request *request, const struct option *option, const char *attached,
                        char *const **next, struct error *err)
{
    char *value = take_operands(option, attached, next, err);
    bool ok = value && programs_apply_option(request, option, value, err);

    if (!ok && value && leave_to_task(request, option, value, err)) {
        free(value);
        return true;
    }
    if (!ok && value && !*err->hint)
        explain_value(request, option, value, err);
    if (ok)
        srun_note_option(request, option, value);
    if (option->uses & USE_OF(VERB_POOL_START) && !(option->uses & USE_LINE) &&
        !(option->uses & USE_OF(VERB_PS)))
        request->daemon_option = option->names;
    free(value);
    return ok;
}

bool parse_option(struct request *request, char *const **next, struct error *err)
{
    const char *word = *(*next)++, *equals = strchr(word, '=');
    bool glued_count = strchr("nNct", word[1]) && isdigit((unsigned char)word[2]);
    const char *attached = glued_count ? word + 2 : equals ? equals + 1 : NULL;
    char *typed = xstrndup(word, glued_count ? 2 : strcspn(word, "="));
    const struct option *option =
        option_find(typed + (typed[1] == '-' ? 2 : 1), request->persona.dialect, request->use);
    bool ok = false;

    if (!option || (option->effect == EFFECT_REFUSED && !(option->uses & request->use)))
        option_unknown(request, word, err);
    else if (!(option->uses & request->use))
        explain_misplaced(request, option, typed, err);
    else
        ok = apply_typed(request, option, attached, next, err) || error_prefix(err, "%s: ", typed);
    free(typed);
    return ok;
}

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1];
}

static bool next_segment(struct request *request, struct error *err)
{
    if (request->segments.count == MAX_SEGMENTS)
        return error_set(err, "the job is past the limit of %d programs", MAX_SEGMENTS);
    if (!srun_end_segment(request, err))
        return false;
    request_add_segment(request);
    return true;
}

/* MPICH runs "mpiexec -pmi_args PORT INTERFACE KEY PID", and is itself the parent. */
static void add_singleton(struct request *request)
{
    App *app = request_segment(request)->app;

    request->command->job->singleton_pid = getppid();
    app->count = 1;
    WIRE_APPEND(app, argv, xstrdup("singleton"));
}

static bool check_program(const char *word, struct error *err)
{
    return spelling_check_dash(word, err) && (*word || error_set(err, "the program's name is empty"));
}

bool parse_is_program(const struct request *request, const char *word)
{
    char *dirs = program_dirs("", request_variable(request, "PATH"));
    struct failure ignored;
    char *file = program_find(word, dirs, request->command->job->cwd, &ignored);
    bool found = file != NULL;

    free(file);
    free(dirs);
    return found;
}

/* Reads the options that follow a mistake, since even a refused job needs its --report and --name. An unknown
 * option may have operands, so they end only at a word that names a program. Returns false. */
static bool read_past_mistake(struct request *request, char *const *next)
{
    struct error ignored = {0};

    while (*next && strcmp(*next, "--") != 0) {
        if (is_option(*next))
            parse_option(request, &next, &ignored);
        else if (parse_is_program(request, *next++))
            break;
    }
    return false;
}

static bool read_segments(struct request *request, char *const *next, struct error *err)
{
    bool options_ended = false;

    while (*next && !request->action) {
        App *app = request_segment(request)->app;

        if (request->command->job->singleton_port) {
            add_singleton(request);
            break;
        }
        if (strcmp(*next, ":") == 0) {
            options_ended = false;
            if (*++next && (app->n_argv > 0 || app->count || !request->in_app_file) &&
                !next_segment(request, err))
                return false;
        } else if (app->n_argv > 0 || options_ended || !is_option(*next)) {
            if (app->n_argv == 0 && !check_program(*next, err))
                return read_past_mistake(request, next + 1);
            WIRE_APPEND(app, argv, xstrdup(*next++));
        } else if (strcmp(*next, "--") == 0) {
            options_ended = true;
            next++;
        } else if (!parse_option(request, &next, err)) {
            return read_past_mistake(request, next);
        }
    }
    return true;
}

/* Options without a program, before a colon or on a line of their own, are held for the next program. */
static bool read_app_line(void *ctx, size_t number, char *line, struct error *err)
{
    struct request *request = ctx;
    struct strv words = {0};
    bool ok = text_split_words(line, &words, err);

    if (ok && words.count > 0 && (words.count > 1 || strcmp(words.items[0], ":") != 0))
        ok = (request_segment(request)->app->n_argv == 0 || next_segment(request, err)) &&
             read_segments(request, words.items, err);
    if (ok && (request->app_file || request->action))
        ok = error_set(err, "%s cannot stand in an app file",
                       request->action ? "--help or --version" : "--app");
    strv_clear(&words);
    return ok;
}

static bool read_app_file(struct request *request, struct error *err)
{
    const char *fallback = request_variable(request, "HYDRA_CONFIG_FILE");
    bool idle = request->segments.count == 1 && request_segment(request)->app->n_argv == 0;
    char *path = request->app_file;

    if (!path && fallback && idle && request->persona.dialect == DIALECT_HYDRA)
        path = xstrdup(fallback);
    if (!path)
        return true;
    request->app_file = NULL;
    request->in_app_file = true;
    bool ok = text_read_continued(path, "app file", read_app_line, request, err);

    if (ok && request->segments.items[0].app->n_argv == 0)
        ok = error_set(err, "the app file '%s' is empty: it names no program", path);
    free(path);
    return ok;
}

static bool explain_extra_operand(const struct command *command, const char *word, struct error *err)
{
    error_set(err, "'%.200s' is one argument too many", word);
    if (command->verb == VERB_BATCH)
        error_hint(err,
                   "give one file of commands, or a command after its numbers: --array 1-100 COMMAND {}");
    return false;
}

static bool add_operand(struct request *request, const char *word, struct error *err)
{
    struct command *command = request->command;
    bool about_pool = command->verb >= VERB_POOL_START && command->verb <= VERB_POOL_DRAIN;

    if (!spelling_check_dash(word, err))
        return false;
    if (about_pool && !command->pool_name)
        return set_pool(request, word, err);
    if (command->verb == VERB_POOL_ADD || command->verb == VERB_POOL_DRAIN)
        strv_add(&request_segment(request)->host_lists, word);
    else if (!about_pool && !command->target)
        command->target = xstrdup(word);
    else
        return explain_extra_operand(command, word, err);
    return true;
}

static const char *missing_operand(const struct request *request)
{
    const struct command *command = request->command;
    const struct segment *segment = request_segment(request);

    switch (command->verb) {
    case VERB_ATTACH:
    case VERB_LOGS:
    case VERB_KILL:
    case VERB_RESTART:
        return command->target ? NULL : "a job's id or name";
    case VERB_GDB:
        return command->gdb_words.count ? NULL : "a job's id or name, and a rank";
    case VERB_BATCH:
        if (command->array)
            return command->array_words.count && !command->target ? NULL
                                                                  : "a command after --array, and no file";
        return command->target ? NULL : "a file of jobs, - for standard input, or --array and a command";
    case VERB_POOL_ADD:
    case VERB_POOL_DRAIN:
        return segment->host_lists.count + segment->host_files.count > 0 && command->pool_name
                   ? NULL
                   : "a pool's name and hosts";
    case VERB_POOL_START:
    case VERB_POOL_STOP:
        return command->pool_name ? NULL : "a pool's name";
    default:
        return NULL;
    }
}

/* For the verbs that take no program: options and operands in any order. */
static bool read_operands(struct request *request, char *const *next, struct error *err)
{
    bool options_ended = false;

    while (*next && !request->action) {
        if (request->command->verb == VERB_GDB && request->command->target) {
            strv_add(&request->command->gdb_words, *next++);
        } else if (!options_ended && strcmp(*next, "--") == 0) {
            options_ended = true;
            next++;
        } else if (request->command->array && (options_ended || !is_option(*next))) {
            options_ended = true;
            strv_add(&request->command->array_words, *next++);
        } else if (!(options_ended || !is_option(*next) ? add_operand(request, *next++, err)
                                                        : parse_option(request, &next, err))) {
            return false;
        }
    }
    if (!request->action && missing_operand(request)) {
        const struct verb_syntax *syntax = verb_syntax(request->command->verb);

        error_set(err, "'tutti %s' needs %s", syntax->words, missing_operand(request));
        if (syntax->verb >= VERB_ATTACH && syntax->verb <= VERB_GDB)
            return error_hint(err, "'tutti ps' lists your jobs");
        return error_hint(err, "usage: tutti %s %s", syntax->words, syntax->operands);
    }
    if (request->command->verb == VERB_POOL_STATUS && !request->command->pool_name)
        request->command->pool_name = xstrdup("");
    return true;
}

/* In "tutti -x ./program", the option has taken the program. */
static bool check_last_word(const struct request *request, char *const *args, struct error *err)
{
    if (request->command->verb != VERB_RUN || request_segment(request)->app->n_argv > 0 || !args[0] ||
        !args[1])
        return true;
    while (args[2])
        args++;
    if (!is_option(args[0]) || request->in_app_file || !parse_is_program(request, args[1]))
        return true;
    return error_set(err, "no program is given: %.80s takes '%.200s' as its value", args[0], args[1]);
}

bool parse_command(struct request *request, const struct invocation *invocation, struct error *err)
{
    char *const *args = parse_verb(request, invocation, err);
    enum verb verb = request->command->verb;
    bool takes_programs = verb == VERB_RUN || verb == VERB_MAP || verb == VERB_DOCTOR;

    if (!args || ((takes_programs || verb == VERB_BATCH) && !environment_capture(request->command->job, err)))
        return false;
    if (request->persona.dialect == DIALECT_TORCHRUN)
        return torchrun_parse(request, args, err);
    if (!(takes_programs ? read_segments(request, args, err) : read_operands(request, args, err)))
        return false;
    if (request->action)
        return true;
    if ((takes_programs && !(read_app_file(request, err) && check_last_word(request, args, err))) ||
        !request_resolve(request, err))
        return false;
    mistakes_prepare_advice(request, request->command);
    if (*args && !is_option(*args))
        mistakes_warn_of_late_count(request);
    return true;
}

static bool read_batch_line(const struct command *batch, const char *line, bool runs, struct command *out,
                            struct error *err)
{
    struct strv words = {0};
    bool ok = text_split_words(text_skip_bom(line), &words, err);

    *out = (struct command){0};
    if (ok && words.count > 0) {
        struct request request;

        request_init(&request, out, batch);
        ok = read_segments(&request, words.items, err) && request_resolve(&request, err);
        if (ok && runs)
            mistakes_prepare_advice(&request, batch);
        for (size_t i = 0; ok && !runs && !batch->quiet && i < request.warnings.count; i++)
            say("%s", request.warnings.items[i]);
        request_clear(&request);
    }
    if (!ok)
        command_clear(out);
    strv_clear(&words);
    return ok;
}

bool command_check_batch_line(const struct command *batch, const char *line, struct command *out,
                              struct error *err)
{
    return read_batch_line(batch, line, false, out, err);
}

bool command_parse_batch_line(const struct command *batch, const char *line, struct command *out,
                              struct error *err)
{
    return read_batch_line(batch, line, true, out, err);
}
