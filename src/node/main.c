#include "node/main.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "lib/os/arena.h"
#include "lib/os/loop.h"
#include "lib/os/pipes.h"
#include "lib/placement/gpus.h"
#include "lib/placement/names.h"
#include "lib/placement/topology.h"
#include "node/control.h"
#include "node/supervisors.h"
#include "supervisor/core/lease.h"

struct daemon {
    struct event_base *loop;
    struct host_facts facts;
    struct uplink *uplink;
    struct supervisors *supervisors;
    struct gate *gate;
    bool ended; /* by the head, or by its loss */
    bool tree_closed, supervisors_closed;
    char *trouble; /* why it cannot go on */
};

static void send_packed(void *ctx, struct blob *message, bool bulk)
{
    struct daemon *daemon = ctx;

    if (!daemon->ended)
        uplink_send(daemon->uplink, message, bulk);
}

static void to_head(void *ctx, const ProtobufCMessage *body)
{
    struct blob *message = msg_pack(body);

    send_packed(ctx, message, false);
    blob_unref(message);
}

static void on_message(void *ctx, const uint8_t *data, size_t size)
{
    struct daemon *daemon = ctx;
    Msg *msg = daemon->ended ? NULL : msg_unpack(data, size);

    if (msg && pause_needs_lease(msg))
        uplink_want_lease(daemon->uplink);
    if (msg && (msg->body_case == MSG__BODY_RELAY || msg->body_case == MSG__BODY_RECORD))
        gate_receive(daemon->gate, msg);
    else if (msg)
        supervisors_receive(daemon->supervisors, msg, data, size);
    wire_free(msg);
}

static void on_lease(void *ctx, msec_t until)
{
    supervisors_set_lease(((struct daemon *)ctx)->supervisors, until);
}

static void leave_if_done(struct daemon *daemon)
{
    if (daemon->supervisors_closed && (daemon->tree_closed || daemon->trouble))
        event_base_loopbreak(daemon->loop);
}

static void on_ended(void *ctx, const char *why)
{
    struct daemon *daemon = ctx;

    daemon->ended = true;
    supervisors_close(daemon->supervisors);
    gate_free(daemon->gate, why);
    daemon->gate = NULL;
    uplink_close(daemon->uplink);
}

static void on_tree_closed(void *ctx)
{
    struct daemon *daemon = ctx;

    daemon->tree_closed = true;
    supervisors_close(daemon->supervisors);
    leave_if_done(daemon);
}

static void on_broken(void *ctx, const char *why)
{
    ((struct daemon *)ctx)->trouble = xstrdup(why);
}

static void on_supervisors_closed(void *ctx)
{
    struct daemon *daemon = ctx;

    daemon->supervisors_closed = true;
    leave_if_done(daemon);
}

static void on_signal(void *ctx, const struct signalfd_siginfo *info)
{
    supervisors_signal(((struct daemon *)ctx)->supervisors, (int)info->ssi_signo);
}

static uint32_t count_gpus(const struct host_facts *facts)
{
    struct strv env = {0};
    struct gpus gpus = {0};
    struct error ignored;

    env_inherit(&facts->identity, &(JobSpec){WIRE(job_spec)}, &env);
    gpus_find(&env, &gpus, &ignored);
    uint32_t count = gpus.list.count;
    gpus_clear(&gpus);
    strv_clear(&env);
    return count;
}

static void say_hello(struct daemon *daemon)
{
    const struct boot *boot = daemon->facts.boot;
    struct host_name own = this_host_name();
    char *names[] = {boot->host, own.text};
    bool one_name = boot->pool->launcher == LAUNCHER__LAUNCHER_LOCAL || strcmp(boot->host, own.text) == 0;
    Hello hello = {WIRE(hello),     .n_names = one_name ? 1 : 2,
                   .names = names,  .shape = topology_shape(daemon->facts.topology),
                   .pid = getpid(), .shares_stdin = boot->forked};

    hello.gpus = boot->pool->shared ? count_gpus(&daemon->facts) : 0;
    hello.keeps_gpus = boot->pool->in_allocation && !boot->forked;
    to_head(daemon, &hello.base);
    wire_free(hello.shape);
}

/* Removes what launches have left whose processes were all killed at once. */
static void sweep(void *ctx)
{
    struct daemon *daemon = ctx;
    struct folder shm;

    folder_init(&shm, "/dev/shm");
    folder_sweep(&daemon->facts.emulated_temp);
    folder_sweep(&shm);
    free(shm.path);
}

static void serve(struct daemon *daemon)
{
    struct boot *boot = daemon->facts.boot;
    struct event_base *loop = daemon->loop = loop_new();
    struct reaper *reaper = reaper_new(loop);
    struct signals *signals = signals_new(loop, outside_signals, on_signal, daemon);
    struct alarm *first_sweep = alarm_new(loop, sweep, daemon);

    daemon->uplink = uplink_new(loop, reaper, boot,
                                &(struct uplink_ops){on_message, on_ended, on_tree_closed, on_lease}, daemon);
    say_hello(daemon);
    daemon->supervisors =
        supervisors_new(loop, reaper, &daemon->facts,
                        &(struct supervisors_ops){send_packed, on_broken, on_supervisors_closed}, daemon);
    daemon->gate = gate_new(loop, boot, (struct sink){to_head, daemon});
    alarm_set(first_sweep, 0);
    event_base_dispatch(loop);

    if (daemon->facts.emulated_temp.lock >=
        0) /* another emulated host of this launch may have been killed whole */
        sweep(daemon);
    folder_clear(&daemon->facts.emulated_temp);
    gate_free(daemon->gate, NULL);
    if (daemon->trouble)
        boot_report_death(boot, daemon->trouble);
    supervisors_free(daemon->supervisors);
    uplink_free(daemon->uplink);
    alarm_free(first_sweep);
    signals_free(signals);
    reaper_free(reaper);
    event_base_free(loop);
    free(daemon->trouble);
}

static void become_daemon(const struct boot *boot)
{
    setsid(); /* it fails only where the agent has made this process a group's leader */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (!boot->forked && *boot->pool->daemon_name)
        prctl(PR_SET_NAME, boot->pool->daemon_name);
    arena_open();
}

int node_main(struct boot *boot)
{
    struct strv own_env = {0};
    struct daemon daemon = {.facts.boot = boot};
    struct error err = {0};

    signals_block(outside_signals);
    become_daemon(boot);
    for (char **entry = environ; *entry; entry++)
        strv_add(&own_env, *entry);
    daemon.facts.identity = (struct env_host){.name = boot->host,
                                              .node = boot->node,
                                              .own = &own_env,
                                              .forked = boot->forked,
                                              .in_allocation = boot->pool->in_allocation};
    daemon.facts.rank_file_limit = pipes_raise_limit();
    daemon.facts.topology = topology_load(&err);
    if (daemon.facts.topology) {
        folder_init(&daemon.facts.emulated_temp, getenv("TMPDIR"));
        serve(&daemon);
        hwloc_topology_destroy(daemon.facts.topology);
    } else {
        boot_report_death(boot, err.text);
    }
    free(daemon.facts.topology_xml);
    strv_clear(&own_env);
    boot_free(boot);
    return 0;
}
