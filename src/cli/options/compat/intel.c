#include "cli/options/compat/intel.h"

#include <ctype.h>
#include <hwloc.h>

#include "cli/options/environment.h"
#include "cli/options/handlers.h"
#include "cli/options/programs.h"
#include "lib/base/buf.h"
#include "lib/placement/limits.h"
#include "lib/placement/number.h"
#include "lib/placement/text.h"

static bool bind_to(struct request *request, const char *pattern, const char *value, struct error *err)
{
    /* A stronger setting replaces a weaker one, which is no second thought to warn of. */
    free(map_remove(&request->given, (uintptr_t)option_named("bind-to")));
    return option_apply_as(request, "bind-to", pattern, value, err);
}

static bool unsupported(const char *value, struct error *err)
{
    error_set(err, "'%.80s' is not supported", value);
    return error_hint(err, "use -bind-to, -map-by and --cpu-list");
}

static bool pin(struct request *request, const char *value, struct error *err)
{
    bool on = text_is_one_of(value, "enable");

    if (!text_is_one_of(value, "enable|disable") && !option_parse_truth(value, &on, err))
        return false;
    if (on)
        option_claim(request, option_named("bind-to")); /* or Hydra's dialect would bind none */
    return on || bind_to(request, "none", "", err);
}

/* Binds a host's ranks in turn to `sets`, each a list such as "0-3,8". Clears them. */
static bool bind_to_sets(struct request *request, struct strv *sets, struct error *err)
{
    for (size_t i = 0; i < sets->count; i++)
        for (char *comma = sets->items[i]; (comma = strchr(comma, ','));)
            *comma = '+';
    char *list = strv_join(sets->items, sets->count, ",");
    bool ok = bind_to(request, "user:%", list, err);

    free(list);
    strv_clear(sets);
    return ok;
}

/* "[55,aa]": a hexadecimal mask for each rank. */
static bool bind_to_masks(struct request *request, const char *value, struct error *err)
{
    struct strv masks = {0};
    bool ok = true;

    strv_split(&masks, value, "[], ");
    for (size_t i = 0; ok && i < masks.count; i++) {
        hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
        char *mask = masks.items[i];

        ok = (!mask[strspn(mask, "0123456789abcdefABCDEFx")] &&
              hwloc_bitmap_taskset_sscanf(cpus, mask) == 0 && !hwloc_bitmap_iszero(cpus)) ||
             error_set(err, "'%.80s' is not a hexadecimal mask of CPUs", mask);
        hwloc_bitmap_list_asprintf(&masks.items[i], cpus);
        hwloc_bitmap_free(cpus);
        free(mask);
    }
    ok = ok && bind_to_sets(request, &masks, err);
    strv_clear(&masks);
    return ok;
}

/* It follows the choice of domains. Adjacent ranks get adjacent ones unless they are to scatter. */
static bool pin_order(struct request *request, const char *value, struct error *err)
{
    Placement *placement = request->command->job->placement;

    if (text_is_one_of(value, "scatter"))
        *(placement->bind > LEVEL__SOCKET ? &placement->map : &placement->rank_by) = LEVEL__SOCKET;
    return text_is_one_of(value, "scatter|compact|bunch|spread") || unsupported(value, err);
}

/* A part of the host, or SIZE[:LAYOUT], or masks. */
static bool pin_domain(struct request *request, const char *value, struct error *err)
{
    static const char *const parts[][2] = {
        {"core|cores", "core"}, /* the plurals and "none" are srun's */
        {"threads", "hwthread"},
        {"socket|sock|sockets", "socket"},
        {"numa", "numa"},
        {"node|none", "none"},
        {"cache1", "l1cache"},
        {"cache2", "l2cache"},
        {"cache3|cache", "l3cache"},
    };
    const char *layout = value + strcspn(value, ":"),
               *threads = request_rank_variable(request, "OMP_NUM_THREADS");

    if (*value == '[')
        return bind_to_masks(request, value, err);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (text_is_one_of(value, parts[i][0]))
            return bind_to(request, parts[i][1], "", err);
    if (*layout && !text_is_one_of(layout, ":compact"))
        return unsupported(value, err);
    const char *size = strncasecmp(value, "omp", layout - value) != 0 ? value : threads ? threads : "auto";
    char *count = xstrndup(size, strcspn(size, ":,"));
    bool ok = text_is_one_of(count, "auto")    ? bind_to(request, "", "", err)
              : isdigit((unsigned char)*count) ? bind_to(request, "hwthread:%:overload-allowed", count, err)
                                               : unsupported(value, err);

    free(count);
    return ok;
}

