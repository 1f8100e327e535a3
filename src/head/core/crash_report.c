#include "head/core/crash_report.h"

#include "head/core/job.h"
#include "head/core/world.h"
#include "lib/base/words.h"

static uint64_t key_of(uint32_t ordinal, uint32_t rank)
{
    return (uint64_t)ordinal << 32 | rank;
}

void crash_report_note(struct world *world, const Exit *exit)
{
    if (exit->crash)
        wire_free(map_put(&world->job->attempt.crashes, key_of(world->ordinal, exit->rank),
                          wire_copy(exit->crash)));
}

const Crash *crash_report_find(const struct job *job, uint32_t ordinal, uint32_t rank)
{
    return map_get(&job->attempt.crashes, key_of(ordinal, rank));
}

/* "SIGSEGV in update_halo (solver.c:42): segmentation fault" */
static char *word_signal(const Crash *crash)
{
    struct words signal = words_signal((int)crash->signal);
    const char *meaning = strstr(signal.text, " (");

    if (!*crash->place)
        return xstrdup(signal.text);
    if (!meaning)
        return xasprintf("%s in %s", signal.text, crash->place);
    return xasprintf("%.*s in %s: %.*s", (int)(meaning - signal.text), signal.text, crash->place,
                     (int)strlen(meaning + 2) - 1, meaning + 2);
}

char *crash_report_word_end(const struct world *world, uint32_t rank, char *what)
{
    const Crash *crash = crash_report_find(world->job, world->ordinal, rank);

    if (!crash || (!*crash->place && !*crash->child))
        return what;
    char *signal = word_signal(crash);
    char *whole = *crash->child
                      ? xasprintf("%s after %s was killed by %s", what, crash->child, signal)
                      : xasprintf("was killed by %s%s", signal, *crash->core ? ", and dumped core" : "");

    free(signal);
    free(what);
    return whole;
}

void crash_report_add_details(const struct job *job, const struct cause *cause, struct buf *text)
{
    const Crash *crash = crash_report_find(job, cause->ordinal, cause->rank);

    for (size_t i = 0; crash && i < crash->n_backtrace; i++)
        buf_printf(text, "\n    %s", crash->backtrace[i]);
    if (crash && *crash->core)
        buf_printf(text, "\ncore dump: %s", crash->core);
}
