#include "cli/join.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/join_request.h"
#include "cli/run.h"
#include "client/diagnostics.h"
#include "lib/base/words.h"
#include "lib/os/fork.h"
#include "lib/os/loop.h"
#include "lib/os/reaper.h"
#include "lib/placement/aliases.h"
#include "lib/placement/names.h"
#include "lib/wire/grace.h"
#include "node/main.h"
#include "supervisor/main.h"

enum {
    GO_ON = -1, /* in place of an exit status: the host is to look for the head again */
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 500,
    LOSS_LAG_MS = 1000, /* how much later the head may give up on a host than the host on the head */
    NOTICE_AFTER_MS = 2000,
    NOTICE_EVERY_MS = 3000,
};

struct member {
    struct command *command;
    const JoinSpec *spec;
    struct join_key key;
    Resume *resume; /* of the last try that this host had a part in */
    msec_t resume_at;
    bool finished, goes_on;
    char *told; /* the last that the user has heard of the wait */
    msec_t next_notice;
};

static void end_at_once(int signo)
{
    _exit(STATUS_SIGNAL + signo);
}

/* A host that waits has nothing to clean up. It needs handlers, since process 1 gets no signal without. */
static void wait_interruptibly(bool waits)
{
    static const int ending[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(ending); i++) {
        if (!signal_is_ignored(ending[i]))
            signal(ending[i], waits ? end_at_once : SIG_DFL);
        sigaddset(&set, ending[i]);
    }
    sigprocmask(waits ? SIG_UNBLOCK : SIG_BLOCK, &set, NULL);
}

static void tell_of_wait(void *ctx, const char *text)
{
    struct member *member = ctx;

    if (member->command->quiet || clock_now() < member->next_notice ||
        (member->told && strcmp(member->told, text) == 0))
        return;
    say("%s", text);
    free(member->told);
    member->told = xstrdup(text);
    member->next_notice = clock_now() + NOTICE_EVERY_MS;
}

/* Process 1 of a container inherits every orphan there, and must not leave them as zombies. */
static int run_job(struct member *member, struct job_client *client)
{
    struct reaper *reaper = getpid() == 1 ? reaper_new(job_client_loop(client)) : NULL;
    int status = run_submit(member->command, client);

    reaper_free(reaper);
    /* Told to go before the job was done, whatever its ranks have made of that. */
    if (status == STATUS_TUTTI && job_client_interrupt(client) == SIGTERM)
        status = STATUS_SIGNAL + SIGTERM;
    return status;
}

/* GO_ON if another command on this machine is the head already. */
static int be_head(struct member *member)
{
    const struct command *command = member->command;
    struct head_process_config own = {command->pool, .join_key = member->key.bytes,
                                      .verbose = command->verbose};
    struct job_client *client =
        job_client_new(&(struct job_client_config){own, .quiet = command->quiet}, NULL);
    struct head_link *head = job_client_head_link(client);
    Answer *answer = head_link_ask(head, &(Ask){WIRE(ask), .what = ASK__WHAT__READY}, MSEC_NEVER);
    int status;

    if (answer && answer->status == HEAD_PORT_TAKEN && !member->spec->is_head) {
        status = GO_ON;
    } else if (answer && answer->status) {
        job_client_say(client, "%s", answer->error);
        status = answer->status == STATUS_USAGE ? STATUS_USAGE : STATUS_TUTTI;
    } else {
        status = run_job(member, client);
    }
    wire_free(answer);
    job_client_free(client, status);
    return status;
}

static void observe(void *ctx, const Msg *msg, struct blob *packed)
{
    struct member *member = ctx;

    if (msg->body_case == MSG__BODY_LAUNCHED && msg->launched->resume) {
        wire_free(member->resume);
        member->resume = wire_copy(msg->launched->resume);
        member->resume_at = clock_now();
    } else if (msg->body_case == MSG__BODY_FINISHED) {
        member->finished = true;
        member->goes_on = msg->finished->goes_on;
    }
}

/* Takes `boot`. */
static pid_t fork_node(Boot *boot, int *fd)
{
    signal(SIGCHLD, SIG_DFL);
    pid_t pid = fork_with_socket(STDERR_FILENO, fd);

    if (pid < 0)
        die_of_errno("start the daemon");
    if (pid == 0) {
        for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
            point_at_null(stream);
        exit_forked(node_main(boot_joined(boot, *fd)));
    }
    wire_free(boot);
    return pid;
}

static bool has_restart_left(const struct member *member)
{
    const Resume *resume = member->resume;

    return (resume ? resume->restarts - resume->free_restarts : 0) < member->command->job->restarts;
}

