#include "client/tool_port.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pmix_version.h>
#include <signal.h>
#include <spawn.h>
#include <unistd.h>

#include "lib/base/strv.h"
#include "lib/os/files.h"
#include "supervisor/pmix/proxy/port.h"

struct tool_port {
    struct event *listener; /* owns its descriptor; NULL once the server has it */
    int lifeline;           /* the server's standard input; else -1 */
    struct strv server_argv;
    char *dir;
    struct strv files;
};

/* Tools search all below their temporary directory. */
static char *rendezvous_dir(void)
{
    static const char *const variables[] = {"TMPDIR", "TEMP", "TMP"};
    const char *parent = NULL;

    for (size_t i = 0; i < COUNT_OF(variables) && !parent; i++)
        parent = getenv(variables[i]);
    return xasprintf("%s/tutti-%u", parent && *parent ? parent : "/tmp", geteuid());
}

/* NULL unless it is this user's alone. */
static DIR *open_private(const char *path)
{
    struct stat about;

    mkdir(path, 0700);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &about) == 0 && about.st_uid == geteuid() && !(about.st_mode & 077))
        return fdopendir(fd);
    if (fd >= 0)
        close(fd);
    return NULL;
}

/* A launcher that is killed leaves its file. */
static void remove_stale_files(DIR *dir, const char *prefix)
{
    rewinddir(dir);
    for (const struct dirent *entry; (entry = readdir(dir));) {
        long pid = starts_with(entry->d_name, prefix) ? strtol(entry->d_name + strlen(prefix), NULL, 10) : 0;

        if (pid > 0 && kill((pid_t)pid, 0) != 0 && errno == ESRCH)
            unlinkat(dirfd(dir), entry->d_name, 0);
    }
}

static void write_file(struct tool_port *port, DIR *dir, const char *host, const char *text)
{
    char *prefix = xasprintf("pmix.%s.tool.", host), *name = xasprintf("%s%d", prefix, getpid());

    remove_stale_files(dir, prefix);
    strv_addf(&port->files, "%s/%s", port->dir, name);
    file_write(dirfd(dir), name, O_CREAT | O_TRUNC | O_NOFOLLOW, text, strlen(text));
    free(name);
    free(prefix);
}

/* Some releases of libpmix look for the host's full name, and others for its short one. */
static void write_files(struct tool_port *port, const char *label, in_port_t number)
{
    char host[HOST_NAME_MAX + 1] = "";
    DIR *dir = open_private(port->dir);

    if (!dir)
        return;
    char *text = xasprintf(TOOL_SERVER_NAME ".0;tcp4://127.0.0.1:%u\n%ld.%ld.%ld\n", label, number,
                           PMIX_VERSION_MAJOR, PMIX_VERSION_MINOR, PMIX_VERSION_RELEASE);
    gethostname(host, sizeof host - 1);
    write_file(port, dir, host, text);
    if (strchr(host, '.')) {
        *strchr(host, '.') = '\0';
        write_file(port, dir, host, text);
    }
    free(text);
    closedir(dir);
}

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
    *port = (struct tool_port){.listener = event_new(loop, fd, EV_READ, start_server, port),
                               .lifeline = -1,
                               .dir = rendezvous_dir()};
    strv_split(&port->server_argv, "tutti " TOOL_SERVER_OPTION, " ");
    strv_add(&port->server_argv, label);
    strv_addf(&port->server_argv, "%u", job);
    strv_add(&port->server_argv, libpmix);
    event_add(port->listener, NULL);
    write_files(port, label, number);
    return port;
}

void tool_port_close(struct tool_port *port)
{
    if (!port)
        return;
    for (size_t i = 0; i < port->files.count; i++)
        unlink(port->files.items[i]);
    if (port->files.count)
        rmdir(port->dir); /* unless it has other launchers' files, or the job records */
    close_listener(port);
    if (port->lifeline >= 0)
        close(port->lifeline);
    strv_clear(&port->files);
    strv_clear(&port->server_argv);
    free(port->dir);
    free(port);
}
