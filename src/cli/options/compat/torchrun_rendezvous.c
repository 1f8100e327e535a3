/* torchrun's rendezvous, as tutti's --join. */
#include "cli/options/compat/torchrun.h"

#include "cli/options/handlers.h"
#include "cli/options/join.h"
#include "lib/placement/text.h"

#define STATIC_PORT "29500"

static bool is_static(const struct torchrun_line *line)
{
    return text_is_one_of(line->values[TORCHRUN_RDZV_BACKEND], "static");
}

/* The caller frees it. */
static char *endpoint_of(const struct torchrun_line *line)
{
    const char *host = line->values[TORCHRUN_MASTER_ADDR], *port = line->values[TORCHRUN_MASTER_PORT];
    bool bare_ipv6 = *host != '[' && strchr(host, ':');

    if (line->values[TORCHRUN_RDZV_ENDPOINT])
        return xstrdup(line->values[TORCHRUN_RDZV_ENDPOINT]);
    if (!is_static(line))
        return xstrdup("localhost");
    return xasprintf("%s%s%s:%s", bare_ipv6 ? "[" : "", host, bare_ipv6 ? "]" : "",
                     port ? port : STATIC_PORT);
}

static bool read_endpoint(const struct torchrun_line *line, struct request *request, struct error *err)
{
    char *endpoint = endpoint_of(line);
    bool ok = torchrun_imply(request, "join", endpoint, err);

    free(endpoint);
    if (ok)
        return true;
    return line->values[TORCHRUN_RDZV_ENDPOINT] ? torchrun_line_blame(line, TORCHRUN_RDZV_ENDPOINT, err)
                                                : error_prefix(err, "--master-addr and --master-port: ");
}

static bool apply_setting(struct request *request, const char *setting, struct error *err)
{
    char *copy = xstrdup(setting), *value = copy;
    const char *key = text_trim(strsep(&value, "="));
    bool ok = true, is_host = false;

    if (!value || !*key || !*(value = text_trim(value)))
        ok = error_set(err, "'%.80s' is not KEY=VALUE", setting);
    else if (text_is_one_of(key, "join_timeout|timeout"))
        ok = torchrun_imply(request, "start-timeout", value, err);
    else if (text_is_one_of(key, "is_host"))
        ok = option_parse_truth(value, &is_host, err) && (!is_host || set_join_as_head(request, "", err));
    else if (text_is_one_of(key, "store_type") && !text_is_one_of(value, "tcp"))
        ok = error_set(err, "hosts can meet only over TCP");
    else if (!text_is_one_of(key, "store_type|read_timeout|close_timeout")) /* of a store that is not there */
        request_warn(request, "--rdzv-conf: %.80s has no effect under tutti", key);
    free(copy);
    return ok;
}

static bool join_hosts(const struct torchrun_line *line, struct request *request, struct error *err)
{
    JoinSpec *join = request->pool->join;

    if (!set_join_place(request, line->values[TORCHRUN_NODE_RANK], err))
        return torchrun_line_blame(line, TORCHRUN_NODE_RANK, err);
    if (is_static(line))
        join->min_hosts = join->max_hosts;
    else if (join->place == 1 || join->place > join->max_hosts || join->min_hosts < join->max_hosts)
        join->place = 0; /* PyTorch ignores it here, so the same 0 on every host must do */
    if (!for_each_item(request, line->values[TORCHRUN_RDZV_CONF], ",", apply_setting, err))
        return torchrun_line_blame(line, TORCHRUN_RDZV_CONF, err);
    if (line->values[TORCHRUN_LOCAL_ADDR])
        wire_set(&join->address, line->values[TORCHRUN_LOCAL_ADDR]);
    /* PyTorch's node 0 serves the store whatever --master-addr is, as it must behind NAT. */
    join->is_head_if_unanswered = is_static(line) && join->place == 1;
    return read_endpoint(line, request, err) &&
           torchrun_imply(request, "join-id", line->values[TORCHRUN_RDZV_ID], err);
}

/* With one host, an endpoint of the static backend is rank 0's own. Port 0 asks for any. */
static bool names_master(const struct torchrun_line *line)
{
    char *endpoint = endpoint_of(line);
    bool named = (line->values[TORCHRUN_RDZV_ENDPOINT] || line->values[TORCHRUN_MASTER_PORT]) &&
                 !line->values[TORCHRUN_STANDALONE] && is_static(line) && !ends_with(endpoint, ":0");

    free(endpoint);
    return named;
}

static bool stay_alone(const struct torchrun_line *line, struct request *request, struct error *err)
{
    const JoinSpec *join = request->pool->join;

    if (join->min_hosts > 1)
        return error_set(err, "--standalone runs on one host, but the job needs %u", join->min_hosts);
    if (names_master(line)) {
        if (!read_endpoint(line, request, err))
            return false;
        env_putf(&request->env_set, "MASTER_ADDR=%s", join->host);
        env_putf(&request->env_set, "MASTER_PORT=%u", join->port);
    } else if (line->values[TORCHRUN_LOCAL_ADDR]) {
        env_putf(&request->env_set, "MASTER_ADDR=%s", line->values[TORCHRUN_LOCAL_ADDR]);
    }
    wire_free(request->pool->join);
    request->pool->join = NULL;
    return true;
}

bool torchrun_rendezvous(const struct torchrun_line *line, struct request *request, const char **run_id,
                         struct error *err)
{
    bool standalone = line->values[TORCHRUN_STANDALONE];

    /* Kubeflow sets these as well, with the port on which tutti's hosts meet. */
    request_export(request, "MASTER_ADDR");
    request_export(request, "MASTER_PORT");
    if (!set_join_hosts(request, line->values[TORCHRUN_NNODES], err))
        return torchrun_line_blame(line, TORCHRUN_NNODES, err);
    if (!standalone && !text_is_one_of(line->values[TORCHRUN_RDZV_BACKEND], "static|c10d")) {
        error_set(err, "'%.80s' is not supported", line->values[TORCHRUN_RDZV_BACKEND]);
        error_hint(err, "use c10d, with one of the job's hosts as --rdzv-endpoint");
        return torchrun_line_blame(line, TORCHRUN_RDZV_BACKEND, err);
    }
    bool several = !standalone && request->pool->join->max_hosts > 1;

    if (several || (!standalone && !is_static(line)) || names_master(line))
        *run_id = line->values[TORCHRUN_RDZV_ID];
    return several ? join_hosts(line, request, err) : stay_alone(line, request, err);
}
