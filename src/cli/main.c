#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/launcher_process.h"
#include "cli/options/compat/torchrun_line.h"
#include "cli/options/help.h"
#include "cli/run.h"
#include "cli/watch_slurm.h"
#include "client/diagnostics.h"
#include "client/tool_port.h"
#include "detach/agent.h"
#include "detach/reach.h"

/* Otherwise a socket or a file would take a closed one's number, and get what is written there. A closed
 * input is empty. A closed output gets a descriptor that can neither be written nor opened anew for writing
 * (as /dev/stdout), so that what is lost there counts as a failure. */
static void open_standard_descriptors(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 &&
            (fd == STDIN_FILENO ? open("/dev/null", O_RDWR) : open("/", O_PATH)) < 0)
            exit(STATUS_TUTTI);
}

static int run_verb(struct command *command)
{
    int status;

    if (watch_slurm_job(command, &status))
        return status;
    switch (command->verb) {
    case VERB_RUN:
        return verb_run(command);
    case VERB_MAP:
        return verb_map(command);
    case VERB_DOCTOR:
        return verb_doctor(command);
    case VERB_PS:
        return verb_ps(command);
    case VERB_ATTACH:
    case VERB_LOGS:
        return verb_logs(command);
    case VERB_WAIT:
        return verb_wait(command);
    case VERB_KILL:
    case VERB_RESTART:
        return verb_kill(command);
    case VERB_GDB:
        return verb_gdb(command);
    case VERB_BATCH:
        return verb_batch(command);
    case VERB_DAEMON:
        return verb_daemon(command);
    default:
        return verb_pool(command);
    }
}

static int run_action(const struct request *request, char **argv)
{
    struct error err = {0};

    if (request->action == ACTION_HAND_OVER && !persona_hand_over("prte", argv, &err))
        return say_error(&err, STATUS_USAGE);
    if (request->action == ACTION_VERSION)
        persona_print_version(&request->persona);
    else if (request->action == ACTION_MANUAL)
        help_print_manual();
    else if (request->persona.dialect == DIALECT_TORCHRUN)
        torchrun_print_help();
    else
        help_print(request, request->action == ACTION_HELP_ALL);
    return 0;
}

static int check_output(int status)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        say("cannot write to standard output: %s", strerror(errno));
    return status == 0 && (ferror(stdout) || ferror(stderr)) ? STATUS_TUTTI : status;
}

int main(int argc, char **argv)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    struct invocation invocation = {argv, (const char *)getauxval(AT_EXECFN), environ};
    struct command command = {.verb = VERB_DAEMON};
    struct request request;
    struct error err = {0};
    int status = -1;

    open_standard_descriptors();
    if (argc > 1 && strcmp(argv[1], "daemon") == 0)
        return argc > 3 ? verb_calling_daemon(argv + 2) : run_verb(&command);
    if (argc > 3 && strcmp(argv[1], STANDBY_AGENT_OPTION) == 0)
        return standby_agent_main(argc, argv);
    if (argc == 3 && strcmp(argv[1], REACH_RELAY_OPTION) == 0)
        return reach_relay_main(argv[2]);
    if (argc == 5 && strcmp(argv[1], TOOL_SERVER_OPTION) == 0)
        return verb_tool_server(argv + 2);
    if (argc > 3 && strcmp(argv[1], "--complete") == 0) {
        help_complete(&(struct invocation){argv + 2, argv[2], environ});
        return check_output(0);
    }
    request_init(&request, &command, NULL);
    if (!parse_command(&request, &invocation, &err))
        status = run_refuse(&command, &err);
    else if (request.action)
        status = run_action(&request, argv);
    for (size_t i = 0; status < 0 && !command.quiet && i < request.warnings.count; i++)
        say("%s", request.warnings.items[i]);
    request_clear(&request);
    if (status < 0 && !launcher_process_prepare(&command, &err))
        status = run_refuse(&command, &err);
    if (status < 0)
        status = run_verb(&command);
    status = check_output(status);
    command_clear(&command);
    return status;
}
