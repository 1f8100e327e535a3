/* Modelled time and chance. Everything that happens is an event here, so a seed decides a whole run. */
#pragma once

#include <stdbool.h>

#include "lib/base/map.h"
#include "lib/base/msec.h"
#include "lib/base/vec.h"

enum {
    NS_PER_MS = 1000000
};

typedef void event_fn(void *arg);

struct agenda {
    msec_t now;
    uint64_t random, scheduled;
    bool tracing;
    VEC(struct entry) heap;
    struct map instants; /* by time: the events that are due then */
    VEC(struct keepsake) kept;
};

/* A process. It comes first in the struct that its functions are given. */
struct actor {
    struct agenda *agenda;
    const char *name;
    bool dead;
    msec_t paused_until;
    /* Its state machines' timer, which is read after each of its events. Both may be NULL. */
    msec_t (*deadline)(void *self);
    event_fn *tick;
    msec_t timer;
    int64_t busy_until_ns; /* its events wait for its processor */
};

/* Releases what was kept, the last first. */
void agenda_clear(struct agenda *agenda);
/* Runs events until none is left. False if some are left after `limit`. */
bool agenda_run(struct agenda *agenda, msec_t limit);
/* Models live as long as the run, so that no event can dangle. Returns `thing`. */
void *agenda_keep(struct agenda *agenda, void *thing, void (*release)(void *thing));

struct actor actor_new(struct agenda *agenda, const char *name);
/* Events with equal delays keep their order. A paused actor's wait, and a dead one's never happen. */
void after(struct actor *actor, msec_t delay, event_fn *run, void *arg);
/* Keeps its processor busy for so much longer. */
void actor_work(struct actor *actor, int64_t ns);
/* The present, or the end of the work that it has in hand. */
int64_t actor_time_ns(const struct actor *actor);
/* Reads the deadline anew, after a call from outside the actor's own events. */
void actor_rearm(struct actor *actor);

uint32_t between(struct agenda *agenda, uint32_t low, uint32_t high);
/* The same, with each order of magnitude as likely as the next. */
uint32_t roughly(struct agenda *agenda, uint32_t low, uint32_t high);
bool percent(struct agenda *agenda, uint32_t chance);
#define ONE_OF(agenda, ...) \
    ((const int[]){__VA_ARGS__})[between(agenda, 0, COUNT_OF(((const int[]){__VA_ARGS__})) - 1)]

void trace(const struct actor *actor, const char *format, ...) PRINTF_LIKE(2);
/* Says which promise is broken, and ends the process. */
_Noreturn void violated(const struct actor *actor, const char *format, ...) PRINTF_LIKE(2);
#define EXPECT(actor, condition, ...) ((condition) ? (void)0 : violated(actor, __VA_ARGS__))
