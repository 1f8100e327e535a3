#include "lib/placement/hostfile.h"

#include "lib/placement/limits.h"
#include "lib/placement/number.h"
#include "lib/placement/ranges.h"
#include "lib/placement/text.h"

struct hostfile_reading {
    struct hostlist *list;
    size_t lines;
    char *binding; /* of the first line */
};

struct hostfile_line {
    HostSpec host;
    bool no_slots;
    const char *binding;
};

static bool read_setting(char *key, struct hostfile_line *line, struct error *err)
{
    char *value = strchr(key, '=');
    bool ok = true;

    if (!value) {
        error_set(err, "'%.80s' is not a setting such as slots=4", key);
        return error_hint(err, "give each host its own line, as NAME slots=N or NAME:N");
    }
    *value++ = '\0';
    for (char *dash = key; (dash = strchr(dash, '-'));)
        *dash = '_';
    if (text_is_one_of(key, "slots|cpu|count")) {
        ok = number_parse(value, 0, MAX_RANKS_PER_HOST, &line->host.slots, err);
        line->no_slots = line->host.slots == 0;
    } else if (text_is_one_of(key, "max_slots|slots_max|max_cpu|cpu_max|max_count|count_max")) {
        ok = number_parse(value, 0, MAX_RANKS_PER_HOST, &line->host.max_slots, err);
    } else if (text_is_one_of(key, "port")) {
        ok = number_parse(value, 1, UINT16_MAX, &line->host.port, err);
    } else if (text_is_one_of(key, "user|username|user_name")) {
        line->host.user = value;
    } else if (text_is_one_of(key, "binding")) {
        line->binding = value;
    } else if (!text_is_one_of(key, "boards|sockets|cores|sockets_per_board|cores_per_socket")) {
        error_set(err, "unknown setting '%.80s'", key);
        return error_hint(err, "a host takes slots, max_slots, user, port and binding");
    }
    return ok || error_prefix(err, "%s: ", key);
}

static bool add_line(struct hostfile_reading *reading, const char *item, const struct hostfile_line *line,
                     struct error *err)
{
    if (reading->lines++ == 0)
        reading->binding = xstrdup(line->binding);
    if (strcmp(reading->binding, line->binding) != 0) {
        error_set(err, "a binding= that differs from host to host is not supported");
        return error_hint(err, "use a rank file (--rankfile)");
    }
    char *marked = xasprintf("%s%s", line->no_slots && *item != '^' ? "^" : "", item);
    bool ok = hostlist_add_item(reading->list, marked, &line->host, err);

    free(marked);
    return ok;
}

static bool read_line(void *ctx, size_t number, char *text, struct error *err)
{
    struct hostfile_reading *reading = ctx;
    struct hostfile_line line = {.host = {WIRE(host_spec)}, .binding = ""};
    struct strv words = {0}, items = {0};
    bool ok = true;

    text_tighten(text, strstr(text, "::") ? "=," : "=,:");
    strv_split(&words, text, BLANKS);
    for (size_t i = 1; ok && i < words.count; i++)
        ok = read_setting(words.items[i], &line, err);
    ranges_split(words.items[0], &items);
    for (size_t i = 0; ok && i < items.count; i++) {
        if (i > 0 && !items.items[i][strspn(items.items[i], "0123456789")])
            ok =
                error_set(err, "write the count as NAME:%s or NAME slots=%s", items.items[i], items.items[i]);
        else
            ok = add_line(reading, items.items[i], &line, err);
    }
    strv_clear(&items);
    strv_clear(&words);
    return ok;
}

bool hostfile_read(const char *path, struct hostlist *list, char **binding, struct error *err)
{
    struct hostfile_reading reading = {.list = list};
    bool ok = text_read_commented(path, "host file", read_line, &reading, err);

    if (ok && reading.lines == 0)
        ok = error_set(err, "the host file '%s' is empty: it names no host", path);
    if (ok && *reading.binding) {
        free(*binding);
        *binding = xstrdup(reading.binding);
    }
    free(reading.binding);
    return ok;
}
