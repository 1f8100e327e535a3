#include "head/core/status.h"

#include "head/core/crash_report.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/stack_groups.h"
#include "head/core/world.h"
#include "head/exchange/exchange.h"
#include "lib/base/words.h"

enum {
    RECORD_ROWS = 64,
    REPORT_ROWS = 1 << 18,
    MAX_COMMAND = 512
};

HostStatus *status_of_host(const struct head *head, uint32_t node)
{
    const struct pool_host *pool_host = &head->hosts.items[node];
    bool present = hosts_is_present(head, node), silent = present && pool_host->silent,
         well = present && !silent;

    return wire_copy(&(HostStatus){WIRE(host_status), .name = pool_host->spec->name,
                                   .state = silent ? HOST_STATUS__STATE__SILENT : pool_host->state,
                                   .detail = well ? NULL : pool_host->detail,
                                   .hint = well ? NULL : pool_host->hint, .slots = pool_host->slots,
                                   .busy = pool_host->busy,
                                   .hardware = pool_host->hello ? pool_host->hello->hardware : 0});
}

static bool has_failed(const struct world *world, uint32_t number)
{
    const struct rank *rank = &world->ranks[number];

    return world_is_cause(world, number) || rank->aborted || rank->lost ||
           (rank->state != RANK_STATUS__STATE__STOPPED && (rank->code || rank->signal));
}

/* Of a world that has more ranks than this, only those that have failed get a row. */
static size_t max_rows(const struct job *job, enum status_depth depth)
{
    return depth == STATUS_RECORD ? RECORD_ROWS : job->phase == PHASE_ENDED ? REPORT_ROWS : SIZE_MAX;
}

static void add_ranks(JobStatus *status, const struct world *world, enum status_depth depth,
                      struct idset *nodes)
{
    size_t limit = max_rows(world->job, depth);

    for (uint32_t number = 0; number < world->wire->size && status->n_ranks < limit; number++) {
        const struct rank *rank = &world->ranks[number];
        const struct rank_details *details = rank_details(rank);

        if (world->wire->size > limit && !has_failed(world, number))
            continue;
        RankStatus row = {WIRE(rank_status),
                          .world = world->ordinal,
                          .rank = number,
                          .host = (char *)hosts_name(world->job->head, rank->node),
                          .pid = rank->pid,
                          .state = rank->state,
                          .code = rank->code,
                          .signal = rank->signal,
                          .rss_kb = rank->rss_kb,
                          .max_rss_kb = rank->max_rss_kb,
                          .cpu_ms = rank->cpu_ms,
                          .profiled = world->job->spec->summary,
                          .sampled_ms = details->profile ? details->profile->sampled_ms : 0,
                          .mpi_ms = details->profile ? details->profile->mpi_ms : 0,
                          .last_errors =
                              has_failed(world, number) || rank->state == RANK_STATUS__STATE__STOPPED
                                  ? details->last_errors
                                  : (ProtobufCBinaryData){0},
                          .lost = rank->lost,
                          .paused = rank->paused,
                          .waiting = rank->waiting};
        WIRE_APPEND(status, ranks, wire_copy(&row));
        idset_add(nodes, rank->node);
    }
}

static void add_hosts(JobStatus *status, const struct job *job, enum status_depth depth, struct idset *nodes)
{
    const struct head *head = job->head;
    struct idset spares = {0};

    if (job->owns_hosts && (depth != STATUS_RECORD || head->hosts.count <= RECORD_ROWS))
        idset_add_range(nodes, 0, head->hosts.count - 1);
    VEC_EACH (node, &job->spares)
        idset_add(&spares, *node);
    IDSET_EACH (node, nodes) {
        if (job->owns_hosts && hosts_is_taken_back(head, node))
            continue;
        HostStatus *host = status_of_host(head, node);
        if (host->state == HOST_STATUS__STATE__UP && idset_has(&spares, node))
            host->state = HOST_STATUS__STATE__SPARE;
        WIRE_APPEND(status, hosts, host);
    }
    idset_clear(&spares);
}

static char *collective_wait(const struct job *job)
{
    struct map arrived = {0};

    VEC_EACH (world, &job->attempt.live) {
        struct idset *ranks = xcalloc(1, sizeof *ranks);

        for (uint32_t rank = 0; rank < (*world)->wire->size; rank++)
            if ((*world)->ranks[rank].waiting)
                idset_add(ranks, rank);
        map_put(&arrived, (*world)->wire->id, ranks);
    }
    char *text = exchange_describe_wait(job->head->exchange, job->id, &arrived);
    map_clear(&arrived, idset_free);
    return text;
}

/* Some of a world's ranks have initialized, and so wait for the rest to do the same. */
static char *init_wait(const struct world *world)
{
    struct idset late = {0};
    size_t active = 0;
    char *text = NULL;

    for (uint32_t number = 0; number < world->wire->size; number++) {
        const struct rank *rank = &world->ranks[number];

        active += rank_is_live(rank) && rank->active;
        if (rank_is_live(rank) && rank->inits == 0)
            idset_add(&late, number);
    }
    if (active && !idset_is_empty(&late)) {
        char *who = world_locate_ranks(world, &late);

        text = xasprintf("MPI_Init: %zu of %u ranks; missing %s", active, world->wire->size, who);
        free(who);
    }
    idset_clear(&late);
    return text;
}

