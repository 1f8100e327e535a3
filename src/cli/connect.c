#include "cli/connect.h"

#include <sys/socket.h>
#include <unistd.h>

#include "cli/destinations.h"
#include "cli/find_jobs.h"
#include "lib/base/buf.h"
#include "lib/os/loop.h"
#include "lib/os/procfs.h"

/* A script may start both launches at once. */
enum {
    APPEAR_TIMEOUT_MS = 3000,
    APPEAR_POLL_MS = 50
};

struct peer_relay {
    struct job_client *client;
    struct head_link *upstream;
    char *refusal;
    bool welcomed;
};

static void pass_up(void *ctx, const ProtobufCMessage *body)
{
    struct peer_relay *relay = ctx;

    if (!head_link_ended(relay->upstream))
        head_link_send(relay->upstream, body);
}

static void pass_down(void *ctx, const Msg *msg, struct blob *packed)
{
    struct peer_relay *relay = ctx;

    if (msg->body_case != MSG__BODY_PEER)
        return;
    if (msg->peer->kind == CONNECT_MSG__KIND__WELCOME && *msg->peer->text) {
        wire_set(&relay->refusal, msg->peer->text);
        return;
    }
    relay->welcomed = true;
    head_link_send(job_client_head_link(relay->client), &msg->peer->base);
}

static void on_ended(void *ctx)
{
    struct peer_relay *relay = ctx;

    head_link_send(job_client_head_link(relay->client),
                   &(ConnectMsg){WIRE(connect_msg), .kind = CONNECT_MSG__KIND__CLOSED}.base);
}

static void refuse_ambiguous(const struct found_jobs *found, const char *name, struct error *err)
{
    struct buf ids = {0};

    VEC_EACH (job, &found->jobs)
        buf_printf(&ids, " %s", (*job)->id);
    error_set(err, "--connect-to: %zu jobs are named %s", found->jobs.count, name);
    error_hint(err, "give one's id:%s", ids.data);
    buf_clear(&ids);
}

/* Whether the head behind a control socket is that process, or its child. */
static bool is_launched_by(int fd, pid_t launcher)
{
    struct ucred head;
    struct procfs_stat stat;

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &head, &(socklen_t){sizeof head}) == 0 &&
           (head.pid == launcher || (procfs_stat(head.pid, &stat) && stat.parent == launcher));
}

/* A link to the launch with that id or pid:PID, or to the pool of that name. NULL if there is none. */
static struct head_link *find_launch(const struct job_finder *finder, const char *target)
{
    pid_t pid = starts_with(target, "pid:") ? (pid_t)strtol(target + strlen("pid:"), NULL, 10) : 0;
    struct head_link *link = NULL;
    struct strv ids = {0};

    state_dir_launches(finder->dir, &ids);
    for (size_t i = 0; i < ids.count && !link; i++) {
        bool is_named = strcmp(ids.items[i], target) == 0;
        int fd = is_named || pid > 0 ? state_dir_connect_launch(finder->dir, ids.items[i]) : -1;

        if (fd >= 0 && (is_named || is_launched_by(fd, pid)))
            link = head_link_join(finder->loop, fd);
        else if (fd >= 0)
            close(fd);
    }
    strv_clear(&ids);
    return link || strchr(target, '/') ? link : head_link_join_pool(finder->loop, target, &(struct error){0});
}

/* NULL on failure. Sets `job` to the job's id, which the caller frees, unless `target` is a whole launch. */
static struct head_link *find_target(const struct job_finder *finder, const char *target, char **job,
                                     struct error *err)
{
    msec_t deadline = clock_now() + APPEAR_TIMEOUT_MS;
    struct found_jobs found = {0};
    struct head_link *link = NULL;

    for (;;) {
        found = find_jobs(finder, &(Ask){WIRE(ask), .job = (char *)target});
        link = found.jobs.count ? NULL : find_launch(finder, target);
        if (link || found.jobs.count || clock_now() >= deadline)
            break;
        usleep(APPEAR_POLL_MS * 1000);
    }
    if (found.jobs.count == 1) {
        *job = xstrdup(found.jobs.items[0]->id);
        link = job_finder_launch(finder, *job);
    }
    if (found.jobs.count > 1) {
        refuse_ambiguous(&found, target, err);
    } else if (!link) {
        error_set(err, "--connect-to: no job %s of yours %s on this host", target,
                  found.unanswered ? "answers" : "is running");
        error_hint(err,
                   "name a job, not a name server: tutti ps lists those that were started here or run here");
    }
    found_jobs_clear(&found);
    return link;
}

/* The head answers in order, so its WELCOME comes before the answer to a question that follows the JOIN. */
static bool join(struct peer_relay *relay, const char *target, char *job, struct error *err)
{
    head_link_listen(relay->upstream, pass_down, relay);
    head_link_watch(relay->upstream, on_ended);
    pass_up(relay, &(ConnectMsg){WIRE(connect_msg), .kind = CONNECT_MSG__KIND__JOIN, .label = job,
                                 .text = TUTTI_VERSION}
                        .base);

    Answer *answer = head_link_ask(relay->upstream, &(Ask){WIRE(ask), .what = ASK__WHAT__STATUS},
                                   clock_now() + ANSWER_TIMEOUT_MS);
    if (!relay->welcomed)
        error_set(err, "--connect-to: cannot connect to %s: %s", target,
                  relay->refusal ? relay->refusal
                  : answer       ? "it was started by an older version of tutti"
                                 : "its launcher does not answer");
    wire_free(answer);
    return relay->welcomed;
}

struct peer_relay *peer_relay_new(struct job_client *client, const char *target, struct error *err)
{
    if (!*target) {
        error_set(err, "--connect-to needs a job's name or id");
        return NULL;
    }
    struct job_finder finder = {.loop = job_client_loop(client), .dir = state_dir_open(err)};
    struct peer_relay *relay = xmalloc(sizeof *relay);
    char *job = NULL;

    *relay = (struct peer_relay){.client = client};
    relay->upstream = finder.dir ? find_target(&finder, target, &job, err) : NULL;
    if (relay->upstream && join(relay, target, job, err)) {
        job_client_set_peer(client, (struct sink){pass_up, relay});
    } else {
        peer_relay_free(relay);
        relay = NULL;
    }
    state_dir_free(finder.dir);
    free(job);
    return relay;
}

void peer_relay_free(struct peer_relay *relay)
{
    if (!relay)
        return;
    job_client_set_peer(relay->client, (struct sink){0});
    head_link_free(relay->upstream);
    free(relay->refusal);
    free(relay);
}

void connect_report_uri(struct job_client *client, const char *path)
{
    Answer *answer = head_link_ask(job_client_head_link(client), &(Ask){WIRE(ask), .what = ASK__WHAT__STATUS},
                                   clock_now() + ANSWER_TIMEOUT_MS);
    struct error err = {0};

    if (answer && !uri_file_save(path, answer->id, &err))
        job_client_say(client, "%s", err.text);
    wire_free(answer);
}
