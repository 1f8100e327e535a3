#include "lib/placement/policy.h"

#include <ctype.h>

#include "lib/placement/limits.h"
#include "lib/placement/number.h"
#include "lib/placement/text.h"

#define LEVEL_WORDS "hwthread, core, l1cache, l2cache, l3cache, numa, socket, package"

static const struct {
    const char *name, *spellings;
} levels[] = {
    [LEVEL__UNSET] = {"host", ""},
    [LEVEL__MACHINE] = {"host", "machine|board"},
    [LEVEL__SOCKET] = {"socket", "socket|sockets|package|packages"},
    [LEVEL__NUMA] = {"NUMA domain", "numa|numanode"},
    [LEVEL__L3] = {"L3 cache", "l3cache|l3dcache|l3ucache|l3"},
    [LEVEL__L2] = {"L2 cache", "l2cache|l2dcache|l2ucache|l2"},
    [LEVEL__L1] = {"L1 cache", "l1cache|l1dcache|l1ucache|l1"},
    [LEVEL__CORE] = {"core", "core|cores"},
    [LEVEL__THREAD] = {"hardware thread", "hwthread|hwthreads|thread|threads|pu"},
};

const char *level_name(Level level)
{
    return levels[(size_t)level < COUNT_OF(levels) ? level : LEVEL__UNSET].name;
}

static Level level_named(const char *word)
{
    for (size_t level = 0; level < COUNT_OF(levels); level++)
        if (text_is_one_of(word, levels[level].spellings))
            return (Level)level;
    return LEVEL__UNSET;
}

const Placement *policy_of(const JobSpec *spec)
{
    static const Placement plain = PLACEMENT__INIT;

    return spec->placement ? spec->placement : &plain;
}

const Placement *policy_of_app(const JobSpec *spec, size_t app)
{
    return app < spec->n_apps && spec->apps[app]->placement ? spec->apps[app]->placement : policy_of(spec);
}

bool policy_is_mixed(const JobSpec *spec)
{
    for (size_t i = 0; i < spec->n_apps; i++)
        if (spec->apps[i]->placement)
            return true;
    return false;
}

uint32_t policy_most_gpus(const JobSpec *spec)
{
    uint32_t most = 0;

    for (size_t i = 0; i < spec->n_apps; i++)
        if (policy_of_app(spec, i)->gpus_per_rank > most)
            most = policy_of_app(spec, i)->gpus_per_rank;
    return most;
}

uint32_t policy_most_per_host(const JobSpec *spec)
{
    uint32_t most = 0;

    for (size_t i = 0; i < spec->n_apps; i++) {
        const Placement *placement = policy_of_app(spec, i);
        uint32_t asked = placement->per_host ? placement->per_host : placement->per_part && spec->n_apps > 1;

        most = asked > most ? asked : most;
    }
    return most;
}

Placement *policy_inherit(const Placement *job, const Placement *own)
{
    Placement kept = *job;

    kept.n_hosts = kept.n_rank_cpus = 0;
    kept.own_count = own->per_host || own->per_part;
    if (kept.own_count)
        kept.per_host = kept.per_part = kept.per_host_is_limit = 0;
    if (own->bind_width)
        kept.cpus_per_rank = 0;
    if (own->cpus_per_rank && (kept.bind_width || kept.n_os_cpus)) {
        kept.n_os_cpus = kept.bind_width = 0;
        kept.bind = LEVEL__UNSET;
    }
    return wire_copy(&kept);
}

Level policy_unit(const Placement *placement)
{
    bool threads = placement->hardware_threads || placement->map == LEVEL__THREAD ||
                   placement->bind == LEVEL__THREAD || placement->os_order;

    return threads ? LEVEL__THREAD : LEVEL__CORE;
}

uint32_t policy_units(const Placement *placement, const HostShape *shape)
{
    return policy_unit(placement) == LEVEL__THREAD ? shape->cpus : shape->cores;
}

struct rank_extent policy_mapped(const Placement *placement)
{
    return (struct rank_extent){placement->map, placement->map_width ? placement->map_width : 1};
}

struct rank_extent policy_bound(const Placement *placement)
{
    return placement->bind
               ? (struct rank_extent){placement->bind, placement->bind_width ? placement->bind_width : 1}
               : policy_mapped(placement);
}

uint32_t policy_width(const Placement *placement)
{
    struct rank_extent bound = policy_bound(placement);

    return placement->cpus_per_rank || bound.level < LEVEL__CORE ? placement->cpus_per_rank : bound.width;
}

/* Splits at colons, and at commas that do not continue a list of numbers. */
static void split_policy(const char *text, struct strv *words)
{
    char *copy = xstrdup(text);

    for (char *comma = copy; (comma = strchr(comma, ',')); comma++)
        if (!isdigit((unsigned char)comma[1]))
            *comma = ':';
    if (*copy == ':' || !*copy)
        strv_add(words, "");
    strv_split(words, copy, ":");
    free(copy);
}

