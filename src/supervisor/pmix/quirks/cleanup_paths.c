/* libpmix 4.2 to 6.1 keeps the files that a rank registers for clean-up to itself, and removes them only when
 * the rank has gone. They would outlive a server that is killed, so tutti notes them too. */
#include "supervisor/pmix/service_state.h"

void cleanup_paths_note(struct connection *conn, const struct client_request *job_control)
{
    const struct pmix_service_config *config = &conn->service->config;
    const struct infos *asked = &job_control->info;
    bool recursive = info_number(info_find(asked->items, asked->count, PMIX_CLEANUP_RECURSIVE), 0);

    if (info_find(asked->items, asked->count, PMIX_CLEANUP_IGNORE) ||
        info_find(asked->items, asked->count, PMIX_CLEANUP_LEAVE_TOPDIR) || !conn->world->running)
        return;
    VEC_EACH (info, asked) {
        bool is_dir = info_is(info, PMIX_REGISTER_CLEANUP_DIR);
        struct strv paths = {0};

        if ((is_dir || info_is(info, PMIX_REGISTER_CLEANUP)) && info_text(info))
            strv_split(&paths, info_text(info), ",");
        for (size_t i = 0; i < paths.count; i++)
            if (*paths.items[i] == '/' && !starts_with(paths.items[i], conn->world->here.shm_dir))
                config->remove_later(config->ctx, conn->world->spec->id, paths.items[i], is_dir && recursive);
        strv_clear(&paths);
    }
}
