#include "client/tool_port.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include "build_facts.h"
#include "lib/base/strv.h"
#include "lib/os/tool_files.h"
#include "supervisor/pmix/proxy/port.h"

struct tool_port {
    struct event *listener; /* owns its descriptor; NULL once the server has it */
    int lifeline;           /* the server's standard input; else -1 */
    struct strv server_argv;
};

static void close_listener(struct tool_port *port)
{
    if (!port->listener)
        return;
    int fd = event_get_fd(port->listener);
    event_free(port->listener);
    close(fd);
    port->listener = NULL;
}

/* If the server cannot start, or dies, the port closes and tools are refused. */
static void start_server(evutil_socket_t listener, short what, void *arg)
{
    struct tool_port *port = arg;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) == 0) {
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
        posix_spawn_file_actions_adddup2(&actions, listener, TOOL_SERVER_LISTENER_FD);
        posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
        posix_spawnattr_init(&attributes);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID); /* Ctrl-C and Ctrl-Z are for the job */
        posix_spawn(NULL, "/proc/self/exe", &actions, &attributes, port->server_argv.items, environ);
        posix_spawnattr_destroy(&attributes);
        posix_spawn_file_actions_destroy(&actions);
        close(ends[0]);
        port->lifeline = ends[1];
    }
    close_listener(port);
}

struct tool_port *tool_port_open(struct event_base *loop, const char *label, uint32_t job,
                                 const char *libpmix)
{
    in_port_t number;
    int fd = port_listen(&number);

    if (fd < 0)
        return NULL;
    struct tool_port *port = xmalloc(sizeof *port);
    *port = (struct tool_port){.listener = event_new(loop, fd, EV_READ, start_server, port), .lifeline = -1};
    strv_split(&port->server_argv, "tutti " TOOL_SERVER_OPTION, " ");
    strv_add(&port->server_argv, label);
    strv_addf(&port->server_argv, "%u", job);
    strv_add(&port->server_argv, libpmix);
    event_add(port->listener, NULL);
    char *text = xasprintf(TOOL_SERVER_NAME ".0;tcp4://127.0.0.1:%u\n" BUILT_FOR_LIBPMIX "\n", label, number);
    tool_files_write(text);
    free(text);
    return port;
}

void tool_port_close(struct tool_port *port)
{
    if (!port)
        return;
    tool_files_remove();
    close_listener(port);
    if (port->lifeline >= 0)
        close(port->lifeline);
    strv_clear(&port->server_argv);
    free(port);
}
