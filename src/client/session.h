/* A command's line to a head: one that it runs itself, or one behind a control socket. */
#pragma once

#include "base/msec.h"
#include "control/state_dir.h"
#include "daemon/pool.h"

struct session;

/* NULL on failure, as for pool_new(). */
struct session *session_own(struct event_base *loop, const struct pool_config *config, struct error *err);
/* Takes `fd`, a connected control socket. */
struct session *session_join(struct event_base *loop, int fd);
/* An empty name means the newest pool. NULL on failure. */
struct session *session_join_pool(struct event_base *loop, const char *name, struct error *err);
/* Closes a pool of its own, and waits until its nodes have cleaned up. */
void session_free(struct session *session);

/* `receive` gets every message but an Answer. It may call session_send(). */
void session_listen(struct session *session, void (*receive)(void *ctx, const Msg *msg), void *ctx);
void session_send(struct session *session, const ProtobufCMessage *body);
/* NULL while the head can be reached; afterwards what is known of why not, which may be nothing. */
const char *session_ended(const struct session *session);

/* Runs the loop until the Answer comes. NULL if the session ends, `deadline` passes or session_interrupt() is
 * called first. The caller frees it with wire_free(). */
Answer *session_ask(struct session *session, const Ask *ask, msec_t deadline);
void session_interrupt(struct session *session);
/* While an Output is being delivered: the owner for blob_part(). */
struct blob *session_arriving(const struct session *session);
