#include "cli/options/option.h"

#include <ctype.h>

#include "cli/options/duration.h"
#include "cli/options/parse.h"
#include "cli/options/spelling.h"
#include "lib/base/buf.h"
#include "lib/placement/number.h"
#include "lib/placement/text.h"

bool option_is_in(const struct option *option, enum dialect dialect)
{
    return option->names && (!option->dialects || option->dialects & dialect);
}

size_t option_operand_count(const struct option *option)
{
    return !*option->operands ? 0 : strchr(option->operands, ' ') ? 2 : 1;
}

const char *option_dashes(size_t name_length)
{
    return name_length == 1 ? "-" : "--";
}

static bool has_name(const struct option *option, const char *name)
{
    size_t length = strlen(name);

    for (const char *at = option->names; length > 0 && (at = strstr(at, name)); at++)
        if ((at == option->names || at[-1] == '|') && (!at[length] || at[length] == '|'))
            return !strchr(name, '|');
    return false;
}

const struct option *option_find(const char *name, enum dialect dialect, unsigned use)
{
    const struct option *found = NULL;

    for (const struct option *option = options; option->help && !(found && found->uses & use); option++)
        if (option_is_in(option, dialect) && has_name(option, name))
            found = option;
    for (const struct option *option = options; !found && dialect == DIALECT_HYDRA && option->help; option++)
        if (option_is_in(option, dialect) && text_is_one_of(name, option->names))
            found = option;
    return found;
}

const struct option *option_named(const char *name)
{
    return option_find(name, DIALECT_TUTTI, USE_OF(VERB_RUN));
}

bool option_is_own(const struct option *option, unsigned use)
{
    return option->uses & use && !(option->uses & (USE_OF(VERB_RUN) | USE_LINE));
}

/* A single letter is taken for the first of one of the verb's own options. */
static void suggest_option(const struct request *request, const char *name, struct error *err)
{
    size_t least = SIZE_MAX;

    for (const struct option *option = options; option->help; option++) {
        struct strv known = {0};

        if (option_is_in(option, request->persona.dialect) && option->uses & request->use)
            strv_split(&known, option->names, "|");
        for (size_t i = 0; i < known.count; i++) {
            bool initial = *name == *known.items[i] && !name[1] && option_is_own(option, request->use);
            size_t edits = initial ? 0 : spelling_distance(name, known.items[i]);

            if (edits < least) {
                least = edits;
                error_hint(err, "did you mean %s%s?", option_dashes(strlen(known.items[i])), known.items[i]);
            }
        }
        strv_clear(&known);
    }
}

/* Leaves the hint as it is if nothing is near. */
static void suggest(const struct request *request, const char *name, struct error *err)
{
    const char *stray = spelling_stray_characters(name), *command = NULL;
    bool numeric = isdigit((unsigned char)*name), shouted = isupper((unsigned char)*name) && name[1];

    if (strcmp(request->persona.name, "tutti") == 0 && !request->verb_named && request->use != USE_LINE)
        command = spelling_command("", name, 0);
    if (stray)
        error_hint(err, "%s", stray);
    else if (starts_with(name, "np") && isdigit((unsigned char)name[2]))
        error_hint(err, "did you mean -np %.20s?", name + 2);
    else if (request->command->verb == VERB_KILL && (numeric || shouted))
        error_hint(err, "did you mean --signal %.20s?", name);
    else if (command)
        error_hint(err, "did you mean 'tutti %s'?", command);
    else
        suggest_option(request, name, err);
}

bool option_unknown(const struct request *request, const char *typed, struct error *err)
{
    if (!spelling_check_dash(typed, err))
        return false;
    const char *bare = typed + strspn(typed, "-");
    char *name = xstrndup(bare, strcspn(bare, "="));

    error_set(err, "unknown option '%.*s'", (int)strcspn(typed, "="), typed);
    if (strcmp(request->persona.name, "tutti") == 0)
        error_hint(err, "'tutti %s --help' lists the options", verb_syntax(request->command->verb)->words);
    else
        error_hint(err, "'%s --help' lists the options", request->persona.name);
    suggest(request, name, err);
    free(name);
    return false;
}

