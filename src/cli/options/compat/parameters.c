#include "cli/options/compat/parameters.h"

#include <unistd.h>

#include "cli/options/compat/intel.h"
#include "cli/options/environment.h"
#include "cli/options/spelling.h"
#include "lib/placement/text.h"

#define OMPI_PREFIX "OMPI_MCA_"
#define PRTE_PREFIX "PRTE_MCA_"

enum condition {
    ALWAYS,
    IF_TRUE,
    IF_FALSE,
    IF_VALID, /* sites set it for everybody, so a value that tutti cannot use gets only a warning */
};

struct translation {
    const char *names; /* between '|' */
    const char *option;
    const char *pattern; /* the option's value, with '%' for the one given */
    enum condition condition;
};

/* PRRTE's prte_ and plm_ssh_ are looked up as ORTE's orte_ and plm_rsh_. */
static const struct translation parameters[] = {
    {"orte_default_hostfile", "default-hostfile", "%", ALWAYS},
    {"orte_default_dash_host", "host", "%", ALWAYS},
    {"orte_set_default_slots", "default-slots", "%", ALWAYS},
    {"orte_rankfile|rmaps_rank_file_path", "rankfile", "%", ALWAYS},
    {"orte_abort_on_non_zero_status|state_base_error_non_zero_exit", "keep-going", "", IF_FALSE},
    {"orte_allowed_exit_without_sync", "allow-no-finalize", "", IF_TRUE},
    {"orte_enable_recovery|state_base_recoverable", "recoverable", "", IF_TRUE},
    {"orte_tag_output", "tag-output", "", IF_TRUE},
    {"orte_timestamp_output", "timestamp-output", "", IF_TRUE},
    {"orte_output_filename", "output-filename", "%", ALWAYS},
    {"orte_execute_quiet", "quiet", "", IF_TRUE},
    {"orte_fork_agent|odls_base_exec_agent", "exec-agent", "%", ALWAYS},
    {"orte_max_vm_size", "max-vm-size", "%", ALWAYS},
    {"orte_tmpdir_base", "tmpdir", "%", ALWAYS},
    {"orte_startup_timeout", "start-timeout", "%", ALWAYS},
    {"odls_base_sigkill_timeout", "grace", "%", ALWAYS},
    {"plm", "launcher", "%", ALWAYS},
    {"plm_rsh_agent|orte_rsh_agent", "ssh-agent", "%", ALWAYS},
    {"orte_launch_agent", "launch-agent", "%", ALWAYS},
    {"plm_rsh_args", "ssh-args", "%", ALWAYS},
    {"plm_slurm_args", "srun-args", "%", ALWAYS},
    {"plm_rsh_no_tree_spawn", "fanout", "0", IF_TRUE},
    {"routed_radix|rml_base_radix", "fanout", "%", ALWAYS},
    {"ras", "rmk", "%", ALWAYS},
    {"oob_tcp_if_include|orte_if_include", "interfaces", "%", ALWAYS},
    {"oob_tcp_dynamic_ipv4_ports|orte_dynamic_ipv4_ports", "port-range", "%", ALWAYS},
    {"rmaps|rmaps_base_mapping_policy|rmaps_default_mapping_policy", "map-by", "%", ALWAYS},
    {"rmaps_base_ranking_policy|rmaps_default_ranking_policy", "rank-by", "%", ALWAYS},
    {"rmaps_base_oversubscribe", "oversubscribe", "", IF_TRUE},
    {"rmaps_base_no_oversubscribe", "nooversubscribe", "", IF_TRUE},
    {"rmaps_base_no_schedule_local", "nolocal", "", IF_TRUE},
    {"rmaps_base_display_map", "display-map", "", IF_TRUE},
    {"rmaps_base_n_pernode|rmaps_ppr_n_pernode", "npernode", "%", ALWAYS},
    {"rmaps_base_cpus_per_proc|rmaps_base_cpus_per_rank", "cpus-per-rank", "%", ALWAYS},
    {"hwloc_base_binding_policy|hwloc_default_binding_policy", "bind-to", "%", ALWAYS},
    {"hwloc_base_report_bindings", "report-bindings", "", IF_TRUE},
    {"hwloc_base_use_hwthreads_as_cpus", "use-hwthread-cpus", "", IF_TRUE},
    {"hwloc_base_cpu_list|hwloc_base_cpu_set|hwloc_default_cpu_list", "cpu-list", "%", ALWAYS},
    {"mca_base_env_list", "env-list", "%", ALWAYS},
    {0},
};

