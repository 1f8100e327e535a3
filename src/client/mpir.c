#include "client/mpir.h"

#include <stdlib.h>

#include "lib/base/map.h"
#include "lib/base/mem.h"

/* Only a debugger reads most of these, so the compiler must be told to keep them. exported.list keeps their
 * names in a stripped file. */
#define FOR_DEBUGGERS __attribute__((used, visibility("default")))

/* The interface fixes every name, type and number from here to MPIR_Breakpoint(). */
/* NOLINTBEGIN(readability-identifier-naming) */
enum {
    MPIR_NULL = 0,
    MPIR_DEBUG_SPAWNED = 1,
    MPIR_DEBUG_ABORTING = 2,
};

typedef struct MPIR_PROCDESC {
    char *host_name;
    char *executable_name;
    int pid;
} MPIR_PROCDESC;

FOR_DEBUGGERS MPIR_PROCDESC *volatile MPIR_proctable;
FOR_DEBUGGERS volatile int MPIR_proctable_size;
FOR_DEBUGGERS volatile int MPIR_being_debugged;
FOR_DEBUGGERS volatile int MPIR_debug_state;
FOR_DEBUGGERS const char *volatile MPIR_debug_abort_string;
/* These two speak by being there: this process is no rank, and ranks need no debugger to release them. */
FOR_DEBUGGERS int MPIR_i_am_starter;
FOR_DEBUGGERS int MPIR_partial_attach_ok;

void MPIR_Breakpoint(void);

/* The asm keeps the function from being merged with other empty ones, and the stores before a call. */
FOR_DEBUGGERS __attribute__((noinline)) void MPIR_Breakpoint(void)
{
    __asm__ volatile("" ::: "memory");
}
/* NOLINTEND(readability-identifier-naming) */

/* Equal names share one string, so that a debugger reads each only once. */
static struct map names;
static uint32_t published_world;

static char *shared_name(const char *text)
{
    char *name = map_get_name(&names, text);

    if (!name)
        map_put_name(&names, text, name = xstrdup(text));
    return name;
}

bool mpir_is_debugged(void)
{
    return MPIR_being_debugged;
}

/* A debugger may attach between any two instructions, and must find a whole table or none. */
static void replace_table(MPIR_PROCDESC *table, int size)
{
    MPIR_PROCDESC *old = MPIR_proctable;

    if (size != MPIR_proctable_size)
        MPIR_proctable_size = 0;
    __asm__ volatile("" ::: "memory");
    MPIR_proctable = table;
    MPIR_proctable_size = size;
    MPIR_debug_state = size ? MPIR_DEBUG_SPAWNED : MPIR_NULL;
    free(old);
}

void mpir_publish(const WorldTable *world)
{
    const MPIR_PROCDESC *old = world->id == published_world ? MPIR_proctable : NULL;
    MPIR_PROCDESC *table = xcalloc(world->n_processes, sizeof *table);
    bool is_news = !old;

    for (size_t i = 0; i < world->n_processes; i++) {
        const Process *process = world->processes[i];

        if (old && process->state != RANK_STATUS__STATE__RUNNING) /* only its wrapper is still known */
            table[i] = old[i];
        else
            table[i] = (MPIR_PROCDESC){shared_name(process->host), shared_name(process->executable),
                                       (int)process->pid};
        is_news |= old && table[i].pid != old[i].pid;
    }
    published_world = world->id;
    replace_table(table, (int)world->n_processes);
    if (is_news)
        MPIR_Breakpoint();
}

void mpir_abort(const char *why)
{
    MPIR_debug_abort_string = why;
    MPIR_debug_state = MPIR_DEBUG_ABORTING;
    MPIR_Breakpoint();
    MPIR_debug_abort_string = NULL;
}

void mpir_clear(void)
{
    replace_table(NULL, 0);
    published_world = 0;
    map_clear(&names, free);
}
