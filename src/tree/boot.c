#include "tree/boot.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/link/tls.h"
#include "lib/os/fork.h"
#include "lib/os/loop.h"
#include "lib/os/random.h"
#include "lib/placement/names.h"
#include "tree/core/ops.h"
#include "tree/launch/bootstrap.h"
#include "tree/launch/slurm.h"
#include "tree/net/dialer.h"

enum {
    DEATH_REPORT_TIMEOUT_MS = 1500,
    INPUT_PATIENCE_MS = 2000,
};

static int set_aside(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

    if (copy < 0)
        die_of_errno("keep a descriptor");
    return copy;
}

static struct boot *boot_new(Boot *orders, int in, int out)
{
    struct boot *boot = xmalloc(sizeof *boot);

    *boot = (struct boot){.id = orders->id,
                          .node = orders->node,
                          .host = orders->host->name,
                          .head_host = orders->head_host,
                          .pool = orders->pool,
                          .logged_in = !orders->here && !orders->dials,
                          .way = orders->here    ? "local"
                                 : orders->dials ? "TCP"
                                                 : "ssh only",
                          .command = -1,
                          .link = xmalloc(sizeof(struct boot_link))};
    *boot->link = (struct boot_link){orders, in, out, set_aside(STDERR_FILENO)};
    return boot;
}

struct boot *boot_forked(Boot *orders, int fd)
{
    struct boot *boot = boot_new(orders, fd, fd);

    fcntl(fd, F_SETFD, FD_CLOEXEC);
    boot->forked = true;
    return boot;
}

struct boot *boot_joined(Boot *orders, int fd)
{
    struct boot *boot = boot_new(orders, -1, -1);

    fcntl(fd, F_SETFD, FD_CLOEXEC);
    boot->command = fd;
    return boot;
}

static void tell_both_streams(const char *mark)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        dprintf(fd, "\n%s %d\n", mark, fd);
}

static Boot *read_input(struct error *err)
{
    Boot *orders = NULL;

    if (isatty(STDIN_FILENO)) { /* it would echo the key, and change the bytes of frames */
        error_set(err, "the daemon was started on a terminal");
        error_hint(err, "tutti starts its daemons itself");
    } else {
        dprintf(STDOUT_FILENO, "\n" BOOTSTRAP_GREETING "\n");
        if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, INPUT_PATIENCE_MS) == 0)
            tell_both_streams(BOOTSTRAP_NO_INPUT_YET);
        orders = bootstrap_read(STDIN_FILENO, err);
    }
    if (!orders)
        tell_both_streams(BOOTSTRAP_NO_INPUT);
    return orders;
}

static Boot *read_orders(struct error *err)
{
    const char *file = getenv(BOOTSTRAP_FILE);

    if (!file)
        return read_input(err);
    int fd = open(file, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_set(err, "cannot read the daemon's orders in %s: %s", file, strerror(errno));
        error_hint(err, "under PBS all hosts must share the home directory; otherwise use --launcher ssh");
        return NULL;
    }
    Boot *orders = bootstrap_read(fd, err);
    close(fd);
    if (orders)
        unlink(file);
    unsetenv(BOOTSTRAP_FILE);
    return orders;
}

static bool check_orders(Boot *orders, struct error *err)
{
    if (orders->n_assignments > 1 && !slurm_take_assignment(orders, err))
        return false;
    if (strcmp(orders->version, TUTTI_VERSION) != 0) {
        error_set(err, "it has tutti version " TUTTI_VERSION ", but the launcher is version %s",
                  orders->version);
        bootstrap_write_death(STDERR_FILENO, orders->node, err->text);
        return false;
    }
    if (!orders->host || !orders->pool || orders->key.len != TLS_KEY_SIZE || orders->node >= FRAME_MAX_NODES)
        return error_set(err, "the daemon's orders are incomplete");
    return true;
}

