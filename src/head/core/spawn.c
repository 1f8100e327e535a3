#include "head/core/spawn.h"

#include <signal.h>

#include "head/core/failure_messages.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/job_hosts.h"
#include "head/core/scheduler.h"
#include "head/core/timeline.h"
#include "head/core/world.h"
#include "lib/base/strv.h"
#include "lib/placement/names.h"
#include "lib/wire/layout.h"

enum {
    SLOT_TIMEOUT_MS = 10000,    /* children that have disconnected still hold their slots until they exit */
    HOSTFILE_NOTICE_MS = 10000, /* then the user is told what the spawn waits for */
};

void spawn_free(struct spawn *spawn)
{
    if (!spawn)
        return;
    wire_free(spawn->request);
    wire_free(spawn->spec);
    idset_clear(&spawn->new_hosts);
    free(spawn);
}

static void reply(struct head *head, uint32_t node, const Request *request, Outcome outcome, char *name)
{
    Reply reply = {WIRE(reply), .id = request->id, .protocol = request->protocol, .outcome = outcome,
                   .world = name};

    head_to_node(head, node, &reply.base);
}

static void refuse(struct job *job, struct spawn *spawn, Outcome outcome, const struct error *err)
{
    if (err)
        timeline_say(job, "spawn-failed", "cannot spawn: %s\n%s", err->text, err->hint);
    reply(job->head, spawn->node, spawn->request, outcome, NULL);
    spawn_free(spawn);
}

static bool asks_for_more_hosts(const SpawnApp *app)
{
    for (size_t i = 0; i < app->n_info; i++)
        if (starts_with(app->info[i]->key, "add-host"))
            return true;
    return false;
}

/* Only a launch that has its hosts to itself, and not from a batch system, takes more at a rank's word. */
static void add_hosts(const struct job *job, struct spawn *spawn)
{
    struct head *head = job->head;
    const Spawn *wanted = spawn->request->spawn;

    if (!job->owns_hosts || head->config.pool->in_allocation)
        return;
    for (size_t i = 0; i < wanted->n_apps && i < spawn->spec->n_apps; i++) {
        const App *app = spawn->spec->apps[i];

        for (size_t k = 0; asks_for_more_hosts(wanted->apps[i]) && k < app->n_hosts; k++) {
            if (hosts_find(head, app->hosts[k]->name) == ID_NONE)
                hosts_add(head, &app->hosts[k], 1);
            idset_add(&spawn->new_hosts, hosts_find(head, app->hosts[k]->name));
        }
    }
}

/* Whether the hosts that the spawn has added are up. If not, `err` says why, or is empty while they start. */
static bool has_its_hosts(struct job *job, const struct spawn *spawn, struct error *err)
{
    struct idset failed = {0};
    struct buf text = {0};
    bool starting = false;

    IDSET_EACH (node, &spawn->new_hosts) {
        if (hosts_is_present(job->head, node))
            job_hosts_adopt(job, node);
        else if (idset_has(&job->head->starting, node))
            starting = true;
        else
            idset_add(&failed, node);
    }
    hosts_explain(job->head, &failed, "cannot start on", &text);
    error_set(err, "%s", buf_text(&text));
    buf_clear(&text);
    idset_clear(&failed);
    return !starting && !*err->text;
}

static void name_own_host(const struct head *head, const struct spawn *spawn)
{
    for (size_t i = 0; i < spawn->spec->n_apps; i++)
        for (size_t k = 0; k < spawn->spec->apps[i]->n_hosts; k++)
            if (names_loopback(spawn->spec->apps[i]->hosts[k]->name))
                wire_set(&spawn->spec->apps[i]->hosts[k]->name, hosts_name(head, spawn->node));
}

void spawn_request(struct head *head, uint32_t node, const Request *request)
{
    struct world *parent = map_get(&head->worlds, request->world);

    if (!parent || request->rank >= parent->wire->size) {
        reply(head, node, request, OUTCOME__OUTCOME_FAILED, NULL);
        return;
    }
    struct spawn *spawn = xmalloc(sizeof *spawn);
    *spawn = (struct spawn){.id = ++head->last_spawn,
                            .node = node,
                            .request = wire_copy(request),
                            .deadline = head->now + HOSTFILE_NOTICE_MS};
    VEC_PUSH(&parent->job->attempt.spawns, spawn);
    head->ops.translate_spawn(head->ctx,
                              &(struct spawn_order){.job = parent->job->id,
                                                    .id = spawn->id,
                                                    .parent = parent->spec,
                                                    .app = layout_app_of(parent->wire, request->rank),
                                                    .spawn = request->spawn});
    job_touch(parent->job);
}

