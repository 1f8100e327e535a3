#include "head/core/odd_rank.h"

#include "head/core/job.h"
#include "head/core/status.h"
#include "head/core/world.h"
#include "lib/base/strv.h"

/* The ranks whose first threads are in one place. */
struct place {
    VEC(const StackGroup *) groups;
    size_t ranks;
};

static void place_free(void *place)
{
    VEC_CLEAR(&((struct place *)place)->groups);
    free(place);
}

/* Other threads and processes follow the first under headings, which end in a colon. */
static char *first_thread(const char *frames)
{
    const char *end = strstr(frames, ":\n");

    while (end && end > frames && end[-1] != '\n')
        end--;
    return end ? xstrndup(frames, end - frames) : xstrdup(frames);
}

/* Ranks whose stacks could not be taken have a line in parentheses that says why. */
static bool is_known(const char *frames)
{
    return !(starts_with(frames, "(no stack") || starts_with(frames, "(its host")) ||
           strstr(frames, "waits in the kernel");
}

static void add_group(struct map *places, const StackGroup *group)
{
    char *frames = first_thread(group->frames);
    struct place *place = map_get_name(places, frames);

    if (!place)
        map_put_name(places, frames, place = xcalloc(1, sizeof *place));
    VEC_PUSH(&place->groups, group);
    place->ranks += group->n_ranks;
    free(frames);
}

/* Whether the ranks wait for other ranks. */
static bool communicates(const char *frames)
{
    static const char *const marks[] = {"MPI_",   "ompi_",  "libmpi", "PMIx_",
                                        "c10d::", "gloo::", "nccl",   "(distributed_c10d.py"};

    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (strstr(frames, marks[i]))
            return true;
    return false;
}

/* Only those of one world are named. */
static void add_ranks(const struct job *job, const struct place *place, struct world **world,
                      struct idset *ranks)
{
    VEC_EACH (group, &place->groups) {
        VEC_EACH (live, &job->attempt.live)
            if (!*world && (*live)->ordinal == (*group)->world)
                *world = *live;
        for (size_t i = 0; *world && (*world)->ordinal == (*group)->world && i < (*group)->n_ranks; i++)
            idset_add(ranks, (*group)->ranks[i]);
    }
}

/* NULL unless it has fewer ranks than each of the others. */
static const struct place *rarest(const struct map *places)
{
    const struct place *found = NULL;
    size_t fewest = SIZE_MAX;

    MAP_EACH (entry, places) {
        const struct place *place = entry->value;

        if (place->ranks <= fewest)
            found = place->ranks < fewest ? place : NULL;
        fewest = place->ranks < fewest ? place->ranks : fewest;
    }
    return places->count > 1 ? found : NULL;
}

/* Ranks that wait for nobody are the ones that are waited for. Where all wait, or none does, the odd ones are
 * those in the rarest place. */
char *odd_rank_find(const struct job *job, struct world **world, struct idset *ranks)
{
    JobStatus *status = status_of_job(job, STATUS_STACKS);
    struct map places = {0}; /* by their frames */
    size_t communicating = 0;
    const char *why = "the others are elsewhere";

    for (size_t i = 0; i < status->n_stacks; i++)
        if (is_known(status->stacks[i]->frames))
            add_group(&places, status->stacks[i]);
    MAP_EACH (place, &places)
        communicating += communicates(place->name);
    const struct place *rare = rarest(&places);
    if (communicating && communicating < places.count) {
        MAP_EACH (place, &places)
            if (!communicates(place->name))
                add_ranks(job, place->value, world, ranks);
        why = "the others wait in communication";
    } else if (job->attempt.running == 1 && !communicating) {
        MAP_EACH (place, &places)
            add_ranks(job, place->value, world, ranks);
        why = "the others have ended";
    } else if (rare) {
        add_ranks(job, rare, world, ranks);
    }
    map_clear(&places, place_free);
    wire_free(status);
    if (idset_is_empty(ranks))
        return NULL;
    return xasprintf("%s: %s", idset_count(ranks) == 1 ? "is the odd one" : "are the odd ones", why);
}
