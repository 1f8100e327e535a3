/* What the last words and the status of an agent or a daemon mean, and what the user can do about them.
 * No text names the host, so that equal ones can be grouped. */
#pragma once

#include "lib/base/error.h"
#include "tree.pb-c.h"

/* A line that tells the user nothing. */
bool diagnose_is_harmless(const char *line);
/* Whether sshd turned the connection away as one too many (MaxStartups). */
bool diagnose_is_max_startups(const char *words);
/* Whether the user has asked, with ssh's ConnectionAttempts, to wait for a host that fails like this. */
bool diagnose_may_appear(const PoolSpec *pool, const char *words);

/* A shell's $? as wait(2) would give it. */
int diagnose_shell_status(int code);
struct error diagnose_agent(const Boot *boot, int status, const char *words);
/* For an agent that has returned as if all were well. */
struct error diagnose_silence(const Boot *boot, const char *words);
struct error diagnose_daemon(const Boot *boot, int status, bool booted, const char *words);
