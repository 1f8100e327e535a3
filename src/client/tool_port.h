/* Where PMIx tools connect to a launcher: a loopback port, and a file named for the launcher's pid that tells
 * it. The first connection starts a process that serves them all, so until then libpmix is not loaded, and
 * nothing that a tool does to libpmix can harm the job. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

/* The server is "tutti TOOL_SERVER_OPTION LABEL JOB LIBPMIX". It ends when its standard input does. */
#define TOOL_SERVER_OPTION "--serve-tools"
/* Its namespace, with the job's label. Its rank is 0. */
#define TOOL_SERVER_NAME "tutti-tools-%s"

enum {
    TOOL_SERVER_LISTENER_FD = 3
};

struct tool_port;

/* NULL if it cannot be opened, which is no fault of the job's. */
struct tool_port *tool_port_open(struct event_base *loop, const char *label, uint32_t job,
                                 const char *libpmix);
void tool_port_close(struct tool_port *port);
