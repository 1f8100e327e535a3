#include "client.h"

#include <signal.h>

#include "final_status.h"
#include "launcher.h"
#include "oracle.h"
#include "policy.h"

enum {
    LINE_LIMIT = 32768, /* what a node may hold of an unfinished line, beyond the window */
    INPUT_PIECE = 20000,
    MAX_SUSPENSION_MS = 20000,
    MAX_STALL_MS = 100000,
};

static struct actor *actor_of(const struct job *job)
{
    return &job->sim->launcher->station.actor;
}

static void to_head(const struct job *job, msec_t delay, const ProtobufCMessage *body)
{
    launcher_client_sends(job->sim, job->client, delay, body);
}

void client_submit(void *arg)
{
    struct job *job = arg;

    job->submitted = job->sim->agenda.now;
    to_head(job, 0, &(Submit){WIRE(submit), .spec = job->spec, .verbose = job->sim->agenda.tracing}.base);
}

static msec_t time_to_read(const struct job *job)
{
    return job->reading_until > job->sim->agenda.now ? job->reading_until - job->sim->agenda.now : 0;
}

/* Credit is held back for as long as the contract allows. */
static void take_output(struct job *job, const Output *output)
{
    struct world *world = map_get(&job->sim->worlds, output->world);
    struct pipe *pipe = &world->ranks[output->rank].pipes[output->stream - 1];
    size_t size = output->data.len, line_limit = world->window > LINE_LIMIT ? world->window : LINE_LIMIT;

    EXPECT(actor_of(job), world->job == job && !world->drained,
           "output came for another job, or after Drained");
    EXPECT(actor_of(job),
           pipe->received + size <= pipe->read && text_matches(pipe->received, output->data.data, size),
           "output of rank %u is lost, doubled or changed", output->rank);
    EXPECT(actor_of(job),
           output->ending != OUTPUT__ENDING__WHOLE || (size && output->data.data[size - 1] == '\n'),
           "a line is torn");
    pipe->received += size;
    job->reading_until = job->sim->agenda.now + time_to_read(job) + (msec_t)(size / job->bytes_per_ms);
    for (; pipe->credits && pipe->credits->time <= job->sim->agenda.now; pipe->credits = pipe->credits->next)
        pipe->credited = pipe->credits->position;
    EXPECT(actor_of(job), pipe->read - pipe->credited <= world->window + line_limit,
           "more of rank %u's output is in memory than its window allows", output->rank);
    if (pipe->received - pipe->promised < world->window / 2)
        return;
    to_head(job, time_to_read(job),
            &(Credit){WIRE(credit), .job = job->id, .world = world->id, .rank = output->rank,
                      .stream = output->stream, .bytes = pipe->received - pipe->promised}
                 .base);
    pipe->promised = pipe->received;

    struct credit credit = {NULL, job->reading_until, pipe->promised}, **last = &pipe->credits;
    while (*last)
        last = &(*last)->next;
    *last = agenda_keep(&job->sim->agenda, xmemdup(&credit, sizeof credit), free);
}

static void send_input(struct job *job, uint32_t world, size_t credit)
{
    if (world != job->input_world) {
        EXPECT(actor_of(job), world > job->input_world, "an earlier run gives credit for input");
        job->input_world = world;
        job->input_sent = 0;
        job->input_ended = false;
    }
    while (credit && !job->input_ended) {
        size_t left = job->input_size - job->input_sent, size = roughly(&job->sim->agenda, 1, INPUT_PIECE);

        size = size < credit ? size : credit;
        size = size < left ? size : left;

        const char *data = text_at(job->input_sent, &size);
        to_head(job, 0,
                &(Input){WIRE(input), .job = job->id, .world = world, .data = {size, (uint8_t *)data}}.base);
        job->input_sent += size;
        job->input_ended = !size;
        credit -= size;
    }
}

static void send_piece(struct job *job)
{
    to_head(job, 0,
            &(FilePiece){WIRE(file_piece), .job = job->id, .name = job->pieces_left ? "file" : ""}.base);
    job->pieces_left -= job->pieces_left > 0;
}

