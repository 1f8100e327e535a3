#include "agenda.h"

#include <stdio.h>
#include <unistd.h>

enum {
    MAX_EVENTS_AT_ONCE = 20000000
};

struct event {
    struct actor *actor;
    event_fn *run; /* NULL for the timer */
    void *arg;
};

/* The events of one millisecond, in order. Millions of them would make the heap slow. */
struct instant {
    VEC(struct event) events;
};

/* In the heap: an event whose actor was paused or busy when it was due. Without an actor, an instant. */
struct entry {
    msec_t time, due;
    uint64_t number;
    struct event event;
};

struct keepsake {
    void *thing;
    void (*release)(void *thing);
};

void *agenda_keep(struct agenda *agenda, void *thing, void (*release)(void *thing))
{
    VEC_PUSH(&agenda->kept, (struct keepsake){thing, release});
    return thing;
}

static void instant_free(void *instant)
{
    VEC_CLEAR(&((struct instant *)instant)->events);
    free(instant);
}

void agenda_clear(struct agenda *agenda)
{
    for (size_t i = agenda->kept.count; i--;)
        agenda->kept.items[i].release(agenda->kept.items[i].thing);
    VEC_CLEAR(&agenda->kept);
    VEC_CLEAR(&agenda->heap);
    map_clear(&agenda->instants, instant_free);
}

static bool precedes(const struct entry *a, const struct entry *b)
{
    if (a->time != b->time)
        return a->time < b->time;
    return a->due != b->due ? a->due < b->due : a->number < b->number;
}

static void push(struct agenda *agenda, struct entry entry)
{
    size_t at = agenda->heap.count;

    VEC_PUSH(&agenda->heap, entry);
    for (; at && precedes(&entry, &agenda->heap.items[(at - 1) / 2]); at = (at - 1) / 2)
        agenda->heap.items[at] = agenda->heap.items[(at - 1) / 2];
    agenda->heap.items[at] = entry;
}

static struct entry pop(struct agenda *agenda)
{
    struct entry *heap = agenda->heap.items, first = heap[0], last = heap[--agenda->heap.count];
    size_t at = 0;

    for (size_t child; (child = 2 * at + 1) < agenda->heap.count; at = child) {
        child += child + 1 < agenda->heap.count && precedes(&heap[child + 1], &heap[child]);
        if (!precedes(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

struct actor actor_new(struct agenda *agenda, const char *name)
{
    return (struct actor){.agenda = agenda, .name = name, .timer = MSEC_NEVER};
}

void after(struct actor *actor, msec_t delay, event_fn *run, void *arg)
{
    struct agenda *agenda = actor->agenda;
    msec_t due = agenda->now + (delay > 0 ? delay : 0);
    struct instant *instant = map_get(&agenda->instants, due);

    if (!instant) {
        map_put(&agenda->instants, due, instant = xcalloc(1, sizeof *instant));
        push(agenda, (struct entry){.time = due, .due = due});
    }
    VEC_PUSH(&instant->events, (struct event){actor, run, arg});
}

int64_t actor_time_ns(const struct actor *actor)
{
    int64_t now = actor->agenda->now * NS_PER_MS;

    return actor->busy_until_ns > now ? actor->busy_until_ns : now;
}

void actor_work(struct actor *actor, int64_t ns)
{
    actor->busy_until_ns = actor_time_ns(actor) + ns;
}

void actor_rearm(struct actor *actor)
{
    msec_t now = actor->agenda->now,
           deadline = actor->deadline && !actor->dead ? actor->deadline(actor) : MSEC_NEVER;

    deadline = deadline < now ? now : deadline;
    if (deadline < actor->timer) {
        actor->timer = deadline;
        after(actor, deadline - now, NULL, NULL);
    }
}

/* Runs the event, or puts it off. False if it comes after `limit`. */
static bool happen(struct agenda *agenda, struct entry entry, msec_t limit)
{
    struct actor *actor = entry.event.actor;

    if (actor->dead)
        return true;
    if (entry.time > limit)
        return false;
    agenda->now = entry.time;
    entry.time = msec_max(actor->paused_until, actor->busy_until_ns / NS_PER_MS);
    if (entry.time > agenda->now) {
        push(agenda, entry);
        return true;
    }
    if (entry.event.run) {
        entry.event.run(entry.event.arg);
    } else if (entry.due == actor->timer) {
        actor->timer = MSEC_NEVER;
        actor->tick(actor);
    }
    actor_rearm(actor);
    return true;
}

static bool run_instant(struct agenda *agenda, msec_t time, msec_t limit)
{
    struct instant *instant = map_get(&agenda->instants, time);

    for (size_t i = 0; i < instant->events.count; i++) {
        struct event event = instant->events.items[i];

        EXPECT(event.actor, i < MAX_EVENTS_AT_ONCE, "it spins: its deadline never moves on");
        if (!happen(agenda, (struct entry){time, time, agenda->scheduled++, event}, limit))
            return false;
    }
    instant_free(map_remove(&agenda->instants, time));
    return true;
}

bool agenda_run(struct agenda *agenda, msec_t limit)
{
    while (agenda->heap.count) {
        struct entry entry = pop(agenda);

        if (!(entry.event.actor ? happen(agenda, entry, limit) : run_instant(agenda, entry.time, limit)))
            return false;
    }
    return true;
}

/* SplitMix64 */
uint32_t between(struct agenda *agenda, uint32_t low, uint32_t high)
{
    uint64_t bits = agenda->random += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return low + (bits ^ bits >> 31) % ((uint64_t)high - low + 1);
}

uint32_t roughly(struct agenda *agenda, uint32_t low, uint32_t high)
{
    uint32_t span = high - low, bits = span ? 32 - __builtin_clz(span) : 0;

    return low + between(agenda, 0, span >> between(agenda, 0, bits ? bits - 1 : 0));
}

bool percent(struct agenda *agenda, uint32_t chance)
{
    return between(agenda, 0, 99) < chance;
}

__attribute__((format(printf, 3, 0))) static void say(const struct actor *actor, const char *lead,
                                                      const char *format, va_list args)
{
    printf("# %7lld %s: %s", (long long)actor->agenda->now, actor->name, lead);
    vprintf(format, args);
    putchar('\n');
}

void trace(const struct actor *actor, const char *format, ...)
{
    va_list args;

    if (!actor->agenda->tracing)
        return;
    va_start(args, format);
    say(actor, "", format, args);
    va_end(args);
}

void violated(const struct actor *actor, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    say(actor, "VIOLATION: ", format, args);
    va_end(args);
    fflush(stdout);
    _exit(1);
}
