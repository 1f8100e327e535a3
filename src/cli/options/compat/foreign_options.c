#include "cli/options/compat/foreign_options.h"

#include <ctype.h>
#include <signal.h>

#include "cli/options/compat/intel.h"
#include "cli/options/handlers.h"
#include "lib/placement/number.h"
#include "lib/placement/text.h"

#define URI_SCHEME "tutti://"

static bool set_runtime_option(struct request *request, const char *item, struct error *err)
{
    char *key = xstrndup(item, strcspn(item, "="));
    const char *value = item + strlen(key) + (strchr(item, '=') != NULL);
    bool on = false, ok = true;

    if (text_is_one_of(key, "timeout|spawn-timeout|max-restarts|exec-agent")) {
        for (char *letter = key; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        ok = option_apply_as(request, key, "%", value, err);
    } else if (!option_parse_truth(value, &on, err)) {
        ok = false;
    } else if (text_is_one_of(key, "recoverable|continuous")) {
        request->command->job->recoverable = on;
    } else if (text_is_one_of(key, "error-nonzero-status")) {
        request->command->job->keep_going = !on;
    } else if (text_is_one_of(key, "donotlaunch")) {
        ok = !on || set_map_only(request, "", err);
    } else if (!text_is_one_of(key, "notifyerrors|show-progress|get-stack-traces|report-state-on-timeout|"
                                    "aggregate-help|fwd-environment")) {
        ok = error_set(err, "'%.80s' is not supported", key);
    }
    free(key);
    return ok;
}

bool set_runtime_options(struct request *request, const char *value, struct error *err)
{
    return for_each_item(request, value, ",", set_runtime_option, err);
}

bool set_singleton(struct request *request, const char *value, struct error *err)
{
    return number_parse(value, 1, UINT16_MAX, &request->command->job->singleton_port, err);
}

bool set_hydra_interface(struct request *request, const char *value, struct error *err)
{
    env_putf(&request->env_set, "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE=%s", value);
    return set_interfaces(request, value, err);
}

static bool read_uri_line(void *request, size_t number, char *line, struct error *err)
{
    return !starts_with(line, URI_SCHEME) || set_pool(request, line + strlen(URI_SCHEME), err);
}

bool read_pool_uri(struct request *request, const char *value, struct error *err)
{
    char *copy = xstrdup(value), *uri = text_trim(copy);
    bool ok = true;

    wire_set(&request->command->pool_name, "");
    if (starts_with(uri, "file:"))
        ok = text_read_lines(uri + strlen("file:"), "file", read_uri_line, request, err);
    else
        ok = read_uri_line(request, 1, uri, err);
    if (ok && !*request->command->pool_name && !text_is_one_of(uri, "search|system|system-first")) {
        error_set(err, "'%.200s' does not give a URI of the form " URI_SCHEME "NAME", uri);
        ok = error_hint(err, "start the pool with tutti's own prte");
    }
    free(copy);
    return ok;
}

static bool read_server_line(void *ctx, size_t number, char *line, struct error *err)
{
    if (starts_with(line, URI_SCHEME))
        wire_set(&((struct request *)ctx)->command->connect_to, line + strlen(URI_SCHEME));
    return true;
}

/* A job or a pool can stand in for the name server. What has an address, as a real one does, cannot. */
bool set_name_server(struct request *request, const char *value, struct error *err)
{
    struct command *command = request->command;
    bool is_file = starts_with(value, "file:") || starts_with(value, "FILE:");

    if (request->use != USE_OF(VERB_RUN)) {
        error_set(err, "tutti uses no name server, and the jobs of a pool or a batch need none");
        return error_hint(err, "another launch can reach them with tutti run --connect-to JOB");
    }
    wire_set(&command->connect_to, "");
    if (is_file && !text_read_lines(value + strlen("file:"), "file", read_server_line, request, err))
        return false;
    if (starts_with(value, "pid:") || !strpbrk(value, ":;"))
        wire_set(&command->connect_to, value);
    else
        read_server_line(request, 1, (char *)value, err);
    if (*command->connect_to)
        return true;
    error_set(err, "'%.200s' gives no job or pool of tutti's, and tutti cannot use a name server", value);
    return error_hint(
        err, "start the first launch with --name NAME instead, and the others with --connect-to NAME");
}

bool set_terminate(struct request *request, const char *value, struct error *err)
{
    request->command->verb = VERB_POOL_STOP;
    return request->persona.pooled || error_set(err, "only prun takes it");
}

bool set_daemonize(struct request *request, const char *value, struct error *err)
{
    request->command->foreground = false;
    return true;
}

bool ask_to_hand_over(struct request *request, const char *value, struct error *err)
{
    request->action = ACTION_HAND_OVER;
    return true;
}

bool set_ranks_pmix(struct request *request, const char *value, struct error *err)
{
    return option_apply_as(request, "x", "PMIX_PREFIX=%", value, err) &&
           option_apply_as(request, "prepend-env", "LD_LIBRARY_PATH=%/lib", value, err);
}

bool set_unrecoverable(struct request *request, const char *value, struct error *err)
{
    option_claim(request, option_named("recoverable"));
    request->command->job->recoverable = false;
    return true;
}

static bool check_forwarded_signal(struct request *request, const char *name, struct error *err)
{
    static const int forwarded[] = {SIGUSR1, SIGUSR2, SIGALRM, SIGURG, SIGABRT, SIGXCPU, SIGTSTP, SIGCONT};

    if (!set_signal(request, name, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(forwarded); i++)
        if (request->command->signal == forwarded[i])
            return true;
    error_set(err, "tutti passes on only SIGUSR1, USR2, ALRM, URG, ABRT, XCPU, TSTP and CONT, not %.80s",
              name);
    return error_hint(err, "'tutti kill --signal' sends any other");
}

bool check_forwarded_signals(struct request *request, const char *value, struct error *err)
{
    return for_each_item(request, value, ",", check_forwarded_signal, err);
}

bool set_x_forwarding(struct request *request, const char *value, struct error *err)
{
    request->x_option = "-X";
    return true;
}

bool set_no_x_forwarding(struct request *request, const char *value, struct error *err)
{
    request->x_option = "-x";
    return true;
}

bool set_host_order(struct request *request, const char *value, struct error *err)
{
    request->host_order = text_is_one_of(value, "ascending|up") ? 1 : -1;
    return text_is_one_of(value, "ascending|up|descending|down") ||
           error_set(err, "'%.80s' is neither ascending nor descending", value);
}

/* Hosts with equal counts keep their order. */
static void sort_hosts(HostSpec **hosts, size_t count, int order)
{
    for (size_t i = 1; i < count; i++) {
        HostSpec *host = hosts[i];
        size_t at = i;

        for (; at > 0 && order * ((int)hosts[at - 1]->slots - (int)host->slots) > 0; at--)
            hosts[at] = hosts[at - 1];
        hosts[at] = host;
    }
}

static void drop_host(HostSpec **hosts, size_t *count, const char *name)
{
    size_t kept = 0;

    for (size_t i = 0; i < *count; i++) {
        if (strcmp(hosts[i]->name, name) == 0)
            wire_free(hosts[i]);
        else
            hosts[kept++] = hosts[i];
    }
    *count = kept;
}

bool arrange_hosts(struct request *request, struct error *err)
{
    PoolSpec *pool = request->pool;
    Placement *placement = request->command->job->placement;

    if (placement->fixed_hosts && (request->host_order || request->most_hosts))
        return error_set(err, "-order-nodes and --max-vm-size cannot be combined with a host for each rank");
    sort_hosts(pool->hosts, pool->n_hosts, request->host_order);
    sort_hosts(placement->hosts, placement->n_hosts, request->host_order);
    while (request->most_hosts && pool->n_hosts > request->most_hosts) {
        HostSpec *last = pool->hosts[--pool->n_hosts];

        drop_host(placement->hosts, &placement->n_hosts, last->name);
        wire_free(last);
    }
    return true;
}

void apply_dialect_defaults(struct request *request)
{
    JobSpec *job = request->command->job;
    Placement *placement = job->placement;

    if (option_was_given(request, option_named("gwdir")))
        job->login_directory = false;
    VEC_EACH (segment, &request->segments)
        segment->app->index_argv = option_was_given(request, option_named("index-argv-by-rank"));
    if (request->persona.dialect == DIALECT_OPEN_MPI) {
        wire_set(&request->pool->daemon_name, "orted"); /* SageMaker's workers watch for it */
        job->stdout_terminal = true;
    }
    if (request->persona.dialect != DIALECT_HYDRA) {
        if (!placement->map && placement->bind && !placement->rank_by)
            placement->rank_by = LEVEL__THREAD;
        return;
    }
    job->omit_ompi_env = job->keep_going = true;
    if (placement->deal == PLACEMENT__DEAL__FILL && !placement->per_part)
        placement->deal = PLACEMENT__DEAL__LIST;
    /* Intel's mpiexec gives ranks an even share of the cores, as tutti does by default. MPICH's binds none.
     */
    if (!placement->cpus_per_rank && !placement->near_gpus && !intel_is_replaced(request) &&
        !option_was_given(request, option_named("bind-to")))
        placement->unbound = true;
}
