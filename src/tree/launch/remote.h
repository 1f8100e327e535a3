/* The command lines that start a daemon on another host. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "tree/launch/launch_context.h"

/* The pool's launcher, or ssh where a batch system's own command is not installed. */
enum method remote_method(const PoolSpec *pool);
/* Whether it can be reached without logging in. */
bool remote_is_this_host(const HostSpec *host);
/* Refuses a host or user name that an agent could take as an option, or a shell as more than a word. */
bool remote_check_host(const HostSpec *host, struct error *err);

/* Makes a relative path to the agent absolute, since relays run in other directories. */
void remote_anchor_agent(PoolSpec *pool);
const char *remote_agent_name(enum method method, const PoolSpec *pool);
/* Adds the pool's agent or the method's own command, with the arguments that the user gave for it. */
void remote_add_agent(struct strv *argv, enum method method, const PoolSpec *pool);
/* Adds the ssh command up to the host's name. */
void remote_add_login(struct strv *argv, const PoolSpec *pool, const HostSpec *host);
/* The whole line for ssh. The far end reports the daemon's exit status on standard error. */
void remote_ssh_command(struct strv *argv, const Boot *boot);
/* Adds words that, run without a shell, become the daemon. */
void remote_add_daemon(struct strv *argv, const Boot *boot);
/* The path that is tried first. */
const char *remote_program(const Boot *boot);
/* The words as a shell would need them. The caller frees it. */
char *remote_quote(char *const *words, size_t count);