/* Takes the orders, which may be NULL. The link, unless the daemon dials, is on copies of `in` and `out`. */
static struct boot *accept_orders(Boot *orders, int in, int out, struct error *err)
{
    if (!orders || !check_orders(orders, err)) {
        wire_free(orders);
        return NULL;
    }
    struct boot *boot =
        orders->dials ? boot_new(orders, -1, -1) : boot_new(orders, set_aside(in), set_aside(out));
    point_at_null(STDIN_FILENO);
    point_at_null(STDOUT_FILENO);
    return boot;
}

struct boot *boot_receive(struct error *err)
{
    signal(SIGPIPE, SIG_IGN);
    return accept_orders(read_orders(err), STDIN_FILENO, STDOUT_FILENO, err);
}

struct boot *boot_called(Boot *orders, int fd, struct error *err)
{
    error_set(err, "the daemon cannot read its orders");
    struct boot *boot = accept_orders(orders, fd, fd, err);

    close(fd);
    return boot;
}

static void close_first_link(struct boot *boot)
{
    struct boot_link *link = boot->link;

    if (link->in >= 0)
        channel_close((struct channel){link->in, link->out, NULL});
    link->in = link->out = -1;
}

void boot_free(struct boot *boot)
{
    if (!boot)
        return;
    close_first_link(boot);
    close(boot->link->notes);
    wire_free(boot->link->orders);
    free(boot->link);
    free(boot);
}

struct death_report {
    struct event_base *loop;
    struct frame frame;
    struct link *link;
};

static void ignore_frame(void *ctx, struct link *link, const struct frame *frame)
{
}

static void on_link_ended(void *ctx, struct link *link, const char *why)
{
    struct death_report *report = ctx;

    event_base_loopbreak(report->loop);
}

static void on_connected(void *ctx, struct channel channel)
{
    static const struct link_ops ops = {ignore_frame, on_link_ended};
    struct death_report *report = ctx;

    report->link = link_new(report->loop, channel, &ops, report);
    link_send(report->link, &report->frame);
}

static void on_failed(void *ctx, bool head_refused, const char *why)
{
    on_link_ended(ctx, NULL, why);
}

/* Uses a link of its own, because the ssh that carries standard error may have ended with a lost relay. */
void boot_call_ancestor(const struct boot *boot, const char *how)
{
    const Boot *orders = boot->link->orders;

    if (!orders->n_listeners)
        return;
    static const struct dialer_ops ops = {.connected = on_connected, .failed = on_failed};
    struct death_report report = {.loop = loop_new(),
                                  .frame = {.type = FRAME_DIED,
                                            .node = orders->node,
                                            .seq = epoch_first(orders->attempt),
                                            .data = (const uint8_t *)how,
                                            .size = strnlen(how, FRAME_MAX_DATA)}};
    struct tls_context *tls = tls_context_new(orders->key.data);
    struct dialer *dialer = dialer_new(report.loop, tls, &ops, &report);

    dialer_start(dialer, orders->listeners, orders->n_listeners, true);
    event_base_loopexit(report.loop, &(struct timeval){DEATH_REPORT_TIMEOUT_MS / 1000,
                                                       DEATH_REPORT_TIMEOUT_MS % 1000 * 1000L});
    event_base_dispatch(report.loop);
    link_free(report.link);
    dialer_free(dialer);
    tls_context_free(tls);
    event_base_free(report.loop);
}

void boot_report_death(struct boot *boot, const char *how)
{
    bootstrap_write_death(boot->link->notes, boot->node, how);
    boot_call_ancestor(boot, how);
}

Boot *boot_describe_launch(const PoolSpec *pool, const char *id)
{
    PoolSpec without_hosts = *pool;
    uint8_t key[TLS_KEY_SIZE];
    char *program = realpath("/proc/self/exe", NULL);
    struct host_name host = this_host_name();

    random_fill(key, sizeof key);
    without_hosts.n_hosts = 0;
    Boot *launch = wire_copy(&(Boot){WIRE(boot), .version = TUTTI_VERSION, .node = NODE_HEAD,
                                     .id = (char *)id, .key = {sizeof key, key}, .head_host = host.text,
                                     .pool = &without_hosts, .program = program ? program : "tutti"});
    free(program);
    return launch;
}
