#include "lib/placement/rankfile.h"

#include "lib/placement/limits.h"
#include "lib/placement/number.h"
#include "lib/placement/slotlist.h"
#include "lib/placement/text.h"

struct pin {
    char *host, *cpus;
};

struct reading {
    struct map pins; /* by rank */
    const struct hostlist *base;
};

static void pin_free(void *value)
{
    struct pin *pin = value;

    free(pin->host);
    free(pin->cpus);
    free(pin);
}

static bool add_rank(struct hostlist *list, const char *host, struct error *err)
{
    return hostlist_add_item(list, host, &(HostSpec){WIRE(host_spec), .slots = 1}, err);
}

static bool check_pin(const struct reading *reading, const char *host, const char *cpus, struct error *err)
{
    struct hostlist one = {.base = reading->base};
    struct slotlist slots = {0};
    bool ok = add_rank(&one, host, err) && (!cpus || slotlist_parse(cpus, &slots, err));

    if (ok && (one.hosts.count != 1 || one.hosts.items[0]->slots != 1))
        ok = error_set(err, "'%.80s' is not one host", host);
    VEC_CLEAR(&slots.runs);
    hostlist_clear(&one);
    return ok;
}

static bool read_words(struct reading *reading, const struct strv *words, struct error *err)
{
    char *host = words->count >= 2 ? strchr(words->items[1], '=') : NULL;
    char *cpus = words->count == 3 ? strchr(words->items[2], '=') : NULL;
    uint32_t rank = 0;

    if (host)
        *host++ = '\0';
    if (cpus)
        *cpus++ = '\0';
    if (!host || !text_is_one_of(words->items[0], "rank") ||
        (words->count > 2 && !(cpus && text_is_one_of(words->items[2], "slot|slots"))))
        return error_set(err, "the line is not of the form 'rank N=HOST slot=LIST'");
    if (!number_parse(words->items[1], 0, MAX_RANKS - 1, &rank, err))
        return error_prefix(err, "the rank: ");
    if (map_get(&reading->pins, rank))
        return error_set(err, "rank %u is placed a second time", rank);
    if (!check_pin(reading, host, cpus, err))
        return false;
    struct pin pin = {xstrdup(host), xstrdup(cpus ? cpus : "")};

    map_put(&reading->pins, rank, xmemdup(&pin, sizeof pin));
    return true;
}

static bool read_line(void *ctx, size_t number, char *line, struct error *err)
{
    struct strv words = {0};

    text_tighten(line, "=,;");
    strv_split(&words, line, BLANKS);
    bool ok = read_words(ctx, &words, err);

    strv_clear(&words);
    return ok;
}

bool rankfile_read(const char *path, struct hostlist *list, Placement *placement, struct error *err)
{
    struct reading reading = {.base = list->base};
    bool ok = text_read_commented(path, "rank file", read_line, &reading, err);

    if (ok && reading.pins.count == 0)
        ok = error_set(err, "the rank file '%s' is empty: it places no rank", path);
    for (size_t rank = 0; ok && rank < reading.pins.count; rank++) {
        const struct pin *pin = map_get(&reading.pins, rank);

        if (!pin) {
            ok = error_set(err, "the rank file '%s' leaves out rank %zu", path, rank);
            break;
        }
        ok = add_rank(list, pin->host, err) || error_prefix(err, "%s: ", path);
        WIRE_APPEND(placement, rank_cpus, xstrdup(pin->cpus));
    }
    map_clear(&reading.pins, pin_free);
    return ok;
}

static bool add_block(struct hostlist *list, char *const *numbers, bool vector, struct error *err)
{
    uint32_t first = 0, hosts = 1, each = 1, known = list->base->hosts.count;

    if (!number_parse(numbers[0], 0, known - 1, &first, err) ||
        (vector && !(number_parse(numbers[1], 1, known - first, &hosts, err) &&
                     number_parse(numbers[2], 1, MAX_RANKS_PER_HOST, &each, err))))
        return error_hint(err, "hosts are numbered from 0, and there are %u", known);
    for (uint32_t i = first; i < first + hosts; i++) {
        HostSpec host = {WIRE(host_spec), .name = list->base->hosts.items[i]->name, .slots = each};

        if (!hostlist_add(list, &host, err))
            return false;
    }
    return true;
}

bool rankmap_parse(const char *text, struct hostlist *list, struct error *err)
{
    struct strv words = {0};

    strv_split(&words, text, "(), ");
    bool vector = words.count > 0 && strcmp(words.items[0], "vector") == 0;
    size_t step = vector ? 3 : 1, first = vector ? 1 : 0;
    bool ok = (words.count > first && (words.count - first) % step == 0) ||
              error_set(err, "it is neither a list of host numbers nor (vector,(FIRST,HOSTS,EACH),...)");

    for (size_t i = first; ok && i < words.count; i += step)
        ok = add_block(list, words.items + i, vector, err);
    strv_clear(&words);
    return ok || error_prefix(err, "-rankmap: ");
}
