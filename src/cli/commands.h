/* The commands. Each returns the exit status. */
#pragma once

#include "cli/options/command.h"

int verb_run(struct command *command);
int verb_map(struct command *command);
int verb_doctor(struct command *command);
int verb_ps(struct command *command);
int verb_logs(struct command *command); /* and attach */
int verb_wait(struct command *command);
int verb_kill(struct command *command);
int verb_gdb(struct command *command);
int verb_pool(struct command *command);
int verb_batch(struct command *command);
/* `args` are those after TOOL_SERVER_OPTION; see client/tool_port.h. */
int verb_tool_server(char **args);
int verb_daemon(struct command *command);
/* The same where standard input does not reach it; see tree/launch/caller.h. */
int verb_calling_daemon(char *const *arguments);
