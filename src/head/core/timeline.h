/* What has happened to a job: kept for its report, sent to its client for --events, and told to its user.
 * docs/reports.md lists the kinds of events. */
#pragma once

#include "head/core/state.h"

struct cause;

/* An event, but for its words. All of it is borrowed, and all but `kind` may be left zero. */
struct timeline_event {
    const char *kind;
    bool shown;                /* else the user sees it only with -v */
    const struct idset *nodes; /* the hosts that it is about */
    const char *gone;          /* in their place: a host that is no node of this head */
    const struct idset *ranks; /* of the world with this `ordinal` */
    uint32_t ordinal;
    const struct cause *cause; /* gives the cause's kind and status, and by default the host and the rank */
    const msec_t *failed_at;   /* the user sees when that was, if the job had started */
    int signal;
    const char *replaces; /* a host */
};

void timeline_add(struct job *job, const struct timeline_event *event, const char *format, ...)
    PRINTF_LIKE(3);

/* For events that are about no host or rank. The user sees a note only with -v. */
#define timeline_note(job, name, ...) timeline_add(job, &(struct timeline_event){.kind = (name)}, __VA_ARGS__)
#define timeline_say(job, name, ...) timeline_say_of(job, NULL, name, __VA_ARGS__)
/* The same for an event about these nodes. */
#define timeline_say_of(job, hosts, name, ...) \
    timeline_add(job, &(struct timeline_event){.kind = (name), .shown = true, .nodes = (hosts)}, __VA_ARGS__)
/* The same for a failure that has this cause. */
#define timeline_say_failure(job, why, name, ...)                                                         \
    timeline_add(                                                                                         \
        job,                                                                                              \
        &(struct timeline_event){.kind = (name), .shown = true, .cause = (why), .failed_at = &(why)->at}, \
        __VA_ARGS__)

/* The client has just been told the job's id, and can now make use of its earlier events. */
void timeline_accepted(struct job *job);
/* The number of the job's current try, from 1. */
uint32_t timeline_try(const struct job *job);
void timeline_clear(struct job *job);