/* They tune the launcher that tutti replaces, and a job runs the same without them. */
#define HARMLESS_PARAMETERS                                                                               \
    "orte_keep_fqdn_hostnames|orte_base_help_aggregate|orte_hetero_nodes|orte_leave_session_attached|"    \
    "orte_forward_job_control|orte_allow_run_as_root|orte_silence_shared_fs|"                             \
    "orte_if_exclude|plm_rsh_num_concurrent|plm_rsh_disable_qrsh|plm_base_verbose|routed|oob|oob_tcp_if_" \
    "exclude|"                                                                                            \
    "oob_tcp_listen_mode|rmaps_base_inherit|schizo_proxy|hwloc_base_mem_bind_failure_action"

static const struct translation common_variables[] = {
    {"MPIEXEC_TIMEOUT", "timeout", "%", ALWAYS},
    {"MPIEXEC_UNIVERSE_SIZE", "usize", "%", ALWAYS},
    {0},
};

static const struct translation hydra_variables[] = {
    {"HYDRA_HOST_FILE|I_MPI_HYDRA_HOST_FILE", "default-hostfile", "%", ALWAYS},
    {"HYDRA_LAUNCHER|HYDRA_BOOTSTRAP|I_MPI_HYDRA_BOOTSTRAP", "launcher", "%", IF_VALID},
    {"HYDRA_LAUNCHER_EXEC|HYDRA_BOOTSTRAP_EXEC|I_MPI_HYDRA_BOOTSTRAP_EXEC", "launcher-exec", "%", ALWAYS},
    {"HYDRA_LAUNCHER_EXTRA_ARGS|HYDRA_LAUNCH_EXTRA_ARGS|I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS",
     "launcher-args", "%", ALWAYS},
    {"HYDRA_RMK|I_MPI_HYDRA_RMK", "rmk", "%", IF_VALID},
    {"HYDRA_IFACE|I_MPI_HYDRA_IFACE", "iface", "%", ALWAYS},
    {"HYDRA_BINDING", "bind-to", "%", ALWAYS},
    {"HYDRA_MAPPING", "map-by", "%", ALWAYS},
    {"HYDRA_MEMBIND", "membind", "%", ALWAYS},
    {"I_MPI_PERHOST", "ppn", "%", IF_VALID},
    {"I_MPI_JOB_TIMEOUT|I_MPI_MPIEXEC_TIMEOUT", "timeout", "%", ALWAYS},
    {"I_MPI_JOB_STARTUP_TIMEOUT", "start-timeout", "%", IF_VALID},
    {"I_MPI_GTOOL", "gtool", "%", ALWAYS},
    {"MPIEXEC_PORT_RANGE|MPIEXEC_PORTRANGE|MPICH_PORT_RANGE|I_MPI_PORT_RANGE", "port-range", "%", ALWAYS},
    {0},
};

static bool translate(struct request *request, const struct translation *translation, const char *value,
                      struct error *err)
{
    const struct option *option = option_named(translation->option);
    bool truth = false, is_switch = translation->condition == IF_TRUE || translation->condition == IF_FALSE;

    /* Slurm gives each job --external-launcher in several variables, which must not hide the user's own. */
    if (!*value || strcmp(value, "--external-launcher") == 0 || !(option->uses & request->use))
        return true;
    if (is_switch && !option_parse_truth(value, &truth, err))
        return false;
    if (is_switch && truth != (translation->condition == IF_TRUE)) {
        option_claim(request, option);
        return true;
    }
    if (option_claim(request, option))
        return option_apply_as(request, translation->option, translation->pattern, value, err);
    Placement *placement = request->command->job->placement;

