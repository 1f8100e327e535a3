#include "cli/options/join.h"

#include "lib/base/buf.h"
#include "lib/placement/limits.h"
#include "lib/placement/number.h"

enum {
    DEFAULT_PORT = 29400,              /* as torchrun's */
    START_TIMEOUT_MS = 15 * 60 * 1000, /* a pod may wait for a machine, and then pull an image of many GB */
    ENDLESS_RESTARTS = 1000000,
};

static JoinSpec *join_of(struct request *request)
{
    if (!request->pool->join)
        request->pool->join = wire_new(&join_spec__descriptor);
    return request->pool->join;
}

bool set_join(struct request *request, const char *value, struct error *err)
{
    JoinSpec *join = join_of(request);
    bool bracketed = *value == '[';
    const char *host = value + bracketed, *end = host + strcspn(host, bracketed ? "]" : ":");
    const char *rest = end + (*end == ']');

    if (end == host || (bracketed && !*end) || (*rest && (*rest != ':' || strchr(rest + 1, ':'))))
        return error_set(err, "'%.200s' is not HOST:PORT, such as n1:29400 or [fd00::1]:29400", value);
    char *name = xstrndup(host, end - host);
    wire_set(&join->host, name);
    free(name);
    join->port = DEFAULT_PORT;
    return !*rest || number_parse(rest + 1, 1, UINT16_MAX, &join->port, err);
}

bool set_join_hosts(struct request *request, const char *value, struct error *err)
{
    JoinSpec *join = join_of(request);
    const char *colon = strchr(value, ':');
    char *least = xstrndup(value, strcspn(value, ":"));
    bool ok = number_parse(least, 1, MAX_HOSTS, &join->min_hosts, err) &&
              number_parse(colon ? colon + 1 : least, join->min_hosts, MAX_HOSTS, &join->max_hosts, err);

    free(least);
    return ok;
}

bool set_join_place(struct request *request, const char *value, struct error *err)
{
    uint32_t number = 0;
    bool ok = number_parse(value, 0, MAX_HOSTS - 1, &number, err);

    join_of(request)->place = number + 1;
    return ok;
}

bool set_join_key_file(struct request *request, const char *value, struct error *err)
{
    wire_set(&join_of(request)->key_file, value);
    return *value || error_set(err, "the file's name is empty");
}

bool set_join_id(struct request *request, const char *value, struct error *err)
{
    char *id = xasprintf("--join-id %s", value);

    wire_set(&join_of(request)->id, id);
    free(id);
    return true;
}

bool set_join_as_head(struct request *request, const char *value, struct error *err)
{
    join_of(request)->is_head = true;
    return true;
}

/* The first thing in the request that cannot go with --join, or NULL. */
static const char *find_conflict(const struct request *request)
{
    const struct command *command = request->command;

    VEC_EACH (segment, &request->segments)
        if (segment->host_lists.count || segment->host_files.count || request->extras.file)
            return "a list of hosts: each host comes by running this command";
    return command->pool_name          ? "--pool: a pool has its own hosts"
           : command->job->spares      ? "--spares: with --restarts, a host too many waits as a spare anyway"
           : command->detach           ? "--detach: each command prints its own host's output"
           : command->show_map         ? "--display-map: the hosts are not known yet, and -v names them"
           : request->extras.not_local ? "--nolocal: every host that joins runs ranks"
                                       : NULL;
}

bool join_resolve(struct request *request, struct error *err)
{
    const JoinSpec *join = request->pool->join;
    const char *conflict = find_conflict(request);

    if (!*join->host) {
        error_set(err, "--nnodes, --node-rank and --key-file need --join HOST:PORT");
        return error_hint(err, "to have tutti start on other hosts itself, name them with -H");
    }
    if (!join->max_hosts)
        return error_set(err, "--join needs --nnodes, to know how many hosts to wait for");
    if (join->place > join->max_hosts)
        return error_set(err, "--node-rank is %u, but the last of %u hosts has number %u", join->place - 1,
                         join->max_hosts, join->max_hosts - 1);
    if (conflict)
        return error_set(err, "--join cannot be used with %s", conflict);
    /* Under srun, each task is one of the commands, and has its own host to run on. */
    request->ignored_allocations = ~0U;
    request->pool->launcher = LAUNCHER__LAUNCHER_SSH;
    free(request->default_hostfile);
    request->default_hostfile = NULL;
    if (!option_was_given(request, "start-timeout"))
        request->pool->start_timeout_ms = START_TIMEOUT_MS;
    for (size_t i = request->env.count; i--;)
        if (env_get(&request->env.items[i], 1, "TUTTI_KEY"))
            request_drop_env(request, i);
    return true;
}

/* Without --join-id, hosts belong to one job if they run the same programs with the same arguments. */
static char *describe_programs(const JobSpec *job)
{
    struct buf text = {0};

    for (size_t app = 0; app < job->n_apps; app++)
        for (size_t i = 0; i < job->apps[app]->n_argv; i++)
            buf_printf(&text, "%s%s", i ? " " : app ? " : " : "", job->apps[app]->argv[i]);
    return buf_take(&text);
}

bool join_resolve_size(struct request *request, struct error *err)
{
    JoinSpec *join = request->pool->join;
    JobSpec *job = request->command->job;
    bool elastic = join->min_hosts < join->max_hosts;

    if (!*join->id)
        join->id = describe_programs(job);
    join->sized_by_hosts = job->n_apps == 1 && !job->apps[0]->count;
    if (elastic && !join->sized_by_hosts) {
        error_set(err, "a job whose hosts come and go cannot have a fixed number of ranks");
        return error_hint(err, "give one program, with --ppn in place of -n");
    }
    /* As each host's own slots, --ppn may differ between hosts. */
    if (join->sized_by_hosts && job->placement->per_host) {
        request->pool->hosts[0]->slots = job->placement->per_host;
        job->placement->per_host = 0;
    }
    if (elastic && !job->restarts) {
        job->restarts = ENDLESS_RESTARTS;
        job->restarts_for_hosts_only = true;
    }
    return true;
}