/* One CPU for each rank: "4,0-2", or "allcores" and the like. */
static bool pin_list(struct request *request, const char *value, struct error *err)
{
    static const char *const sets[][2] = {{"allcores", "core"}, {"allsocks", "socket"}, {"all", "hwthread"}};
    struct number_list list = {0};
    struct strv cpus = {0};

    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        if (!starts_with(value, sets[i][0]))
            continue;
        const char *rest = value + strlen(sets[i][0]);

        if (*rest && !starts_with(rest, ":map="))
            return unsupported(value, err);
        return bind_to(request, sets[i][1], "", err) &&
               (!*rest || pin_order(request, rest + strlen(":map="), err));
    }
    bool ok = number_list_parse(value, MAX_CPU_NUMBER, &list, err);

    VEC_EACH (range, &list.ranges)
        for (uint32_t cpu = range->first; cpu <= range->last; cpu++)
            strv_addf(&cpus, "%u", cpu);
    VEC_CLEAR(&list.ranges);
    ok = ok && bind_to_sets(request, &cpus, err);
    strv_clear(&cpus);
    return ok;
}

static bool pin_map(struct request *request, const char *value, struct error *err)
{
    return text_is_one_of(value, "scatter|bunch|spread")
               ? bind_to(request, "core", "", err) && pin_order(request, value, err)
               : pin_list(request, value, err);
}

static bool pin_cell(struct request *request, const char *value, struct error *err)
{
    request->command->job->placement->hardware_threads = text_is_one_of(value, "unit");
    return text_is_one_of(value, "unit|core") || unsupported(value, err);
}

/* A later one replaces or refines the earlier. */
static const struct {
    const char *key, *variable;
    option_fn *apply;
} settings[] = {
    {"cell", "I_MPI_PIN_CELL", pin_cell},
    {"map", "I_MPI_PIN_PROCESSOR_LIST", pin_map},
    {"domain", "I_MPI_PIN_DOMAIN", pin_domain},
    {"order", "I_MPI_PIN_ORDER", pin_order},
    {"pin", "I_MPI_PIN", pin},
};

/* Sets the variable that the item stands for. That takes effect once OMP_NUM_THREADS is known. */
static bool set_binding_item(struct request *request, const char *item, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        size_t length = strlen(settings[i].key);

        if (strncmp(item, settings[i].key, length) == 0 && item[length] == '=') {
            char *entry = xasprintf("%s%s", settings[i].variable, item + length);

            request_export(request, entry);
            free(entry);
            return true;
        }
    }
    return error_set(err, "'%.80s' is not one of pin=, domain=, map=, cell= and order=", item);
}

bool set_binding(struct request *request, const char *value, struct error *err)
{
    return strchr(value, '=') ? for_each_item(request, value, "; ", set_binding_item, err)
                              : programs_apply_option(request, option_named("bind-to"), value, err);
}

bool set_cpu_bind(struct request *request, const char *value, struct error *err)
{
    struct strv sets = {0};

    if (!starts_with(value, "list:"))
        return pin_domain(request, value, err);
    strv_split(&sets, value + strlen("list:"), ":");
    return bind_to_sets(request, &sets, err);
}

bool set_tune_file(struct request *request, const char *value, struct error *err)
{
    if (request->persona.dialect == DIALECT_HYDRA)
        return option_apply_as(request, "genv", "I_MPI_TUNING_BIN=%", value, err);
    strv_add(&request->tune_files, value);
    return true;
}

bool exclude_for_job(struct request *request, const char *value, struct error *err)
{
    return for_each_item(request, value, ",", unset_variable, err);
}

bool exclude_for_segment(struct request *request, const char *value, struct error *err)
{
    return for_each_item(request, value, ",", export_to_segment, err);
}

static bool was_given(const struct request *request, const char *name)
{
    return option_was_given(request, option_named(name));
}

