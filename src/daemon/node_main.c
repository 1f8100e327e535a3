#include "daemon/node_main.h"

#include "daemon/gate.h"
#include "daemon/host.h"
#include "node/pause.h"
#include "os/keeper.h"
#include "os/loop.h"

enum {
    LEAST_PATIENCE = 5000,
    WIND_DOWN_INTERVAL = 100,
};

struct daemon {
    struct event_base *loop;
    struct uplink *uplink;
    struct host *host;
    struct gate *gate;
    struct alarm *wind_down;
    msec_t ended_at; /* when the head ended this node, or was found gone */
    bool ended, closed;
    char *trouble; /* why it cannot go on */
};

static void to_head(void *ctx, const ProtobufCMessage *body)
{
    struct daemon *daemon = ctx;

    if (!daemon->ended)
        uplink_send(daemon->uplink, body);
}

static void on_message(void *ctx, const uint8_t *data, size_t size)
{
    struct daemon *daemon = ctx;
    Msg *msg = daemon->host && !daemon->ended ? msg_unpack(data, size) : NULL;

    if (msg && pause_needs_lease(msg))
        uplink_want_lease(daemon->uplink);
    if (msg && (msg->body_case == MSG__BODY_RELAY || msg->body_case == MSG__BODY_RECORD))
        gate_receive(daemon->gate, msg);
    else if (msg)
        host_receive(daemon->host, msg);
    wire_free(msg);
}

static void on_lease(void *ctx, msec_t until)
{
    struct daemon *daemon = ctx;

    if (daemon->host)
        host_set_lease(daemon->host, until);
}

static void wind_down(void *ctx)
{
    struct daemon *daemon = ctx;

    if (daemon->host && host_winds_down(daemon->host, daemon->ended_at)) {
        alarm_set(daemon->wind_down, clock_now() + WIND_DOWN_INTERVAL);
        return;
    }
    host_free(daemon->host);
    daemon->host = NULL;
    if (daemon->closed)
        event_base_loopbreak(daemon->loop);
}

static void on_ended(void *ctx, const char *why)
{
    struct daemon *daemon = ctx;

    daemon->ended = true;
    daemon->ended_at = clock_now();
    wind_down(daemon);
    gate_free(daemon->gate, why);
    daemon->gate = NULL;
    uplink_close(daemon->uplink);
}

static void on_closed(void *ctx)
{
    struct daemon *daemon = ctx;

    daemon->closed = true;
    if (!daemon->host || !daemon->ended)
        event_base_loopbreak(daemon->loop);
}

static void on_broken(void *ctx, const char *why)
{
    struct daemon *daemon = ctx;

    if (!daemon->trouble)
        daemon->trouble = xstrdup(why);
    event_base_loopbreak(daemon->loop);
}

static void on_keeper_forked(void *ctx)
{
    boot_leave_to_node(ctx);
}

static void on_node_died(void *ctx, const char *how)
{
    boot_report_death(ctx, how);
}

static void serve(struct boot *boot, struct keeper *keeper)
{
    struct daemon daemon = {.loop = loop_new()};
    struct reaper *reaper = reaper_new(daemon.loop);
    struct event *pulse = keeper_reassure(keeper, daemon.loop);
    struct sink head = {to_head, &daemon};
    struct error err = {0};

    daemon.wind_down = alarm_new(daemon.loop, wind_down, &daemon);
    daemon.uplink = uplink_new(daemon.loop, reaper, boot,
                               &(struct uplink_ops){on_message, on_ended, on_closed, on_lease}, &daemon);
    daemon.host =
        host_new(daemon.loop, reaper,
                 &(struct host_config){
                     .boot = boot, .keeper = keeper, .head = head, .broken = on_broken, .ctx = &daemon},
                 &err);
    if (daemon.host) {
        daemon.gate = gate_new(daemon.loop, boot, head);
        event_base_dispatch(daemon.loop);
    } else {
        daemon.trouble = xstrdup(err.text);
    }
    host_free(daemon.host);
    gate_free(daemon.gate, NULL);
    alarm_free(daemon.wind_down);
    if (daemon.trouble)
        boot_report_death(boot, daemon.trouble);
    uplink_free(daemon.uplink);
    reaper_free(reaper);
    event_free(pulse);
    event_base_free(daemon.loop);
    free(daemon.trouble);
}

int node_main(struct boot *boot)
{
    /* By then the head has given this host up, and nobody else would end a node that hangs in a library. */
    msec_t patience = msec_max(2 * (msec_t)boot->pool->host_timeout_ms, LEAST_PATIENCE);
    struct keeper_config config = {.name = boot->forked ? "" : boot->pool->daemon_name,
                                   .patience = patience,
                                   .start_time = (msec_t)boot->pool->start_timeout_ms,
                                   .forked = on_keeper_forked,
                                   .died = on_node_died,
                                   .ctx = boot};
    struct error err = {0};
    struct keeper *keeper = keeper_start(&config, &err);

    if (keeper) {
        serve(boot, keeper);
        keeper_free(keeper);
    } else {
        boot_report_death(boot, err.text);
    }
    boot_free(boot);
    return keeper ? 0 : STATUS_TUTTI;
}
