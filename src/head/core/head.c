/* Takes each event to the part of the head that it concerns, and then lets the consequences run. */
#include "head/core/batches.h"
#include "head/core/control_requests.h"
#include "head/core/debuggers.h"
#include "head/core/early_exit.h"
#include "head/core/hosts.h"
#include "head/core/io_forward.h"
#include "head/core/job.h"
#include "head/core/joining.h"
#include "head/core/leaving.h"
#include "head/core/leftovers.h"
#include "head/core/other_launches.h"
#include "head/core/scheduler.h"
#include "head/core/spawn.h"
#include "head/core/timeline.h"
#include "head/core/world.h"
#include "head/exchange/exchange.h"

enum {
    OVERSLEPT_MS = 1000
};

void head_to_nodes(struct head *head, const struct idset *nodes, const ProtobufCMessage *body)
{
    struct idset present = {0};

    IDSET_EACH (node, nodes)
        if (hosts_is_present(head, node))
            idset_add(&present, node);
    if (!idset_is_empty(&present)) {
        struct blob *message = msg_pack(body);

        head->ops.to_nodes(head->ctx, &present, message);
        blob_unref(message);
    }
    idset_clear(&present);
}

void head_to_node(struct head *head, uint32_t node, const ProtobufCMessage *body)
{
    if (hosts_is_present(head, node))
        head_to_nodes(head, IDSET_OF(node), body);
}

void head_to_client(struct head *head, uint64_t client, const ProtobufCMessage *body)
{
    if (!client)
        return;
    struct blob *message = msg_pack(body);
    head->ops.to_client(head->ctx, client, message);
    blob_unref(message);
}

bool head_due(struct head *head, msec_t deadline)
{
    if (deadline < head->awake)
        deadline = head->awake;
    if (head->now >= deadline)
        return true;
    head->wake = msec_min(head->wake, deadline);
    return false;
}

/* A head that was stopped or swapped out hears what has happened meanwhile before it acts on a deadline. */
static void set_time(struct head *head, msec_t now)
{
    if (now - OVERSLEPT_MS > head->wake && now - OVERSLEPT_MS > head->now)
        head->awake = now + OVERSLEPT_MS;
    head->now = now;
}

static void send_for_exchange(void *ctx, const struct idset *nodes, const ProtobufCMessage *body)
{
    head_to_nodes(ctx, nodes, body);
}

static void on_missed(void *ctx, uint32_t world_id, uint32_t rank)
{
    struct head *head = ctx;
    struct world *world = map_get(&head->worlds, world_id);

    if (world && rank < world->wire->size)
        early_exit_missed(world, rank);
}

static void on_explain(void *ctx, uint32_t job_id, const char *text)
{
    struct job *job = map_get(&((struct head *)ctx)->jobs, job_id);

    if (job)
        timeline_say(job, "advice", "%s", text);
}

struct head *head_new(const struct head_config *config, const struct head_ops *ops, void *ctx, msec_t now)
{
    struct head *head = xmalloc(sizeof *head);

    *head = (struct head){.config = *config, .ops = *ops, .ctx = ctx, .now = now};
    head->wake = head->first_failure = head->silence_notice_deadline = head->progress_deadline = MSEC_NEVER;
    head->exchange = exchange_new(&(struct exchange_ops){.send = send_for_exchange,
                                                         .missed = on_missed,
                                                         .explain = on_explain,
                                                         .to_peer = other_launches_send,
                                                         .job_label = other_launches_job_label,
                                                         .is_active = other_launches_is_active,
                                                         .peer_failed = other_launches_peer_failed},
                                  head);
    hosts_add(head, config->pool->hosts, config->pool->n_hosts);
    neighbours_begin(head);
    head->joining = joining_new(head);
    return head;
}

void head_free(struct head *head)
{
    if (!head)
        return;
    control_requests_clear(head);
    debuggers_clear(head);
    MAP_EACH (entry, &head->jobs)
        job_free(entry->value);
    map_clear(&head->jobs, NULL);
    map_clear(&head->worlds, NULL);
    map_clear(&head->queue, NULL);
    VEC_CLEAR(&head->touched);
    idset_clear(&head->spawning);
    hosts_clear(head);
    joining_free(head->joining);
    exchange_free(head->exchange);
    free(head);
}

static void advance_touched_jobs(struct head *head)
{
    for (size_t i = 0; i < head->touched.count; i++) {
        struct job *job = map_get(&head->jobs, head->touched.items[i]);

        if (job) {
            job->touched = false;
            job_advance(job);
        }
    }
    head->touched.count = 0;
}

static void settle(struct head *head)
{
    do {
        advance_touched_jobs(head);
        if (head->joining)
            joining_advance(head->joining);
        if (head->reschedule) {
            head->reschedule = false;
            if (head->queue.count == 0 || neighbours_may_place(head))
                scheduler_run(head);
        }
        hosts_advance(head);
        neighbours_advance(head);
        control_requests_advance(head);
        debuggers_advance(head);
    } while (head->touched.count || head->reschedule);
    neighbours_settle(head);
    if (head->stopping && head->jobs.count == 0 && !head->stopped) {
        head->stopped = true;
        head->ops.stopped(head->ctx);
    }
}

