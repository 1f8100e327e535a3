#include "supervisor/crashes.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "hook/crash_hook.h"
#include "lib/os/hook_library.h"
#include "lib/os/procfs.h"
#include "lib/os/worker.h"
#include "supervisor/core_file.h"
#include "supervisor/crash_place.h"
#include "supervisor/state.h"

enum {
    MAX_ANCESTORS = 64,
    NOTICE_TIMEOUT_S = 1,
    RECENT_S = 10,
    CLOCK_SKEW_S = 60, /* of the file server that a core is written to */
};

struct crashed_process {
    pid_t pid, rank_pid;
    Crash *crash;
    time_t at;
    char *core_dir; /* its working directory; NULL if its limit allows no core */
};

/* One process is looked at at a time, and the rest wait to be accepted. The first to crash is then the first
 * to die. If thousands crash at once, the job is being stopped before the turn of most has come. */
struct crashes {
    struct supervisor *supervisor;
    char *library; /* NULL if it is not installed */
    struct sockaddr_un address;
    struct event *listener; /* owns its descriptor */
    struct worker *worker;
    int connection;
    struct crashed_process *current;
    bool is_current_wanted; /* false once its job is over */
    bool in_use;            /* a rank of this job has asked for the library */
    struct map by_rank;     /* a rank's process id -> the last of its processes to have crashed */
};

static void crashed_process_free(void *value)
{
    struct crashed_process *process = value;

    if (!process)
        return;
    wire_free(process->crash);
    free(process->core_dir);
    free(process);
}

static const struct supervised_rank *rank_with_pid(const struct supervisor *supervisor, pid_t pid)
{
    MAP_EACH (entry, &supervisor->worlds) {
        const struct supervised_world *world = entry->value;

        for (const struct supervised_rank *rank = world->ranks; rank < world->ranks + world->count; rank++)
            if (rank->pid == pid && rank->state != RANK_REPORTED)
                return rank;
    }
    return NULL;
}

/* The first process of the rank that `pid` belongs to. It is known by its parent, since the spawner may not
 * have announced it yet. 0 if `pid` is not below this process. */
static pid_t find_rank_pid(pid_t pid)
{
    struct procfs_stat stat;

    for (int steps = 0; steps < MAX_ANCESTORS && procfs_stat(pid, &stat); steps++, pid = stat.parent)
        if (stat.parent == getpid())
            return stat.group; /* an orphan still has its rank's */
    return 0;
}

static char *core_dir_of(pid_t pid)
{
    char *link = xasprintf("/proc/%d/cwd", pid), dir[PATH_MAX] = "";
    struct rlimit limit;
    bool may_dump = prlimit(pid, RLIMIT_CORE, NULL, &limit) == 0 && limit.rlim_cur &&
                    readlink(link, dir, sizeof dir - 1) > 0;

    free(link);
    return may_dump ? xstrdup(dir) : NULL;
}

/* On the worker. */
static void examine(void *arg)
{
    struct crashes *crashes = arg;
    struct crashed_process *process = crashes->current;
    struct crash_notice notice;
    char name[32];

    setsockopt(crashes->connection, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = NOTICE_TIMEOUT_S},
               sizeof(struct timeval));
    if (recv(crashes->connection, &notice, sizeof notice, 0) != sizeof notice)
        return;
    procfs_read(name, sizeof name, "/proc/%d/comm", process->pid);
    name[strcspn(name, "\n")] = '\0';
    process->crash = wire_copy(&(Crash){WIRE(crash), .signal = notice.signo, .pid = process->pid,
                                        .child = process->pid == process->rank_pid ? "" : name});
    process->core_dir = core_dir_of(process->pid);
    if (syscall(SYS_tgkill, process->pid, notice.thread, 0) == 0) /* not so in another pid namespace */
        crash_place_find(process->pid, notice.thread, process->crash);
}

static void let_die(void *arg)
{
    struct crashes *crashes = arg;
    struct crashed_process *process = crashes->current;
    bool keep = process->crash && crashes->is_current_wanted;

    crashed_process_free(keep ? map_put(&crashes->by_rank, process->rank_pid, process) : process);
    crashes->current = NULL;
    close(crashes->connection);
    if (crashes->listener)
        event_add(crashes->listener, NULL);
}

/* Not so for a second thread of a process, nor once the rank's end can no longer be a cause. */
static bool is_worth_examining(const struct crashes *crashes, pid_t pid, pid_t rank_pid)
{
    const struct crashed_process *known = map_get(&crashes->by_rank, rank_pid);
    const struct supervised_rank *rank = rank_pid ? rank_with_pid(crashes->supervisor, rank_pid) : NULL;

    return rank_pid && !(known && known->pid == pid) &&
           !(rank && local_job_stop_signal(crashes->supervisor->local, rank->world->id, rank->id));
}

static void on_connection(evutil_socket_t listener, short what, void *arg)
{
    struct crashes *crashes = arg;
    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer = {0};

    if (connection < 0 && errno != EAGAIN && errno != ECONNABORTED) {
        supervisor_close_event(&crashes->listener); /* out of descriptors: let them all die unexamined */
        return;
    }
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    pid_t rank_pid = find_rank_pid(peer.pid);
    if (!is_worth_examining(crashes, peer.pid, rank_pid)) {
        if (connection >= 0)
            close(connection);
        event_add(crashes->listener, NULL);
        return;
    }
    crashes->connection = connection;
    crashes->is_current_wanted = true;
    crashes->current = xmalloc(sizeof *crashes->current);
    *crashes->current = (struct crashed_process){.pid = peer.pid, .rank_pid = rank_pid, .at = time(NULL)};
    if (!crashes->worker)
        crashes->worker = worker_new(crashes->supervisor->loop);
    worker_run(crashes->worker, examine, let_die, crashes);
}

