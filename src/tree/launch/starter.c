#include "tree/launch/starter.h"

#include "lib/base/idset.h"
#include "lib/base/map.h"
#include "lib/wire/msg.h"
#include "tree/launch/batch_launch.h"
#include "tree/launch/slurm_gres.h"

struct starter {
    struct launch_context outer, context; /* the second is what agents and steps see */
    struct map agents, steps;             /* by node */
    struct idset first_nodes;             /* the first node of each Slurm step */
    struct slurm_gres *gres;
    struct map waiting; /* Boots by node, until Slurm has said which GPUs the job has */
};

void starter_cancel(struct starter *starter, uint32_t node)
{
    struct batch_launch *step = map_remove(&starter->steps, node);

    wire_free(map_remove(&starter->waiting, node));
    agent_free(map_remove(&starter->agents, node));
    if (step)
        batch_launch_leave(step, node);
}

static void on_linked(void *ctx, int fd)
{
    struct starter *starter = ctx;

    starter->outer.ops->linked(starter->outer.ctx, fd);
}

static void on_ended(void *ctx, const struct agent_end *end)
{
    struct starter *starter = ctx;

    starter_cancel(starter, end->node);
    starter->outer.ops->ended(starter->outer.ctx, end);
}

struct starter *starter_new(const struct launch_context *context)
{
    static const struct launch_context_ops ops = {on_linked, on_ended};
    struct starter *starter = xcalloc(1, sizeof *starter);

    starter->outer = starter->context = *context;
    starter->context.ops = &ops;
    starter->context.ctx = starter;
    return starter;
}

void starter_free(struct starter *starter)
{
    if (!starter)
        return;
    MAP_EACH (entry, &starter->agents)
        agent_free(entry->value);
    MAP_EACH (entry, &starter->steps)
        batch_launch_leave(entry->value, entry->id);
    slurm_gres_free(starter->gres);
    idset_clear(&starter->first_nodes);
    map_clear(&starter->waiting, wire_free);
    map_clear(&starter->agents, NULL);
    map_clear(&starter->steps, NULL);
    free(starter);
}

static struct batch_launch *batch_launch_for(struct starter *starter, const Boot *boot)
{
    const char *options = slurm_gres_options(starter->gres, boot->host->name);

    IDSET_EACH (node, &starter->first_nodes) {
        struct batch_launch *step = map_get(&starter->steps, node);

        if (step && batch_launch_join(step, boot, options))
            return step;
    }
    if (starter->context.method == METHOD_SLURM)
        idset_add(&starter->first_nodes, boot->node);
    return batch_launch_new(&starter->context, boot, options);
}

static void start_waiting(void *ctx)
{
    struct starter *starter = ctx;

    MAP_EACH (entry, &starter->waiting)
        map_put(&starter->steps, entry->id, batch_launch_for(starter, entry->value));
    map_clear(&starter->waiting, wire_free);
}

void starter_start(struct starter *starter, const Boot *boot, const struct fork_entry *entry)
{
    if (boot->here || starter->context.method == METHOD_SSH) {
        map_put(&starter->agents, boot->node, agent_new(&starter->context, boot, entry));
        return;
    }
    if (!starter->gres)
        starter->gres = slurm_gres_new(&starter->context, boot->pool, start_waiting, starter);
    map_put(&starter->waiting, boot->node, wire_copy(boot));
    if (!slurm_gres_is_pending(starter->gres))
        start_waiting(starter);
}

bool starter_has_booted(const struct starter *starter, uint32_t node)
{
    const struct agent *agent = map_get(&starter->agents, node);

    return agent && agent_has_booted(agent);
}

struct agent_way starter_way(const struct starter *starter, uint32_t node)
{
    const struct agent *agent = map_get(&starter->agents, node);

    return agent ? agent_way(agent) : (struct agent_way){0};
}

char *starter_last_words(const struct starter *starter, uint32_t node)
{
    const struct agent *agent = map_get(&starter->agents, node);
    const struct batch_launch *step = map_get(&starter->steps, node);
    const struct child *child = agent ? agent_child(agent) : step ? batch_launch_child(step) : NULL;

    return child ? child_last_words(child, 2) : xstrdup("");
}