/* A batch has taken in the environment for its lines. */
static bool reads_variables(const struct request *request)
{
    return request->persona.dialect != DIALECT_OPEN_MPI && request->use != USE_LINE;
}

/* Options that place ranks go before the variables. */
static const char *const stronger[] = {"bind-to",  "map-by",   "cpus-per-rank",
                                       "cpu-list", "rankfile", "gpus-per-rank"};

static bool was_overruled(const struct request *request)
{
    for (size_t i = 0; i < COUNT_OF(stronger); i++)
        if (was_given(request, stronger[i]))
            return true;
    return false;
}

static void warn_of(struct request *request, const char *name, const char *reason)
{
    for (size_t i = 0; i < request->warnings.count; i++)
        if (starts_with(request->warnings.items[i], name))
            return;
    request_warn(request, "%s has no effect: %s", name, reason);
}

/* A site's setting that tutti cannot follow gets a warning, and one that was typed with -binding an error. */
static bool apply_pinning(struct request *request, bool undecided, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        const char *name = settings[i].variable, *value = request_rank_variable(request, name);
        bool typed = value && was_given(request, "binding") &&
                     env_get(request->env_set.items, request->env_set.count, name);
        struct error problem = {0};

        if (!value || !(typed || undecided) || settings[i].apply(request, value, typed ? err : &problem))
            continue;
        if (typed)
            return error_prefix(err, "-binding: %s: ", settings[i].key);
        warn_of(request, name, problem.text);
    }
    if (undecided && request_rank_variable(request, "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST"))
        warn_of(request, "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", "use --cpu-list");
    return true;
}

/* `entries` has a line for each variable that the program sets for itself. */
static bool pin_program(struct request *request, const char *entries, struct error *err)
{
    struct strv of_job = request->env_set;

    request->env_set = (struct strv){0};
    strv_extend(&request->env_set, of_job.items, of_job.count);
    strv_split(&request->env_set, entries, "\n");
    bool ok = apply_pinning(request, true, err);

    strv_clear(&request->env_set);
    request->env_set = of_job;
    return ok;
}

/* A program gets a binding of its own if -env changes what the variables say. */
static bool pin_by_own_variables(struct request *request, struct segment *segment, struct error *err)
{
    static const struct option pinning = {.names = "env", .effect = EFFECT_CALL, .call = pin_program};
    const char *domain = request_rank_variable(request, "I_MPI_PIN_DOMAIN");
    const App *app = segment->app;
    struct buf entries = {0};
    bool differs = false;

    for (size_t i = 0; i < app->n_env; i++) {
        bool pins = starts_with(app->env[i], "I_MPI_PIN"),
             threads = env_matches(app->env[i], "OMP_NUM_THREADS");

        if (pins || threads)
            buf_printf(&entries, "%s%s\n", app->env[i], strchr(app->env[i], '=') ? "" : "=");
        differs |= pins || (threads && domain && starts_with(domain, "omp"));
    }
    VEC_EACH (own, &segment->own)
        for (size_t i = 0; i < COUNT_OF(stronger); i++)
            differs &= own->option != option_named(stronger[i]);
    bool ok = !differs || programs_add_own_option(request, segment, &pinning, buf_text(&entries), err);

    buf_clear(&entries);
    return ok;
}

bool intel_is_replaced(const struct request *request)
{
    return request->persona.dialect == DIALECT_HYDRA && request_variable(request, "I_MPI_ROOT");
}

bool intel_apply_variables(struct request *request, struct error *err)
{
    const char *group = request_variable(request, "I_MPI_HYDRA_HOSTS_GROUP");
    bool starts_daemons = request->command->verb == VERB_POOL_START || !request->command->pool_name;
    bool undecided = reads_variables(request) && !was_overruled(request);

    if (group && reads_variables(request) && starts_daemons && !was_given(request, "host") &&
        !was_given(request, "hostfile"))
        strv_add(&request->segments.items[0].host_lists, group);
    if (!(option_named("bind-to")->uses & request->use))
        return true;
    request->command->job->placement->counts_cores =
        intel_is_replaced(request) && !was_given(request, "machinefile");
    VEC_EACH (segment, &request->segments)
        if ((undecided || was_given(request, "binding")) && !pin_by_own_variables(request, segment, err))
            return false;
    return apply_pinning(request, undecided, err);
}
