/* libpmix 4.2 to 6.1 counts a collective's local members from the list as it is given. It waits for ever if
 * the list names a member twice, as Open MPI's does to disconnect a merged communicator, or if it names a
 * group in place of a world. The proxy gives it a list of distinct ranks. */
#include "supervisor/pmix/service_state.h"

struct proc_list {
    pmix_proc_t *items;
    size_t count, capacity;
};

static void add_procs(struct proc_list *list, Proc *const *procs, size_t count)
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
        const struct served_world *world = map_get_name(&service->named, proc->world);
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
        if (map_get_name(&service->collectives.groups, members->items[i]->world))
            return true;
    return false;
}

/* Replaces the groups in the list by their members. False if it names none. */
static bool expand_groups(const struct pmix_service *service, struct procs *members)
{
    struct proc_list list = {0};

    if (!names_group(service, members))
        return false;
    for (size_t i = 0; i < members->count; i++) {
        const Proc *proc = members->items[i];
        const Arrive *group = map_get_name(&service->collectives.groups, proc->world);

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

void member_list_normalize(const struct pmix_service *service, struct client_request *request,
                           struct buf *body)
{
    bool expanded = !request->name && expand_groups(service, &request->procs);
    size_t distinct = 0;

    for (size_t i = 0; i < request->procs.count; i++)
        distinct += (size_t)request->procs.items[i]->more + 1;
    if (expanded || distinct != request->listed)
        client_request_with_members(request, &request->procs, body);
    else
        buf_add(body, request->frame.body, request->frame.size);
}
