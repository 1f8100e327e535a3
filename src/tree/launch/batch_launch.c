#include "tree/launch/batch_launch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/idset.h"
#include "lib/base/map.h"
#include "lib/os/loop.h"
#include "lib/wire/msg.h"
#include "tree/launch/bootstrap.h"
#include "tree/launch/diagnosis.h"
#include "tree/launch/remote.h"
#include "tree/launch/slurm.h"

enum {
    LONGEST_SHOWN_COMMAND = 440
};

struct batch_launch {
    const struct launch_context *context;
    Boot *boot;
    char *options;
    struct map assignments; /* by node: those of the Boot that are still waited for */
    struct timer *timer;
    bool begun, telling;
    bool aborted; /* by srun, for the fault of some hosts; it runs again for the others */
    struct child *child;
    char *command; /* as the user is shown it */
    char *file;    /* holds the Boot */
};

static void batch_launch_free(struct batch_launch *step)
{
    child_free(step->child);
    timer_free(step->timer);
    if (step->file)
        unlink(step->file);
    map_clear(&step->assignments, NULL);
    wire_free(step->boot);
    free(step->options);
    free(step->command);
    free(step->file);
    free(step);
}

void batch_launch_leave(struct batch_launch *step, uint32_t node)
{
    map_remove(&step->assignments, node);
    if (!step->assignments.count && !step->telling)
        batch_launch_free(step);
}

/* For those of `nodes` that are still waited for, or for all with NULL. The step may be gone afterwards. */
static void report_end(struct batch_launch *step, const struct idset *nodes, bool presumed,
                       const struct error *err)
{
    step->telling = true;
    for (size_t i = 0; i < step->boot->n_assignments; i++) {
        uint32_t node = step->boot->assignments[i]->node;

        if ((!nodes || idset_has(nodes, node)) && map_remove(&step->assignments, node))
            step->context->ops->ended(step->context->ctx,
                                      &(struct agent_end){node, true, err->text, err->hint, presumed});
    }
    step->telling = false;
    batch_launch_leave(step, ID_NONE);
}

static uint32_t node_named(const struct batch_launch *step, const char *host)
{
    for (size_t i = 0; i < step->boot->n_assignments; i++)
        if (strcmp(step->boot->assignments[i]->host, host) == 0)
            return step->boot->assignments[i]->node;
    return ID_NONE;
}

static void add_nodes_named(const struct batch_launch *step, const char *list, struct idset *nodes)
{
    struct strv hosts = {0};

    slurm_expand_hosts(list, &hosts);
    for (size_t i = 0; i < hosts.count; i++) {
        uint32_t node = node_named(step, hosts.items[i]);

        if (node != ID_NONE)
            idset_add(nodes, node);
    }
    strv_clear(&hosts);
}

/* The tasks share their standard error, but those that fail together mostly do so for one reason. */
static struct error explain_exit(const struct batch_launch *step, int code)
{
    char *words = child_last_words(step->child, 1);
    struct error err =
        diagnose_daemon(step->boot, diagnose_shell_status(code), code != STATUS_NOT_FOUND, words);

    free(words);
    return err;
}

static void show_command(const struct batch_launch *step, struct error *err)
{
    error_hint(err, "the command was: %.*s%s", LONGEST_SHOWN_COMMAND, step->command,
               strlen(step->command) > LONGEST_SHOWN_COMMAND ? "..." : "");
}

static bool on_line(void *ctx, const char *line)
{
    struct batch_launch *step = ctx;
    uint32_t node = ID_NONE;
    char *how = bootstrap_read_death(line, &node), *host = NULL;
    struct idset nodes = {0};
    struct error err;
    int code = -1;

    if (how) {
        error_set(&err, "%s", how);
    } else if ((host = slurm_read_refusal(line, &err))) {
        show_command(step, &err);
        node = node_named(step, host);
        step->aborted = step->aborted || map_get(&step->assignments, node);
    } else if (!step->aborted && (host = slurm_read_loss(line, &code, &err))) {
        add_nodes_named(step, host, &nodes);
        /* Slurm tells the srun of an external launcher's step nothing about nodes. */
        if (ends_with(line, ": Killed") && slurm_wants_external_step(step->boot->pool))
            error_hint(&err,
                       "Slurm kills every daemon when one of the nodes fails; 'sinfo -R' lists such nodes");
    }
    if (code >= 0)
        err = explain_exit(step, code);
    free(how);
    free(host);
    if (node != ID_NONE)
        idset_add(&nodes, node);
    bool used = !idset_is_empty(&nodes);
    if (used)
        report_end(step, &nodes, slurm_is_node_failure(line), &err);
    idset_clear(&nodes);
    return used || diagnose_is_harmless(line);
}

static void run_again(struct batch_launch *step)
{
    Boot *boot = step->boot;
    size_t kept = 0;

    for (size_t i = 0; i < boot->n_assignments; i++) {
        if (map_get(&step->assignments, boot->assignments[i]->node))
            boot->assignments[kept++] = boot->assignments[i];
        else
            wire_free(boot->assignments[i]);
    }
    boot->n_assignments = kept;
    boot->node = boot->assignments[0]->node;
    wire_set(&boot->host->name, boot->assignments[0]->host);
    child_free(step->child);
    step->child = NULL;
    step->aborted = false;
    timer_set(step->timer, 0);
}

