#include "supervisor/pmix/outdated.h"
#include "supervisor/pmix/service_state.h"

/* For a key that a rank has left out of what it committed. libpmix waits as long for a rank on its own node.
 */
enum {
    KEY_TIMEOUT_MS = 2000
};

struct fetch {
    Fetch *asked;
    uint64_t commits; /* that the latest look has seen */
    msec_t deadline;  /* for the key */
    bool looking;
};

static void got(struct call *call, const Reply *reply)
{
    map_remove(&server_service()->dmodex.gets, (uintptr_t)call->done_arg);
    if (reply->outcome == OUTCOME__OUTCOME_OK)
        outdated_note_fetch(server_service(), ((const Request *)call->message)->get->proc);
    call_give_data(call, reply->outcome, reply->data);
}

static void start_get(struct pmix_service *service, struct call *call)
{
    /* When it learns of a world, libpmix asks again for all that it has asked about it. */
    if (map_get(&service->dmodex.gets, (uintptr_t)call->done_arg)) {
        call_free(call);
        return;
    }
    map_put(&service->dmodex.gets, (uintptr_t)call->done_arg, call);
    call_request(service, call);
}

static pmix_status_t upcall_get(const pmix_proc_t *proc, const pmix_info_t info[], size_t count,
                                pmix_modex_cbfunc_t done, void *arg)
{
    const char *key = info_text(info_find(info, count, PMIX_REQUIRED_KEY));
    Request *request = wire_new(&request__descriptor);
    struct call *call = call_new(start_get, NULL, request, arg);

    request->timeout_ms = info_timeout_ms(info, count);
    request->what_case = REQUEST__WHAT_GET;
    request->get = wire_new(&get__descriptor);
    request->get->proc = from_pmix_proc(proc);
    if (key && !starts_with(key, "pmix."))
        wire_set(&request->get->key, key);
    call->replied = got;
    call->done.data = done;
    return call_post(call);
}

void dmodex_serve(pmix_server_module_t *module)
{
    module->direct_modex = upcall_get;
}

static void fetch_free(void *arg)
{
    struct fetch *fetch = arg;

    wire_free(fetch->asked);
    free(fetch);
}

static void answer(struct pmix_service *service, const Fetched *fetched)
{
    service_send(service, &fetched->base);
    fetch_free(map_remove(&service->dmodex.fetches, fetched->id));
}

static struct served_rank *rank_of(const struct pmix_service *service, const struct fetch *fetch)
{
    const struct served_world *world = map_get(&service->worlds, fetch->asked->world);

    return world ? world_rank(world, fetch->asked->rank) : NULL;
}

static bool is_worth_waiting(const struct pmix_service *service, const struct fetch *fetch,
                             const Fetched *seen)
{
    const struct served_rank *rank = rank_of(service, fetch);
    const char *key = fetch->asked->key;

    return *key && !(seen->data.len && memmem(seen->data.data, seen->data.len, key, strlen(key) + 1)) &&
           rank && (rank->commits > fetch->commits || (!rank->ended && clock_now() < fetch->deadline));
}

static void looked(void *arg)
{
    struct pmix_service *service = server_service();
    Fetched *seen = arg;
    struct fetch *fetch = service->closing ? NULL : map_get(&service->dmodex.fetches, seen->id);

    if (fetch && is_worth_waiting(service, fetch, seen)) {
        fetch->looking = false;
        dmodex_review(service);
    } else if (fetch) {
        answer(service, seen);
    }
    wire_free(seen);
}

static void upcall_looked(pmix_status_t status, char *data, size_t size, void *arg)
{
    Fetched *seen = arg;

    if (size > COLLECTIVE_MAX_DATA)
        seen->outcome = OUTCOME__OUTCOME_NO_ROOM;
    else if (status == PMIX_SUCCESS && size)
        seen->data = (ProtobufCBinaryData){size, xmemdup(data, size)};
    else
        seen->outcome = OUTCOME__OUTCOME_NOT_FOUND;
    server_post(looked, seen);
}

static void look(struct fetch *fetch, const struct served_world *world, const struct served_rank *rank)
{
    pmix_proc_t proc = to_pmix_proc(world->spec->name, rank->id);
    Fetched *seen = wire_new(&fetched__descriptor);

    if (fetch->deadline == MSEC_NEVER)
        fetch->deadline =
            clock_now() + (fetch->asked->timeout_ms ? (msec_t)fetch->asked->timeout_ms : KEY_TIMEOUT_MS);
    fetch->looking = true;
    fetch->commits = rank->commits;
    seen->id = fetch->asked->id;
    libpmix.server_dmodex_request(&proc, upcall_looked, seen);
}

/* libpmix is asked only about ranks that have committed: about others it might never answer. */
static void review(struct pmix_service *service, struct fetch *fetch, msec_t now)
{
    const struct served_world *world = map_get(&service->worlds, fetch->asked->world);
    const struct served_rank *rank = rank_of(service, fetch);
    bool may_have_committed = rank && (rank->commits || world->passthrough);

    if (!world) /* its Start has come, and the supervisor is still looking for its programs */
        return;
    if (!rank || (rank->ended && !may_have_committed))
        answer(service,
               &(Fetched){WIRE(fetched), .id = fetch->asked->id, .outcome = OUTCOME__OUTCOME_NOT_FOUND});
    else if (may_have_committed && !fetch->looking &&
             (fetch->deadline == MSEC_NEVER || rank->commits > fetch->commits || rank->ended ||
              now >= fetch->deadline))
        look(fetch, world, rank);
}

void dmodex_fetch(struct pmix_service *service, const Fetch *asked)
{
    struct fetch fetch = {.asked = wire_copy(asked), .deadline = MSEC_NEVER};
    struct fetch *kept = xmemdup(&fetch, sizeof fetch);

    map_put(&service->dmodex.fetches, asked->id, kept);
    review(service, kept, clock_now());
}

void dmodex_review(void *arg)
{
    struct pmix_service *service = arg;
    msec_t now = clock_now(), deadline = MSEC_NEVER;

    MAP_EACH (entry, &service->dmodex.fetches)
        review(service, entry->value, now);
    MAP_EACH (entry, &service->dmodex.fetches) {
        const struct fetch *fetch = entry->value;

        if (!fetch->looking)
            deadline = msec_min(deadline, fetch->deadline);
    }
    timer_set(service->dmodex.timer, deadline);
}

void dmodex_forget(struct pmix_service *service, uint32_t world)
{
    MAP_EACH (entry, &service->dmodex.fetches)
        if (((struct fetch *)entry->value)->asked->world == world)
            fetch_free(map_remove(&service->dmodex.fetches, entry->id));
}

void dmodex_clear(struct pmix_service *service)
{
    map_clear(&service->dmodex.fetches, fetch_free);
    map_clear(&service->dmodex.gets, NULL);
}
