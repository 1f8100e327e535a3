#include "head/core/stack_groups.h"

#include "head/core/world.h"
#include "lib/base/buf.h"
#include "lib/base/strv.h"
#include "lib/wire/stack_format.h"

void stack_groups_forget(struct world *world)
{
    for (uint32_t rank = 0; rank < world->wire->size; rank++)
        world->ranks[rank].stack = NULL;
    map_clear(&world->stacks, free);
}

static const char *share(struct world *world, const char *text)
{
    char *copy = map_get_name(&world->stacks, text);

    if (!copy)
        map_put_name(&world->stacks, text, copy = xstrdup(text));
    return copy;
}

void stack_groups_take(struct head *head, const Inspected *inspected)
{
    for (size_t i = 0; i < inspected->n_samples; i++) {
        const Sample *sample = inspected->samples[i];
        const Sample *first = sample->same_stack_as && sample->same_stack_as <= i
                                  ? inspected->samples[sample->same_stack_as - 1]
                                  : sample;
        struct world *world = *first->stack ? map_get(&head->worlds, sample->world) : NULL;

        if (!world || sample->rank >= world->wire->size)
            continue;
        bool is_shared = first != sample && first->world == sample->world && first->rank < world->wire->size;
        world->ranks[sample->rank].stack =
            is_shared ? world->ranks[first->rank].stack : share(world, first->stack);
    }
}

static StackGroup *group_new(const struct world *world, const struct idset *ranks)
{
    StackGroup *group = wire_new(&stack_group__descriptor);
    struct strv lines = {0};
    struct buf text = {0};

    IDSET_EACH (rank, ranks)
        WIRE_APPEND(group, ranks, rank);
    const char *frames = world->ranks[group->ranks[0]].stack;
    char *who = world_locate_ranks(world, ranks);
    group->world = world->ordinal;
    group->frames = xstrdup(frames ? frames : "(its host has not answered)");
    buf_printf(&text, "%s:", who);
    strv_split(&lines, group->frames, "\n");
    for (size_t i = 0; i < lines.count && !starts_with(lines.items[i], STACK_ADVICE); i++)
        buf_printf(&text, "\n" STACK_INDENT "%s", lines.items[i]);
    group->text = buf_take(&text);
    strv_clear(&lines);
    free(who);
    return group;
}

void stack_groups_add(JobStatus *status, const struct world *world)
{
    struct map places = {0}; /* the address of a shared stack -> its ranks */

    for (uint32_t number = 0; number < world->wire->size; number++) {
        uintptr_t stack = (uintptr_t)world->ranks[number].stack;
        struct idset *ranks = map_get(&places, stack);

        if (!rank_is_live(&world->ranks[number]))
            continue;
        if (!ranks)
            map_put(&places, stack, ranks = xcalloc(1, sizeof *ranks));
        idset_add(ranks, number);
    }
    MAP_EACH (place, &places)
        WIRE_APPEND(status, stacks, group_new(world, place->value));
    map_clear(&places, idset_free);
}

static int by_rarity(const void *left, const void *right)
{
    const StackGroup *a = *(StackGroup *const *)left, *b = *(StackGroup *const *)right;

    if (a->n_ranks != b->n_ranks)
        return a->n_ranks < b->n_ranks ? -1 : 1;
    if (a->world != b->world)
        return a->world < b->world ? -1 : 1;
    return a->ranks[0] < b->ranks[0] ? -1 : 1;
}

void stack_groups_finish(JobStatus *status)
{
    struct buf text = {0};

    if (!status->n_stacks)
        return;
    qsort(status->stacks, status->n_stacks, sizeof(StackGroup *), by_rarity);
    StackGroup *last = status->stacks[status->n_stacks - 1];
    buf_puts(&text, last->text);
    for (size_t i = 0; i < status->n_stacks; i++) {
        char *advice = strstr(status->stacks[i]->frames, "\n" STACK_ADVICE);

        if (!advice)
            continue;
        const char *words = advice + strlen("\n" STACK_ADVICE);
        char *line = xasprintf("\n%.*s", (int)strcspn(words, "\n"), words);
        if (!strstr(text.data, line))
            buf_puts(&text, line);
        advice[1] = '\0';
        free(line);
    }
    free(last->text);
    last->text = buf_take(&text);
}
