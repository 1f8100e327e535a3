#include "head/main.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "head/slot_claims.h"
#include "head/spawn_reader.h"
#include "head/tree_io.h"
#include "lib/control/control_server.h"
#include "lib/os/arena.h"
#include "lib/os/fork.h"
#include "lib/os/loop.h"
#include "lib/os/random.h"
#include "lib/os/session.h"
#include "lib/os/tool_files.h"
#include "node/main.h"
#include "supervisor/main.h"
#include "tree/net/listener.h"

struct head_process {
    struct head_process_config config;
    struct event_base *loop;
    uint32_t owner; /* the client that has started this head; 0 once it has left */
    char id[9], secret[25], host[HOST_NAME_MAX + 1];

    struct service *service;
    struct head_tree_io *tree_io;
    struct reaper *reaper;
    struct timer *timer;

    struct state_dir *dir; /* NULL if it cannot be used */
    struct control_server *control_server;
    struct worker *state_worker; /* does all I/O in `dir` while the loop runs */
    struct spawn_reader *spawn_reader;
    struct tls_context *join_tls;
    struct listener *join_port;
};

struct record_task {
    struct head_process *process;
    uint32_t job;
    JobStatus *status;
};

static void step(void *ctx, const struct head_event *event)
{
    struct head_process *process = ctx;

    service_step(process->service, event, clock_now());
    timer_set(process->timer, service_deadline(process->service));
}

static void to_client(void *ctx, uint32_t client, struct blob *message)
{
    control_server_send(((struct head_process *)ctx)->control_server, client, message);
}

static void to_owner(struct head_process *process, const ProtobufCMessage *body)
{
    struct blob *message = msg_pack(body);

    to_client(process, process->owner, message);
    blob_unref(message);
}

static void tell_owner(void *ctx, const char *text)
{
    to_owner(ctx, &(Notice){WIRE(notice), .text = (char *)text}.base);
}

static void debug_log(void *ctx, const char *line)
{
    struct head_process *process = ctx;

    if (process->config.verbose)
        tell_owner(process, line);
}

static void locate_hosts(void *ctx, HostSpec *const *hosts, size_t count, bool *here)
{
    head_tree_io_locate_hosts(((struct head_process *)ctx)->tree_io, hosts, count, here);
}

static char *on_host_event(void *ctx, uint32_t node, enum host_event host_event, const char *detail)
{
    return head_tree_io_host_event(((struct head_process *)ctx)->tree_io, node, host_event);
}

static void translate_spawn(void *ctx, const struct spawn_order *order)
{
    spawn_reader_translate(((struct head_process *)ctx)->spawn_reader, order);
}

static void write_record(void *arg)
{
    struct record_task *task = arg;

    control_server_record(task->process->control_server, task->status);
}

static void on_recorded(void *arg)
{
    struct record_task *task = arg;

    step(task->process, &(struct head_event){HEAD_RECORDED, .job = task->job});
    wire_free(task->status);
    free(task);
}

static void record(void *ctx, uint32_t job, const JobStatus *status)
{
    struct record_task task = {.process = ctx, .job = job, .status = wire_copy(status)};

    worker_run(task.process->state_worker, write_record, on_recorded, xmemdup(&task, sizeof task));
}

static void on_closed(void *ctx)
{
    event_base_loopbreak(((struct head_process *)ctx)->loop);
}

static const struct service_ops service_ops = {.to_client = to_client,
                                               .locate_hosts = locate_hosts,
                                               .host_event = on_host_event,
                                               .translate_spawn = translate_spawn,
                                               .record = record,
                                               .debug_log = debug_log,
                                               .closed = on_closed};

static void on_owner_leaves(struct head_process *process, const struct blob *message)
{
    Msg *msg = msg_unpack(message->data, message->size);

    process->owner = 0;
    if (msg && msg->body_case == MSG__BODY_LEAVE && msg->leave->pool_stays) {
        point_at_null(STDOUT_FILENO);
        point_at_null(STDERR_FILENO);
    } else {
        step(process, &(struct head_event){.kind = HEAD_CLOSE});
    }
    wire_free(msg);
}

static void on_client_message(void *ctx, uint32_t client, struct blob *message)
{
    struct head_process *process = ctx;

    if (client == process->owner && msg_type(message) == MSG__BODY_LEAVE)
        on_owner_leaves(process, message);
    else
        step(process, &(struct head_event){HEAD_CLIENT_MESSAGE, .client = head_client_at(ID_NONE, client),
                                           .message = message});
}

static void remove_tool_files(void *arg)
{
    tool_files_remove();
}

/* An owner that goes without a Leave was killed. The nodes know best what to do when they lose the head, such
 * as to leave ranks the time that a batch system grants. */
static void on_client_gone(void *ctx, uint32_t client)
{
    struct head_process *process = ctx;

    if (client == process->owner && !process->config.detaches)
        _exit(STATUS_TUTTI);
    if (!process->config.spec->one_job) /* a client that was killed has left its file */
        worker_run(process->state_worker, remove_tool_files, NULL, NULL);
    if (client == process->owner)
        step(process, &(struct head_event){.kind = HEAD_CLOSE});
    step(process, &(struct head_event){HEAD_CLIENT_GONE, .client = head_client_at(ID_NONE, client)});
}

static void on_timer(void *ctx)
{
    step(ctx, &(struct head_event){.kind = HEAD_TICK});
}

