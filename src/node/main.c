#include "node/main.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "lib/os/arena.h"
#include "lib/os/fork.h"
#include "lib/os/hardware.h"
#include "lib/os/loop.h"
#include "lib/os/oom.h"
#include "lib/os/pipes.h"
#include "lib/os/session.h"
#include "lib/os/taken_ports.h"
#include "lib/os/tool_files.h"
#include "lib/placement/gpus.h"
#include "lib/placement/names.h"
#include "lib/placement/topology.h"
#include "node/command_link.h"
#include "node/control.h"
#include "node/supervisors.h"
#include "node/topology_cache.h"
#include "node/tree_io.h"
#include "supervisor/core/lease.h"
#include "tree/launch/bootstrap.h"
#include "tree/launch/slurm.h"

struct node {
    struct event_base *loop;
    struct host_facts facts;
    struct node_tree_io *tree_io;
    struct supervisors *supervisors;
    struct node_control *control;
    struct command_link *command; /* NULL unless this host has joined */
    bool ended;                   /* by the head, or by its loss */
    bool head_vanished;
    bool tree_closed, supervisors_closed;
    char *failure;   /* why it cannot go on */
    char *lost_head; /* why */
    char *gave_up;   /* why it has ended without being asked to */
};

static void send_packed(void *ctx, struct blob *message, bool bulk)
{
    struct node *node = ctx;

    if (!node->ended)
        node_tree_io_send(node->tree_io, message, bulk);
}

static void to_head(void *ctx, const ProtobufCMessage *body)
{
    struct blob *message = msg_pack(body);

    send_packed(ctx, message, false);
    blob_unref(message);
}

static void from_supervisor(void *ctx, struct blob *message, bool bulk)
{
    struct node *node = ctx;

    if (!node->command || !command_link_from_supervisor(node->command, message))
        send_packed(node, message, bulk);
}

static void to_supervisors(void *ctx, const ProtobufCMessage *body)
{
    struct blob *packed = msg_pack(body);
    Msg msg = msg_wrap(body);

    supervisors_receive(((struct node *)ctx)->supervisors, &msg, packed->data, packed->size);
    blob_unref(packed);
}

static bool ends_only_job(const struct node *node, const Msg *msg)
{
    return node->facts.boot->pool->one_job && msg->body_case == MSG__BODY_RECORD && msg->record->status &&
           msg->record->status->state == JOB_STATUS__STATE__ENDED;
}

static void on_message(void *ctx, const uint8_t *data, size_t size)
{
    struct node *node = ctx;
    Msg *msg = node->ended ? NULL : msg_unpack(data, size);

    if (msg && pause_needs_lease(msg))
        node_tree_io_want_lease(node->tree_io);
    if (msg && ends_only_job(node, msg)) /* the supervisor can exit while the head writes the record */
        supervisors_close(node->supervisors, false);
    if (msg && (msg->body_case == MSG__BODY_RELAY || msg->body_case == MSG__BODY_RECORD))
        node_control_receive(node->control, msg);
    else if (msg && msg->body_case == MSG__BODY_JOIN)
        to_head(node, &msg->join->base);
    else if (msg && !(node->command && command_link_from_head(node->command, msg)))
        supervisors_receive(node->supervisors, msg, data, size);
    wire_free(msg);
}

static void on_lease(void *ctx, msec_t until)
{
    supervisors_set_lease(((struct node *)ctx)->supervisors, until);
}

static void leave_if_done(struct node *node)
{
    if (node->supervisors_closed && (node->tree_closed || node->failure))
        event_base_loopbreak(node->loop);
}

static void on_ended(void *ctx, const char *why, bool head_vanished)
{
    struct node *node = ctx;

    node->ended = true;
    node->lost_head = why ? xstrdup(why) : NULL;
    node->gave_up = why ? xasprintf("its daemon gave up%s: %s", head_vanished ? " waiting" : "", why) : NULL;
    node->head_vanished = head_vanished;
    /* To a host that has joined, a head that was killed is a lost host like any other: ranks get their grace.
     */
    supervisors_close(node->supervisors, head_vanished || (why && node->command));
    node_control_free(node->control, why);
    node->control = NULL;
    node_tree_io_close(node->tree_io);
}

static void on_tree_closed(void *ctx)
{
    struct node *node = ctx;

    node->tree_closed = true;
    supervisors_close(node->supervisors, false);
    leave_if_done(node);
}

static void on_broken(void *ctx, const char *why)
{
    ((struct node *)ctx)->failure = xstrdup(why);
}

static void on_supervisors_closed(void *ctx)
{
    struct node *node = ctx;

    node->supervisors_closed = true;
    leave_if_done(node);
}

static void on_signal(void *ctx, const struct signalfd_siginfo *info)
{
    supervisors_signal(((struct node *)ctx)->supervisors, (int)info->ssi_signo);
}

static uint32_t count_gpus(const struct host_facts *facts)
{
    struct strv env = {0};
    struct gpus gpus = {0};
    struct error ignored;

    env_inherit(&facts->identity, &(JobSpec){WIRE(job_spec)}, &env);
    /* To look for the devices takes a while, and a single launch is waiting. */
    const char *listing = facts->boot->pool->one_job ? gpus_listing(env.items, env.count, NULL) : NULL;
    if (!listing)
        gpus_find(&env, &gpus, &ignored);
    uint32_t count = listing ? gpus_count(listing) : gpus.list.count;
    gpus_clear(&gpus);
    strv_clear(&env);
    return count;
}

