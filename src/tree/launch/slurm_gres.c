#include "tree/launch/slurm_gres.h"

#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/base/map.h"
#include "tree/launch/child.h"
#include "tree/launch/slurm.h"

#define COUNTED "(CNT:"

struct slurm_gres {
    void (*answered)(void *ctx);
    void *ctx;
    struct child *query;
    struct map nodes_by_gres; /* lists of nodes, by what each of them holds */
    struct map options;       /* by host, each one of `texts` */
    struct strv texts;
    bool ours; /* the record being read is this job's, and not that of another task of its array */
    /* How the job has asked for GPUs. A step inherits all of them only if that was by the node alone, and
     * none from --ntasks-per-gpu, which sets neither. */
    bool by_node, by_other;
};

/* The value of KEY in a line of "KEY=VALUE" words, or "". The caller frees it. */
static char *field(const char *line, const char *key)
{
    struct strv words = {0};

    strv_split(&words, line, " ");
    const char *found = env_get(words.items, words.count, key);
    char *value = xstrdup(found ? found : "");
    strv_clear(&words);
    return value;
}

static bool names_job(const char *line, const char *key)
{
    char *id = field(line, key);
    bool same = strcmp(id, slurm_job_id()) == 0;

    free(id);
    return same;
}

/* "gpu:a100:2(IDX:0,3),disk(CNT:8)" gives "gpu:a100:2,disk:8". */
static char *as_request(const char *held)
{
    struct buf text = {0};

    while (*held) {
        size_t plain = strcspn(held, "(");

        buf_add(&text, held, plain);
        held += plain;
        if (starts_with(held, COUNTED))
            buf_printf(&text, ":%llu", strtoull(held + strlen(COUNTED), NULL, 10));
        held += strcspn(held, ")");
        held += *held != '\0';
    }
    return buf_take(&text);
}

static void read_hosts(struct slurm_gres *gres, const char *line)
{
    char *list = field(line, "Nodes"), *held = field(line, "GRES"), *request = as_request(held);
    char *earlier = map_get_name(&gres->nodes_by_gres, request);

    if (*request)
        free(map_put_name(&gres->nodes_by_gres, request,
                          earlier ? xasprintf("%s,%s", earlier, list) : xstrdup(list)));
    free(list);
    free(held);
    free(request);
}

/* Slurm 22.05 refuses a --gres that other nodes of the job lack, unless they are excluded. */
static void settle_share(struct slurm_gres *gres, const struct map_entry *group)
{
    const char *lead = " --exclude=";
    struct strv hosts = {0};
    struct buf text = {0};

    buf_printf(&text, "--gres=%s", group->name);
    MAP_EACH (other, &gres->nodes_by_gres)
        if (other != group) {
            buf_printf(&text, "%s%s", lead, (char *)other->value);
            lead = ",";
        }
    char *options = buf_take(&text);
    strv_take(&gres->texts, options);
    slurm_expand_hosts(group->value, &hosts);
    for (size_t i = 0; i < hosts.count; i++)
        map_put_name(&gres->options, hosts.items[i], options);
    strv_clear(&hosts);
}

static bool on_line(void *ctx, const char *line)
{
    struct slurm_gres *gres = ctx;

    line += strspn(line, " ");
    if (starts_with(line, "JobId="))
        gres->ours = names_job(line, "JobId") || names_job(line, "HetJobId");
    else if (gres->ours && starts_with(line, "Nodes="))
        read_hosts(gres, line);
    else if (gres->ours && starts_with(line, "TresPer") && strstr(line, "gpu"))
        *(starts_with(line, "TresPerNode") ? &gres->by_node : &gres->by_other) = true;
    return true;
}

static void on_end(void *ctx, int status)
{
    struct slurm_gres *gres = ctx;

    child_free(gres->query);
    gres->query = NULL;
    MAP_EACH (group, &gres->nodes_by_gres)
        if (gres->by_other || (!gres->by_node && strstr(group->name, "gpu")))
            settle_share(gres, group);
    gres->answered(gres->ctx);
}

/* The versions that have steps for external launchers tell Open MPI so. */
static bool gets_external_step(const PoolSpec *pool)
{
    const char *args = getenv("PRTE_MCA_plm_slurm_args");

    return args && strstr(args, "--external-launcher") && slurm_wants_external_step(pool);
}

static bool is_worth_asking(const PoolSpec *pool)
{
    bool has_gpus = false;

    for (char **entry = environ; *entry; entry++)
        has_gpus = has_gpus || starts_with(*entry, "SLURM_GPUS") ||
                   starts_with(*entry, "SLURM_NTASKS_PER_GPU") ||
                   starts_with(*entry, "SLURM_NTASKS_PER_TRES") ||
                   (starts_with(*entry, "SLURM_TRES_PER_TASK") && strstr(*entry, "gpu"));
    return has_gpus && slurm_job_id() && !slurm_args_name_gpus(pool) && !gets_external_step(pool);
}

struct slurm_gres *slurm_gres_new(const struct launch_context *context, const PoolSpec *pool,
                                  void (*answered)(void *ctx), void *ctx)
{
    static const struct child_ops ops = {.line = on_line, .ended = on_end};
    struct slurm_gres *gres = xmalloc(sizeof *gres);
    struct child_spec spec = {.argv =
                                  (char *[]){"scontrol", "--details", "show", "job", slurm_job_id(), NULL},
                              .in = CHILD_NULL,
                              .out = CHILD_LINES,
                              .fate = CHILD_BOUND};
    struct error ignored;

    *gres = (struct slurm_gres){.answered = answered, .ctx = ctx};
    if (context->method == METHOD_SLURM && is_worth_asking(pool))
        gres->query = child_new(context->loop, context->reaper, &spec, &ops, gres, &ignored);
    return gres;
}

void slurm_gres_free(struct slurm_gres *gres)
{
    if (!gres)
        return;
    child_free(gres->query);
    map_clear(&gres->nodes_by_gres, free);
    map_clear(&gres->options, NULL);
    strv_clear(&gres->texts);
    free(gres);
}

bool slurm_gres_is_pending(const struct slurm_gres *gres)
{
    return gres->query != NULL;
}

const char *slurm_gres_options(const struct slurm_gres *gres, const char *host)
{
    const char *options = map_get_name(&gres->options, host);

    return options ? options : "";
}
