#include "supervisor/inspect.h"

#include "lib/os/procfs.h"
#include "lib/os/worker.h"
#include "supervisor/stacks.h"
#include "supervisor/state.h"

struct inspection {
    struct supervisor *supervisor;
    Inspected *answer;
    struct map samples; /* by process id */
    bool stacks;
};

static void add_process(void *arg, const struct procfs_stat *stat)
{
    Sample *sample = arg;

    sample->rss_kb += stat->rss_kb;
    sample->cpu_ms += stat->cpu_ms;
    sample->paused |= stat->paused;
}

static void set_stack(void *sample, char *stack)
{
    ((Sample *)sample)->stack = stack;
}

/* Each stack is sent once, so that the head's work grows with the hosts rather than with the ranks. */
static void merge_stacks(Inspected *answer)
{
    struct map first = {0}; /* a stack -> where the first sample that has it stands */

    for (Sample **sample = answer->samples; sample < answer->samples + answer->n_samples; sample++) {
        Sample **earlier = map_get_name(&first, (*sample)->stack);

        if (!earlier) {
            map_put_name(&first, (*sample)->stack, sample);
        } else if (*(*sample)->stack) {
            (*sample)->same_stack_as = earlier - answer->samples + 1;
            free((*sample)->stack);
            (*sample)->stack = (char *)protobuf_c_empty_string;
        }
    }
    map_clear(&first, NULL);
}

static void take_samples(void *arg)
{
    struct inspection *inspection = arg;

    procfs_each_below(&inspection->samples, add_process);
    if (inspection->stacks)
        stacks_take(&inspection->samples, set_stack);
}

static void answer(void *arg)
{
    struct inspection *inspection = arg;

    if (inspection->stacks)
        merge_stacks(inspection->answer);
    supervisor_send(inspection->supervisor, &inspection->answer->base);
    wire_free(inspection->answer);
    map_clear(&inspection->samples, NULL);
    free(inspection);
}

static void add_world(struct inspection *inspection, const struct supervised_world *world)
{
    const struct supervisor *supervisor = world->supervisor;

    for (const struct supervised_rank *rank = world->ranks; rank < world->ranks + world->count; rank++) {
        if (rank->state != RANK_RUNNING && rank->state != RANK_OUTLIVED)
            continue;
        Sample *sample = wire_new(&sample__descriptor);
        sample->world = world->id;
        sample->rank = rank->id;
        sample->waiting = pmi_server_is_waiting(supervisor->pmi, world->id, rank->id) ||
                          pmix_service_is_waiting(supervisor->pmix, world->id, rank->id);
        WIRE_APPEND(inspection->answer, samples, sample);
        map_put(&inspection->samples, rank->pid, sample);
    }
}

void supervisor_inspect(struct supervisor *supervisor, const Inspect *inspect)
{
    struct inspection *inspection = xmalloc(sizeof *inspection);

    *inspection =
        (struct inspection){supervisor, wire_new(&inspected__descriptor), .stacks = inspect->stacks};
    inspection->answer->id = inspect->id;
    MAP_EACH (entry, &supervisor->worlds)
        add_world(inspection, entry->value);
    worker_run(supervisor_inspector(supervisor), take_samples, answer, inspection);
}
