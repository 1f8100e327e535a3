/* What libpmix leaves undone for groups. A collective may name one in place of a world, which libpmix
 * understands only in part. And a server of version 5 answers a client of version 4 in its own form. */
#include "pmix/state.h"

struct list {
    pmix_proc_t *items;
    size_t count, capacity;
};

static void add_procs(struct list *list, Proc *const *procs, size_t count)
{
    size_t total;
    pmix_proc_t *each = to_pmix_procs(procs, count, &total);

    for (size_t i = 0; i < total; i++)
        VEC_PUSH(list, each[i]);
    free(each);
}

/* A group's ranks count its members in their sorted order. One that it lacks stays as it was named. */
static pmix_proc_t member_at(const struct pmix_service *service, const Arrive *group, uint32_t group_rank)
{
    uint64_t rest = group_rank;

    for (size_t i = 0; i < group->n_members; i++) {
        const Proc *proc = group->members[i];
        const struct world *world = map_get_name(&service->named, proc->world);
        bool whole = proc->rank == RANK_ALL;

        if (whole && !world)
            break;
        uint64_t count = whole ? world->spec->size : (uint64_t)proc->more + 1;
        if (rest < count)
            return to_pmix_proc(proc->world, (whole ? 0 : proc->rank) + rest);
        rest -= count;
    }
    return to_pmix_proc(group->group, group_rank);
}

static bool names_group(const struct pmix_service *service, const struct procs *members)
{
    for (size_t i = 0; i < members->count; i++)
        if (map_get_name(&service->groups, members->items[i]->world))
            return true;
    return false;
}

bool groups_expand(const struct pmix_service *service, struct procs *members)
{
    struct list list = {0};

    if (!names_group(service, members))
        return false;
    for (size_t i = 0; i < members->count; i++) {
        const Proc *proc = members->items[i];
        const Arrive *group = map_get_name(&service->groups, proc->world);

        if (!group)
            add_procs(&list, &members->items[i], 1);
        else if (proc->rank == RANK_ALL)
            add_procs(&list, group->members, group->n_members);
        else
            for (uint64_t offset = 0; offset <= proc->more; offset++)
                VEC_PUSH(&list, member_at(service, group, proc->rank + offset));
    }
    procs_clear(members);
    *members = from_pmix_procs(list.items, list.count);
    VEC_CLEAR(&list);
    return true;
}

bool groups_need_translating(const struct link *link)
{
    return link->major < 5 && libpmix.version >= LIBPMIX_VERSION(5, 0, 0);
}

void groups_constructed(struct link *link, uint32_t tag, size_t context_id)
{
    struct buf body = {0}, frame = {0};

    write_values(&body, &(pmix_status_t){PMIX_SUCCESS}, 1, PMIX_STATUS);
    write_values(&body, &context_id, 1, PMIX_SIZE);
    frame_wrap(&frame, tag, &body);
    link_to_client(link, &frame);
    buf_clear(&frame);
}
