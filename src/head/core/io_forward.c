#include "head/core/io_forward.h"

#include "head/core/exit_policy.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/shared_input.h"
#include "head/core/stop.h"
#include "head/core/world.h"

static void repay(struct world *world, uint32_t rank, uint32_t stream, uint32_t bytes)
{
    Credit credit = {WIRE(credit), .job = world->job->id, .world = world->wire->id,
                     .rank = rank, .stream = stream,      .bytes = bytes};

    if (bytes)
        head_to_node(world->job->head, world->ranks[rank].node, &credit.base);
}

void io_forward_discard_output(struct job *job)
{
    VEC_EACH (world, &job->attempt.live)
        for (uint32_t rank = 0; rank < (*world)->wire->size; rank++)
            for (uint32_t stream = 1; stream <= 2; stream++) {
                repay(*world, rank, stream, (*world)->ranks[rank].owed[stream - 1]);
                (*world)->ranks[rank].owed[stream - 1] = 0;
            }
}

void io_forward_output(struct head *head, const Output *output, struct blob *packed)
{
    struct world *world = map_get(&head->worlds, output->world);

    if (!world || output->rank >= world->wire->size || output->stream - 1 >= 2)
        return;
    if (output->stream == 2)
        blame_note_errors(world, output);
    if (head->hosts.items[world->ranks[output->rank].node].spec->applicant)
        return; /* the host's own command has printed it */
    if (!world->job->client) {
        repay(world, output->rank, output->stream, output->data.len);
        return;
    }
    world->job->wrote = true;
    world->ranks[output->rank].owed[output->stream - 1] += output->data.len;
    head->ops.to_client(head->ctx, world->job->client, packed);
}

static void on_credit(struct head *head, uint64_t client, const Credit *credit)
{
    struct world *world = map_get(&head->worlds, credit->world);

    if (!world || world->job->client != client || credit->rank >= world->wire->size ||
        credit->stream - 1 >= 2)
        return;
    uint32_t *owed = &world->ranks[credit->rank].owed[credit->stream - 1];
    if (credit->bytes <= *owed) {
        *owed -= credit->bytes;
        repay(world, credit->rank, credit->stream, credit->bytes);
    }
}

static void on_input(struct job *job, const Input *input)
{
    const struct world *world = job->phase == PHASE_RUNNING ? world_first(job) : NULL;

    if (world && job->spec->n_stdin_ranks)
        shared_input_send(world, input);
    else if (world && (uint32_t)job->spec->stdin_rank < world->wire->size)
        head_to_node(job->head, world->ranks[job->spec->stdin_rank].node, &input->base);
}

static void on_input_credit(struct job *job, uint32_t node, const InputCredit *credit)
{
    if (job->spec->n_stdin_ranks)
        shared_input_credit(job->head, node, credit);
    else
        head_to_client(job->head, job->client, &credit->base);
}

void io_forward_piece_stored(struct job *job)
{
    if (idset_is_empty(&job->awaited))
        head_to_client(job->head, job->client, &(Stored){WIRE(stored), .job = job->id}.base);
}

bool io_forward_stage(struct job *job)
{
    idset_clear(&job->staging);
    IDSET_EACH (node, &job->nodes)
        if (!idset_has(&job->staged, node) && (job->owns_hosts || idset_has(&world_first(job)->nodes, node)))
            idset_add(&job->staging, node);
    if (idset_is_empty(&job->staging))
        return false;
    idset_add_all(&job->unclean, &job->staging);
    io_forward_piece_stored(job);
    job_touch(job);
    return true;
}

static void on_piece(struct job *job, const FilePiece *piece)
{
    if (job->phase != PHASE_STAGING || !idset_is_empty(&job->awaited))
        return;
    if (!*piece->name) {
        if (job->owns_hosts) /* on shared hosts they are removed before a restart */
            idset_add_all(&job->staged, &job->staging);
        job_staged(job);
        return;
    }
    head_to_nodes(job->head, &job->staging, &piece->base);
    if (piece->more)
        return;
    idset_add_all(&job->awaited, &job->staging);
    io_forward_piece_stored(job);
}

static void on_stored(struct job *job, uint32_t node, const Stored *stored)
{
    if (job->phase != PHASE_STAGING || !idset_remove(&job->awaited, node))
        return;
    if (!*stored->problem) {
        io_forward_piece_stored(job);
        return;
    }
    char *text = xasprintf("cannot preload on %s: %s", hosts_name(job->head, node), stored->problem);
    exit_policy_no_hosts(job, node, text);
    free(text);
}

void io_forward_from_node(struct head *head, uint32_t node, const Msg *msg)
{
    struct job *job;

    if (msg->body_case == MSG__BODY_INPUT_CREDIT && (job = map_get(&head->jobs, msg->input_credit->job)))
        on_input_credit(job, node, msg->input_credit);
    else if (msg->body_case == MSG__BODY_STORED && (job = map_get(&head->jobs, msg->stored->job)))
        on_stored(job, node, msg->stored);
    else if (msg->body_case == MSG__BODY_SIGNALLED && (job = map_get(&head->jobs, msg->signalled->job)) &&
             idset_remove(&job->signalled, node))
        job_touch(job);
}

void io_forward_from_client(struct head *head, uint64_t client, const Msg *msg)
{
    struct job *job;

    if (msg->body_case == MSG__BODY_CREDIT)
        on_credit(head, client, msg->credit);
    else if (msg->body_case == MSG__BODY_INPUT && (job = job_of_client(head, msg->input->job, client)))
        on_input(job, msg->input);
    else if (msg->body_case == MSG__BODY_FILE_PIECE &&
             (job = job_of_client(head, msg->file_piece->job, client)))
        on_piece(job, msg->file_piece);
    else if (msg->body_case == MSG__BODY_SIGNAL && (job = job_of_client(head, msg->signal->job, client)))
        stop_forward(job, (int)msg->signal->signal, msg->signal->outside, msg->signal->confirm);
}
