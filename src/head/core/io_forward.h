/* What only passes through the head, between a job's client and its nodes: streams, signals and files.
 *
 * Files are preloaded in pieces. The client sends a run of them for each Stored that it gets, and one without
 * a name when it has no more. */
#pragma once

#include "head/core/state.h"

/* `packed` is the message that `output` was read from, and the client gets it unchanged. */
void io_forward_output(struct head *head, const Output *output, struct blob *packed);
/* Takes InputCredit, Signalled and Stored. */
void io_forward_from_node(struct head *head, uint32_t node, const Msg *msg);
/* Takes Credit, Input, Signal and FilePiece. */
void io_forward_from_client(struct head *head, uint64_t client, const Msg *msg);
/* Asks the client for the first piece. False if every host has the files already. */
bool io_forward_stage(struct job *job);
/* One node less is awaited. */
void io_forward_piece_stored(struct job *job);
/* The client has gone with credit that it owed: lets the nodes drain all the same. */
void io_forward_discard_output(struct job *job);