    /* As in PRRTE, this much of a default policy outlasts --map-by. */
    if (option == option_named("map-by") && strcasestr(value, ":oversubscribe") &&
        !placement->no_oversubscribe)
        placement->oversubscribe = true;
    return true;
}

static bool is_for_launcher(const char *key)
{
    static const char *const frameworks[] = {
        "plm", "oob",  "orte",       "prte",          "rmaps",      "routed",           "ras",
        "rml", "odls", "hwloc_base", "hwloc_default", "state_base", "mca_base_env_list"};

    if (starts_with(key, "orte_precondition_transports"))
        return false;
    for (size_t i = 0; i < COUNT_OF(frameworks); i++)
        if (starts_with(key, frameworks[i]) && strchr("_=", key[strlen(frameworks[i])]))
            return true;
    return false;
}

static char *orte_key(const char *entry)
{
    int length = (int)strcspn(entry, "=");

    if (starts_with(entry, "prte_"))
        return xasprintf("orte_%.*s", length - 5, entry + 5);
    if (starts_with(entry, "plm_ssh_"))
        return xasprintf("plm_rsh_%.*s", length - 8, entry + 8);
    return xstrndup(entry, length);
}

/* `entry` is KEY=VALUE. An unknown one that is about placement is an error if it was typed. */
static bool consume(struct request *request, const char *entry, bool typed, struct error *err)
{
    const struct translation *translation = parameters;
    int length = (int)strcspn(entry, "=");
    char *key = orte_key(entry);
    bool ok = true;

    while (translation->names && !text_is_one_of(key, translation->names))
        translation++;
    bool unknown = !translation->names && !text_is_one_of(key, HARMLESS_PARAMETERS);
    bool inside_a_rank = request_variable(request, "PMIX_RANK");

    if (translation->names)
        ok = translate(request, translation, entry + length + 1, err);
    else if (unknown && typed && !strstr(key, "verbose") &&
             (starts_with(key, "rmaps") || starts_with(key, "hwloc")))
        ok = error_set(err, "it is not supported") || error_hint(err, "use --map-by and --bind-to");
    else if (unknown && (typed || (request->persona.dialect == DIALECT_OPEN_MPI && !inside_a_rank)))
        request_warn(request, "the MCA parameter %.*s has no effect under tutti", length, entry);
    free(key);
    return ok || error_prefix(err, "the MCA parameter %.*s: ", length, entry);
}

static bool check_parameter(struct request *request, const struct strv *list, const char *prefix,
                            const char *entry, struct error *err)
{
    int length = (int)strcspn(entry, "=");
    char *name = xasprintf("%s%.*s", prefix, length, entry);
    const char *before = request->segments.count == 1 ? env_get(list->items, list->count, name) : NULL;

    if (before && strcmp(before, entry + length + 1) != 0)
        request_warn(request, "the MCA parameter %.*s is given twice: '%s' holds", length, entry,
                     entry + length + 1);
    free(name);
    return (length > 0 && *entry != '-' && (int)strcspn(entry, BLANKS) >= length) ||
           error_set(err, "'%.*s' is not the name of a parameter", length, entry);
}

bool set_prte_mca(struct request *request, const char *value, struct error *err)
{
    if (!check_parameter(request, &request->parameters, "", value, err))
        return false;
    env_put(&request->parameters, value);
    return true;
}

static bool pass_on(struct request *request, const char *prefix, const char *value, struct error *err)
{
    if (!check_parameter(request, &request->env_set, prefix, value, err))
        return false;
    char *entry = xasprintf("%s%s", prefix, value);

    if (request->command->verb == VERB_POOL_START)
        request_warn(request, "%s has no effect on a pool: give it to each job", entry);
    request_export(request, entry);
    free(entry);
    return true;
}