void client_receive(struct job *job, const Msg *msg)
{
    EXPECT(actor_of(job), !job->finished, "%s came after Finished", msg_body(msg)->descriptor->name);
    if (msg->body_case == MSG__BODY_ACCEPTED) {
        EXPECT(actor_of(job), !job->id, "a job is accepted twice");
        job->id = msg->accepted->job;
    } else if (job->client_gone) {
        return;
    } else if (msg->body_case == MSG__BODY_LAUNCHED) {
        ((struct world *)map_get(&job->sim->worlds, msg->launched->world->id))->ordinal =
            msg->launched->ordinal;
    } else if (msg->body_case == MSG__BODY_OUTPUT) {
        take_output(job, msg->output);
    } else if (msg->body_case == MSG__BODY_DRAINED) {
        oracle_world_drained(map_get(&job->sim->worlds, msg->drained->world));
    } else if (msg->body_case == MSG__BODY_INPUT_CREDIT) {
        send_input(job, msg->input_credit->world, msg->input_credit->bytes);
    } else if (msg->body_case == MSG__BODY_STORED) {
        send_piece(job);
    } else if (msg->body_case == MSG__BODY_NOTICE) {
        trace(actor_of(job), "says of job %u: %s", job->id, msg->notice->text);
    } else if (msg->body_case == MSG__BODY_JOB_EVENT) {
        policy_take_event(job, msg->job_event);
    } else if (msg->body_case == MSG__BODY_HURRY) {
        to_head(job, 0, &msg->hurry->base);
    } else if (msg->body_case == MSG__BODY_FLUSH) {
        to_head(job, time_to_read(job), &(Flush){WIRE(flush), .job = job->id}.base);
    } else if (msg->body_case == MSG__BODY_FINISHED) {
        job->finished = true;
        final_status_check(job, msg->finished->status);
    }
}

static void stop(struct job *job, msec_t delay, Stop__Why why)
{
    job->pipe_closed |= why == STOP__WHY__CLOSED_PIPE;
    job->interrupted |= why != STOP__WHY__CLOSED_PIPE;
    to_head(job, delay, &(Stop){WIRE(stop), .job = job->id, .why = why, .signal = SIGINT}.base);
}

static void interfere_with_job(struct job *job)
{
    struct agenda *agenda = &job->sim->agenda;

    switch (between(agenda, 0, 7)) {
    case 0:
        stop(job, 0, STOP__WHY__SIGNAL);
        if (percent(agenda, 30))
            stop(job, roughly(agenda, 0, 2000), STOP__WHY__IMPATIENT);
        break;
    case 1:
        stop(job, 0, STOP__WHY__CLOSED_PIPE);
        break;
    case 2:
        job->client_gone = true;
        launcher_lose_client(job);
        break;
    case 3:
        to_head(job, 0, &(Signal){WIRE(signal), .job = job->id, .signal = SIGSTOP, .confirm = true}.base);
        to_head(job, roughly(agenda, 0, MAX_SUSPENSION_MS),
                &(Signal){WIRE(signal), .job = job->id, .signal = SIGCONT}.base);
        break;
    case 4:
        job->reading_until = agenda->now + time_to_read(job) + roughly(agenda, 0, MAX_STALL_MS);
        break;
    case 5:
        job->interrupted = true;
        launcher_ask(job->sim, &(Ask){WIRE(ask), .what = ASK__WHAT__KILL, .job = job->spec->name});
        break;
    default:
        launcher_ask(job->sim, &(Ask){WIRE(ask), .what = ONE_OF(agenda, ASK__WHAT__LIST, ASK__WHAT__WAIT),
                                      .job = job->spec->name, .stacks = true});
    }
}

static void interfere_with_pool(struct sim *sim, struct host *host)
{
    char *name = xasprintf("n%zu", sim->hosts.count);
    HostSpec fresh = {WIRE(host_spec), .name = name, .slots = 2};
    bool drains = percent(&sim->agenda, 50);

    sim->drained |= drains;
    if (percent(&sim->agenda, 20))
        launcher_stop_pool(sim);
    else
        launcher_ask(sim, &(Ask){WIRE(ask), .what = drains ? ASK__WHAT__DRAIN : ASK__WHAT__ADD, .n_hosts = 1,
                                 .hosts = (HostSpec *[]){drains ? host->spec : &fresh}});
    free(name);
}

void client_interfere(struct sim *sim, struct host *host)
{
    struct job *job = sim->jobs.items[between(&sim->agenda, 0, sim->jobs.count - 1)];

    if (!sim->pool->one_job && percent(&sim->agenda, 40))
        interfere_with_pool(sim, host);
    else if (job->id && !job->ended && !job->client_gone)
        interfere_with_job(job);
}
