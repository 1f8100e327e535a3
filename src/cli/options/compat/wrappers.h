/* Options that put a command before the ranks' program: PRRTE's --exec-agent and Intel's -gtool. */
#pragma once

#include "cli/options/option.h"

/* set_tools takes COMMAND:RANKS, or several between semicolons. */
option_fn set_exec_agent, set_tools, set_tool_file;