bool set_mca(struct request *request, const char *value, struct error *err)
{
    return is_for_launcher(value) ? set_prte_mca(request, value, err)
                                  : pass_on(request, OMPI_PREFIX, value, err);
}

bool set_pmix_mca(struct request *request, const char *value, struct error *err)
{
    return pass_on(request, "PMIX_MCA_", value, err);
}

static bool consume_variables(struct request *request, struct error *err)
{
    bool ok = true;

    for (size_t i = request->env.count; ok && i--;) {
        const char *entry = request->env.items[i];

        if (!strchr(entry, '=') ||
            !(starts_with(entry, PRTE_PREFIX) ||
              (starts_with(entry, OMPI_PREFIX) && is_for_launcher(entry + strlen(OMPI_PREFIX)))))
            continue;
        ok = consume(request, entry + strlen(OMPI_PREFIX), false, err) ||
             error_prefix(err, "in the environment, ");
        request_drop_env(request, i);
    }
    return ok;
}

/* Whether the value asks for what tutti does anyway. Slurm and sites' modules name srun without regard to
 * --rmk, or to whether there is an allocation. */
static bool is_default(const struct translation *translation, const char *value)
{
    return (strcmp(translation->option, "launcher") == 0 && text_is_one_of(value, "slurm|srun")) ||
           (strcmp(translation->option, "ppn") == 0 && text_is_one_of(value, "allcores"));
}

static bool translate_variables(struct request *request, const struct translation *table, struct error *err)
{
    bool ok = true;

    for (; ok && table->names; table++) {
        struct strv names = {0};

        strv_split(&names, table->names, "|");
        for (size_t i = 0; ok && i < names.count; i++) {
            const char *value = request_variable(request, names.items[i]);

            if (!value || is_default(table, value) || translate(request, table, value, err))
                continue;
            ok = table->condition == IF_VALID || error_prefix(err, "%s: ", names.items[i]);
            if (ok) {
                request_warn(request, "%s has no effect: %s", names.items[i], err->text);
                *err = (struct error){0};
            }
        }
        strv_clear(&names);
    }
    return ok;
}

/* What a --tune file sets for the ranks gives way to the command line and the environment. */
static void offer(struct request *request, const char *prefix, const char *entry)
{
    char *name = xasprintf("%s%.*s", prefix, (int)strcspn(entry, "="), entry);

    if (!env_get(request->env_set.items, request->env_set.count, name) &&
        !(*prefix && request_variable(request, name)))
        env_putf(&request->env_set, "%s%s", prefix, entry);
    free(name);
}

static bool offer_parameter(struct request *request, const char *key, const char *value, bool to_ranks,
                            struct error *err)
{
    char *entry = xasprintf("%s=%s", key, value);
    bool ok = !is_for_launcher(key) || consume(request, entry, false, err);

    if (to_ranks && !is_for_launcher(key))
        offer(request, OMPI_PREFIX, entry);
    free(entry);
    return ok;
}

/* Cuts off, in place, the quotes around a value and a comment after it. */
static char *bare_value(char *value)
{
    char *close = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    char *end = close ? close + 1 : value;

    while (*end && !text_begins_comment(value, end))
        end++;
    *end = '\0';
    value = text_trim(value);
    if (!close || close[1])
        return value;
    *close = '\0';
    return value + 1;
}

/* KEY = VALUE */
static bool read_assignment(struct request *request, char *line, bool to_ranks, struct error *err)
{
    char *equals = strchr(line, '=');

    if (*line == '#' || starts_with(line, "//"))
        return true;
    if (!equals)
        return !to_ranks || error_set(err, "the line is not of the form KEY = VALUE");
    *equals = '\0';
    return offer_parameter(request, text_trim(line), bare_value(text_trim(equals + 1)), to_ranks, err);
}

/* The library reads its own parameters from the default files. */
static bool read_default_line(void *request, size_t number, char *line, struct error *err)
{
    return read_assignment(request, line, false, err);
}