static char *describe_wait(const struct job *job)
{
    const struct head *head = job->head;

    if (job->phase == PHASE_WAITING && retry_holds(job))
        return xstrdup(health_is_pending(job) ? "the health check" : "the pause before its next try to end");
    if (job->phase == PHASE_WAITING && job->owns_hosts) {
        char *names = hosts_names(head, &head->starting), *text = xasprintf("hosts to start: %s", names);

        free(names);
        return text;
    }
    if (job->phase == PHASE_WAITING && job->paused)
        return xstrdup("SIGCONT: it is suspended");
    if (job->phase == PHASE_WAITING || job->phase == PHASE_STAGING)
        return xstrdup(job->phase == PHASE_WAITING ? "free slots" : "its files to be preloaded");
    if (job->attempt.running == 0 && job->phase == PHASE_RUNNING &&
        !idset_is_empty(&job->attempt.linger.nodes))
        return xstrdup("processes that its ranks left running");
    if (job->attempt.running == 0)
        return xstrdup(job->phase == PHASE_CLEANING ? "its hosts to clean up" : "its output to be read");
    char *text = hangs_describe_wait(job);
    text = text ? text : collective_wait(job);
    VEC_EACH (world, &job->attempt.live)
        text = text ? text : init_wait(*world);
    return text ? text : xstrdup("");
}

static char *word_command(const JobSpec *spec)
{
    struct buf text = {0};

    for (size_t app = 0; app < spec->n_apps && text.size < MAX_COMMAND; app++)
        for (size_t i = 0; i < spec->apps[app]->n_argv && text.size < MAX_COMMAND; i++)
            buf_printf(&text, "%s%.*s", i ? " " : app ? " : " : "", MAX_COMMAND, spec->apps[app]->argv[i]);
    return buf_take(&text);
}

static JobStatus__State state_of(const struct job *job)
{
    if (job->phase == PHASE_ENDED)
        return JOB_STATUS__STATE__ENDED;
    if (job->attempt.stop != STOP_NONE)
        return JOB_STATUS__STATE__STOPPING;
    return job->phase == PHASE_WAITING ? JOB_STATUS__STATE__WAITING : JOB_STATUS__STATE__RUNNING;
}

/* A job that has ended without leaving a pool's queue has run for no time. */
static msec_t start_time(const struct job *job)
{
    bool never_ran = job->takes_turns && job->phase == PHASE_ENDED && !job->restarts && !world_first(job);

    return never_ran ? job->head->now : job->submitted + job->queue_time;
}

static JobStatus *summary(const struct job *job)
{
    const struct head *head = job->head;
    const struct cause *cause = &job->attempt.cause;
    const struct world *first = world_first(job);
    Cause wire = {WIRE(cause), .kind = cause->kind, .world = cause->ordinal, .rank = cause->rank,
                  .detail = cause->detail};

    blame_describe(job, &wire);
    wire.crash = (Crash *)crash_report_find(job, cause->ordinal, cause->rank);
    if (cause->kind != CAUSE__KIND__NONE && cause->node != ID_NONE)
        wire.host = (char *)hosts_name(head, cause->node);
    JobStatus *status = wire_copy(
        &(JobStatus){WIRE(job_status), .id = job->label, .name = job->spec->name,
                     .launcher = (char *)head->config.host, .state = state_of(job), .status = cause->status,
                     .cause = &wire, .size = first ? first->wire->size : 0, .restarts = job->restarts,
                     .submitted_ms = job->submitted + head->config.wall_offset,
                     .started_ms = start_time(job) + head->config.wall_offset,
                     .ended_ms = job->phase == PHASE_ENDED ? head->now + head->config.wall_offset : 0});
    status->command = word_command(job->spec);
    wire_set(&status->task, job->spec->task);
    wire_set(&status->batch_job, head->config.pool->batch_job);
    return status;
}

static int by_ordinal(const void *left, const void *right)
{
    return (*(struct world *const *)left)->ordinal < (*(struct world *const *)right)->ordinal ? -1 : 1;
}

JobStatus *status_of_job(const struct job *job, enum status_depth depth)
{
    JobStatus *status = summary(job);
    VEC(struct world *) worlds = {0};
    struct idset nodes = {0};

    if (depth == STATUS_RECORD && job->phase != PHASE_ENDED)
        return status;
    if (job->phase != PHASE_ENDED)
        status->waits_for = describe_wait(job);
    VEC_EACH (world, &job->attempt.past)
        VEC_PUSH(&worlds, *world);
    VEC_EACH (world, &job->attempt.live)
        VEC_PUSH(&worlds, *world);
    if (worlds.count)
        qsort(worlds.items, worlds.count, sizeof(struct world *), by_ordinal);
    VEC_EACH (world, &worlds) {
        add_ranks(status, *world, depth, &nodes);
        if (depth == STATUS_STACKS)
            stack_groups_add(status, *world);
    }
    stack_groups_finish(status);
    add_hosts(status, job, depth, &nodes);
    VEC_EACH (event, &job->events)
        WIRE_APPEND(status, events, wire_copy(*event));
    VEC_CLEAR(&worlds);
    idset_clear(&nodes);
    return status;
}
