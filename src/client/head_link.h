/* A command's link to a head. */
#pragma once

#include <event2/event.h>

#include "head/main.h"
#include "lib/base/msec.h"
#include "lib/control/state_dir.h"

struct session;

/* Starts a head of the command's own; see pool_fork(). */
struct session *session_start(struct event_base *loop, const struct pool_config *config);
/* Takes `fd`, a connected control socket. */
struct session *session_join(struct event_base *loop, int fd);
/* An empty name means the newest pool. NULL on failure. */
struct session *session_join_pool(struct event_base *loop, const char *name, struct error *err);
/* Lets a head that was started with `detaches` go on without the command. */
void session_detach(struct session *session);
/* Closes a head of the command's own, and waits until its nodes have cleaned up. */
void session_free(struct session *session);

/* `packed` is the message as it came, which holds the bytes of an Output. */
typedef void session_receive_fn(void *ctx, const Msg *msg, struct blob *packed);
/* `receive` gets every message but an Answer. It may call session_send(). */
void session_listen(struct session *session, session_receive_fn *receive, void *ctx);
void session_send(struct session *session, const ProtobufCMessage *body);
/* NULL while the head can be reached; afterwards what is known of why not, which may be nothing. */
const char *session_ended(const struct session *session);

/* Runs the loop until the Answer comes. NULL if the session ends, `deadline` passes or session_interrupt() is
 * called first. The caller frees it with wire_free(). */
Answer *session_ask(struct session *session, const Ask *ask, msec_t deadline);
void session_interrupt(struct session *session);
