#include "agenda.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_EVENTS_AT_ONCE = 5000000
};

struct event {
    msec_t time, due; /* `time` is later if the actor was paused */
    uint64_t number;
    struct actor *actor;
    event_fn *run; /* NULL for the timer */
    void *arg;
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

void agenda_clear(struct agenda *agenda)
{
    for (size_t i = agenda->kept.count; i--;)
        agenda->kept.items[i].release(agenda->kept.items[i].thing);
    VEC_CLEAR(&agenda->kept);
    VEC_CLEAR(&agenda->heap);
}

static bool precedes(const struct event *a, const struct event *b)
{
    if (a->time != b->time)
        return a->time < b->time;
    return a->due != b->due ? a->due < b->due : a->number < b->number;
}

static void push(struct agenda *agenda, struct event event)
{
    size_t at = agenda->heap.count;

    VEC_PUSH(&agenda->heap, event);
    for (; at && precedes(&event, &agenda->heap.items[(at - 1) / 2]); at = (at - 1) / 2)
        agenda->heap.items[at] = agenda->heap.items[(at - 1) / 2];
    agenda->heap.items[at] = event;
}

static struct event pop(struct agenda *agenda)
{
    struct event *heap = agenda->heap.items, first = heap[0], last = heap[--agenda->heap.count];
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

    push(agenda, (struct event){due, due, agenda->scheduled++, actor, run, arg});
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

static uint64_t cpu_time(const struct actor *actor)
{
    struct timespec time = {0};

    if (actor->cpu_ns)
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void happen(const struct event *event)
{
    struct actor *actor = event->actor;
    uint64_t start = cpu_time(actor);

    if (event->run) {
        event->run(event->arg);
    } else if (event->due == actor->timer) {
        actor->timer = MSEC_NEVER;
        actor->tick(actor);
    }
    actor_rearm(actor);
    if (actor->cpu_ns)
        *actor->cpu_ns += cpu_time(actor) - start;
}

bool agenda_run(struct agenda *agenda, msec_t limit)
{
    for (size_t at_once = 0; agenda->heap.count;) {
        struct event event = pop(agenda);

        if (event.actor->dead)
            continue;
        if (event.time > limit)
            return false;
        at_once = event.time == agenda->now ? at_once + 1 : 0;
        EXPECT(event.actor, at_once < MAX_EVENTS_AT_ONCE, "it spins: its deadline never moves on");
        agenda->now = event.time;
        if (event.actor->paused_until > agenda->now) {
            event.time = event.actor->paused_until;
            push(agenda, event);
        } else {
            happen(&event);
        }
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
