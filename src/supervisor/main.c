#include "supervisor/main.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "lib/link/msg_link.h"
#include "lib/os/loop.h"
#include "supervisor.pb-c.h"
#include "supervisor/supervisor.h"

enum {
    WIND_DOWN_INTERVAL_MS = 100,
    /* Started waits so long for another message to go with, such as a short job's Exit. Alone, it would wake
     * the node and the head for little. */
    STARTED_BATCH_MS = 5,
};

const int outside_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                               SIGUSR2, SIGALRM, SIGURG,  SIGXCPU, 0};

struct supervisor_process {
    struct event_base *loop;
    struct msg_link *node;
    struct supervisor *supervisor;
    struct timer *wind_down;
    struct blob *started; /* NULL unless one waits */
    struct timer *started_timer;
    struct heartbeat *heartbeat;
    struct timer *node_timer;
    const char *node_death; /* NULL while the node lives */
};

static void send_started(void *ctx)
{
    struct supervisor_process *process = ctx;

    if (!process->started)
        return;
    msg_link_send(process->node, process->started, 0);
    process->started = NULL;
    timer_set(process->started_timer, MSEC_NEVER);
}

static void tell_node(struct supervisor_process *process, const SupervisorMsg *msg)
{
    send_started(process);
    msg_link_send(process->node, wire_pack(msg), FRAME_CONTROL);
}

static void to_head(void *ctx, struct blob *packed, bool bulk)
{
    struct supervisor_process *process = ctx;

    send_started(process);
    if (msg_type(packed) == MSG__BODY_STARTED) {
        process->started = packed;
        timer_set(process->started_timer, clock_now() + STARTED_BATCH_MS);
        return;
    }
    msg_link_send(process->node, packed, bulk ? FRAME_BULK : 0);
}

static void on_cleaned(void *ctx, bool reusable)
{
    struct supervisor_process *process = ctx;

    if (reusable)
        tell_node(process, &(SupervisorMsg){WIRE(supervisor_msg), .body_case = SUPERVISOR_MSG__BODY_IDLE});
    else
        event_base_loopbreak(process->loop);
}

static void on_nothing_to_clean(void *ctx)
{
    tell_node(ctx,
              &(SupervisorMsg){WIRE(supervisor_msg), .body_case = SUPERVISOR_MSG__BODY_NOTHING_TO_CLEAN});
}

static void on_explored(void *ctx, const char *xml)
{
    tell_node(ctx, &(SupervisorMsg){WIRE(supervisor_msg), .body_case = SUPERVISOR_MSG__BODY_TOPOLOGY,
                                    .topology = (char *)xml});
}

static void on_broken(void *ctx, const char *why)
{
    struct supervisor_process *process = ctx;

    tell_node(process, &(SupervisorMsg){WIRE(supervisor_msg), .body_case = SUPERVISOR_MSG__BODY_FAILURE,
                                        .failure = (char *)why});
    event_base_loopbreak(process->loop);
}

static void wind_down(void *ctx)
{
    struct supervisor_process *process = ctx;

    if (supervisor_winds_down(process->supervisor))
        timer_set(process->wind_down, clock_now() + WIND_DOWN_INTERVAL_MS);
    else
        event_base_loopbreak(process->loop);
}

static void take_order(struct supervisor_process *process, const SupervisorMsg *msg)
{
    if (msg->body_case == SUPERVISOR_MSG__BODY_SIGNAL) {
        supervisor_signalled(process->supervisor, (int)msg->signal, true);
    } else if (msg->body_case == SUPERVISOR_MSG__BODY_LEASE) {
        supervisor_set_lease(process->supervisor, msg->lease);
    } else if (msg->body_case == SUPERVISOR_MSG__BODY_RECYCLE) {
        supervisor_forget_job(process->supervisor);
    } else if (msg->close != SUPERVISOR_MSG__CLOSE__AT_ONCE) {
        supervisor_lose_head(process->supervisor, msg->close == SUPERVISOR_MSG__CLOSE__HEAD_VANISHED);
        wind_down(process);
    } else {
        event_base_loopbreak(process->loop);
    }
}

static void on_message(void *ctx, struct blob *packed, uint8_t flags)
{
    struct supervisor_process *process = ctx;
    SupervisorMsg *order =
        flags & FRAME_CONTROL ? supervisor_msg__unpack(NULL, packed->size, packed->data) : NULL;
    Msg *msg = flags & FRAME_CONTROL ? NULL : msg_unpack(packed->data, packed->size);

    if (order)
        take_order(process, order);
    if (msg)
        supervisor_receive(process->supervisor, msg);
    wire_free(order);
    wire_free(msg);
}

static void on_node_died(void *ctx)
{
    struct supervisor_process *process = ctx;

    process->node_death = "its daemon was killed, most likely by SIGKILL";
    event_base_loopbreak(process->loop);
}

/* The head has long given up a node that hangs, but cannot kill it on another host. A node that is stopped is
 * left alone: Slurm may suspend it without its supervisors. */
static void watch_node(void *ctx)
{
    struct supervisor_process *process = ctx;
    pid_t node = heartbeat_hung_parent(process->heartbeat);

    timer_set(process->node_timer, clock_now() + heartbeat_interval(process->heartbeat));
    if (!node)
        return;
    kill(node, SIGKILL);
    process->node_death = "its daemon hung, and was killed";
    event_base_loopbreak(process->loop);
}

static void on_signal(void *ctx, const struct signalfd_siginfo *info)
{
    supervisor_signalled(((struct supervisor_process *)ctx)->supervisor, (int)info->ssi_signo, false);
}

void supervisor_main(struct supervisor_config *config, int fd)
{
    static const struct supervisor_ops supervisor_ops = {to_head, on_cleaned, on_nothing_to_clean,
                                                         on_explored, on_broken};
    struct supervisor_process process = {.loop = loop_new(), .heartbeat = config->heartbeat};
    struct reaper *reaper = reaper_new(process.loop);
    struct event *heartbeat = heartbeat_drive(config->heartbeat, process.loop);
    struct signals *signals = signals_new(process.loop, outside_signals, on_signal, &process);

    setpgid(0, 0); /* so that no one kill takes both node and supervisor */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    process.node =
        msg_link_new(process.loop, fd, true, &(struct msg_link_ops){on_message, on_node_died}, &process);
    process.wind_down = timer_new(process.loop, wind_down, &process);
    process.started_timer = timer_new(process.loop, send_started, &process);
    process.node_timer = timer_new(process.loop, watch_node, &process);
    timer_set(process.node_timer, clock_now() + heartbeat_interval(config->heartbeat));
    private_dir_watch(&config->temp, process.loop);
    process.supervisor = supervisor_new(process.loop, reaper, config, &supervisor_ops, &process);
    event_base_dispatch(process.loop);

    send_started(&process);
    supervisor_free(process.supervisor);
    private_dir_unwatch(&config->temp);
    private_dir_clear(&config->temp);
    private_dir_clear(&config->shm);
    if (process.node_death) {
        private_dir_remove(config->facts->emulated_temp.path);
        boot_call_ancestor(config->facts->boot, process.node_death);
    }
    msg_link_free(process.node);
    timer_free(process.started_timer);
    timer_free(process.node_timer);
    timer_free(process.wind_down);
    signals_free(signals);
    event_free(heartbeat);
    reaper_free(reaper);
    event_base_free(process.loop);
}
