#include "cli/options/shell_syntax.h"

#include <ctype.h>
#include <glob.h>
#include <pwd.h>

#include "lib/base/buf.h"
#include "lib/base/vec.h"
#include "lib/os/program.h"
#include "lib/placement/text.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
#define DIGITS "0123456789"
#define MARKS "'\"\\" /* what a mask keeps of the quoting */
#define QUOTED '\1'

enum shell {
    SHELL_NONE,
    SHELL_POSIX,
    SHELL_BASH, /* dash would read it otherwise, and often without an error */
};

struct word {
    const char *text; /* where it begins in the line */
    char *mask;       /* the same bytes, with QUOTED for each that is quoted or escaped */
    const App *app;   /* whose program or argument it is; NULL for run options and colons */
};

struct line {
    VEC(struct word) words;
    const JobSpec *job;
};

/* The quoting rules are those of text_split_words(), which has accepted the line. */
static char *mask_word(const char *text)
{
    struct buf mask = {0};
    char quote = 0;

    for (const char *at = text; *at && (quote || !strchr(BLANKS, *at)); at++) {
        if (quote ? *at == quote : *at == '\'' || *at == '"') {
            quote = quote ? '\0' : *at;
            buf_add(&mask, at, 1);
        } else if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\$`", at[1])))) {
            buf_add(&mask, (char[]){*at++, QUOTED}, 2);
        } else {
            buf_add(&mask, quote ? &(char){QUOTED} : at, 1);
        }
    }
    return buf_take(&mask);
}

/* Quotes make no difference to the colon between two programs. */
static bool is_colon(const struct word *word)
{
    size_t at = strspn(word->mask, MARKS);

    return word->mask[at] && word->text[at] == ':' &&
           !word->mask[at + 1 + strspn(word->mask + at + 1, MARKS)];
}

/* Each program with its arguments ends at a colon or with the line; its options stand before it. */
static void split(struct line *line, const char *text)
{
    while (*(text += strspn(text, BLANKS)) && *text != '#') {
        char *mask = mask_word(text);

        VEC_PUSH(&line->words, (struct word){.text = text, .mask = mask});
        text += strlen(mask);
    }
    struct word *words = line->words.items;
    size_t end = line->words.count;
    for (size_t i = line->job->n_apps; i-- && end;) {
        const App *app = line->job->apps[i];

        end -= is_colon(&words[end - 1]);
        for (size_t left = app->n_argv; left && end; left--)
            words[--end].app = app;
        while (end && !is_colon(&words[end - 1]))
            end--;
    }
}

/* The length of "NAME=", or 0. */
static size_t assignment_length(const char *mask)
{
    size_t name = strspn(mask, LETTERS DIGITS);

    return name && !isdigit((unsigned char)*mask) && mask[name] == '=' ? name + 1 : 0;
}

static bool names_home(const char *mask)
{
    if (*mask != '~')
        return false;
    char *user = xstrndup(mask + 1, strcspn(mask + 1, "/"));
    bool found = !*user || getpwnam(user);
    free(user);
    return found;
}

static bool has_braces(const char *mask)
{
    for (const char *open = mask; (open = strchr(open, '{')); open++) {
        size_t length = strcspn(open, "}");

        if (open[length] && (memchr(open, ',', length) || memmem(open, length, "..", 2)))
            return true;
    }
    return false;
}

static bool has_expansion(const char *mask)
{
    for (const char *at = mask; (at = strchr(at, '$')); at++)
        if (at[1] && strchr(LETTERS DIGITS "{(@*#?!$", at[1]))
            return true;
    return strchr(mask, '`') || names_home(mask);
}

/* A shell too passes on a pattern that matches nothing, such as sizes=[1,2] or a URL. */
static bool matches_file(const struct line *line, const struct word *word)
{
    if (!word->app || !strpbrk(word->mask, "*?["))
        return false;
    char *directory = program_directory(line->job->cwd, word->app->wdir);
    struct buf pattern = {0};
    glob_t found;

    if (word->text[strspn(word->mask, MARKS)] != '/') {
        for (const char *at = directory; *at; at++)
            buf_printf(&pattern, "%s%c", *at == '/' ? "" : "\\", *at);
        buf_puts(&pattern, "/");
    }
    for (size_t i = 0; word->mask[i]; i++)
        if (!strchr(MARKS, word->mask[i]))
            buf_printf(&pattern, "%s%c", word->mask[i] == QUOTED && word->text[i] != '/' ? "\\" : "",
                       word->text[i]);
    bool matches = glob(buf_text(&pattern), GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    buf_clear(&pattern);
    free(directory);
    return matches;
}

static bool is_program(const struct line *line, const struct word *word)
{
    return word->app && (word == line->words.items || word[-1].app != word->app);
}

static enum shell shell_needed(const struct line *line, const struct word *word)
{
    static const char *const bash_only[] = {"&>", "|&", "<(", ">(", "<<<", "$'"};
    size_t assignment = assignment_length(word->mask);

    for (size_t i = 0; i < COUNT_OF(bash_only); i++)
        if (strstr(word->mask, bash_only[i]))
            return SHELL_BASH;
    if (has_braces(word->mask) || (assignment && names_home(word->mask + assignment)))
        return SHELL_BASH;
    if (strpbrk(word->mask, "|&;<>") || has_expansion(word->mask) || (assignment && is_program(line, word)))
        return SHELL_POSIX;
    return matches_file(line, word) ? SHELL_POSIX : SHELL_NONE;
}

/* Adds the words from `first` to `last` as they are written, behind a shell if they need one. */
static void add_command(struct buf *out, const struct line *line, const struct word *first,
                        const struct word *last)
{
    const char *end = last->text + strlen(last->mask);
    enum shell shell = SHELL_NONE;

    for (const struct word *word = first; word <= last; word++) {
        enum shell needed = shell_needed(line, word);

        shell = needed > shell ? needed : shell;
    }
    /* A final & goes: the shell would exit 0 at once, and lines run side by side anyway. */
    if (ends_with(last->mask, "&") && !ends_with(last->mask, "&&"))
        end = strlen(last->mask) == 1 && last > first ? last[-1].text + strlen(last[-1].mask) : end - 1;
    buf_puts(out, shell == SHELL_BASH ? "bash -c '" : shell ? "sh -c '" : "");
    for (const char *at = first->text; at < end; at++)
        if (shell && *at == '\'')
            buf_puts(out, "'\\''");
        else
            buf_add(out, at, 1);
    buf_puts(out, shell ? "'" : "");
}

static char *word_advice(const struct line *line)
{
    const struct word *end = line->words.items + line->words.count;
    struct buf text = {0};

    buf_puts(&text, "quote it if it is meant as text, or else write the line as:\n ");
    for (const struct word *first = line->words.items, *last; first < end; first = last + 1) {
        for (last = first; first->app && last + 1 < end && last[1].app == first->app;)
            last++;
        buf_puts(&text, " ");
        add_command(&text, line, first, last);
    }
    if (line->job->n_apps > 1 || line->job->apps[0]->count != 1)
        buf_puts(&text, "\neach rank then has a shell of its own; --outfile-pattern FILE puts the output of "
                        "all in one file");
    return buf_take(&text);
}

bool shell_syntax_check(const char *text, const JobSpec *job, char **advice, struct error *err)
{
    struct line line = {.job = job};
    const struct word *found = NULL;

    split(&line, text_skip_bom(text));
    VEC_EACH (word, &line.words) /* one among the options comes first, since no shell can mend it */
        if ((!found || (found->app && !word->app)) && shell_needed(&line, word))
            found = word;
    if (found)
        error_set(err, "'%.*s' is shell syntax, but no shell reads a batch file",
                  (int)strnlen(found->mask, 80), found->text);
    if (found && found->app)
        *advice = word_advice(&line);
    else if (found)
        error_hint(err, "in a run option, write out the value, or quote it if it is meant as text");
    VEC_EACH (word, &line.words)
        free(word->mask);
    VEC_CLEAR(&line.words);
    return !found;
}
