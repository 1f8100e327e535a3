/* The ranks' standard output and error. */
#pragma once

#include "supervisor/rank.h"

/* Fills in the rank's ends of its standard streams. Sets errno when it fails. */
bool supervisor_open_streams(struct supervised_rank *rank, int fds[3]);
void supervisor_close_streams(struct supervised_rank *rank);
void supervisor_watch_stream(void *ctx, uint32_t world, uint32_t rank, int stream, bool on);
bool supervisor_has_output(void *ctx, uint32_t world, uint32_t rank, int stream);
/* Forwards what the rank has written, as far as there is credit. Only before the state machine knows of its
 * end. */
void supervisor_drain_output(struct supervised_rank *rank);
/* As msg_pack(), but in the arena, and without a copy if the output was read there. */
struct blob *supervisor_pack_output(struct supervisor *supervisor, const Output *output);
/* The end of the standard error that there was no credit for. It lies in the supervisor's scratch. */
ProtobufCBinaryData supervisor_unread_errors(struct supervised_rank *rank);
