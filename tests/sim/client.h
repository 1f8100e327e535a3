/* The command that submits a job, feeds it and reads its output, and the user who interferes. */
#pragma once

#include "model.h"

/* An event, for a job. */
void client_submit(void *arg);
void client_receive(struct job *job, const Msg *msg);
/* Does one of the things that a user may do to a job or a pool. */
void client_interfere(struct sim *sim, struct host *host);