static void say_hello(void *ctx)
{
    struct node *node = ctx;
    const struct boot *boot = node->facts.boot;
    struct host_name own = this_host_name();
    struct idset ports = {0};
    char *names[] = {boot->host, own.text};
    bool one_name = boot->pool->launcher == LAUNCHER__LAUNCHER_LOCAL || boot->pool->join ||
                    strcmp(boot->host, own.text) == 0;
    Hello hello = {WIRE(hello),     .n_names = one_name ? 1 : 2,
                   .names = names,  .shape = topology_shape(node->facts.topology),
                   .pid = getpid(), .shares_stdin = boot->forked};

    hello.gpus = boot->pool->one_job && !boot->pool->counts_gpus ? 0 : count_gpus(&node->facts);
    hello.hardware = hwloc_topology_is_thissystem(node->facts.topology) ? hardware_find() : HARDWARE_UNKNOWN;
    hello.max_jobs = boot->pool->one_job ? 0 : supervisors_capacity();
    hello.keeps_gpus = boot->pool->in_allocation && !boot->forked;
    if (!boot->pool->one_job || boot->pool->needs_port)
        taken_ports_find(&ports);
    IDSET_EACH (port, &ports)
        WIRE_APPEND(&hello, taken_ports, port);
    to_head(node, &hello.base);
    idset_clear(&ports);
    free(hello.taken_ports);
    wire_free(hello.shape);
}

static void on_command_gone(void *ctx)
{
    struct node *node = ctx;

    if (!node->ended && !node->failure)
        supervisors_abandon(node->supervisors, "its command was killed");
}

/* Removes what launches have left whose processes were all killed at once. */
static void sweep(void *ctx)
{
    struct node *node = ctx;
    struct private_dir shm;

    private_dir_init(&shm, "/dev/shm");
    private_dir_sweep(&node->facts.emulated_temp);
    private_dir_sweep(&shm);
    free(shm.path);
}

static void serve(struct node *node)
{
    struct boot *boot = node->facts.boot;
    struct event_base *loop = node->loop = loop_new();
    struct reaper *reaper = reaper_new(loop);
    struct signals *signals = signals_new(loop, outside_signals, on_signal, node);
    struct timer *first_sweep = timer_new(loop, sweep, node);

    node->tree_io = node_tree_io_new(
        loop, reaper, boot, &(struct node_tree_io_ops){on_message, on_ended, on_tree_closed, on_lease}, node);
    if (boot->command >= 0)
        node->command = command_link_new(
            loop, boot, &(struct command_link_ops){say_hello, to_head, to_supervisors, on_command_gone},
            node);
    else
        say_hello(node);
    node->supervisors =
        supervisors_new(loop, reaper, &node->facts,
                        &(struct supervisors_ops){from_supervisor, on_broken, on_supervisors_closed}, node);
    node->control = node_control_new(loop, boot, (struct sink){to_head, node});
    timer_set(first_sweep, 0);
    event_base_dispatch(loop);

    /* Another emulated host of this launch may have been killed with all its processes. */
    if (node->facts.emulated_temp.lock >= 0)
        sweep(node);
    private_dir_clear(&node->facts.emulated_temp);
    if (node->gave_up) /* the launcher may have been killed, and the head with it */
        tool_files_remove();
    node_control_free(node->control, NULL);
    if (node->failure)
        boot_report_death(boot, node->failure);
    else if (node->gave_up) /* not sooner, since a head that reads this counts the ranks as dead */
        bootstrap_write_death(boot->link->notes, boot->node, node->gave_up);
    command_link_free(node->command, node->failure ? node->failure : node->lost_head, node->head_vanished);
    supervisors_free(node->supervisors);
    node_tree_io_free(node->tree_io);
    timer_free(first_sweep);
    signals_free(signals);
    reaper_free(reaper);
    event_base_free(loop);
    free(node->failure);
    free(node->gave_up);
    free(node->lost_head);
}

static void become_daemon(const struct boot *boot)
{
    session_leave();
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
    struct node node = {.facts.boot = boot};
    struct error err = {0};

    signals_block(outside_signals);
    become_daemon(boot);
    for (char **entry = environ; *entry; entry++)
        strv_add(&own_env, *entry);
    node.facts.identity = (struct env_host){.name = boot->host,
                                            .node = boot->node,
                                            .own = &own_env,
                                            .forked = boot->forked,
                                            .logged_in = boot->logged_in,
                                            .uid = getuid(),
                                            .in_allocation = boot->pool->in_allocation};
    slurm_step_changes(boot->link->orders, &node.facts.identity.of_step);
    node.facts.rank_file_limit = pipes_raise_limit();
    node.facts.topology = topology_cache_load(&err);
    if (node.facts.topology) {
        private_dir_init(&node.facts.emulated_temp, getenv("TMPDIR"));
        serve(&node);
        hwloc_topology_destroy(node.facts.topology);
    } else {
        boot_report_death(boot, err.text);
    }
    free(node.facts.topology_xml);
    strv_clear(&node.facts.identity.of_step);
    strv_clear(&own_env);
    oom_free(node.facts.node_oom);
    boot_free(boot);
    exit_forked(0);
}