static bool listen_at(struct crashes *crashes, const struct sockaddr_un *address)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return false;
    unlink(address->sun_path);
    if (bind(fd, (const struct sockaddr *)address, sizeof *address) != 0 || listen(fd, SOMAXCONN) != 0) {
        close(fd);
        return false;
    }
    crashes->listener = event_new(crashes->supervisor->loop, fd, EV_READ, on_connection, crashes);
    if (!crashes->current)
        event_add(crashes->listener, NULL);
    return true;
}

static void set_up(struct crashes *crashes)
{
    struct private_dir *shm = &crashes->supervisor->config->shm;
    struct sockaddr_un *address = &crashes->address;
    size_t length = snprintf(address->sun_path, sizeof address->sun_path, "%s/crashes", shm->path);
    struct error ignored;

    supervisor_close_event(&crashes->listener);
    if (length >= sizeof address->sun_path || !private_dir_make(shm, shm->path, &ignored) ||
        !listen_at(crashes, address))
        *address->sun_path = '\0';
}

/* The socket is made once for all jobs, and again if a cleaner has removed it. NULL if crashes cannot be
 * placed. */
static const struct crashes *crashes_of(struct supervisor *supervisor)
{
    struct crashes *crashes = supervisor->crashes;

    if (!crashes) {
        crashes = supervisor->crashes = xmalloc(sizeof *crashes);
        *crashes = (struct crashes){.supervisor = supervisor,
                                    .library = hook_library_find(CRASH_HOOK_NAME),
                                    .address.sun_family = AF_UNIX};
    }
    if (crashes->library && !crashes->in_use && access(crashes->address.sun_path, F_OK) != 0)
        set_up(crashes);
    crashes->in_use = true;
    return *crashes->address.sun_path ? crashes : NULL;
}

void crashes_reset(struct crashes *crashes)
{
    if (!crashes)
        return;
    map_clear(&crashes->by_rank, crashed_process_free);
    crashes->in_use = crashes->is_current_wanted = false;
}

void crashes_free(struct crashes *crashes)
{
    if (!crashes)
        return;
    worker_free(crashes->worker);
    supervisor_close_event(&crashes->listener);
    map_clear(&crashes->by_rank, crashed_process_free);
    free(crashes->library);
    free(crashes);
}

/* A command of the system that starts no other, such as hostname, is spared the cost. */
static bool may_run_users_code(const struct supervised_app *found, const App *app)
{
    bool is_of_system = starts_with(found->program, "/usr/bin/") || starts_with(found->program, "/bin/");

    return !is_of_system || found->buffering.python /* which any sign of MPI sets */ ||
           (app->n_argv > 1 && crash_hook_is_wrapper(found->program));
}

void crashes_put_env(const struct supervised_rank *rank, const App *app, struct strv *env)
{
    const char *wanted = env_get(env->items, env->count, "TUTTI_CRASH_HOOK");

    if (!rank->app->fits_crash_hook ||
        (wanted ? strcmp(wanted, "0") == 0 : !may_run_users_code(rank->app, app)))
        return;
    const struct crashes *crashes = crashes_of(rank->world->supervisor);
    if (!crashes)
        return;
    hook_library_preload(crashes->library, env);
    env_putf(env, CRASH_HOOK_SOCKET "=%s", crashes->address.sun_path);
}

/* A process that has not loaded the library can still have left a core. */
static Crash *crash_from_exit(const struct supervised_rank *rank)
{
    char *core = rank->exit.dumped_core
                     ? core_file_find(rank->pid, rank->app->directory, time(NULL) - CLOCK_SKEW_S)
                     : NULL;
    Crash *crash =
        core ? wire_copy(&(Crash){WIRE(crash), .signal = rank->exit.signal, .pid = rank->pid, .core = core})
             : NULL;

    free(core);
    return crash;
}

/* A wrapper may pass its program's status on much later, or soon give one of its own. A helper's crash that
 * the rank has long survived explains nothing. */
static bool explains_end(const struct crashed_process *process, const struct supervised_rank *rank)
{
    uint32_t signo = process->crash->signal;

    if (rank->exit.signal || process->pid == rank->pid)
        return rank->exit.signal == signo;
    return rank->exit.code == STATUS_SIGNAL + signo || time(NULL) - process->at <= RECENT_S;
}

Crash *crashes_take(const struct supervised_rank *rank)
{
    struct crashes *crashes = rank->world->supervisor->crashes;
    struct crashed_process *process = crashes ? map_remove(&crashes->by_rank, rank->pid) : NULL;
    bool is_own = process && process->pid == rank->pid;

    if (!process || !explains_end(process, rank)) {
        crashed_process_free(process);
        return crash_from_exit(rank);
    }
    Crash *crash = wire_copy(process->crash);
    char *core = process->core_dir && (!is_own || rank->exit.dumped_core)
                     ? core_file_find(process->pid, process->core_dir, process->at - CLOCK_SKEW_S)
                     : NULL;
    if (core)
        crash->core = core;
    crashed_process_free(process);
    return crash;
}
