#include "cli/join_request.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <unistd.h>

#include "lib/link/msg_link.h"
#include "lib/os/loop.h"
#include "tree/net/handshake.h"

enum {
    CONNECT_TIMEOUT_S = 2,
    HEAD_TIMEOUT_MS = 15000, /* the head speaks every second */
};

struct attempt {
    const struct join_request *request;
    struct join_outcome outcome;
    Join join;
    char addresses[2][NI_MAXHOST];
    struct event_base *loop;
    struct handshake *handshake;
    struct msg_link *link;
    struct timer *timer;
};

/* -1 on failure. */
static int connect_to(const JoinSpec *spec, struct error *err)
{
    struct addrinfo *found;
    char *port = xasprintf("%u", spec->port);
    int fd = -1,
        result = getaddrinfo(spec->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);

    free(port);
    if (result != 0) {
        error_set(err, "the name does not resolve (%s)", gai_strerror(result));
        return -1;
    }
    for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next) {
        fd = socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = CONNECT_TIMEOUT_S},
                   sizeof(struct timeval));
        if (fd < 0 || connect(fd, each->ai_addr, each->ai_addrlen) < 0 ||
            fcntl(fd, F_SETFL, O_NONBLOCK) < 0) {
            error_set(err, "%s",
                      errno == ECONNREFUSED  ? "nothing listens there"
                      : errno == EINPROGRESS ? "it does not answer"
                                             : strerror(errno));
            close(fd);
            fd = -1;
        }
    }
    freeaddrinfo(found);
    return fd;
}

static void note_addresses(struct attempt *attempt, int fd)
{
    for (int peer = 0; peer < 2; peer++) {
        struct sockaddr_storage storage;
        struct sockaddr *address = (struct sockaddr *)&storage;
        socklen_t size = sizeof storage;

        if ((peer ? getpeername(fd, address, &size) : getsockname(fd, address, &size)) == 0)
            getnameinfo(address, size, attempt->addresses[peer], NI_MAXHOST, NULL, 0, NI_NUMERICHOST);
    }
    attempt->join.address = attempt->addresses[0];
    attempt->join.head_address = attempt->addresses[1];
}

static void send_join(struct attempt *attempt)
{
    msg_link_send(attempt->link, msg_pack(&attempt->join.base), 0);
    attempt->join.again = true;
    timer_set(attempt->timer, msec_min(attempt->request->deadline, clock_now() + HEAD_TIMEOUT_MS));
}

static void on_end(void *ctx)
{
    event_base_loopbreak(((struct attempt *)ctx)->loop);
}

/* The address that has led to the head may be none of those that it knows of, as behind NAT. */
static Boot *read_boot(struct attempt *attempt, const Admit *admit)
{
    Boot *boot = boot__unpack(NULL, admit->boot.len, admit->boot.data);

    if (boot && boot->n_listeners)
        WIRE_APPEND(boot->listeners[boot->n_listeners - 1], addresses, xstrdup(attempt->join.head_address));
    return boot;
}

static void on_message(void *ctx, struct blob *packed, uint8_t flags)
{
    struct attempt *attempt = ctx;
    Msg *msg = msg_unpack(packed->data, packed->size);
    Msg__BodyCase kind = msg ? msg->body_case : MSG__BODY__NOT_SET;

    if (kind == MSG__BODY_PROGRESS) {
        if (*msg->progress->text) {
            error_set(&attempt->outcome.why, "%s", msg->progress->text);
            attempt->request->progress(attempt->request->ctx, msg->progress->text);
        }
        send_join(attempt);
    } else if (kind == MSG__BODY_ADMIT) {
        attempt->outcome.boot = read_boot(attempt, msg->admit);
        on_end(attempt);
    } else if (kind == MSG__BODY_ANSWER) {
        attempt->outcome.is_final = true;
        attempt->outcome.status = (int)msg->answer->status;
        error_set(&attempt->outcome.why, "%s", msg->answer->error);
        on_end(attempt);
    }
    wire_free(msg);
}

static void on_closed(void *ctx)
{
    struct attempt *attempt = ctx;

    if (!attempt->outcome.is_final)
        error_set(&attempt->outcome.why, "the head has gone");
    on_end(attempt);
}

static void on_handshake(void *ctx, struct handshake *handshake, const struct channel *channel)
{
    struct attempt *attempt = ctx;
    struct join_outcome *outcome = &attempt->outcome;
    bool refused = !channel && handshake_was_refused(handshake);

    handshake_free(handshake);
    attempt->handshake = NULL;
    if (channel) {
        attempt->link =
            msg_link_over(attempt->loop, *channel, &(struct msg_link_ops){on_message, on_closed}, attempt);
        send_join(attempt);
        return;
    }
    outcome->is_final = refused;
    if (refused) {
        error_set(&outcome->why, "the key in %s is not that of the job there", attempt->request->key->source);
        error_hint(&outcome->why, "hosts that share no home directory need the same TUTTI_KEY or --key-file");
    } else {
        error_set(&outcome->why, "what listens there does not answer as a head of tutti does");
    }
    on_end(attempt);
}

struct join_outcome join_request_run(const struct join_request *request)
{
    struct attempt attempt = {.request = request, .join = *request->join, .outcome.status = STATUS_TUTTI};
    int fd = connect_to(request->join->spec, &attempt.outcome.why);

    if (fd < 0)
        return attempt.outcome;
    struct tls_context *tls = tls_context_new(request->key->bytes);
    note_addresses(&attempt, fd);
    error_set(&attempt.outcome.why, "it does not answer");
    attempt.loop = loop_new();
    attempt.timer = timer_new(attempt.loop, on_end, &attempt);
    timer_set(attempt.timer, request->deadline);
    attempt.handshake =
        handshake_new(attempt.loop, tls, fd, NODE_HEAD, false, on_handshake, &attempt, &attempt.outcome.why);
    if (attempt.handshake)
        event_base_dispatch(attempt.loop);
    handshake_free(attempt.handshake);
    msg_link_free(attempt.link);
    timer_free(attempt.timer);
    event_base_free(attempt.loop);
    tls_context_free(tls);
    return attempt.outcome;
}