/* A head that is only cut off has lost this host at about the same time, and now gives its own ranks their
 * grace. The next try must not run beside them. */
static void await_old_ranks(struct member *member)
{
    int64_t grace = member->command->job->grace_ms;
    msec_t wait = (grace >= 0 ? grace : FAILURE_GRACE_MS) + LOSS_LAG_MS;

    if (!member->command->quiet)
        say("waiting %s, since ranks may still run on %s", words_time(wait).text, member->spec->host);
    wait_interruptibly(true);
    poll(NULL, 0, (int)msec_min(wait, INT_MAX));
}

/* Takes `boot`. GO_ON if the host has lost the job, and the job can restart. */
static int be_member(struct member *member, Boot *boot)
{
    int fd;
    pid_t node = fork_node(boot, &fd);
    struct job_client *client = job_client_new(
        &(struct job_client_config){
            .node = &fd, .quiet = member->command->quiet, .observe = observe, .observer = member},
        NULL);

    member->finished = member->goes_on = false;
    int status = run_job(member, client);
    if (!job_client_interrupt(client) && (member->finished ? member->goes_on : has_restart_left(member)))
        status = GO_ON;
    /* The node hangs up when it has cleaned up, and the nodes below it have found another parent. */
    while (!head_link_ended(job_client_head_link(client)) && member->finished)
        event_base_loop(job_client_loop(client), EVLOOP_ONCE);
    bool vanished = !member->finished && head_link_head_vanished(job_client_head_link(client));
    job_client_free(client, status);
    waitpid(node, NULL, 0);
    if (status == GO_ON && vanished)
        await_old_ranks(member);
    member->command->output.appends = true;
    return status;
}

static struct join_outcome ask_for_place(struct member *member, msec_t deadline)
{
    Resume resume = member->resume ? *member->resume : (Resume){0};
    Join join = {WIRE(join), .version = TUTTI_VERSION, .spec = member->command->pool->join,
                 .host = member->command->pool->hosts[0], .resume = member->resume ? &resume : NULL};

    resume.restarts++;
    resume.n_app_sizes = 0;
    resume.elapsed_ms += clock_now() - member->resume_at;
    resume.lost_head = member->spec->host;
    return join_request_run(&(struct join_request){&join, &member->key, deadline, tell_of_wait, member});
}

static bool is_head(const JoinSpec *spec)
{
    return spec->is_head || strcasecmp(spec->host, this_host_name().text) == 0 ||
           alias_resolves_here(spec->host);
}

/* Looks for the head until the host has a part in the job, and plays that part. A name may resolve late, so
 * each round asks anew whose it is. */
static int take_part(struct member *member)
{
    const JoinSpec *spec = member->spec;
    msec_t limit = (msec_t)member->command->pool->start_timeout_ms, deadline = clock_now() + limit;
    bool unanswered = false;

    member->next_notice = clock_now() + NOTICE_AFTER_MS;
    for (msec_t pause = FIRST_PAUSE_MS;; pause = msec_min(pause + pause / 4, LONGEST_PAUSE_MS)) {
        wait_interruptibly(true);
        if ((unanswered && spec->is_head_if_unanswered && !member->resume) || is_head(spec)) {
            wait_interruptibly(false);
            int status = be_head(member);
            if (status != GO_ON)
                return status;
            wait_interruptibly(true);
        }
        struct join_outcome outcome = ask_for_place(member, deadline);
        if (outcome.boot) {
            wait_interruptibly(false);
            return be_member(member, outcome.boot);
        }
        if (outcome.is_final || clock_now() >= deadline) {
            if (!outcome.is_final)
                error_hint(&outcome.why,
                           "the same command must run on %s; if that is only slow, raise "
                           "--start-timeout",
                           spec->host);
            error_prefix(&outcome.why, "cannot join the job at %s:%u%s%s: ", spec->host, spec->port,
                         outcome.is_final ? "" : " within ", outcome.is_final ? "" : words_time(limit).text);
            return say_error(&outcome.why, outcome.status);
        }
        error_prefix(&outcome.why, "waiting for the head at %s:%u: ", spec->host, spec->port);
        tell_of_wait(member, outcome.why.text);
        unanswered = true;
        usleep(pause * 1000);
    }
}

int run_joined(struct command *command)
{
    struct member member = {.command = command, .spec = command->pool->join};
    struct error err = {0};
    int status = join_key_find(member.spec->key_file, &member.key, &err) ? GO_ON : run_refuse(command, &err);

    signal(SIGPIPE, SIG_IGN);
    while (status == GO_ON)
        status = take_part(&member);
    wire_free(member.resume);
    free(member.key.source);
    free(member.told);
    return status;
}
