#include "supervisor/core/signal_dedup.h"

#include <signal.h>

enum {
    SAME_OCCASION = 3000,
    WAIT_ON_HOST = 250,   /* for the copy to the other of keeper and node */
    WAIT_FOR_HOST = 1000, /* for a batch system that has reached the launcher to reach this host */
};

struct occasion *outside_find(struct outside *outside, int signo, enum witness witness, msec_t now)
{
    bool echoes = signo == SIGTERM && witness != WITNESS_LAUNCHER; /* Slurm's time limit sends it twice */

    VEC_EACH (occasion, &outside->occasions)
        if (occasion->signo == signo && (echoes || !(occasion->witnesses & witness)) &&
            now - occasion->began < SAME_OCCASION)
            return occasion;
    return NULL;
}

struct occasion *outside_note(struct outside *outside, int signo, enum witness witness, msec_t now)
{
    struct occasion *occasion = outside_find(outside, signo, witness, now);

    if (!occasion) {
        VEC_PUSH(&outside->occasions, (struct occasion){.signo = signo, .began = now});
        occasion = &outside->occasions.items[outside->occasions.count - 1];
    }
    /* SIGINT most likely comes from a keyboard, and its user is watching. */
    if (!(occasion->witnesses & WITNESS_HOST))
        occasion->due = now + (witness == WITNESS_LAUNCHER && signo != SIGINT ? WAIT_FOR_HOST : WAIT_ON_HOST);
    occasion->witnesses |= witness;
    return occasion;
}

struct occasion *outside_next_due(struct outside *outside, msec_t now)
{
    for (size_t i = 0; i < outside->occasions.count;) {
        struct occasion *occasion = &outside->occasions.items[i];

        if (occasion->due <= now) {
            occasion->due = MSEC_NEVER;
            return occasion;
        }
        if (occasion->due == MSEC_NEVER && now - occasion->began >= SAME_OCCASION)
            VEC_REMOVE(&outside->occasions, i);
        else
            i++;
    }
    return NULL;
}

msec_t outside_deadline(const struct outside *outside)
{
    msec_t deadline = MSEC_NEVER;

    VEC_EACH (occasion, &outside->occasions)
        deadline = msec_min(deadline, occasion->due);
    return deadline;
}
