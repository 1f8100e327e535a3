/* Decides who answers a rank's get. libpmix must not see one about a world that it does not know: it would
 * not look for job data, and would take the name for a world that is still to come, so that the next get
 * waits without end. */
#include "pmix/state.h"

/* The world that the get is about, or NULL if it is malformed. The caller frees it. */
static char *read_subject(struct frame *frame, pmix_rank_t *rank)
{
    char *name = NULL;

    if (read_value(&frame->body, &name, PMIX_STRING) && read_value(&frame->body, rank, PMIX_PROC_RANK))
        return name;
    free(name);
    return NULL;
}

static bool intercept(struct link *link, struct frame *frame, const struct world *world, pmix_rank_t rank)
{
    return rank == PMIX_RANK_UNDEF ? resolve_request(link, frame, world)
                                   : thrift_get(link, frame, world, rank);
}

/* The world may still be unknown if it has ranks here and the node is looking for their programs. */
static void resume(struct link *link, const struct buf *request, Outcome outcome)
{
    struct frame frame;
    pmix_rank_t rank = PMIX_RANK_UNDEF;
    uint8_t command;

    frame_at(request, 0, &frame);
    read_value(&frame.body, &command, PMIX_COMMAND);
    char *name = read_subject(&frame, &rank);
    const struct world *world = map_get_name(&link->service->named, name);

    if (outcome != OUTCOME__OUTCOME_OK)
        link_refuse(link, frame.tag, to_pmix_status(outcome));
    else if (!world || !intercept(link, &frame, world, rank))
        link_to_server(link, request);
    free(name);
}

static void free_request(void *request)
{
    buf_clear(request);
    free(request);
}

static void described(struct call *call, const Reply *reply)
{
    const struct rank *rank = rank_find(server_service(), &call->caller);
    struct buf *request = rank && rank->link ? map_remove(&rank->link->held_gets, reply->id) : NULL;

    if (request) {
        resume(rank->link, request, reply->outcome);
        free_request(request);
    }
}

/* The head describes a world before it answers a get about it. */
static void ask_head(struct link *link, const struct frame *frame, const char *name)
{
    pmix_proc_t caller = to_pmix_proc(link->world->spec->name, link->rank);
    Request *request = wire_new(&request__descriptor);
    struct call *call = call_new(NULL, &caller, request, NULL);
    struct buf *held = xcalloc(1, sizeof *held);

    request->what_case = REQUEST__WHAT_GET;
    request->get = wire_new(&get__descriptor);
    request->get->proc = proc_new(name, RANK_ALL);
    call->replied = described;
    call_request(link->service, call);
    buf_add(held, frame->data, frame->size);
    map_put(&link->held_gets, request->id, held);
}

bool gets_request(struct link *link, struct frame *frame)
{
    pmix_rank_t rank = PMIX_RANK_UNDEF;
    char *name = read_subject(frame, &rank);
    const struct world *world = name ? map_get_name(&link->service->named, name) : NULL;
    bool unknown = name && !world && strcmp(name, SERVER_NAME) != 0;

    if (unknown)
        ask_head(link, frame, name);
    free(name);
    return unknown || (world && intercept(link, frame, world, rank));
}

void gets_clear_link(struct link *link)
{
    map_clear(&link->held_gets, free_request);
}