void spawn_translated(struct head *head, const struct head_event *event)
{
    struct job *job = map_get(&head->jobs, event->job);
    size_t index = 0;

    while (job && index < job->attempt.spawns.count && job->attempt.spawns.items[index]->id != event->spawn)
        index++;
    if (!job || index == job->attempt.spawns.count) /* it has been refused meanwhile */
        return;
    struct spawn *spawn = job->attempt.spawns.items[index];
    job_touch(job);
    if (!event->spec) {
        timeline_say(job, "spawn-failed", "cannot spawn: %s\n%s", event->detail, event->hint);
        VEC_REMOVE(&job->attempt.spawns, index);
        refuse(job, spawn, OUTCOME__OUTCOME_FAILED, NULL);
        return;
    }
    uint64_t timeout_ms = spawn->request->timeout_ms;
    spawn->deadline = head->now + (timeout_ms ? (msec_t)timeout_ms : SLOT_TIMEOUT_MS);
    spawn->spec = wire_copy(event->spec);
    spawn->spec->stdin_rank = -1;
    name_own_host(head, spawn);
    add_hosts(job, spawn);
}

/* MPI_Comm_spawn tells the children a port, and waits there until they have initialized. A plain PMI or PMIx
 * spawn may start any program. */
static bool comes_from_mpi(const struct world *world)
{
    const App *app = world->spec->apps[0];

    for (size_t i = 0; i < world->wire->n_preput; i++)
        if (strcmp(world->wire->preput[i]->key, "PARENT_ROOT_PORT_NAME") == 0)
            return true;
    return env_get(app->env, app->n_env, "OMPI_PARENT_PORT") != NULL;
}

static void start(struct world *parent, struct spawn *spawn, const struct placed *placed)
{
    struct world *world = world_new(parent->job, placed, spawn);
    const Spawn *wanted = spawn->request->spawn;

    world->wire->parent =
        wire_copy(&(Proc){WIRE(proc), .world = parent->wire->name, .rank = spawn->request->rank});
    for (size_t i = 0; i < wanted->n_preput; i++)
        WIRE_APPEND(world->wire, preput, wire_copy(wanted->preput[i]));
    world->parent_waits = comes_from_mpi(world);
    world_start(world);
}

/* Takes `spawn`, unless it returns false: it must wait on. */
static bool try_spawn(struct job *job, struct spawn *spawn)
{
    struct head *head = job->head;
    struct world *parent = map_get(&head->worlds, spawn->request->world);
    struct placed placed = {0};
    struct error err = {0};

    if (!parent || parent->doomed || job->attempt.stop != STOP_NONE ||
        (!spawn->spec && job->attempt.running == 0)) {
        refuse(job, spawn, OUTCOME__OUTCOME_FAILED, NULL);
        return true;
    }
    if (!spawn->spec) {
        if (head_due(head, spawn->deadline)) {
            spawn->deadline = MSEC_NEVER;
            timeline_say(job, "advice",
                         "a spawn waits for its host file to be read; is its file system responding?");
        }
        return false;
    }
    if (!has_its_hosts(job, spawn, &err)) {
        if (!*err.text)
            return false;
        refuse(job, spawn, OUTCOME__OUTCOME_CANNOT_START, &err);
        return true;
    }
    if (!neighbours_may_place(head))
        return false;
    enum place_result result = scheduler_place(job, spawn->spec, true, &placed, &err);
    if (result == PLACE_LATER && head->worlds.count > 1 && !head_due(head, spawn->deadline))
        return false;
    if (result == PLACE_LATER && !*err.text)
        error_set(&err, "too few slots are free");
    if (result == PLACE_DONE)
        start(parent, spawn, &placed);
    else
        refuse(job, spawn, OUTCOME__OUTCOME_NO_ROOM, &err);
    placed_clear(&placed);
    return true;
}

void spawn_advance(struct job *job)
{
    size_t kept = 0;
    bool wants_slots = false;

    VEC_EACH (spawn, &job->attempt.spawns) {
        if (try_spawn(job, *spawn))
            continue;
        wants_slots |= (*spawn)->spec != NULL;
        job->attempt.spawns.items[kept++] = *spawn;
    }
    job->attempt.spawns.count = kept;
    if (wants_slots)
        idset_add(&job->head->spawning, job->id);
    else if (idset_remove(&job->head->spawning, job->id))
        job->head->reschedule = true;
}

void spawn_doom(struct world *world)
{
    if (world->doomed)
        return;
    world->doomed = true;
    world->job->attempt.started -= world->wire->size;
    head_to_nodes(world->job->head, &world->undrained,
                  &(Signal){WIRE(signal), .job = world->job->id, .world = world->wire->id, .signal = SIGKILL,
                            .stop = true}
                       .base);
}

void spawn_answer(struct world *world)
{
    struct spawn *spawn = world->spawn;

    if (world->doomed)
        failure_messages_failed_spawn(world);
    reply(world->job->head, spawn->node, spawn->request,
          world->doomed ? OUTCOME__OUTCOME_CANNOT_START : OUTCOME__OUTCOME_OK,
          world->doomed ? NULL : world->wire->name);
    spawn_free(spawn);
    world->spawn = NULL;
}
