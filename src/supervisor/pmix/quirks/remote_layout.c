/* In its reply to a connect, libpmix 4.2 to 6.1 says nothing of a world that has no rank on this host. A
 * client before 5.0.7 resolves peers and nodes from its own data, and so would find none. The proxy adds the
 * layout. */
#include "supervisor/pmix/jobdata.h"
#include "supervisor/pmix/service_state.h"

/* Of a world that is served on demand the client gets only the name, so that resolving all worlds covers it.
 */
static void pack_layout(const struct pmix_service *service, struct served_world *world)
{
    struct infos data = {0};

    if (!world_is_on_demand(service, world))
        jobdata_build_layout(service, world, &data);
    write_values(&world->layout, &world->spec->name, 1, PMIX_STRING);
    write_pairs(&world->layout, &data);
    infos_clear(&data);
}

void remote_layout_add(struct connection *conn, const Arrive *arrive, struct buf *body)
{
    if (packs_fixed_width(conn->version)) /* it would not know what to do with a layout of today */
        return;
    for (size_t i = 0; i < arrive->n_members; i++) {
        struct served_world *world = collective_world_at(conn->service, arrive, i);

        if (!world || world->rank_count)
            continue;
        if (!world->layout.size)
            pack_layout(conn->service, world);
        write_bytes(conn->version, body, &world->layout);
        if (!world_is_on_demand(conn->service, world))
            idset_add(&conn->quirks.job_data.has, world->spec->id);
    }
}
