/* torchrun's --redirects, --tee and --local-ranks-filter, as an output style. */
#include "cli/options/compat/torchrun.h"

#include <errno.h>

#include "lib/base/template.h"
#include "lib/os/files.h"
#include "lib/placement/limits.h"
#include "lib/placement/number.h"

enum {
    LAST_LOCAL_RANK = MAX_RANKS_PER_HOST - 1
};

/* For standard output and for standard error, the local ranks that an option names. */
struct streams {
    struct idset ranks[2];
};

static bool add_streams(struct streams *streams, const char *item, bool alone, struct error *err)
{
    char *rank = xstrndup(item, strcspn(item, ":"));
    const char *colon = strchr(item, ':');
    uint32_t first = 0, bits = 0;
    bool ok = (colon ? number_parse(rank, 0, LAST_LOCAL_RANK, &first, err) : alone) &&
              number_parse(colon ? colon + 1 : item, 0, 3, &bits, err);

    for (size_t i = 0; ok && i < COUNT_OF(streams->ranks); i++)
        if (bits & 1U << i)
            idset_add_range(&streams->ranks[i], first, colon ? first : LAST_LOCAL_RANK);
    free(rank);
    return ok;
}

static bool read_streams(const struct torchrun_line *line, enum torchrun_option option,
                         struct streams *streams, struct error *err)
{
    struct strv items = {0};
    bool ok = true;

    strv_split(&items, line->values[option], ",");
    for (size_t i = 0; ok && i < items.count; i++)
        ok = add_streams(streams, items.items[i], items.count == 1, err);
    strv_clear(&items);
    if (ok)
        return true;
    error_set(err, "'%.80s' is neither a number from 0 to 3, nor one for each local rank, as in 0:1,1:2",
              line->values[option]);
    return torchrun_line_blame(line, option, err);
}

static bool read_filter(const struct torchrun_line *line, struct idset *shown, struct error *err)
{
    const char *value = line->values[TORCHRUN_LOCAL_RANKS_FILTER];
    struct number_list list = {0};
    bool ok = !value || number_list_parse(value, LAST_LOCAL_RANK, &list, err);

    if (!value)
        idset_add_range(shown, 0, LAST_LOCAL_RANK);
    VEC_EACH (range, &list.ranges)
        idset_add_range(shown, range->first, range->last);
    VEC_CLEAR(&list.ranges);
    return ok || torchrun_line_blame(line, TORCHRUN_LOCAL_RANKS_FILTER, err);
}

/* A request that is resolved has given its environment to the job. */
static const char *variable_or(const struct request *request, const char *name, const char *otherwise)
{
    const char *value = env_get(request->command->job->env, request->command->job->n_env, name);

    return value && *value ? value : otherwise;
}

/* Takes `text`. */
static char *fill(char *text, const char *name, const char *value)
{
    char *filled = template_fill(text, name, value);

    free(text);
    return filled;
}

static char *make_tag(const struct torchrun_line *line, const struct request *request)
{
    char *role = style_escape(line->values[TORCHRUN_ROLE]);
    char *tag = style_escape(
        variable_or(request, "TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE", "[${role_name}${local_rank}]:"));

    tag = fill(fill(fill(tag, "rank", "%r"), "local_rank", "%l"), "role_name", role);
    free(role);
    return tag;
}

/* Each command has a new directory, so that hosts and runs can share --log-dir. */
static bool name_files(const struct torchrun_line *line, struct request *request, const char *run_id,
                       struct error *err)
{
    const char *chosen = line->values[TORCHRUN_LOG_DIR];
    const char *parent = chosen ? chosen : variable_or(request, "TMPDIR", "/tmp");
    char *dir = xasprintf("%s/%s_XXXXXX", parent, chosen && run_id ? run_id : "torchelastic");
    bool ok = (file_make_parents(dir) && mkdtemp(dir)) ||
              error_set(err, "cannot make a directory for the logs in %s: %s", parent, strerror(errno));
    char *escaped = style_escape(dir);

    for (size_t i = 0; ok && i < COUNT_OF(request->command->output.files); i++) {
        request->command->output.files[i] = xasprintf("%s/attempt_%%a/%%l/%%s.log", escaped);
    }
    if (ok && !chosen)
        request_warn(request, "the logs are in %s", dir);
    free(escaped);
    free(dir);
    return ok;
}

/* Returns whether any stream goes to a file. */
static bool choose_routes(const struct streams *redirected, const struct streams *teed,
                          const struct idset *shown, struct output_style *style)
{
    for (size_t i = 0; i < COUNT_OF(style->routes); i++) {
        struct output_routes *routes = &style->routes[i];

        idset_add_all(&routes->to_file, &redirected->ranks[i]);
        idset_add_all(&routes->to_file, &teed->ranks[i]);
        idset_add_all(&routes->to_stream, shown);
        IDSET_EACH (rank, &redirected->ranks[i])
            if (!idset_has(&teed->ranks[i], rank))
                idset_remove(&routes->to_stream, rank);
    }
    return !idset_is_empty(&style->routes[0].to_file) || !idset_is_empty(&style->routes[1].to_file);
}

static bool apply_routes(const struct torchrun_line *line, struct request *request, const char *run_id,
                         bool to_files, struct error *err)
{
    struct output_style *style = &request->command->output;

    if (!to_files && !line->values[TORCHRUN_LOCAL_RANKS_FILTER])
        return true;
    if (request->command->detach || style->files[0] || style->files[1] || style->tag || style->merge_errors)
        return error_set(err, "--redirects, --tee and --local-ranks-filter cannot be combined with --detach, "
                              "or with tutti's own options for output");
    style->routed = true;
    style->tag = make_tag(line, request);
    return !to_files || name_files(line, request, run_id, err);
}

bool torchrun_logs(const struct torchrun_line *line, struct request *request, const char *run_id,
                   struct error *err)
{
    const char *dir = line->values[TORCHRUN_LOG_DIR];
    struct streams redirected = {0}, teed = {0};
    struct idset shown = {0};
    bool ok = read_streams(line, TORCHRUN_REDIRECTS, &redirected, err) &&
              read_streams(line, TORCHRUN_TEE, &teed, err) && read_filter(line, &shown, err);

    if (ok && !(dir && strcmp(dir, "/dev/null") == 0)) /* which turns all three off */
        ok = apply_routes(line, request, run_id,
                          choose_routes(&redirected, &teed, &shown, &request->command->output), err);
    for (size_t i = 0; i < COUNT_OF(teed.ranks); i++) {
        idset_clear(&redirected.ranks[i]);
        idset_clear(&teed.ranks[i]);
    }
    idset_clear(&shown);
    return ok;
}
