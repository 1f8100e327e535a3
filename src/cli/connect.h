/* --connect-to: the command carries messages between its own head and that of a running job, which it reaches
 * as `tutti ps` does. See head/exchange/peers.h. */
#pragma once

#include "client/job_client.h"

struct peer_relay;

/* Connects the job that `client` submits next. `target` is the id or name of a job or a pool, or
 * pid:PID for the launch of that process. NULL on failure. */
struct peer_relay *peer_relay_new(struct job_client *client, const char *target, struct error *err);
/* Comes before job_client_free(). */
void peer_relay_free(struct peer_relay *relay);

/* For --report-uri, once the job is submitted: writes what `--ompi-server file:PATH` reads. */
void connect_report_uri(struct job_client *client, const char *path);
