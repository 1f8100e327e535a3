#include "supervisor/core/signal_dedup.h"

#include <signal.h>

enum {
    SAME_SIGNAL_EVENT = 3000,
    WAIT_ON_HOST = 250,   /* for the copy to the other of keeper and node */
    WAIT_FOR_HOST = 1000, /* for a batch system that has reached the launcher to reach this host */
};

struct signal_event *signal_dedup_find(struct signal_dedup *outside, int signo, enum receiver receiver,
                                       msec_t now)
{
    bool echoes = signo == SIGTERM && receiver != RECEIVER_LAUNCHER; /* Slurm's time limit sends it twice */

    VEC_EACH (signal_event, &outside->signal_events)
        if (signal_event->signo == signo && (echoes || !(signal_event->receivers & receiver)) &&
            now - signal_event->began < SAME_SIGNAL_EVENT)
            return signal_event;
    return NULL;
}

struct signal_event *signal_dedup_note(struct signal_dedup *outside, int signo, enum receiver receiver,
                                       msec_t now)
{
    struct signal_event *signal_event = signal_dedup_find(outside, signo, receiver, now);

    if (!signal_event) {
        VEC_PUSH(&outside->signal_events, (struct signal_event){.signo = signo, .began = now});
        signal_event = &outside->signal_events.items[outside->signal_events.count - 1];
    }
    /* SIGINT most likely comes from a keyboard, and its user is watching. */
    if (!(signal_event->receivers & RECEIVER_HOST))
        signal_event->due =
            now + (receiver == RECEIVER_LAUNCHER && signo != SIGINT ? WAIT_FOR_HOST : WAIT_ON_HOST);
    signal_event->receivers |= receiver;
    return signal_event;
}

struct signal_event *signal_dedup_next_due(struct signal_dedup *outside, msec_t now)
{
    for (size_t i = 0; i < outside->signal_events.count;) {
        struct signal_event *signal_event = &outside->signal_events.items[i];

        if (signal_event->due <= now) {
            signal_event->due = MSEC_NEVER;
            return signal_event;
        }
        if (signal_event->due == MSEC_NEVER && now - signal_event->began >= SAME_SIGNAL_EVENT)
            VEC_REMOVE(&outside->signal_events, i);
        else
            i++;
    }
    return NULL;
}

msec_t signal_dedup_deadline(const struct signal_dedup *outside)
{
    msec_t deadline = MSEC_NEVER;

    VEC_EACH (signal_event, &outside->signal_events)
        deadline = msec_min(deadline, signal_event->due);
    return deadline;
}
