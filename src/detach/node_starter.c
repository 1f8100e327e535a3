#include "detach/node_starter.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "detach/agent.h"
#include "lib/os/fork.h"
#include "lib/os/loop.h"
#include "node/main.h"
#include "tree/launch/bootstrap.h"

enum {
    STATUS_REFUSED = 255,
    END_TIMEOUT_MS = 5000, /* for the last node to end, after which it is killed */
};

struct node_starter {
    struct event_base *loop;
    struct reaper *reaper;
    uint32_t term;
    pid_t node; /* 0: none runs */
    struct bufferevent
        *streams[2];            /* its standard input and output, and its standard error; NULL once closed */
    struct standby_link *agent; /* the node's; NULL if it has gone */
    struct standby_link *next;  /* the agent that waits for the node to end */
    struct timer *kill_timer;
};

static void send_data(struct standby_link *agent, uint32_t stream, const void *bytes, size_t size)
{
    standby_link_send(agent,
                      STANDBY_MSG(DATA, .data = &(StandbyMsg__Data){WIRE(standby_msg__data), .stream = stream,
                                                                    .bytes = {size, (uint8_t *)bytes}}));
}

/* Takes `last_words`. */
static void end_agent(struct standby_link *agent, char *last_words, uint32_t status)
{
    send_data(agent, 2, last_words, strlen(last_words));
    standby_link_send(agent, STANDBY_MSG(ENDED, .ended = status));
    free(last_words);
}

static void on_output(struct bufferevent *stream, void *arg)
{
    struct node_starter *starter = arg;
    struct evbuffer *input = bufferevent_get_input(stream);
    size_t size = evbuffer_get_length(input);

    if (size)
        send_data(starter->agent, stream == starter->streams[0] ? 1 : 2, evbuffer_pullup(input, -1), size);
    evbuffer_drain(input, size);
}

static void close_streams(struct node_starter *starter)
{
    for (int i = 0; i < 2; i++) {
        if (starter->streams[i])
            bufferevent_free(starter->streams[i]);
        starter->streams[i] = NULL;
    }
    starter->agent = NULL;
}

static void start_next(struct node_starter *starter);

static void on_node_ended(void *ctx, pid_t pid, int status, const struct rusage *usage)
{
    struct node_starter *starter = ctx;
    char rest[4096];

    for (int i = 0; i < 2 && starter->streams[i]; i++)
        for (ssize_t size; (size = read(bufferevent_getfd(starter->streams[i]), rest, sizeof rest)) > 0;)
            send_data(starter->agent, i + 1, rest, size);
    end_agent(starter->agent,
              xasprintf("\n" BOOTSTRAP_EXIT " %d\n",
                        WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL + WTERMSIG(status)),
              0);
    close_streams(starter);
    starter->node = 0;
    timer_set(starter->kill_timer, MSEC_NEVER);
    start_next(starter);
}

static _Noreturn void become_node(uint32_t term, int fd)
{
    struct error err = {0};

    dup2(fd, STDIN_FILENO);
    dup2(fd, STDOUT_FILENO);
    close(fd);
    standby_agent_set_term(term);
    struct boot *boot = boot_receive(&err);
    exit(boot ? node_main(boot) : STATUS_TUTTI);
}

static void start_next(struct node_starter *starter)
{
    int fds[2], errors[2] = {-1, -1};

    if (!starter->next)
        return;
    starter->agent = starter->next;
    starter->next = NULL;
    pid_t pid = pipe2(errors, O_CLOEXEC) < 0 ? -1 : fork_with_socket(errors[1], &fds[0]);
    if (pid == 0)
        become_node(starter->term, fds[0]);
    if (pid < 0)
        end_agent(starter->agent, xasprintf("cannot start a process: %s\n", strerror(errno)), STATUS_REFUSED);
    close(errors[1]);
    if (pid < 0) {
        close(errors[0]);
        return;
    }
    starter->node = pid;
    reaper_watch(starter->reaper, pid, on_node_ended, starter);
    fds[1] = errors[0];
    for (int i = 0; i < 2; i++) {
        evutil_make_socket_nonblocking(fds[i]);
        starter->streams[i] = bufferevent_socket_new(starter->loop, fds[i], BEV_OPT_CLOSE_ON_FREE);
        bufferevent_setcb(starter->streams[i], on_output, NULL, NULL, starter);
        bufferevent_enable(starter->streams[i], EV_READ);
    }
}

static void kill_node(void *ctx)
{
    kill(((struct node_starter *)ctx)->node, SIGKILL);
}

struct node_starter *node_starter_new(struct event_base *loop, struct reaper *reaper)
{
    struct node_starter *starter = xmalloc(sizeof *starter);

    *starter = (struct node_starter){
        .loop = loop, .reaper = reaper, .kill_timer = timer_new(loop, kill_node, starter)};
    return starter;
}

void node_starter_free(struct node_starter *starter)
{
    if (starter->node)
        kill(starter->node, SIGTERM);
    close_streams(starter);
    timer_free(starter->kill_timer);
    free(starter);
}

void node_starter_run(struct node_starter *starter, struct standby_link *agent, uint32_t term)
{
    if (term < starter->term) {
        end_agent(agent, xstrdup("another head has taken over\n"), STATUS_REFUSED);
        return;
    }
    end_agent(starter->next, xstrdup("another start has taken its place\n"), STATUS_REFUSED);
    starter->term = term;
    starter->next = agent;
    if (!starter->node) {
        start_next(starter);
        return;
    }
    kill(starter->node, SIGTERM);
    timer_set(starter->kill_timer, clock_now() + END_TIMEOUT_MS);
}

void node_starter_input(struct node_starter *starter, const struct standby_link *agent,
                        ProtobufCBinaryData bytes)
{
    if (agent == starter->agent && starter->streams[0])
        bufferevent_write(starter->streams[0], bytes.data, bytes.len);
}

void node_starter_agent_gone(struct node_starter *starter, const struct standby_link *agent)
{
    if (agent == starter->agent)
        close_streams(starter);
    if (agent == starter->next)
        starter->next = NULL;
}

bool node_starter_has_node(const struct node_starter *starter)
{
    return starter->node;
}
