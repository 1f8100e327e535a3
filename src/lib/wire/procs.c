#include "lib/wire/procs.h"

#include "lib/base/buf.h"

Proc *proc_new(const char *world, uint32_t rank)
{
    Proc *proc = wire_new(&proc__descriptor);

    wire_set(&proc->world, world);
    proc->rank = rank;
    return proc;
}

bool proc_ranks(const Proc *proc, uint32_t size, struct idset *ranks)
{
    uint64_t first = proc->rank == RANK_ALL ? 0 : proc->rank;
    uint64_t end = proc->rank == RANK_ALL ? size : first + proc->more + 1;

    if (first < size)
        idset_add_range(ranks, first, (end < size ? end : size) - 1);
    return end <= size;
}

void pset_ranks(const World *world, const char *name, struct idset *ranks)
{
    for (size_t i = 0; i < world->n_psets; i++) {
        size_t app = strtoul(world->psets[i]->value, NULL, 10);
        uint32_t first = 0;

        if (strcmp(world->psets[i]->key, name) != 0 || app >= world->n_app_sizes || !world->app_sizes[app])
            continue;
        for (size_t before = 0; before < app; before++)
            first += world->app_sizes[before];
        idset_add_range(ranks, first, first + world->app_sizes[app] - 1);
    }
}

void procs_add(struct procs *list, const char *world, uint32_t rank)
{
    Proc *last = list->count ? list->items[list->count - 1] : NULL;

    if (last && strcmp(last->world, world) == 0) {
        if (rank <= last->rank + last->more)
            return;
        if (rank == last->rank + last->more + 1) {
            last->more++;
            return;
        }
    }
    list->items = wire_grow(list->items, list->count, sizeof(Proc *));
    list->items[list->count++] = proc_new(world, rank);
}

void procs_clear(struct procs *list)
{
    for (size_t i = 0; i < list->count; i++)
        wire_free(list->items[i]);
    free(list->items);
    *list = (struct procs){0};
}

char *collective_key(Arrive__Kind kind, const char *group, Proc *const *members, size_t count)
{
    struct buf key = {0};

    buf_printf(&key, "%d %zu %s", kind, strlen(group), group);
    for (size_t i = 0; i < count; i++)
        buf_printf(&key, " %s:%u+%u", members[i]->world, members[i]->rank, members[i]->more);
    return buf_take(&key);
}
