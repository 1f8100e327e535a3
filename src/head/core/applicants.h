/* The half of joining.h that decides who gets in, and at which place; and the state that both halves share.
 */
#pragma once

#include "head/core/joining.h"

enum {
    OWN_NODE = 0
};

struct joining {
    struct head *head;
    const JoinSpec *spec;
    struct map applicants; /* by client, in order of arrival */
    struct map admitted;   /* the Join of each node but the head's own */
    uint32_t *places;      /* the node in each, or ID_NONE */
    char *own_address;
    Resume *resume; /* the latest that any applicant has brought */
    msec_t began, last_arrival, next_round, next_notice;
    size_t told_count;
    bool changed, has_run;
    bool ready;      /* the job has its hosts, as long as the next two hold */
    uint32_t try;    /* the job's restarts */
    uint64_t losses; /* the head's */
};

/* The applicants that could be given a place now. */
struct choice {
    VEC(struct map_entry *) entries;
};

/* NULL until the job is submitted. */
static inline struct job *joining_job(const struct joining *joining)
{
    return joining->head->jobs.first ? joining->head->jobs.first->value : NULL;
}

/* At most `room` of them, in order of arrival. The caller clears the entries. */
struct choice applicants_choose(struct joining *joining, size_t room);
/* Gives each a place, of which enough must be free, and has its node started. */
void applicants_admit(struct joining *joining, struct choice *choice);
/* Tells each why it waits, and forgets those that have stopped answering. */
void applicants_tell(struct joining *joining, const char *text);
/* For a job that will never take another host. */
void applicants_refuse_surplus(struct joining *joining);
void applicants_clear(struct joining *joining);
