#include "cli/launcher_process.h"

#include <errno.h>
#include <unistd.h>

#include "lib/os/files.h"

static bool is_pid(const char *beginning)
{
    const char *end = beginning + strspn(beginning, "0123456789");

    return end > beginning && (!*end || strcmp(end, "\n") == 0);
}

static bool report_pid(const char *path, struct error *err)
{
    char *line = xasprintf("%d\n", (int)getpid());
    int fd = strcmp(path, "-") == 0 ? STDOUT_FILENO : strcmp(path, "+") == 0 ? STDERR_FILENO : -1;
    bool saved = (fd < 0 ? file_save(path, is_pid, line) : write_all(fd, line, strlen(line))) ||
                 error_set(err, "cannot write %s: %s", path,
                           errno == EEXIST ? "the file exists and holds no process id" : strerror(errno));

    free(line);
    return saved;
}

bool launcher_process_prepare(const struct command *command, struct error *err)
{
    if (command->detach && (command->report_pid || command->print_exit_codes)) {
        error_set(err,
                  "--report-pid and -print-all-exitcodes need a launcher that stays, and --detach has none");
        return error_hint(err, "use the job's id, which it prints, with 'tutti kill' or 'tutti wait --json'");
    }
    if (command->own_session)
        setsid(); /* the leader of a process group stays where it is, as in PRRTE */
    return !command->report_pid || report_pid(command->report_pid, err);
}
