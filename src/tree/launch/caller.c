#include "tree/launch/caller.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/strv.h"
#include "lib/os/fork.h"
#include "lib/os/loop.h"
#include "lib/os/random.h"
#include "lib/wire/msg.h"
#include "tree/launch/bootstrap.h"
#include "tree/net/dialer.h"

enum {
    REDIAL_MS = 20,
    FLUSH_MS = 2000,
    LAST_WORDS_SIZE = 4096,
};

struct caller {
    struct event_base *loop;
    Listener *listener;
    struct dialer *dialer;
    struct timer *redial;
    msec_t began;
    struct link *starter, *daemon; /* frames pass between these two */
    int (*run)(Boot *boot, int fd);
    pid_t pid;  /* the daemon's; 0 until its Boot has come */
    int errors; /* a file that holds its standard error */
    struct error *err;
};

/* Where the directory is not shared, somebody else could have put a file there. Root in a container sees a
 * user's file under that user's id, so the owner of a directory that nobody else can write to counts too. */
static bool is_trusted(int fd, const char *path)
{
    char *copy = xstrdup(path);
    struct stat file, directory;
    bool known = fstat(fd, &file) == 0 && stat(dirname(copy), &directory) == 0;

    free(copy);
    return known && (file.st_uid == geteuid() ||
                     (file.st_uid == directory.st_uid && !(directory.st_mode & (S_IWGRP | S_IWOTH))));
}

static void find_secret(char *const *files, uint8_t secret[TLS_KEY_SIZE])
{
    for (; *files; files++) {
        int fd = open(*files, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

        if (fd < 0)
            continue;
        bool found = is_trusted(fd, *files) && read(fd, secret, TLS_KEY_SIZE) == TLS_KEY_SIZE;

        close(fd);
        if (found)
            return;
    }
    random_fill(secret, TLS_KEY_SIZE);
    bootstrap_write_secret(STDOUT_FILENO, secret);
}

static void on_link_ended(void *ctx, struct link *link, const char *why)
{
    struct caller *caller = ctx;

    error_set(caller->err, "%s", why);
    event_base_loopbreak(caller->loop);
}

static void on_frame(void *ctx, struct link *link, const struct frame *frame);

static const struct link_ops link_ops = {on_frame, on_link_ended};

static void start_daemon(struct caller *caller, const struct frame *boot)
{
    int fd = -1;

    caller->errors = memfd_create("errors", MFD_CLOEXEC);
    caller->pid = caller->errors < 0 ? -1 : fork_with_socket(caller->errors, &fd);
    if (caller->pid < 0)
        die_of_errno("start a process");
    if (caller->pid == 0)
        exit_forked(caller->run(boot__unpack(NULL, boot->size, boot->data), fd));
    signal(SIGHUP, SIG_IGN); /* the agent's terminal may go first */
    caller->daemon = link_new(caller->loop, (struct channel){fd, fd, NULL}, &link_ops, caller);
}

static void on_frame(void *ctx, struct link *link, const struct frame *frame)
{
    struct caller *caller = ctx;

    if (frame && caller->pid)
        link_send(link == caller->starter ? caller->daemon : caller->starter, frame);
    else if (frame)
        start_daemon(caller, frame);
}

static void on_connected(void *ctx, struct channel channel)
{
    struct caller *caller = ctx;

    caller->starter = link_new(caller->loop, channel, &link_ops, caller);
}

/* The call may overtake the secret, which goes through the agent. */
static void on_failed(void *ctx, bool refused, const char *why)
{
    struct caller *caller = ctx;
    msec_t now = clock_now(), spent = now - caller->began;

    if (refused || spent >= CALLER_TIMEOUT_MS)
        on_link_ended(caller, NULL, why);
    else
        timer_set(caller->redial, now + REDIAL_MS + spent / 4);
}

static void dial(void *ctx)
{
    struct caller *caller = ctx;

    dialer_start(caller->dialer, &caller->listener, 1, true);
}

/* Once either link has ended. A node that loses its first link may go on for long, on another. */
static void see_daemon_out(struct caller *caller)
{
    char words[LAST_WORDS_SIZE];
    int status = 0;

    link_flush(caller->daemon, FLUSH_MS);
    link_free(caller->daemon);
    link_flush(caller->starter, FLUSH_MS);
    waitpid(caller->pid, &status, 0);
    off_t size = lseek(caller->errors, 0, SEEK_END);
    ssize_t got =
        pread(caller->errors, words, sizeof words, size > LAST_WORDS_SIZE ? size - LAST_WORDS_SIZE : 0);

    link_send(caller->starter,
              &(struct frame){
                  .type = FRAME_END, .seq = status, .data = (uint8_t *)words, .size = got > 0 ? got : 0});
    link_flush(caller->starter, FLUSH_MS);
    close(caller->errors);
}

bool caller_run(char *const *arguments, int (*run)(Boot *boot, int fd), struct error *err)
{
    static const struct dialer_ops ops = {.connected = on_connected, .failed = on_failed};
    struct strv addresses = {0};
    uint8_t secret[TLS_KEY_SIZE];

    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    find_secret(arguments + 2, secret);
    strv_split(&addresses, arguments[1], ",");
    Listener listener = {WIRE(listener), .node = NODE_HEAD, .port = strtoul(arguments[0], NULL, 10),
                         .n_addresses = addresses.count, .addresses = addresses.items};
    struct caller caller = {
        .loop = loop_new(), .listener = &listener, .began = clock_now(), .run = run, .err = err};
    struct tls_context *tls = tls_context_new(secret);

    caller.dialer = dialer_new(caller.loop, tls, &ops, &caller);
    caller.redial = timer_new(caller.loop, dial, &caller);
    dial(&caller);
    event_base_dispatch(caller.loop);
    if (caller.pid) {
        see_daemon_out(&caller);
    } else {
        error_prefix(err, "the agent passes no standard input, and the daemon cannot connect back instead: ");
        error_hint(err, "have the agent pass it on, as 'kubectl exec -i' does, or see --port-range");
    }
    link_free(caller.starter);
    timer_free(caller.redial);
    dialer_free(caller.dialer);
    tls_context_free(tls);
    event_base_free(caller.loop);
    strv_clear(&addresses);
    return caller.pid > 0;
}
