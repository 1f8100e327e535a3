#include "supervisor/core/signal_dedup.h"

#include <signal.h>

enum {
    SAME_EVENT_MS = 3000,
    WAIT_ON_HOST_MS = 250,   /* for the copy to the other of node and supervisor */
    WAIT_FOR_HOST_MS = 1000, /* for a batch system that has reached the launcher to reach this host */
};

struct signal_event *signal_dedup_find(struct signal_dedup *dedup, int signo, enum receiver receiver,
                                       msec_t now)
{
    bool echoes = signo == SIGTERM && receiver != RECEIVER_LAUNCHER; /* Slurm's time limit sends it twice */

    VEC_EACH (event, &dedup->events)
        if (event->signo == signo && (echoes || !(event->receivers & receiver)) &&
            now - event->began < SAME_EVENT_MS)
            return event;
    return NULL;
}

struct signal_event *signal_dedup_note(struct signal_dedup *dedup, int signo, enum receiver receiver,
                                       msec_t now)
{
    struct signal_event *event = signal_dedup_find(dedup, signo, receiver, now);

    if (!event) {
        VEC_PUSH(&dedup->events, (struct signal_event){.signo = signo, .began = now});
        event = &dedup->events.items[dedup->events.count - 1];
    }
    /* SIGINT most likely comes from a keyboard, and its user is watching. */
    if (!(event->receivers & RECEIVER_HOST))
        event->due =
            now + (receiver == RECEIVER_LAUNCHER && signo != SIGINT ? WAIT_FOR_HOST_MS : WAIT_ON_HOST_MS);
    event->receivers |= receiver;
    return event;
}

struct signal_event *signal_dedup_next_due(struct signal_dedup *dedup, msec_t now)
{
    for (size_t i = 0; i < dedup->events.count;) {
        struct signal_event *event = &dedup->events.items[i];

        if (event->due <= now) {
            event->due = MSEC_NEVER;
            return event;
        }
        if (event->due == MSEC_NEVER && now - event->began >= SAME_EVENT_MS)
            VEC_REMOVE(&dedup->events, i);
        else
            i++;
    }
    return NULL;
}

msec_t signal_dedup_deadline(const struct signal_dedup *dedup)
{
    msec_t deadline = MSEC_NEVER;

    VEC_EACH (event, &dedup->events)
        deadline = msec_min(deadline, event->due);
    return deadline;
}
