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

/* The ways to call an agent, in the order in which they are tried. */
enum remote_form {
    FORM_SSH,   /* the command is one line for a shell, and an agent named ssh gets ssh's options */
    FORM_LINE,  /* the same without those options */
    FORM_WORDS, /* the command is words, which the agent runs without a shell, and may split further */
    FORM_NONE,
};

/* The next that is worth a try with this agent. */
enum remote_form remote_next_form(const PoolSpec *pool, enum remote_form form);
/* Adds the ssh command but for its last word, which is a line for a shell. */
void remote_add_login(struct strv *argv, const PoolSpec *pool, const HostSpec *host, enum remote_form form);
/* The whole command for ssh or the like. `arguments`, which may be NULL, are the daemon's. The far end
 * reports the daemon's exit status on standard error. */
void remote_ssh_command(struct strv *argv, const Boot *boot, enum remote_form form,
                        const struct strv *arguments);
/* Adds words that, run without a shell, become the daemon. */
void remote_add_daemon(struct strv *argv, const Boot *boot);
/* The path that is tried first. */
const char *remote_program(const Boot *boot);
/* The words as a shell would need them. The caller frees it. */
char *remote_quote(char *const *words, size_t count);
