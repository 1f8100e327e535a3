#include "cli/pool_start.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cli/destinations.h"
#include "client/diagnostics.h"
#include "client/head_link.h"
#include "lib/base/words.h"
#include "lib/os/files.h"
#include "lib/os/fork.h"
#include "lib/os/loop.h"

struct pool_start {
    const struct command *command;
    struct head_link *head_link;
    int signo;
    bool ready, shows_progress;
};

static void on_message(void *ctx, const Msg *msg, struct blob *packed)
{
    struct pool_start *start = ctx;
    bool progress = msg->body_case == MSG__BODY_PROGRESS && msg->progress->text && can_show_progress();

    if (start->shows_progress)
        fputs("\r\033[K", stderr);
    start->shows_progress = progress;
    if (progress)
        fprintf(stderr, "tutti: %.72s", msg->progress->text);
    else if (msg->body_case == MSG__BODY_NOTICE)
        say("%s", msg->notice->text);
}

static void stop(struct pool_start *start, int signo)
{
    start->signo = signo;
    if (start->ready)
        head_link_send(start->head_link, &(Ask){WIRE(ask), .what = ASK__WHAT__STOP}.base);
    else
        head_link_interrupt(start->head_link);
}

static void on_signal(void *ctx, const struct signalfd_siginfo *info)
{
    if (info->ssi_signo != SIGPIPE && (info->ssi_signo != SIGHUP || !signal_is_ignored(SIGHUP)))
        stop(ctx, (int)info->ssi_signo);
}

static int await_hosts(struct pool_start *start)
{
    const struct command *command = start->command;
    Answer *answer = head_link_ask(start->head_link, &(Ask){WIRE(ask), .what = ASK__WHAT__READY}, MSEC_NEVER);
    int status = answer ? (int)answer->status : start->signo ? STATUS_SIGNAL + start->signo : STATUS_TUTTI;
    unsigned long long slots = 0;
    struct error err = {0};

    on_message(start, &(Msg)MSG__INIT, NULL);
    if (answer && status)
        say("%s", answer->error);
    if (!status && command->report_uri && !uri_file_save(command->report_uri, command->pool->name, &err))
        status = say_error(&err, STATUS_USAGE);
    for (size_t i = 0; answer && i < answer->n_hosts; i++)
        slots += answer->hosts[i]->slots;
    bool tells = answer && !status && !command->quiet;
    if (tells && command->foreground)
        puts("DVM ready");
    else if (tells)
        printf("pool %s is ready: %llu slot%s on %zu host%s\n", command->pool->name, slots, plural(slots),
               answer->n_hosts, plural(answer->n_hosts));
    if (fflush(stdout) != 0) {
        say("cannot write to standard output: %s", strerror(errno));
        clearerr(stdout); /* or main() would say it again */
        status = STATUS_TUTTI;
    }
    wire_free(answer);
    return status;
}

/* In the foreground: returns the exit status once the pool has stopped. */
static int await_stop(struct event_base *loop, struct head_link *head_link)
{
    while (!head_link_ended(head_link))
        event_base_loop(loop, EVLOOP_ONCE);
    if (!*head_link_ended(head_link))
        return 0;
    say("lost the pool: %s", head_link_ended(head_link));
    return STATUS_TUTTI;
}

int pool_start(const struct command *command)
{
    struct error err = {0};

    if (command->report_uri && !uri_file_check(command->report_uri, &err))
        return say_error(&err, STATUS_USAGE);
    struct event_base *loop = loop_new();
    struct pool_start start = {.command = command};
    struct signals *signals =
        signals_new(loop, (const int[]){SIGINT, SIGTERM, SIGHUP, SIGPIPE, 0}, on_signal, &start);

    start.head_link = head_link_start(loop, &(struct head_process_config){.spec = command->pool,
                                                                          .verbose = command->verbose,
                                                                          .detaches = !command->foreground});
    head_link_listen(start.head_link, on_message, &start);
    int status = await_hosts(&start);
    start.ready = status == 0;
    if (start.ready && command->foreground)
        status = await_stop(loop, start.head_link);
    else if (start.ready)
        head_link_detach(start.head_link);
    head_link_free(start.head_link);
    signals_free(signals);
    event_base_free(loop);
    return status;
}