/* The text after "KEY=", or NULL. */
static const char *value_of(const char *word, const char *key)
{
    size_t length = strlen(key);

    return strncasecmp(word, key, length) == 0 && word[length] == '=' ? word + length + 1 : NULL;
}

bool policy_cpu_list(const char *text, Placement *placement, struct error *err)
{
    wire_set(&placement->cpu_list, text);
    return number_list_check(text, MAX_CPU_NUMBER, err);
}

static bool map_qualifier(const char *word, Placement *placement, struct map_extras *extras,
                          struct error *err)
{
    const char *cpus = value_of(word, "pe"), *list = value_of(word, "pe-list"),
               *file = value_of(word, "file");

    if (cpus)
        return number_parse(cpus, 1, MAX_CPU_NUMBER, &placement->cpus_per_rank, err) ||
               error_prefix(err, "PE: ");
    if (list)
        return policy_cpu_list(list, placement, err);
    if (isdigit((unsigned char)*word))
        return number_parse(word, 1, MAX_CPU_NUMBER, &placement->map_width, err);
    if (file) {
        wire_set(&extras->file, file);
    } else if (text_is_one_of(word, "span")) {
        placement->deal = PLACEMENT__DEAL__SPAN;
    } else if (text_is_one_of(word, "oversubscribe|nooversubscribe")) {
        placement->oversubscribe = text_is_one_of(word, "oversubscribe");
        placement->no_oversubscribe = !placement->oversubscribe;
    } else if (text_is_one_of(word, "hwtcpus|corecpus")) {
        placement->hardware_threads = text_is_one_of(word, "hwtcpus");
    } else if (text_is_one_of(word, "ordered")) {
        placement->cpu_list_ordered = true;
    } else if (text_is_one_of(word, "nolocal")) {
        extras->not_local = true;
    } else if (!text_is_one_of(word, "noinherit")) {
        error_set(err, "the qualifier '%.80s' is not supported", word);
        return error_hint(err, "use PE=N, SPAN, OVERSUBSCRIBE, NOOVERSUBSCRIBE, NOLOCAL, HWTCPUS, CORECPUS, "
                               "PE-LIST=CPUS, ORDERED or FILE=PATH");
    }
    return true;
}

static bool map_per_part(const struct strv *words, Placement *placement, struct error *err)
{
    if (words->count < 3)
        return error_set(err, "ppr needs a count and a part, as in ppr:2:socket");
    placement->map = text_is_one_of(words->items[2], "node") ? LEVEL__MACHINE : level_named(words->items[2]);
    if (!placement->map) {
        error_set(err, "ppr cannot count by '%.80s'", words->items[2]);
        return error_hint(err, "use node, " LEVEL_WORDS);
    }
    return number_parse(words->items[1], 1, MAX_RANKS_PER_HOST, &placement->per_part, err);
}

static bool map_kind(const struct strv *words, Placement *placement, struct map_extras *extras,
                     struct error *err)
{
    const char *kind = words->items[0];

    placement->deal = PLACEMENT__DEAL__FILL;
    placement->map = level_named(kind);
    placement->map_width = placement->per_part = 0;
    placement->near_gpus |= text_is_one_of(kind, "gpu|device=gpu");
    extras->by_rank_file |= text_is_one_of(kind, "rankfile");
    if (text_is_one_of(kind, "ppr"))
        return map_per_part(words, placement, err);
    if (value_of(kind, "pe-list"))
        return map_qualifier(kind, placement, extras, err);
    if (text_is_one_of(kind, "slot|node|none"))
        placement->map = LEVEL__MACHINE;
    if (text_is_one_of(kind, "node"))
        placement->deal = PLACEMENT__DEAL__ROUND;
    if (text_is_one_of(kind, "seq"))
        placement->deal = PLACEMENT__DEAL__LIST;
    if (placement->map || placement->deal || text_is_one_of(kind, "gpu|device=gpu|rankfile"))
        return true;
    error_set(err, "mapping by '%.80s' is not supported", kind);
    return error_hint(err, "use slot, node, " LEVEL_WORDS ", gpu, ppr:N:PART, seq, rankfile or pe-list=CPUS");
}

bool policy_map_by(const char *text, Placement *placement, struct map_extras *extras, struct error *err)
{
    struct strv words = {0};

    split_policy(text, &words);
    bool ok = !*words.items[0] || map_kind(&words, placement, extras, err);

    for (size_t i = text_is_one_of(words.items[0], "ppr") ? 3 : 1; ok && i < words.count; i++)
        ok = map_qualifier(words.items[i], placement, extras, err);
    strv_clear(&words);
    return ok;
}