bool option_parse_truth(const char *value, bool *truth, struct error *err)
{
    *truth = !*value || text_is_one_of(value, "1|true|t|yes|y|on|enabled");
    return *truth || text_is_one_of(value, "0|false|f|no|n|off|disabled") ||
           error_set(err, "'%.80s' is neither true nor false", value);
}

static void *field_of(struct request *request, const struct option *option)
{
    void *holders[] = {
        [IN_REQUEST] = request,
        [IN_COMMAND] = request->command,
        [IN_JOB] = request->command->job,
        [IN_PLACEMENT] = request->command->job->placement,
        [IN_POOL] = request->pool,
        [IN_SEGMENT] = request_segment(request),
        [IN_APP] = request_segment(request)->app,
    };

    return (char *)holders[option->holder] + option->offset;
}

static bool take_effect(struct request *request, const struct option *option, const char *value,
                        struct error *err)
{
    void *field = field_of(request, option);

    switch (option->effect) {
    case EFFECT_FLAG:
        if (option->size == sizeof(bool))
            *(bool *)field = true;
        else
            *(protobuf_c_boolean *)field = true;
        return true;
    case EFFECT_NUMBER:
        return number_parse(value, option->least, option->most, field, err);
    case EFFECT_SECONDS:
        return duration_parse(request, value, option->least, field, err);
    case EFFECT_TEXT:
        wire_set(field, value);
        return *value || error_set(err, "the value is empty");
    case EFFECT_LIST:
        strv_add(field, value);
        return true;
    case EFFECT_CALL:
        return option->call(request, value, err);
    case EFFECT_MEANS:
        return option_apply_as(request, option->means, option->pattern, value, err);
    case EFFECT_REFUSED:
        error_set(err, "this is not supported");
        return error_hint(err, "%s", option->help);
    default:
        return true;
    }
}

bool option_conflict(const char *before, const char *value, struct error *err)
{
    error_set(err, "it holds for the whole job, and cannot be both '%.80s' and '%.80s'", before, value);
    return error_hint(err, "give it once, before the first program");
}

bool option_apply(struct request *request, const struct option *option, const char *value, struct error *err)
{
    char *before = map_put(&request->given, (uintptr_t)option, xstrdup(value));
    int length = (int)strcspn(option->names, "|");
    bool differs = before && *before && strcmp(before, value) != 0 && !option->repeats &&
                   option->holder != IN_APP && option->effect != EFFECT_LIST &&
                   option->effect != EFFECT_MEANS && option->effect != EFFECT_NONE;
    bool ok = !differs || !request->after_colon || option_conflict(before, value, err);

    if (ok && differs)
        request_warn(request, "%s%.*s is given twice: '%s' holds, not '%s'", option_dashes(length), length,
                     option->names, value, before);
    free(before);
    return ok && take_effect(request, option, value, err);
}

bool option_apply_as(struct request *request, const char *name, const char *pattern, const char *value,
                     struct error *err)
{
    struct buf text = {0};

    for (; *pattern; pattern++)
        buf_add(&text, *pattern == '%' ? value : pattern, *pattern == '%' ? strlen(value) : 1);
    bool ok = option_apply(request, option_named(name), buf_text(&text), err);

    buf_clear(&text);
    return ok;
}

const char *option_value(const struct request *request, const struct option *option)
{
    return map_get(&request->given, (uintptr_t)option);
}

/* Each line of a batch asks this many times, so the table is searched only for a name that has occurred. */
bool option_was_given(const struct request *request, const char *name)
{
    MAP_EACH (entry, &request->given)
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        if (has_name((const struct option *)(uintptr_t)entry->id, name))
            return option_value(request, option_named(name)) != NULL;
    return false;
}

bool option_claim(struct request *request, const struct option *option)
{
    if (option_value(request, option))
        return false;
    map_put(&request->given, (uintptr_t)option, xstrdup(""));
    return true;
}
