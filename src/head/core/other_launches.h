/* What the exchange needs of jobs and clients for --connect-to. See head/exchange/peers.h. */
#pragma once

#include "head/core/state.h"

void other_launches_receive(struct head *head, uint64_t client, const ConnectMsg *peer);

/* These are for struct exchange_ops; `ctx` is the head. */
void other_launches_send(void *ctx, uint64_t client, const ConnectMsg *peer);
const char *other_launches_job_label(void *ctx, uint32_t id);
bool other_launches_is_active(void *ctx, uint32_t id, uint32_t rank);
void other_launches_peer_failed(void *ctx, uint32_t id, const char *text);
