/* What each PMI command does. */
#pragma once

#include "supervisor/pmi/state.h"

/* False if the message breaks the protocol. */
bool pmi_command_run(struct pmi_client *client, const struct pmi_message *message, struct error *err);