static void on_signal(void *ctx, const struct signalfd_siginfo *info)
{
    if (info->ssi_signo == SIGHUP && signal_is_ignored(SIGHUP))
        return;
    struct blob *stop = msg_pack(&(Ask){WIRE(ask), .what = ASK__WHAT__STOP}.base);
    step(ctx, &(struct head_event){HEAD_CLIENT_MESSAGE, .message = stop});
    blob_unref(stop);
}

static bool listen_for_clients(struct head_process *process, struct error *err)
{
    const char *name = process->config.spec->name;

    process->dir = state_dir_make(err);
    if (!process->dir ||
        !control_server_listen(process->control_server, process->dir, process->id, ID_NONE, err))
        return false;
    if (!*name || control_server_take_name(process->control_server, name))
        return true;
    error_set(err, "a pool named %s is running already", name);
    return error_hint(err, "choose another name, or stop it: tutti pool stop %s", name);
}

static void serve(struct head_process *process)
{
    static const struct head_tree_io_ops tree_io_ops = {step, debug_log, tell_owner, to_client};
    const PoolSpec *spec = process->config.spec;
    struct head_config head = {.pool = spec,
                               .id = process->id,
                               .secret = process->secret,
                               .host = process->host,
                               .wall_offset = clock_wall() - clock_now()};
    struct signals *signals =
        process->config.detaches
            ? signals_new(process->loop, (const int[]){SIGINT, SIGTERM, SIGHUP, 0}, on_signal, process)
            : NULL;
    struct error err = {0};

    process->state_worker = worker_new(process->loop); /* its thread starts once the local node is forked */
    if (spec->in_allocation)
        head.neighbours = slot_claims_new(spec->allocation, process->state_worker, step, process);
    process->timer = timer_new(process->loop, on_timer, process);
    process->reaper = reaper_new(process->loop);
    process->tree_io =
        head_tree_io_new(process->loop, process->reaper, spec, process->id, node_main, &tree_io_ops, process);
    process->service = head_tree_io_start(
        process->tree_io, (struct service_config){.head = head, .ops = &service_ops, .ctx = process});
    /* A pool without a name can do without its socket, and opens it while the nodes start. */
    if (!*spec->name && !listen_for_clients(process, &err)) {
        error_prefix(&err, "'tutti ps', 'wait' and 'kill' will not find this job: ");
        tell_owner(process, err.text);
    }
    /* Threads come only now that the local node is forked. */
    process->spawn_reader = spawn_reader_new(process->loop, step, process);
    control_server_use_worker(process->control_server, process->state_worker);
    timer_set(process->timer, service_deadline(process->service));
    event_base_dispatch(process->loop);
    spawn_reader_free(process->spawn_reader);
    worker_free(process->state_worker);
    service_free(process->service);
    slot_claims_free(head.neighbours);
    head_tree_io_free(process->tree_io);
    reaper_free(process->reaper);
    timer_free(process->timer);
    signals_free(signals);
}

static void refuse_to_start(struct head_process *process, uint32_t status, const struct error *err)
{
    char *text = xasprintf("%s\n%s", err->text, err->hint);

    to_owner(process, &(Answer){WIRE(answer), .status = status, .error = text}.base);
    free(text);
}

static void on_applicant(void *ctx, struct channel channel)
{
    control_server_adopt_channel(((struct head_process *)ctx)->control_server, channel);
}

static bool open_join_port(struct head_process *process, struct error *err)
{
    uint32_t port = process->config.spec->join->port;

    process->join_tls = tls_context_new(process->config.join_key);
    process->join_port = listener_new(process->loop, process->join_tls, NODE_HEAD,
                                      &(PoolSpec){WIRE(pool_spec), .first_port = port, .last_port = port},
                                      on_applicant, process, err);
    if (listener_is_open(process->join_port))
        return true;
    return error_set(err, "cannot listen on port %u of --join: %s", port, strerror(errno));
}

static void head_main(const struct head_process_config *config, int owner)
{
    struct head_process process = {.config = *config, .loop = loop_new()};
    struct error err = {0};

    if (config->id)
        snprintf(process.id, sizeof process.id, "%s", config->id);
    else
        snprintf(process.id, sizeof process.id, "%08x", random_u32());
    snprintf(process.secret, sizeof process.secret, "%08x%08x%08x", random_u32(), random_u32(), random_u32());
    gethostname(process.host, sizeof process.host);
    process.control_server = control_server_new(
        process.loop, &(struct control_server_ops){on_client_message, on_client_gone}, &process);
    process.owner = control_server_adopt(process.control_server, owner, true);
    if (*config->spec->name && !listen_for_clients(&process, &err))
        refuse_to_start(&process, STATUS_USAGE, &err);
    else if (config->spec->join && !open_join_port(&process, &err))
        refuse_to_start(&process, errno == EADDRINUSE ? HEAD_PORT_TAKEN : STATUS_USAGE, &err);
    else
        serve(&process);
    listener_free(process.join_port);
    control_server_close(process.control_server);
    tls_context_free(process.join_tls);
    state_dir_free(process.dir);
    event_base_free(process.loop);
}

pid_t head_fork(const struct head_process_config *config, int *fd)
{
    pid_t owner = getpid();

    arena_open();
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, the kernel would discard the head's status */
    pid_t pid = fork_with_socket(STDERR_FILENO, fd);
    if (pid < 0)
        die_of_errno("start the head");
    if (pid > 0)
        return pid;
    signals_block(outside_signals); /* as from pkill: they are for the client to pass on */
    if (config->detaches)
        session_leave();
    else if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != owner)
        _exit(STATUS_TUTTI);
    if (*config->spec->name)
        point_at_null(STDIN_FILENO);
    head_main(config, *fd);
    exit_forked(0);
}
