#include "cli/options/spelling.h"

#include <stdint.h>
#include <string.h>

#include "lib/placement/text.h"

enum {
    MAX_WORD = 64,
};

/* A slip in `word` leads to `command`, and so does what Slurm, PBS, Flux, Docker or the shell would call it.
 */
static const struct {
    const char *group, *word, *synonyms, *command;
} commands[] = {
    {"", "run", "start|launch|exec|execute|submit|spawn", "run"},
    {"", "map", "", "map"},
    {"", "doctor", "check|diagnose|health", "doctor"},
    {"", "ps", "list|ls|jobs|queue|squeue|qstat|show|info|top|history", "ps"},
    {"", "status", "", "ps"},
    {"", "attach", "follow|watch|fg", "attach"},
    {"", "logs", "output|tail", "logs"},
    {"", "wait", "", "wait"},
    {"", "kill", "stop|cancel|scancel|qdel|abort|terminate|rm|delete|signal", "kill"},
    {"", "restart", "", "restart"},
    {"", "gdb", "debug", "gdb"},
    {"", "pool", "", "pool"},
    {"", "batch", "array|sweep", "batch"},
    {"", "version", "", "--version"},
    {"", "help", "usage|man|manual", "help"},
    {"pool", "start", "create|new|up", "pool start"},
    {"pool", "stop", "kill|down|delete|destroy|rm", "pool stop"},
    {"pool", "status", "stat|list|ls|ps|show|info", "pool status"},
    {"pool", "add", "", "pool add"},
    {"pool", "drain", "remove", "pool drain"},
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Both are shorter than MAX_WORD. */
static size_t count_edits(const char *a, const char *b)
{
    size_t cost[MAX_WORD][MAX_WORD], rows = strlen(a), columns = strlen(b);

    for (size_t i = 0; i < MAX_WORD; i++)
        cost[i][0] = cost[0][i] = i;
    for (size_t i = 1; i <= rows; i++) {
        for (size_t k = 1; k <= columns; k++) {
            bool swapped = i > 1 && k > 1 && a[i - 1] == b[k - 2] && a[i - 2] == b[k - 1];
            size_t changed = cost[i - 1][k - 1] + (strncasecmp(a + i - 1, b + k - 1, 1) != 0);

            cost[i][k] = smaller(changed, smaller(cost[i - 1][k], cost[i][k - 1]) + 1);
            if (swapped)
                cost[i][k] = smaller(cost[i][k], cost[i - 2][k - 2] + 1);
        }
    }
    return cost[rows][columns];
}

size_t spelling_distance(const char *typed, const char *known)
{
    size_t length = strlen(typed);

    if (length >= MAX_WORD || strlen(known) >= MAX_WORD)
        return SIZE_MAX;
    size_t edits = count_edits(typed, known);

    if (length >= 3 && starts_with(known, typed))
        edits = smaller(edits, 1);
    return edits <= length / 3 + (length == 2) ? edits : SIZE_MAX;
}

const char *spelling_command(const char *group, const char *typed, size_t edits)
{
    const char *nearest = NULL;
    size_t least = strlen(typed) > 2 ? edits + 1 : 1; /* two letters are near to anything */

    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(commands[i].group, group) != 0)
            continue;
        if (text_is_one_of(typed, commands[i].synonyms))
            return commands[i].command;
        size_t distance = spelling_distance(typed, commands[i].word);

        if (distance < least) {
            least = distance;
            nearest = commands[i].command;
        }
    }
    return nearest;
}

const char *spelling_stray_characters(const char *word)
{
    if (strchr(word, '\r'))
        return "it holds a carriage return: convert your script's Windows line ends, for example with "
               "dos2unix";
    if (strstr(word, "\u00a0"))
        return "it holds a no-break space, as text from a web page may: type it anew";
    if (strstr(word, "\u2018") || strstr(word, "\u2019") || strstr(word, "\u201c") || strstr(word, "\u201d"))
        return "it holds typographic quotes, which no shell knows: type plain ones";
    if (word[strcspn(word, " \t")])
        return "its words have come as one argument: take away the quotes around them, or the '\\' before a "
               "blank";
    return NULL;
}

bool spelling_check_dash(const char *word, struct error *err)
{
    static const char *const dashes[] = {"\u2010", "\u2011", "\u2012", "\u2013", "\u2014", "\u2212"};

    for (size_t i = 0; i < COUNT_OF(dashes); i++) {
        const char *dash = strstr(word, dashes[i]);

        if (dash && (dash == word || (*word == '-' && dash < word + strcspn(word, "="))))
            return error_set(err, "'%.80s' has a typographic dash: type an option with '-'", word);
    }
    return true;
}