static void dispatch_node_message(struct head *head, uint32_t node, const Msg *msg, struct blob *packed)
{
    switch (msg->body_case) {
    case MSG__BODY_STARTED:
    case MSG__BODY_PHASE:
    case MSG__BODY_ABORT:
    case MSG__BODY_EXIT:
    case MSG__BODY_RANK_BATCH:
    case MSG__BODY_DRAINED:
        world_receive(head, node, msg);
        break;
    case MSG__BODY_OUTPUT:
        io_forward_output(head, msg->output, packed);
        break;
    case MSG__BODY_INPUT_CREDIT:
    case MSG__BODY_SIGNALLED:
    case MSG__BODY_STORED:
        io_forward_from_node(head, node, msg);
        break;
    case MSG__BODY_INTERRUPTED:
    case MSG__BODY_CLEANED:
    case MSG__BODY_STOP:
    case MSG__BODY_SIGNAL:
    case MSG__BODY_FLUSH:
        job_from_node(head, node, msg);
        break;
    case MSG__BODY_LEAVING:
        leaving_begin(head, node, msg->leaving->why);
        break;
    case MSG__BODY_JOIN:
        joining_node_answered(head->joining, node);
        break;
    case MSG__BODY_DEBUG:
        debuggers_from_node(head, node, msg->debug);
        break;
    case MSG__BODY_CHECKED:
        health_receive(head, node, msg->checked);
        break;
    case MSG__BODY_SIGNS:
        hangs_receive(head, node, msg->signs);
        break;
    case MSG__BODY_LEFTOVERS:
        job_leftovers_receive(head, node, msg->leftovers);
        break;
    case MSG__BODY_SUPERVISOR_LOST:
        job_supervisor_lost(head, node, msg->supervisor_lost);
        break;
    case MSG__BODY_INSPECTED:
    case MSG__BODY_EXAMINED:
        control_requests_from_node(head, node, msg);
        break;
    default:
        if (msg->body_case == MSG__BODY_REQUEST && msg->request->what_case == REQUEST__WHAT_SPAWN)
            spawn_request(head, node, msg->request);
        else
            exchange_receive(head->exchange, node, msg, head->now);
    }
}

static void take_node_message(struct head *head, uint32_t node, struct blob *packed)
{
    Output output;

    /* Unpacking would copy the ranks' output. */
    if (hosts_is_present(head, node) && msg_view_output(packed->data, packed->size, &output)) {
        io_forward_output(head, &output, packed);
        return;
    }
    Msg *msg = msg_unpack(packed->data, packed->size);
    if (msg && msg->body_case == MSG__BODY_HELLO)
        hosts_hello(head, node, msg->hello);
    else if (msg && hosts_is_present(head, node))
        dispatch_node_message(head, node, msg, packed);
    wire_free(msg);
}

static void dispatch_client_message(struct head *head, uint64_t client, const Msg *msg)
{
    switch (msg->body_case) {
    case MSG__BODY_SUBMIT:
        job_submit(head, client, msg->submit);
        exchange_job_submitted(head->exchange, client, head->last_job);
        break;
    case MSG__BODY_JOIN:
        joining_from_client(head->joining, client, msg->join);
        break;
    case MSG__BODY_PEER:
        other_launches_receive(head, client, msg->peer);
        break;
    case MSG__BODY_STOP:
    case MSG__BODY_FLUSH:
    case MSG__BODY_HURRY:
        job_from_client(head, client, msg);
        break;
    case MSG__BODY_DEBUG:
        debuggers_from_client(head, client, msg->debug);
        break;
    case MSG__BODY_ASK:
        control_requests_ask(head, client, msg->ask);
        break;
    default:
        io_forward_from_client(head, client, msg);
    }
}

static void take_client_message(struct head *head, uint64_t client, const struct blob *packed)
{
    Msg *msg = msg_unpack(packed->data, packed->size);

    if (msg && hosts_admit_client(head, client))
        dispatch_client_message(head, client, msg);
    wire_free(msg);
}

static void tick(struct head *head)
{
    head->wake = MSEC_NEVER;
    exchange_tick(head->exchange, head->now);
    joining_tick(head->joining);
    MAP_EACH (entry, &head->jobs)
        job_touch(entry->value);
}

void head_step(struct head *head, const struct head_event *event, msec_t now)
{
    set_time(head, now);
    switch (event->kind) {
    case HEAD_TICK:
        tick(head);
        break;
    case HEAD_CLIENT_MESSAGE:
        take_client_message(head, event->client, event->message);
        break;
    case HEAD_CLIENT_GONE:
        hosts_drop_client(head, event->client);
        break;
    case HEAD_RECORDED:
        job_recorded(head, event->job);
        batches_recorded(head, event->job);
        break;
    case HEAD_CLAIMS_LOCKED:
        neighbours_count(head, event->claims);
        break;
    case HEAD_SPAWN_TRANSLATED:
        spawn_translated(head, event);
        break;
    case HEAD_NODE_MESSAGE:
        take_node_message(head, event->node, event->message);
        break;
    case HEAD_HOST_EVENT:
        hosts_host_event(head, event->node, event->host_event, event->detail, event->hint);
        break;
    default: /* the tree's */
        abort();
    }
    settle(head);
}

msec_t head_deadline(const struct head *head)
{
    return msec_min(head->wake, exchange_deadline(head->exchange));
}
