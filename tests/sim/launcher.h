/* The head's process: drives the real service (head/core/service.h), and checks what it does. */
#pragma once

#include "head/core/service.h"
#include "model.h"

struct launcher {
    struct station station;
    struct service *service;
    bool closing;
    uint64_t messages;   /* that the head has sent to nodes and received from them; a multicast is one */
    struct idset asking; /* clients that await an Answer */
    uint64_t last_client;
    msec_t writing_until;    /* records are written one after another */
    uint32_t unwritten_ends; /* records of jobs that have ended */
};

void launcher_start(struct sim *sim);
/* A client's message. It reaches the head after `delay`, and after those sent before with no more delay. */
void launcher_client_sends(struct sim *sim, uint64_t client, msec_t delay, const ProtobufCMessage *body);
/* From a client of its own, which must get one Answer. */
void launcher_ask(struct sim *sim, const Ask *ask);
/* Has a pool that stays up stopped. */
void launcher_stop_pool(struct sim *sim);
void launcher_lose_client(struct job *job);
