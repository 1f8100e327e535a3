#include "supervisor/main.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "lib/link/msg_link.h"
#include "lib/os/arena.h"
#include "lib/os/loop.h"
#include "supervisor.pb-c.h"
#include "supervisor/supervisor.h"

enum {
    WIND_DOWN_INTERVAL_MS = 100
};

const int outside_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                               SIGUSR2, SIGALRM, SIGURG,  SIGXCPU, 0};

struct supervisor {
    struct event_base *loop;
    struct msg_link *node;
    struct host *host;
    struct alarm *wind_down;
    msec_t head_gone_at;
    bool node_died;
};

static void tell_node(struct supervisor *supervisor, const SupervisorMsg *msg)
{
    struct blob *packed = wire_pack(msg);

    msg_link_send(supervisor->node, packed, FRAME_CONTROL);
    blob_unref(packed);
}

static void to_head(void *ctx, const ProtobufCMessage *body)
{
    struct supervisor *supervisor = ctx;
    struct blob *packed = msg_pack_with(body, msg_is_bulk(body) ? arena_blob_new : blob_new);

    msg_link_send(supervisor->node, packed, msg_is_bulk(body) ? FRAME_BULK : 0);
    blob_unref(packed);
}

static void on_cleaned(void *ctx, bool reusable)
{
    struct supervisor *supervisor = ctx;

    if (reusable)
        tell_node(supervisor, &(SupervisorMsg){WIRE(supervisor_msg), .body_case = SUPERVISOR_MSG__BODY_IDLE});
    else
        event_base_loopbreak(supervisor->loop);
}

static void on_explored(void *ctx, const char *xml)
{
    tell_node(ctx, &(SupervisorMsg){WIRE(supervisor_msg), .body_case = SUPERVISOR_MSG__BODY_TOPOLOGY,
                                    .topology = (char *)xml});
}

static void on_broken(void *ctx, const char *why)
{
    struct supervisor *supervisor = ctx;

    tell_node(supervisor, &(SupervisorMsg){WIRE(supervisor_msg), .body_case = SUPERVISOR_MSG__BODY_FAILURE,
                                           .failure = (char *)why});
    event_base_loopbreak(supervisor->loop);
}

static void wind_down(void *ctx)
{
    struct supervisor *supervisor = ctx;

    if (host_winds_down(supervisor->host, supervisor->head_gone_at))
        alarm_set(supervisor->wind_down, clock_now() + WIND_DOWN_INTERVAL_MS);
    else
        event_base_loopbreak(supervisor->loop);
}

static void obey_node(struct supervisor *supervisor, const SupervisorMsg *msg)
{
    if (msg->body_case == SUPERVISOR_MSG__BODY_SIGNAL) {
        host_signalled(supervisor->host, (int)msg->signal, true);
    } else if (msg->body_case == SUPERVISOR_MSG__BODY_LEASE) {
        host_set_lease(supervisor->host, msg->lease);
    } else if (msg->close == SUPERVISOR_MSG__CLOSE__HEAD_GONE) {
        supervisor->head_gone_at = clock_now();
        wind_down(supervisor);
    } else {
        event_base_loopbreak(supervisor->loop);
    }
}

static void on_message(void *ctx, struct blob *packed, uint8_t flags)
{
    struct supervisor *supervisor = ctx;
    SupervisorMsg *order =
        flags & FRAME_CONTROL ? supervisor_msg__unpack(NULL, packed->size, packed->data) : NULL;
    Msg *msg = flags & FRAME_CONTROL ? NULL : msg_unpack(packed->data, packed->size);

    if (order)
        obey_node(supervisor, order);
    if (msg)
        host_receive(supervisor->host, msg);
    wire_free(order);
    wire_free(msg);
}

static void on_node_died(void *ctx)
{
    struct supervisor *supervisor = ctx;

    supervisor->node_died = true;
    event_base_loopbreak(supervisor->loop);
}

static void on_signal(void *ctx, const struct signalfd_siginfo *info)
{
    host_signalled(((struct supervisor *)ctx)->host, (int)info->ssi_signo, false);
}

void supervisor_main(struct supervisor_config *config, int fd)
{
    static const struct host_ops host_ops = {to_head, on_cleaned, on_explored, on_broken};
    struct supervisor supervisor = {.loop = loop_new()};
    struct reaper *reaper = reaper_new(supervisor.loop);
    struct event *heartbeat = pulse_drive(config->pulse, supervisor.loop);
    struct signals *signals = signals_new(supervisor.loop, outside_signals, on_signal, &supervisor);

    setpgid(0, 0); /* so that no one kill takes both node and supervisor */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    supervisor.node = msg_link_new(supervisor.loop, fd, true,
                                   &(struct msg_link_ops){on_message, on_node_died}, &supervisor);
    supervisor.wind_down = alarm_new(supervisor.loop, wind_down, &supervisor);
    folder_watch(&config->temp, supervisor.loop);
    supervisor.host = host_new(supervisor.loop, reaper, config, &host_ops, &supervisor);
    event_base_dispatch(supervisor.loop);

    host_free(supervisor.host);
    folder_unwatch(&config->temp);
    folder_clear(&config->temp);
    folder_clear(&config->shm);
    if (supervisor.node_died) {
        folder_remove(config->facts->emulated_temp.path);
        boot_call_ancestor(config->facts->boot, "its daemon was killed, most likely by SIGKILL");
    }
    msg_link_free(supervisor.node);
    alarm_free(supervisor.wind_down);
    signals_free(signals);
    event_free(heartbeat);
    reaper_free(reaper);
    event_base_free(supervisor.loop);
}
