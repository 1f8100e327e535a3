#include "cli/options/compat/torchrun.h"

#include "cli/options/handlers.h"
#include "cli/options/parse.h"
#include "cli/options/resolve.h"

#include "lib/placement/gpus.h"
#include "lib/placement/text.h"

#define DEFAULT_GRACE "30"

bool torchrun_imply(struct request *request, const char *name, const char *value, struct error *err)
{
    return !option_claim(request, option_named(name)) || option_apply_as(request, name, "%", value, err);
}

/* `kind` is cpu, gpu, xpu or auto. */
static bool count_devices(const struct request *request, const char *kind, size_t *count, struct error *err)
{
    hwloc_topology_t topology = topology_load(err);
    struct gpus gpus = {0};

    if (!topology)
        return false;
    bool ok = text_is_one_of(kind, "cpu") || gpus_find(&request->env, &gpus, err);

    *count = gpus.list.count;
    if (*count == 0 && text_is_one_of(kind, "cpu|auto"))
        *count = hwloc_bitmap_weight(hwloc_topology_get_topology_cpuset(topology));
    if (ok && *count == 0) {
        error_set(err, "no GPU is visible");
        ok = error_hint(err, "check %s, or give a number", gpus.variable);
    }
    gpus_clear(&gpus);
    hwloc_topology_destroy(topology);
    return ok;
}

static bool set_ranks(struct request *request, const char *value, struct error *err)
{
    size_t count;

    if (!text_is_one_of(value, "cpu|gpu|xpu|auto"))
        return torchrun_imply(request, "ppn", value, err) ||
               error_hint(err, "give a number, gpu, cpu or auto");
    if (!count_devices(request, value, &count, err))
        return false;
    char *number = xasprintf("%zu", count);
    bool ok = torchrun_imply(request, "ppn", number, err);

    free(number);
    return ok;
}

static bool set_restarts(struct request *request, const char *value, struct error *err)
{
    return torchrun_imply(request, "restarts", value, err);
}

static bool set_grace(struct request *request, const char *value, struct error *err)
{
    return torchrun_imply(request, "grace", value, err);
}

static bool check_signal(struct request *request, const char *name, struct error *err)
{
    return text_is_one_of(name,
                          "SIGTERM|SIGINT|SIGHUP|SIGQUIT|SIGUSR1|SIGUSR2|SIGALRM|SIGURG|SIGABRT|SIGXCPU") ||
           error_set(err, "tutti does not pass on '%.80s'", name) ||
           error_hint(err, "'tutti kill --signal' sends any signal");
}

static bool check_signals(struct request *request, const char *value, struct error *err)
{
    return for_each_item(request, value, ", ", check_signal, err);
}

static bool set_numa_binding(struct request *request, const char *mode, struct error *err)
{
    const char *part = text_is_one_of(mode, "node")           ? "numa"
                       : text_is_one_of(mode, "core-complex") ? "l3cache"
                       : text_is_one_of(mode, "exclusive")    ? "gpu"
                                                              : mode;

    request->command->job->placement->near_gpus = true;
    return torchrun_imply(request, "bind-to", part, err);
}

static void put_variable(struct request *request, const char *name, const char *value)
{
    App *app = request_segment(request)->app;

    WIRE_APPEND(app, env, xasprintf("%s=%s", name, value));
}

static bool set_role(struct request *request, const char *value, struct error *err)
{
    put_variable(request, "ROLE_NAME", value);
    return true;
}

static bool set_virtual_rank(struct request *request, const char *value, struct error *err)
{
    put_variable(request, "LOCAL_RANK", "0");
    request->command->job->placement->gpus_per_rank = 1;
    return true;
}

static bool apply_options(const struct torchrun_line *line, struct request *request, struct error *err)
{
    static option_fn *const effects[TORCHRUN_OPTIONS] = {
        [TORCHRUN_NPROC_PER_NODE] = set_ranks,
        [TORCHRUN_MAX_RESTARTS] = set_restarts,
        [TORCHRUN_SHUTDOWN_TIMEOUT] = set_grace,
        [TORCHRUN_SIGNALS_TO_HANDLE] = check_signals,
        [TORCHRUN_ROLE] = set_role,
        [TORCHRUN_NUMA_BINDING] = set_numa_binding,
        [TORCHRUN_VIRTUAL_LOCAL_RANK] = set_virtual_rank,
    };
    const char *grace = request_variable(request, "TORCH_ELASTIC_SHUTDOWN_TIMEOUT");

    for (enum torchrun_option option = 0; option < TORCHRUN_OPTIONS; option++)
        if (effects[option] && line->values[option] && !effects[option](request, line->values[option], err))
            return torchrun_line_blame(line, option, err);
    return set_grace(request, grace ? grace : DEFAULT_GRACE, err) ||
           error_prefix(err, "TORCH_ELASTIC_SHUTDOWN_TIMEOUT: ");
}

/* PyTorch's torchrun uses the Python that it is installed in. The one in PATH is the nearest to that. */
static const char *choose_python(const struct request *request)
{
    const char *chosen = request_variable(request, "PYTHON_EXEC");

    return chosen ? chosen : parse_is_program(request, "python") ? "python" : "python3";
}

static bool set_program(const struct torchrun_line *line, struct request *request, struct error *err)
{
    App *app = request_segment(request)->app;
    bool module = line->values[TORCHRUN_MODULE] && !line->values[TORCHRUN_RUN_PATH];
    bool python = !line->values[TORCHRUN_NO_PYTHON] || line->values[TORCHRUN_RUN_PATH];

    if (!*line->script || !**line->script) {
        error_set(err, "no script is given");
        return error_hint(err,
                          "usage: torchrun [OPTIONS] SCRIPT [ARGS]; 'torchrun --help' lists the options");
    }
    if (module && !python)
        return error_set(err, "--module cannot be combined with --no-python");
    if (python) {
        WIRE_APPEND(app, argv, xstrdup(choose_python(request)));
        WIRE_APPEND(app, argv, xstrdup("-u"));
    }
    if (module)
        WIRE_APPEND(app, argv, xstrdup("-m"));
    for (char *const *word = line->script; *word; word++)
        if (word != line->separator)
            WIRE_APPEND(app, argv, xstrdup(*word));
    return true;
}

bool torchrun_parse(struct request *request, char *const *args, struct error *err)
{
    JobSpec *job = request->command->job;
    struct torchrun_line line = {0};
    const char *run_id = NULL;

    if (!torchrun_line_read(&line, request, args, err))
        return false;
    if (request->action)
        return true;
    job->torch_env = job->as_torchrun = job->omit_ompi_env = true;
    request->ignored_allocations = ~0U;   /* srun starts one torchrun on each host */
    request_export(request, "TUTTI_KEY"); /* also where there is one host, and it is not used */
    if (!set_program(&line, request, err) || !apply_options(&line, request, err) ||
        !torchrun_rendezvous(&line, request, &run_id, err))
        return false;
    if (run_id)
        put_variable(request, "TORCHELASTIC_RUN_ID", run_id);
    return request_resolve(request, err) && torchrun_logs(&line, request, run_id, err);
}
