/* Answering a rank, now or later. */
#pragma once

#include "supervisor/pmi/state.h"

/* The arguments `fields, count` for a list of {key, value}. */
#define PMI_FIELDS(...) \
    (const struct pmi_field[]){__VA_ARGS__}, COUNT_OF(((const struct pmi_field[]){__VA_ARGS__}))

void pmi_client_answer(struct pmi_client *client, const struct pmi_envelope *envelope,
                       const struct pmi_field *fields, size_t count);
/* `why` is one word. */
void pmi_client_refuse(struct pmi_client *client, const struct pmi_envelope *envelope, const char *why);
/* Answers a request for a value, which is NULL if there is none. */
void pmi_client_give(struct pmi_client *client, const struct pmi_envelope *envelope, const char *value);

/* Keeps a copy of the envelope in `awaited`. The client must not be waiting. */
void pmi_client_start_waiting(struct pmi_client *client, enum pmi_wait wait,
                              const struct pmi_envelope *envelope);
void pmi_client_stop_waiting(struct pmi_client *client);
/* Forgets what the rank's program was in the middle of. */
void pmi_client_reset(struct pmi_client *client);

/* Tells the head, and kills the rank: MPICH would block or run on. */
void pmi_client_abort(struct pmi_client *client, int code, const char *text, bool broke_protocol);
