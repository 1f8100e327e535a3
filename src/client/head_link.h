/* A command's link to a head. */
#pragma once

#include <event2/event.h>

#include "head/main.h"
#include "lib/base/msec.h"
#include "lib/control/state_dir.h"

struct head_link;

/* Starts a head of the command's own; see head_fork(). */
struct head_link *head_link_start(struct event_base *loop, const struct head_process_config *config);
/* Takes `fd`, a connected control socket. */
struct head_link *head_link_join(struct event_base *loop, int fd);
/* An empty name means the newest pool. NULL on failure. */
struct head_link *head_link_join_pool(struct event_base *loop, const char *name, struct error *err);
/* Lets a head that was started with `detaches` go on without the command. */
void head_link_detach(struct head_link *head_link);
/* For a head of the command's own that does not answer. */
void head_link_kill(struct head_link *head_link);
/* Closes a head of the command's own, and waits until its nodes have cleaned up. */
void head_link_free(struct head_link *head_link);

/* `packed` is the message as it came, which holds the bytes of an Output. */
typedef void head_link_receive_fn(void *ctx, const Msg *msg, struct blob *packed);
/* `receive` gets every message but an Answer. It may call head_link_send(). */
void head_link_listen(struct head_link *head_link, head_link_receive_fn *receive, void *ctx);
/* `ended` gets the same `ctx`, once the head can no longer be reached. It must not free the link. */
void head_link_watch(struct head_link *head_link, void (*ended)(void *ctx));
void head_link_send(struct head_link *head_link, const ProtobufCMessage *body);
/* NULL while the head can be reached; afterwards what is known of why not, which may be nothing. */
const char *head_link_ended(const struct head_link *head_link);
/* Whether it has ended because the head fell silent, which may then only be cut off. */
bool head_link_head_vanished(const struct head_link *head_link);

/* Runs the loop until the Answer comes. NULL if the link ends, `deadline` passes or head_link_interrupt()
 * is called first. The caller frees it with wire_free(). */
Answer *head_link_ask(struct head_link *head_link, const Ask *ask, msec_t deadline);
void head_link_interrupt(struct head_link *head_link);
