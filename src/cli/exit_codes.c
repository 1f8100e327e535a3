#include "cli/exit_codes.h"

#include <sys/wait.h>

#include "lib/base/buf.h"
#include "lib/base/map.h"

static int wait_status(const RankStatus *rank)
{
    bool ended = rank->state == RANK_STATUS__STATE__EXITED || rank->state == RANK_STATUS__STATE__KILLED ||
                 rank->state == RANK_STATUS__STATE__STOPPED;

    return ended ? (int)W_EXITCODE(rank->code, rank->signal) : -1;
}

char *exit_codes_format(const JobStatus *status)
{
    struct map hosts = {0}; /* by name: its part of the line */
    struct buf line = {0};

    for (size_t i = 0; i < status->n_ranks; i++) {
        const RankStatus *rank = status->ranks[i];
        struct buf *part = map_get_name(&hosts, rank->host);

        if (part) {
            buf_printf(part, ",%d", wait_status(rank));
        } else {
            map_put_name(&hosts, rank->host, part = xcalloc(1, sizeof *part));
            buf_printf(part, " [%s] %d", rank->host, wait_status(rank));
        }
    }
    buf_printf(&line, "[mpiexec@%s] Exit codes:", status->launcher);
    MAP_EACH (entry, &hosts) {
        buf_puts(&line, buf_text(entry->value));
        buf_clear(entry->value);
    }
    map_clear(&hosts, free);
    return buf_take(&line);
}
