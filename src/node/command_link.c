#include "node/command_link.h"

#include <signal.h>

#include "lib/base/strv.h"
#include "lib/link/msg_link.h"
#include "lib/os/loop.h"
#include "lib/wire/last_words.h"
#include "lib/wire/name_runs.h"

enum {
    ONLY_JOB = 1 /* the number of the first job of a pool */
};

struct command_link {
    struct msg_link *link;
    const struct boot *boot;
    struct command_link_ops ops;
    void *ctx;
    JobSpec *own; /* NULL until it has come */
    bool finished;
};

static void to_command(struct command_link *link, const ProtobufCMessage *body)
{
    msg_link_send(link->link, msg_pack(body), 0);
}

static void take(struct command_link *link, const Msg *msg)
{
    if (msg->body_case == MSG__BODY_SUBMIT && !link->own) {
        link->own = wire_copy(msg->submit->spec);
        to_command(
            link,
            &(Accepted){WIRE(accepted), .tag = msg->submit->tag, .job = ONLY_JOB, .id = link->boot->id}.base);
        link->ops.ready(link->ctx);
    } else if (msg->body_case == MSG__BODY_CREDIT) {
        link->ops.to_supervisors(link->ctx, &msg->credit->base);
    } else if (msg->body_case == MSG__BODY_STOP && msg->stop->signal == SIGTERM) {
        link->ops.to_head(link->ctx, &(Leaving){WIRE(leaving), .why = "its command has got SIGTERM"}.base);
    } else if (msg->body_case == MSG__BODY_STOP) {
        link->ops.to_head(link->ctx, &msg->stop->base);
    } else if (msg->body_case == MSG__BODY_SIGNAL) {
        link->ops.to_head(link->ctx, &msg->signal->base);
    } else if (msg->body_case == MSG__BODY_FLUSH) {
        link->ops.to_head(link->ctx, &msg->flush->base);
    }
}

static void on_message(void *ctx, struct blob *packed, uint8_t flags)
{
    Msg *msg = msg_unpack(packed->data, packed->size);

    if (msg)
        take(ctx, msg);
    wire_free(msg);
}

static void on_closed(void *ctx)
{
    struct command_link *link = ctx;

    link->ops.gone(link->ctx);
}

struct command_link *command_link_new(struct event_base *loop, struct boot *boot,
                                      const struct command_link_ops *ops, void *ctx)
{
    struct command_link *link = xmalloc(sizeof *link);

    *link = (struct command_link){.boot = boot, .ops = *ops, .ctx = ctx};
    link->link =
        msg_link_new(loop, boot->command, false, &(struct msg_link_ops){on_message, on_closed}, link);
    boot->command = -1;
    return link;
}

/* The job's own end is not known on a host that the head has dismissed. */
static void tell_of_dismissal(struct command_link *link)
{
    Cause cause = {WIRE(cause), .kind = CAUSE__KIND__HOST_LOST, .host = link->boot->host,
                   .detail = "this host has left the job"};
    JobStatus status = {WIRE(job_status),        .id = link->boot->id,
                        .name = link->own->name, .state = JOB_STATUS__STATE__ENDED,
                        .status = STATUS_TUTTI,  .cause = &cause};

    status.started_ms = status.ended_ms = clock_wall();
    to_command(link, &(Notice){WIRE(notice), .job = ONLY_JOB, .text = cause.detail}.base);
    to_command(link, &(Finished){WIRE(finished), .job = ONLY_JOB, .status = &status}.base);
}

void command_link_free(struct command_link *link, const char *why, bool head_vanished)
{
    if (!link)
        return;
    if (why)
        to_command(link,
                   &(Farewell){WIRE(farewell), .why = (char *)why, .head_vanished = head_vanished}.base);
    else if (link->own && !link->finished)
        tell_of_dismissal(link);
    msg_link_free(link->link);
    wire_free(link->own);
    free(link);
}

/* What the head asks for by name stays, unless this host's command asks for something else. */
static void start_world(struct command_link *link, Start start)
{
    const JobSpec *own = link->own;
    JobSpec spec = *start.spec;
    App *apps = xcalloc(spec.n_apps, sizeof *apps), **app_list = xcalloc(spec.n_apps, sizeof(App *));
    struct strv env_set = {0};

    spec.env = own->env;
    spec.n_env = own->n_env;
    spec.stdout_terminal = own->stdout_terminal;
    spec.stderr_terminal = own->stderr_terminal;
    if (start.ordinal == 1 && spec.n_apps == own->n_apps) {
        strv_extend(&env_set, spec.env_set, spec.n_env_set);
        strv_extend(&env_set, own->env_set, own->n_env_set);
        for (size_t i = 0; i < spec.n_apps; i++) {
            *(app_list[i] = &apps[i]) = *own->apps[i];
            apps[i].count = spec.apps[i]->count;
        }
        spec.apps = app_list;
        spec.env_set = env_set.items;
        spec.n_env_set = env_set.count;
        spec.cwd = own->cwd;
        spec.limits = own->limits;
        spec.n_limits = own->n_limits;
    }
    start.spec = &spec;
    to_command(link, &(Launched){WIRE(launched), .world = start.world, .ordinal = start.ordinal,
                                 .resume = start.resume, .try_number = start.restart_count + 1,
                                 .only_node = link->boot->node + 1, .output_window = start.output_window}
                          .base);
    link->ops.to_supervisors(link->ctx, &start.base);
    strv_clear(&env_set);
    free(app_list);
    free(apps);
}

static void check_health(struct command_link *link, Check check)
{
    check.spec = check.spec ? link->own : NULL;
    link->ops.to_supervisors(link->ctx, &check.base);
}

bool command_link_from_head(struct command_link *link, const Msg *msg)
{
    switch (msg->body_case) {
    case MSG__BODY_START:
        name_runs_restore(msg->start); /* for the command */
        start_world(link, *msg->start);
        return true;
    case MSG__BODY_CHECK:
        check_health(link, *msg->check);
        return true;
    case MSG__BODY_FINISHED:
        link->finished = true;
        /* fall through */
    case MSG__BODY_NOTICE:
    case MSG__BODY_FLUSH:
    case MSG__BODY_HURRY:
        msg_link_send(link->link, wire_pack(msg), 0);
        return true;
    default:
        return false;
    }
}

bool command_link_from_supervisor(struct command_link *link, struct blob *message)
{
    Output output;
    Symptom symptom;
    bool is_output = msg_view_output(message->data, message->size, &output);

    if (is_output || msg_type(message) == MSG__BODY_DRAINED)
        msg_link_send(link->link, blob_ref(message), 0);
    /* When a rank wrote of an error helps the head to tell a cause from its consequences. */
    return is_output &&
           !(output.stream == 2 && last_words_show_error(output.data.data, output.data.len, &symptom));
}