static void on_end(void *ctx, int status)
{
    struct batch_launch *step = ctx;

    if (step->aborted) {
        run_again(step);
        return;
    }
    char *words = child_last_words(step->child, 3), *end = child_describe_end(status);
    struct error err;

    error_set(&err, "%s %s%s%s", remote_agent_name(step->context->method, step->boot->pool), end,
              words[0] ? ": " : "", words);
    if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
        show_command(step, &err);
    if (step->context->method == METHOD_PBS && !words[0] && WIFEXITED(status) && WEXITSTATUS(status) != 0)
        error_hint(&err, "PBS puts what the daemon has said in the job's error file; the command was: %.*s",
                   LONGEST_SHOWN_COMMAND, step->command);
    free(words);
    free(end);
    report_end(step, NULL, true, &err);
}

/* pbs_tmrsh passes no standard input on, so there the Boot waits in a private file in the home directory. */
static int store_boot(struct batch_launch *step, struct error *err)
{
    const char *home = getenv("HOME");
    int fd;

    if (step->context->method == METHOD_PBS) {
        step->file = xasprintf("%s/.tutti-boot-XXXXXX", home ? home : "");
        fd = mkostemp(step->file, O_CLOEXEC);
    } else {
        fd = memfd_create("boot", MFD_CLOEXEC);
    }
    if (fd >= 0 && bootstrap_write(fd, step->boot) && lseek(fd, 0, SEEK_SET) == 0)
        return fd;
    error_set(err, "cannot store the daemon's orders in %s: %s", step->file ? home : "memory",
              strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

/* These commands differ in whether a shell reads their arguments, so the words are kept plain. */
static void rsh_command(struct strv *argv, const struct batch_launch *step)
{
    enum method method = step->context->method;
    char *program = (char *)remote_program(step->boot);

    remote_add_agent(argv, method, step->boot->pool);
    if (method == METHOD_GRID_ENGINE)
        strv_add(argv, "-inherit");
    strv_add(argv, step->boot->host->name);
    strv_split(argv, step->boot->pool->launch_agent, " \t");
    if (method == METHOD_PBS) {
        strv_add(argv, "/usr/bin/env");
        strv_addf(argv, BOOTSTRAP_FILE "=%s", step->file);
        strv_add(argv, program);
    } else {
        strv_take(argv, remote_quote(&program, 1));
    }
    strv_add(argv, "daemon");
}

static bool run(struct batch_launch *step, struct error *err)
{
    static const struct child_ops ops = {.line = on_line, .ended = on_end};
    struct strv argv = {0}, env = {0};

    if (!step->boot->listeners[0]->n_addresses)
        return error_set(err, "daemons that %s starts must connect to the launcher, and cannot",
                         remote_agent_name(step->context->method, step->boot->pool));
    if (!remote_check_host(step->boot->host, err))
        return false;
    if (step->context->method == METHOD_SLURM)
        slurm_command(&argv, step->boot, step->options);
    int input = store_boot(step, err);
    if (input < 0) {
        strv_clear(&argv);
        return false;
    }
    if (step->context->method != METHOD_SLURM)
        rsh_command(&argv, step); /* it names the Boot's file */
    strv_extend(&env, step->boot->srun_env, step->boot->n_srun_env);
    struct child_spec spec = {.argv = argv.items,
                              .env = env.items,
                              .in = step->file ? CHILD_NULL : input,
                              .out = CHILD_NULL,
                              .fate = CHILD_KILLED};
    free(step->command);
    step->command = remote_quote(argv.items, argv.count);
    step->child = child_new(step->context->loop, step->context->reaper, &spec, &ops, step, err);
    close(input);
    strv_clear(&argv);
    strv_clear(&env);
    return step->child != NULL;
}

static void begin(void *ctx)
{
    struct batch_launch *step = ctx;
    struct error err;

    step->begun = true;
    if (!run(step, &err))
        report_end(step, NULL, true, &err);
}

static void add_assignment(struct batch_launch *step, const Boot *boot)
{
    NodeAssignment *assignment =
        wire_copy(&(NodeAssignment){WIRE(node_assignment), .host = boot->host->name, .node = boot->node});

    WIRE_APPEND(step->boot, assignments, assignment);
    map_put(&step->assignments, boot->node, assignment);
}

struct batch_launch *batch_launch_new(const struct launch_context *context, const Boot *boot,
                                      const char *options)
{
    struct batch_launch *step = xmalloc(sizeof *step);

    *step = (struct batch_launch){
        .context = context, .boot = wire_copy(boot), .timer = timer_new(context->loop, begin, step)};
    step->options = xstrdup(options);
    step->boot->dials = true;
    add_assignment(step, boot);
    timer_set(step->timer, 0);
    return step;
}

bool batch_launch_join(struct batch_launch *step, const Boot *boot, const char *options)
{
    if (step->context->method != METHOD_SLURM || step->begun ||
        step->boot->host->het_group != boot->host->het_group || strcmp(step->options, options) != 0)
        return false;
    add_assignment(step, boot);
    return true;
}

const struct child *batch_launch_child(const struct batch_launch *step)
{
    return step->child;
}
