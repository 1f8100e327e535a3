/* tutti gdb: has gdb started beside a rank, and joins it to this terminal. The bytes travel over the job's
 * own links, so no second login is needed, whatever has started the job. */
#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/find_jobs.h"
#include "client/diagnostics.h"
#include "lib/os/files.h"
#include "lib/os/loop.h"
#include "lib/placement/number.h"

enum {
    READ_SIZE = 16384
};

struct gdb_client {
    struct head_link *head_link;
    struct event *input; /* NULL if none is forwarded */
    bool wants_terminal, running, raw;
    struct termios modes; /* of the terminal, before it was made raw */
    int status;           /* -1 until the session is over */
    struct error err;
};

static void send_data(const struct gdb_client *client, GdbData *data)
{
    head_link_send(client->head_link, &(Debug){WIRE(debug), .gdb_data = data}.base);
}

static Window window_now(void)
{
    struct winsize size = {0};

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (Window){WIRE(window), .rows = size.ws_row, .columns = size.ws_col};
}

static void on_input(evutil_socket_t fd, short what, void *arg)
{
    struct gdb_client *client = arg;
    uint8_t data[READ_SIZE];
    ssize_t size = read(STDIN_FILENO, data, sizeof data);

    if (size < 0 && errno == EAGAIN)
        event_add(client->input, NULL);
    else if (size <= 0 && client->raw) /* the terminal is gone */
        client->status = STATUS_SIGNAL + SIGHUP;
    else
        send_data(client, &(GdbData){WIRE(gdb_data), .data = {size > 0 ? size : 0, data}});
}

/* From here on the terminal at gdb's end echoes, edits and turns Ctrl-C into a signal. */
static void make_raw(struct gdb_client *client)
{
    if (tcgetattr(STDIN_FILENO, &client->modes) != 0)
        return;
    struct termios raw = client->modes;
    cfmakeraw(&raw);
    client->raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

static void read_more(struct gdb_client *client)
{
    if (!client->running && client->wants_terminal)
        make_raw(client);
    client->running = true;
    if (!client->input)
        send_data(client, &(GdbData){WIRE(gdb_data)});
    else if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0) /* epoll refuses files */
        event_active(client->input, EV_READ, 0);
    else
        event_add(client->input, NULL);
}

static void write_output(struct gdb_client *client, const GdbData *output)
{
    if (write_all(output->stream == 2 ? STDERR_FILENO : STDOUT_FILENO, output->data.data, output->data.len)) {
        send_data(client, &(GdbData){WIRE(gdb_data), .stream = output->stream, .taken = true});
    } else if (errno == EPIPE) {
        client->status = STATUS_SIGNAL + SIGPIPE;
    } else {
        client->status = STATUS_TUTTI;
        error_set(&client->err, "cannot write gdb's output: %s", strerror(errno));
    }
}

static void on_message(void *ctx, const Msg *msg, struct blob *packed)
{
    struct gdb_client *client = ctx;
    const Debug *debug = msg->body_case == MSG__BODY_DEBUG && client->status < 0 ? msg->debug : NULL;

    if (debug && debug->gdb_end) {
        client->status = (int)debug->gdb_end->status;
        error_set(&client->err, "%s", debug->gdb_end->error);
    } else if (debug && debug->gdb_data && debug->gdb_data->taken) {
        read_more(client);
    } else if (debug && debug->gdb_data) {
        write_output(client, debug->gdb_data);
    }
}

static void on_signal(void *ctx, const struct signalfd_siginfo *info)
{
    struct gdb_client *client = ctx;
    int signo = (int)info->ssi_signo;
    Window window = window_now();

    if (signo == SIGWINCH)
        send_data(client, &(GdbData){WIRE(gdb_data), .window = &window});
    else if (signo == SIGINT && client->running)
        send_data(client, &(GdbData){WIRE(gdb_data), .signal = SIGINT});
    else if (signo != SIGPIPE)
        client->status = STATUS_SIGNAL + signo;
}

/* With -batch gdb reads no commands, so the input is left to whatever comes next in the script. */
static bool reads_input(const App *gdb)
{
    bool batch = false;

    for (size_t i = 1; i < gdb->n_argv; i++) {
        batch |= starts_with(gdb->argv[i], "-batch") || starts_with(gdb->argv[i], "--batch");
        if (strstr(gdb->argv[i], "/dev/stdin"))
            return true;
    }
    return !batch;
}

static int run_session(struct event_base *loop, struct head_link *head_link, GdbStart start)
{
    struct gdb_client client = {.head_link = head_link, .status = -1};
    struct signals *signals = signals_new(
        loop, (const int[]){SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGWINCH, 0}, on_signal, &client);
    Window window = window_now();

    if (reads_input(start.command->apps[0]))
        client.input = event_new(loop, STDIN_FILENO, EV_READ, on_input, &client);
    client.wants_terminal = client.input && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    start.terminal = client.wants_terminal ? &window : NULL;
    head_link_listen(head_link, on_message, &client);
    head_link_send(head_link, &(Debug){WIRE(debug), .gdb_start = &start}.base);
    while (client.status < 0 && !head_link_ended(head_link))
        event_base_loop(loop, EVLOOP_ONCE);
    head_link_listen(head_link, NULL, NULL);
    if (client.raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &client.modes);
    if (client.input)
        event_free(client.input);
    signals_free(signals);
    if (client.status < 0)
        error_set(&client.err, "the job has ended or its launcher is lost, and gdb with it");
    if (*client.err.text)
        say("%s", client.err.text);
    return client.status < 0 ? STATUS_TUTTI : client.status;
}

static int debug_job(const struct job_finder *finder, struct head_link *head_link, GdbStart start,
                     const struct strv *words)
{
    char *cwd = get_current_dir_name();
    struct strv argv = {0};

    strv_add(&argv, "gdb");
    strv_extend(&argv, words->items + 1, words->count - 1);
    App app = {WIRE(app), .argv = argv.items, .n_argv = argv.count}, *apps = &app;
    JobSpec command = {WIRE(job_spec), .apps = &apps, .n_apps = 1, .env = environ, .cwd = cwd};
    while (environ[command.n_env])
        command.n_env++;
    start.command = &command;
    int status = run_session(finder->loop, head_link, start);
    strv_clear(&argv);
    free(cwd);
    return status;
}

/* RANK, or WORLD:RANK. */
static bool parse_rank(const char *text, GdbStart *start)
{
    const char *colon = strchr(text, ':');
    char *world = colon ? xstrndup(text, colon - text) : xstrdup("1");
    struct error ignored;
    bool ok = number_parse(world, 1, INT32_MAX, &start->ordinal, &ignored) &&
              number_parse(colon ? colon + 1 : text, 0, INT32_MAX, &start->rank, &ignored);

    free(world);
    return ok;
}

int verb_gdb(struct command *command)
{
    GdbStart start = GDB_START__INIT;
    struct job_finder finder;
    struct head_link *head_link = NULL;
    struct error err = {0};
    int status;

    if (!parse_rank(command->gdb_words.items[0], &start)) {
        say("'%.80s' is not a rank\nthe order is: tutti gdb JOB RANK [GDB ARGS]",
            command->gdb_words.items[0]);
        return STATUS_USAGE;
    }
    if (!job_finder_begin(&finder, &err))
        return say_error(&err, STATUS_TUTTI);
    start.job = find_running_job(&finder, command->target, &head_link, &status);
    if (start.job)
        status = debug_job(&finder, head_link, start, &command->gdb_words);
    head_link_free(head_link);
    free(start.job);
    job_finder_end(&finder);
    return status;
}