/* It looks like a blank, but would become part of a key or a value. In quotes it may be meant so. */
static bool has_bare_no_break_space(const char *line)
{
    char quote = 0;

    for (const char *at = line; *at && (quote || !text_begins_comment(line, at)); at++) {
        if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '"' || *at == '\'') && strchr(at + 1, *at))
            quote = *at;
        else if (!quote && starts_with(at, "\u00a0"))
            return true;
    }
    return false;
}

static bool read_tune_line(void *request, size_t number, char *line, struct error *err)
{
    struct strv words = {0};

    if (!starts_with(line, "//") && has_bare_no_break_space(line))
        return error_set(err, "%s", spelling_stray_characters("\u00a0"));
    if (*line != '-')
        return read_assignment(request, line, true, err);
    bool ok = text_split_words(line, &words, err);

    for (size_t i = 0; ok && i < words.count; i += 2) {
        if (text_is_one_of(words.items[i], "-mca|--mca") && i + 2 < words.count) {
            ok = offer_parameter(request, words.items[i + 1], words.items[i + 2], true, err);
            i++;
        } else if (!text_is_one_of(words.items[i], "-x|--x") || i + 1 == words.count) {
            ok = error_set(err, "'%.80s' begins neither --mca KEY VALUE nor -x NAME=VALUE", words.items[i]);
        } else if (strchr(words.items[i + 1], '=')) {
            offer(request, "", words.items[i + 1]);
        } else {
            ok = export_to_job(request, words.items[i + 1], err);
        }
    }
    strv_clear(&words);
    return ok;
}

static bool read_tune_files(struct request *request, struct error *err)
{
    struct strv paths = {0};
    bool ok = true;

    for (size_t i = 0; i < request->tune_files.count; i++)
        strv_split(&paths, request->tune_files.items[i], ",");
    for (size_t i = 0; ok && i < paths.count; i++)
        ok = text_read_lines(paths.items[i], "parameter file", read_tune_line, request, err);
    strv_clear(&paths);
    return ok;
}

/* The --tune files, and then the default ones. */
static bool read_files(struct request *request, struct error *err)
{
    const char *home = request_variable(request, "HOME"),
               *named = request_rank_variable(request, OMPI_PREFIX "mca_base_param_files");
    struct strv defaults = {0};

    if (named) {
        strv_split(&defaults, named, ",:");
    } else if (request->persona.dialect == DIALECT_OPEN_MPI) {
        strv_addf(&defaults, "%s/.openmpi/mca-params.conf", home ? home : "");
        strv_addf(&defaults, "%s/.prte/mca-params.conf", home ? home : "");
        strv_add(&defaults, "/etc/openmpi/openmpi-mca-params.conf");
    }
    bool ok = read_tune_files(request, err);

    for (size_t i = 0; ok && i < defaults.count; i++)
        ok = access(defaults.items[i], R_OK) != 0 ||
             text_read_lines(defaults.items[i], "parameter file", read_default_line, request, err);
    strv_clear(&defaults);
    return ok;
}

bool parameters_apply(struct request *request, struct error *err)
{
    enum dialect dialect = request->persona.dialect;

    for (size_t i = 0; i < request->parameters.count; i++)
        if (!consume(request, request->parameters.items[i], true, err))
            return false;
    if (dialect == DIALECT_TORCHRUN) /* MPI launchers' variables and files are not meant for it */
        return true;
    if (request->use == USE_LINE) /* the batch has taken in the environment and the default files */
        return intel_apply_variables(request, err) && read_tune_files(request, err);
    const char *inherited = request_variable(request, "HYDRA_ENV");

    if (dialect == DIALECT_HYDRA && inherited && text_is_one_of(inherited, "none"))
        keep_for_job(request, "", err);
    return (dialect == DIALECT_HYDRA || consume_variables(request, err)) &&
           translate_variables(request, common_variables, err) &&
           (dialect == DIALECT_OPEN_MPI || translate_variables(request, hydra_variables, err)) &&
           intel_apply_variables(request, err) && read_files(request, err);
}
