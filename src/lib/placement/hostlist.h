/* Hosts as users list them: checked, counted, and each kept once. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "lib/placement/names.h"
#include "lib/wire/msg.h"

struct host_entry {
    uint32_t host, slots;
};

/* A zeroed one is empty. */
struct hostlist {
    VEC(HostSpec *) hosts;
    VEC(struct host_entry) entries; /* in the order given; more than `hosts` if one came up again later */
    struct name_index names;
    struct name_index excluded;
    size_t exclusions;
    const struct hostlist *base;  /* what +nK and +e refer to, or NULL */
    const struct hostlist *taken; /* the hosts that +e passes over besides this list's own, or NULL */
};

void hostlist_clear(struct hostlist *list);
/* NULL if it is not there. */
HostSpec *hostlist_find(const struct hostlist *list, const char *name);
/* Adds a copy. A host that is there already gains the slots, or one if there is no count. */
bool hostlist_add(struct hostlist *list, const HostSpec *host, struct error *err);
/* Adds [^][USER@]NAME[:SLOTS], where NAME may hold ranges or be +nK or +e. `settings` fills in the rest. */
bool hostlist_add_item(struct hostlist *list, const char *item, const HostSpec *settings, struct error *err);
/* Adds the items between commas. */
bool hostlist_parse(struct hostlist *list, const char *text, struct error *err);
/* Removes the hosts that `excluded` names. */
void hostlist_drop_excluded(struct hostlist *list);
/* Names and counts for App.hosts or Placement.hosts: of each entry, or else of each host. Returns how many.
 */
size_t hostlist_export(const struct hostlist *list, bool each_entry, HostSpec ***hosts);
