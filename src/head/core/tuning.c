#include "head/core/tuning.h"

#include "head/core/job.h"
#include "head/core/state.h"
#include "lib/base/tuning.h"

static void tell(struct job *job, const Tuning *tuning)
{
    char *text = !tuning->on ? xstrdup("tuning: off")
                             : xasprintf("tuning: the hosts' fast hardware: %s%s",
                                         tuning_hardware_words(tuning->hardware).text,
                                         tuning->hardware ? "; all that concerns it is left alone" : "");

    job_to_commands(job, &(Notice){WIRE(notice), .job = job->id, .text = text}.base);
    free(text);
}

/* Every host of the pool counts, since a spare or a spawned world may come to use it. The decision changes
 * within a try only if a host is added that has more: its hardware must not go unused. A host that has yet to
 * join is not waited for, as it takes part only from the next try on. */
Tuning tuning_decide(struct world *world)
{
    struct job *job = world->job;
    const struct head *head = job->head;
    bool is_first = world->ordinal == 1;

    if (is_first && !head->joining && !idset_is_empty(&head->starting))
        job->attempt.hardware = HARDWARE_UNKNOWN;
    job->attempt.hardware |= head->hardware;
    Tuning tuning = {WIRE(tuning), .on = !job->spec->no_tuning, .hardware = job->attempt.hardware,
                     .verbose = job->submit->verbose && is_first};
    if (tuning.verbose)
        tell(job, &tuning);
    return tuning;
}
