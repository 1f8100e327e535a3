/* What ranks keep of their own host's environment, where hosts and logins differ. No I/O. */
#pragma once

#include "supervisor/core/env.h"

/* Mends what ranks would inherit from the launcher: another login keeps the variables that describe it,
 * search paths gain the host's own directories, and the job's choice is applied. */
void host_env_for_job(const struct env_host *host, const JobSpec *spec, struct strv *env);
/* Once options have set their variables: search paths that they only added to gain the host's own again. */
void host_env_extend(const struct env_host *host, const HostEnv *choice, struct strv *env);
/* Turns the job's environment into that of one of its programs. */
void host_env_for_app(const struct env_host *host, const JobSpec *spec, const App *app, struct strv *env);
