#include "supervisor/pmix/outdated.h"

#include "supervisor/pmix/service_state.h"

/* All of a member's world counts as having taken part, which at worst costs a needless fetch. */
void outdated_note_fence(struct pmix_service *service, const Arrive *fence, bool has_values)
{
    for (size_t i = 0; i < fence->n_members; i++) {
        struct served_world *world = collective_world_at(service, fence, i);

        if (world && has_values)
            idset_add_range(&world->cached, 0, world->spec->size - 1);
        else if (world)
            idset_add_all(&world->outdated, &world->cached);
    }
}

void outdated_note_fetch(struct pmix_service *service, const Proc *proc)
{
    struct served_world *world = map_get_name(&service->named, proc->world);

    if (!world || proc->rank >= world->spec->size)
        return;
    idset_add(&world->cached, proc->rank);
    idset_remove(&world->outdated, proc->rank);
}

bool outdated_get(struct connection *conn, const struct client_request *get, const struct served_world *world)
{
    static const pmix_info_t refresh = {.key = PMIX_GET_REFRESH_CACHE, .value = {PMIX_BOOL, {.flag = true}}};
    struct buf body = {0};

    if (!idset_has(&world->outdated, get->rank) || world_rank(world, get->rank) ||
        (get->key && starts_with(get->key, "pmix.")))
        return false;
    client_request_with_info(get, &refresh, &body);
    proxy_to_server(conn, frame_of(get->frame.tag, &body));
    buf_clear(&body);
    return true;
}
