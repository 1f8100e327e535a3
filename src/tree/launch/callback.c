#include "tree/launch/callback.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/os/files.h"
#include "lib/os/random.h"
#include "lib/wire/msg.h"
#include "tree/launch/bootstrap.h"
#include "tree/net/listener.h"

enum {
    FIRST_FILE = 2 /* among the arguments, after the port and the addresses */
};

struct callback {
    struct event_base *loop;
    const Boot *boot;
    const struct callback_ops *ops;
    void *ctx;
    uint8_t secret[TLS_KEY_SIZE];
    struct tls_context *tls;
    struct listener *listener; /* NULL once the call has come */
    struct strv arguments;
    struct link *daemon, *tree; /* frames pass between these two */
};

static void stop_listening(struct callback *callback)
{
    listener_free(callback->listener);
    callback->listener = NULL;
    while (callback->arguments.count > FIRST_FILE) {
        unlink(callback->arguments.items[FIRST_FILE]);
        strv_remove(&callback->arguments, FIRST_FILE);
    }
}

static void on_frame(void *ctx, struct link *link, const struct frame *frame)
{
    struct callback *callback = ctx;

    if (!frame)
        return;
    if (link == callback->tree || frame->type != FRAME_END) {
        link_send(link == callback->tree ? callback->daemon : callback->tree, frame);
        return;
    }
    char *text = frame_text(frame);

    callback->ops->ended(callback->ctx, (int)frame->seq, text);
    free(text);
}

static void on_link_ended(void *ctx, struct link *link, const char *why)
{
    struct callback *callback = ctx;

    callback->ops->ended(callback->ctx, 0, NULL);
}

static void on_call(void *ctx, struct channel channel)
{
    static const struct link_ops ops = {on_frame, on_link_ended};
    struct callback *callback = ctx;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        channel_close(channel); /* the daemon will say so */
        return;
    }
    struct blob *boot = wire_pack(callback->boot);

    stop_listening(callback);
    callback->daemon = link_new(callback->loop, channel, &ops, callback);
    callback->tree = link_new(callback->loop, (struct channel){ends[1], ends[1], NULL}, &ops, callback);
    link_send(callback->daemon, &(struct frame){.type = FRAME_DOWN, .data = boot->data, .size = boot->size});
    blob_unref(boot);
    callback->ops->linked(callback->ctx, ends[0]);
}

struct callback *callback_new(struct event_base *loop, const Boot *boot, const struct callback_ops *ops,
                              void *ctx, struct error *err)
{
    struct callback *callback = xmalloc(sizeof *callback);

    *callback = (struct callback){.loop = loop, .boot = boot, .ops = ops, .ctx = ctx};
    random_fill(callback->secret, sizeof callback->secret);
    callback->tls = tls_context_new(callback->secret);
    callback->listener = listener_new(loop, callback->tls, NODE_HEAD, boot->pool, on_call, callback, err);
    const Listener *place = listener_description(callback->listener);

    if (!place->n_addresses) {
        callback_free(callback);
        return NULL;
    }
    strv_addf(&callback->arguments, "%u", place->port);
    strv_take(&callback->arguments, strv_join(place->addresses, place->n_addresses, ","));
    return callback;
}

void callback_free(struct callback *callback)
{
    if (!callback)
        return;
    stop_listening(callback);
    link_free(callback->daemon);
    link_free(callback->tree);
    tls_context_free(callback->tls);
    strv_clear(&callback->arguments);
    free(callback);
}

static void leave_secret_in(struct callback *callback, const char *directory)
{
    char *path = xasprintf("%s/.tutti-secret-XXXXXX", directory ? directory : "");
    int fd = directory && *directory == '/' ? mkostemp(path, O_CLOEXEC) : -1;

    if (fd >= 0) {
        write_all(fd, callback->secret, TLS_KEY_SIZE); /* the daemon passes over a file that is too short */
        close(fd);
        strv_add(&callback->arguments, path);
    }
    free(path);
}

void callback_leave_secret(struct callback *callback)
{
    char *here = get_current_dir_name();

    leave_secret_in(callback, getenv("HOME"));
    leave_secret_in(callback, here);
    free(here);
}

bool callback_read_secret(struct callback *callback, const char *line)
{
    uint8_t secret[TLS_KEY_SIZE];

    if (!bootstrap_read_secret(line, secret))
        return false;
    tls_context_set_key(callback->tls, secret);
    return true;
}

const struct strv *callback_arguments(const struct callback *callback)
{
    return &callback->arguments;
}