bool policy_rank_by(const char *text, Placement *placement, struct error *err)
{
    struct strv words = {0};
    bool ok = true;

    split_policy(text, &words);
    placement->rank_by = LEVEL__UNSET;
    placement->order = PLACEMENT__ORDER__IN_BLOCKS;
    for (size_t i = 0; ok && i < words.count; i++) {
        const char *word = words.items[i];

        if (level_named(word)) {
            placement->rank_by = level_named(word);
        } else if (text_is_one_of(word, "fill")) {
            placement->rank_by = LEVEL__THREAD;
        } else if (text_is_one_of(word, "node")) {
            placement->order = PLACEMENT__ORDER__BY_HOST;
        } else if (text_is_one_of(word, "span")) {
            placement->order = PLACEMENT__ORDER__BY_PART;
        } else if (!text_is_one_of(word, "slot")) {
            error_set(err, "ranking by '%.80s' is not supported", word);
            ok = error_hint(err, "use slot, node, fill, span, " LEVEL_WORDS);
        }
    }
    strv_clear(&words);
    return ok;
}

/* Hydra's user:0+2,1+3 */
static bool bind_to_user(const char *text, Placement *placement, struct error *err)
{
    struct strv sets = {0};

    strv_split(&sets, text, ",");
    bool ok = sets.count > 0 || error_set(err, "user: needs CPU numbers, as in user:0+1,2+3");

    for (size_t i = 0; ok && i < sets.count; i++) {
        for (char *plus = sets.items[i]; (plus = strchr(plus, '+'));)
            *plus = ',';
        ok = number_list_check(sets.items[i], MAX_CPU_NUMBER, err);
        WIRE_APPEND(placement, os_cpus, xstrdup(sets.items[i]));
    }
    strv_clear(&sets);
    return ok;
}

static bool bind_qualifier(const char *word, Placement *placement, struct error *err)
{
    if (isdigit((unsigned char)*word) && placement->bind)
        return number_parse(word, 1, MAX_CPU_NUMBER, &placement->bind_width, err);
    if (text_is_one_of(word, "overload-allowed|overload|no-overload")) {
        placement->overload = !text_is_one_of(word, "no-overload");
    } else if (text_is_one_of(word, "ordered")) {
        placement->cpu_list_ordered = true;
    } else if (!text_is_one_of(word, "if-supported")) {
        error_set(err, "the qualifier '%.80s' is not supported", word);
        return error_hint(err, "use a width, as in core:4, or overload-allowed, if-supported or ordered");
    }
    return true;
}

bool policy_bind_to(const char *text, Placement *placement, struct error *err)
{
    struct strv words = {0};
    bool ok = true;

    while (placement->n_os_cpus > 0)
        free(placement->os_cpus[--placement->n_os_cpus]);
    split_policy(text, &words);
    const char *kind = words.items[0];

    placement->bind = level_named(kind);
    placement->bind_width = 0;
    placement->unbound = text_is_one_of(kind, "none");
    placement->os_order = text_is_one_of(kind, "rr");
    placement->near_gpus = text_is_one_of(kind, "gpu") || (placement->near_gpus && !placement->unbound);
    if (text_is_one_of(kind, "user")) {
        ok = bind_to_user(text + strlen(kind) + (words.count > 1), placement, err);
    } else if (*kind && !placement->bind && !text_is_one_of(kind, "none|rr|gpu|cpu-list|cpulist")) {
        error_set(err, "binding to '%.80s' is not supported", kind);
        ok = error_hint(err, "use none, " LEVEL_WORDS ", machine, gpu, cpu-list, rr or user:CPUS");
    }
    for (size_t i = 1; ok && placement->n_os_cpus == 0 && i < words.count; i++)
        ok = bind_qualifier(words.items[i], placement, err);
    strv_clear(&words);
    return ok;
}

bool policy_membind(const char *text, Placement *placement, struct error *err)
{
    const char *colon = strchr(text, ':');
    char *kind = xstrndup(text, strcspn(text, ":"));
    bool ok = true;

    if (text_is_one_of(kind, "bind")) {
        placement->memory = PLACEMENT__MEMORY__BIND;
    } else if (text_is_one_of(kind, "interleave")) {
        placement->memory = PLACEMENT__MEMORY__INTERLEAVE;
    } else if (text_is_one_of(text, "firsttouch")) {
        placement->memory = PLACEMENT__MEMORY__LOCAL;
    } else if (text_is_one_of(text, "none")) {
        placement->memory = PLACEMENT__MEMORY__DEFAULT;
    } else {
        error_set(err, "the memory policy '%.80s' is not supported", text);
        ok = error_hint(err, "use none, firsttouch, bind[:NODES] or interleave[:NODES]");
    }
    free(kind);
    wire_set(&placement->memory_nodes, colon ? colon + 1 : "");
    return ok && (!colon || number_list_check(colon + 1, MAX_CPU_NUMBER, err));
}
