/* The requests that wait for other ranks or for the head, and what ends each wait. */
#pragma once

#include "supervisor/pmi/state.h"

/* Ends the waits that the state of this node's ranks now decides. Call it after each change. */
void pmi_waits_settle(struct pmi_world *world);
void pmi_waits_release(struct pmi_world *world, const Release *release);

/* A node attribute belongs to one program: those that follow it on the socket do not see it. */
bool pmi_attribute_put(struct pmi_client *client, const char *key, const char *value);
void pmi_attribute_get(struct pmi_client *client, const struct pmi_envelope *envelope, const char *key,
                       bool wait);

/* Fills in who asks, and sends the request to the head. */
void pmi_waits_ask(struct pmi_client *client, const struct pmi_envelope *envelope, Request *request);
void pmi_waits_reply(struct pmi_server *server, const Reply *reply);
