#include "lib/wire/name_runs.h"

#include <string.h>

#include "lib/base/buf.h"

#define DIGITS "0123456789"

enum {
    RISING_BITS = 32,
    MAX_NAMES = 1 << 20, /* as many as a tree can have nodes */
};

/* Adds one to the number that ends `name` from `start` on. Zeros before it are kept as long as they fit. */
static void count_up(struct buf *name, size_t start)
{
    size_t at = name->size;

    while (at > start && name->data[at - 1] == '9')
        name->data[--at] = '0';
    if (at > start) {
        name->data[at - 1]++;
    } else {
        name->data[start] = '1';
        buf_puts(name, "0");
    }
}

/* Replaces `name` with the next of its run. */
static void advance(struct buf *name, uint32_t rising)
{
    struct buf next = {0};

    for (const char *rest = buf_text(name); *rest; rising >>= 1) {
        size_t letters = strcspn(rest, DIGITS), digits = strspn(rest + letters, DIGITS);

        buf_add(&next, rest, letters + digits);
        if (digits && rising & 1)
            count_up(&next, next.size - digits);
        rest += letters + digits;
    }
    buf_clear(name);
    *name = next;
}

/* A bit for each number in which two names differ. */
static uint32_t differing_numbers(const char *one, const char *other)
{
    uint32_t bits = 0;

    for (int i = 0; i < RISING_BITS && *one; i++) {
        one += strcspn(one, DIGITS);
        other += strcspn(other, DIGITS);

        size_t digits = strspn(one, DIGITS), other_digits = strspn(other, DIGITS);
        bits |= (uint32_t)(digits != other_digits || memcmp(one, other, digits) != 0) << i;
        one += digits;
        other += other_digits;
    }
    return bits;
}

/* False if `name` does not continue the last run, whose last name is `last`. */
static bool extend_run(NameRuns *runs, struct buf *last, const char *name)
{
    size_t run = runs->n_firsts - 1;

    if (runs->counts[run] == 1)
        runs->rising[run] = differing_numbers(buf_text(last), name);
    advance(last, runs->rising[run]);

    bool continues = strcmp(buf_text(last), name) == 0;
    runs->counts[run] += continues;
    return continues;
}

NameRuns *name_runs_pack(const char *text, char separator)
{
    NameRuns *runs = wire_new(&name_runs__descriptor);
    char *copy = xstrdup(text), *rest = copy;
    struct buf last = {0};

    for (const char *name; (name = strsep(&rest, (char[]){separator, '\0'}));) {
        if (runs->n_firsts && extend_run(runs, &last, name))
            continue;
        WIRE_APPEND(runs, firsts, xstrdup(name));
        WIRE_APPEND(runs, counts, 1);
        WIRE_APPEND(runs, rising, 0);
        buf_clear(&last);
        buf_puts(&last, name);
    }
    buf_clear(&last);
    free(copy);
    return runs;
}

bool name_runs_are_valid(const NameRuns *runs)
{
    uint64_t names = 0, bytes = 0;

    if (runs->n_counts != runs->n_firsts || runs->n_rising != runs->n_firsts)
        return false;
    for (size_t run = 0; run < runs->n_firsts; run++) {
        names += runs->counts[run];
        bytes += (uint64_t)runs->counts[run] * (strlen(runs->firsts[run]) + 1);
        if (names > MAX_NAMES || bytes > MSG_MAX_SIZE)
            return false;
    }
    return true;
}

char *name_runs_unpack(const NameRuns *runs, char separator)
{
    struct buf text = {0};

    for (size_t run = 0; run < runs->n_firsts; run++) {
        struct buf name = {0};

        buf_puts(&name, runs->firsts[run]);
        for (uint32_t i = 0; i < runs->counts[run]; i++) {
            if (run || i)
                buf_add(&text, &separator, 1);
            buf_puts(&text, buf_text(&name));
            advance(&name, runs->rising[run]);
        }
        buf_clear(&name);
    }
    return buf_take(&text);
}

void name_runs_shorten(Start *start, World *brief)
{
    if (!strchr(start->world->hosts, ','))
        return;
    *brief = *start->world;
    start->world = brief;
    start->hosts = name_runs_pack(brief->hosts, ',');
    start->aliases = name_runs_pack(brief->aliases, ';');
    brief->hosts = brief->aliases = "";
}

static void restore(char **field, NameRuns **runs, char separator)
{
    if (!*runs)
        return;

    char *text = name_runs_unpack(*runs, separator);
    wire_set(field, text);
    free(text);
    wire_free(*runs);
    *runs = NULL;
}

void name_runs_restore(Start *start)
{
    restore(&start->world->hosts, &start->hosts, ',');
    restore(&start->world->aliases, &start->aliases, ';');
}
