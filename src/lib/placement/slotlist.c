#include "lib/placement/slotlist.h"

#include "lib/base/strv.h"
#include "lib/placement/limits.h"
#include "lib/placement/number.h"

static bool parse_range(const char *text, struct idrange *range, struct error *err)
{
    struct number_list list = {0};

    *range = SLOT_ALL;
    if (strcmp(text, "*") == 0)
        return true;
    if (!number_list_parse(text, MAX_CPU_NUMBER, &list, err))
        return false;
    *range = list.ranges.items[0];
    VEC_CLEAR(&list.ranges);
    return true;
}

/* A socket holds for the items after it, up to the next semicolon. After S or P alone, all are sockets. */
static bool parse_group(const char *group, struct slotlist *list, struct error *err)
{
    bool lettered = strchr("SsPp", *group), whole_sockets = lettered && !strchr(group, ':'), ok = true;
    struct slot_run run = {.in_socket = whole_sockets, .cpus = SLOT_ALL};
    struct strv items = {0};

    strv_split(&items, group + lettered, ", ");
    for (size_t i = 0; ok && i < items.count; i++) {
        char *cpus = items.items[i], *colon = strchr(cpus, ':');

        if (colon) {
            *colon = '\0';
            run.in_socket = true;
            ok = parse_range(cpus, &run.sockets, err);
            cpus = colon + 1 + (colon[1] == 'C' || colon[1] == 'c');
        }
        ok = ok && parse_range(cpus, whole_sockets ? &run.sockets : &run.cpus, err);
        VEC_PUSH(&list->runs, run);
    }
    strv_clear(&items);
    return ok;
}

bool slotlist_parse(const char *text, struct slotlist *list, struct error *err)
{
    struct strv groups = {0};
    bool ok = true;

    strv_split(&groups, text, ";");
    for (size_t i = 0; ok && i < groups.count; i++)
        ok = parse_group(groups.items[i], list, err);
    strv_clear(&groups);
    if (ok && list->runs.count == 0)
        ok = error_set(err, "it is empty");
    return ok || error_prefix(err, "in the slot list '%.80s': ", text);
}
