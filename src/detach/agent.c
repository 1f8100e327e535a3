#include "detach/agent.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "detach/peer_links.h"
#include "lib/base/idset.h"
#include "lib/os/files.h"
#include "lib/os/loop.h"

/* The first names a file that holds the Peers. It is in the standby's memory, since it has the key. */
#define PEERS_VARIABLE "TUTTI_STANDBY_PEERS"
#define TERM_VARIABLE "TUTTI_STANDBY_TERM"

enum {
    STATUS_NO_CONNECTION = 255, /* as ssh's */
    READ_SIZE = 64 << 10,
};

struct standby_agent {
    struct event_base *loop;
    struct peer_links *links;
    struct event *input;
    uint32_t peer;
    int status;
};

void standby_agent_offer(const Peers *peers)
{
    struct blob *packed = wire_pack(peers);
    int fd = memfd_create("tutti-peers", MFD_CLOEXEC);

    if (fd < 0 || !write_all(fd, packed->data, packed->size))
        die_of_errno("keep the list of hosts");
    char *path = xasprintf("/proc/%d/fd/%d", getpid(), fd);
    setenv(PEERS_VARIABLE, path, 1);
    free(path);
    blob_unref(packed);
}

void standby_agent_set_term(uint32_t term)
{
    char *text = xasprintf("%u", term);

    setenv(TERM_VARIABLE, text, 1);
    free(text);
}

void standby_agent_choose(PoolSpec *pool)
{
    pool->through_standbys = true;
    while (pool->n_agent)
        free(pool->agent[--pool->n_agent]);
    while (pool->n_agent_args)
        free(pool->agent_args[--pool->n_agent_args]);
    WIRE_APPEND(pool, agent, xstrdup("/proc/self/exe"));
    WIRE_APPEND(pool, agent, xstrdup(STANDBY_AGENT_OPTION));
}

static Peers *load_peers(void)
{
    const char *path = getenv(PEERS_VARIABLE);
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    struct stat about;

    if (fd < 0 || fstat(fd, &about) < 0)
        return NULL;
    uint8_t *bytes = xmalloc(about.st_size);
    Peers *peers =
        read(fd, bytes, about.st_size) == about.st_size ? peers__unpack(NULL, about.st_size, bytes) : NULL;
    free(bytes);
    close(fd);
    return peers;
}

static void on_input(evutil_socket_t fd, short what, void *arg)
{
    struct standby_agent *agent = arg;
    uint8_t bytes[READ_SIZE];
    ssize_t size = read(fd, bytes, sizeof bytes);

    if (size > 0)
        peer_links_send(
            agent->links, agent->peer,
            STANDBY_MSG(DATA, .data = &(StandbyMsg__Data){WIRE(standby_msg__data), .bytes = {size, bytes}}));
    else
        event_del(agent->input);
}

/* Nothing comes on standard input before the node has spoken, so it is read only from then on. */
static void on_message(void *ctx, uint32_t peer, const StandbyMsg *msg)
{
    struct standby_agent *agent = ctx;

    if (msg->body_case == STANDBY_MSG__BODY_ENDED) {
        agent->status = (int)msg->ended;
        event_base_loopbreak(agent->loop);
    }
    if (msg->body_case != STANDBY_MSG__BODY_DATA)
        return;
    if (!agent->input) {
        agent->input = event_new(agent->loop, STDIN_FILENO, EV_READ | EV_PERSIST, on_input, agent);
        event_add(agent->input, NULL);
    }
    write_all(msg->data->stream == 1 ? STDOUT_FILENO : STDERR_FILENO, msg->data->bytes.data,
              msg->data->bytes.len);
}

static void on_lost(void *ctx, uint32_t peer, const char *why)
{
    struct standby_agent *agent = ctx;

    if (agent->status < 0)
        fprintf(stderr,
                why ? "cannot connect to its standby: %s\n" : "lost the connection to its standby%s\n",
                why ? why : "");
    event_base_loopbreak(agent->loop);
}

static int run_node(const Peers *peers, uint32_t peer, uint32_t term)
{
    struct standby_agent agent = {.loop = loop_new(), .peer = peer, .status = -1};

    agent.links = peer_links_new(agent.loop, peers, &(struct peer_links_ops){on_message, on_lost}, &agent);
    peer_links_send(agent.links, peer, STANDBY_MSG(RUN_NODE, .run_node = term));
    event_base_dispatch(agent.loop);
    if (agent.input)
        event_free(agent.input);
    peer_links_free(agent.links);
    event_base_free(agent.loop);
    return agent.status < 0 ? STATUS_NO_CONNECTION : agent.status;
}

int standby_agent_main(int argc, char **argv)
{
    Peers *peers = load_peers();
    const char *term = getenv(TERM_VARIABLE);
    uint32_t found = ID_NONE;
    int status = STATUS_NO_CONNECTION;

    prctl(PR_SET_NAME, "tutti");
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; peers && term && i < peers->n_peers; i++)
        if (strcmp(peers->peers[i]->host, argv[argc - 2]) == 0)
            found = i;
    if (found == ID_NONE)
        fputs("a detached job can use only the hosts that it was started with\n", stderr);
    else if (!peers->peers[found]->listener)
        fprintf(stderr, "%s\n", peers->peers[found]->failure);
    else
        status = run_node(peers, found, strtoul(term, NULL, 10));
    wire_free(peers);
    return status;
}
