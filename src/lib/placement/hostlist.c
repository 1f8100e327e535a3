#include "lib/placement/hostlist.h"

#include <arpa/inet.h>

#include "lib/placement/aliases.h"
#include "lib/placement/limits.h"
#include "lib/placement/number.h"
#include "lib/placement/ranges.h"
#include "lib/placement/text.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

void hostlist_clear(struct hostlist *list)
{
    VEC_EACH (host, &list->hosts)
        wire_free(*host);
    VEC_CLEAR(&list->hosts);
    VEC_CLEAR(&list->entries);
    name_index_clear(&list->names);
    name_index_clear(&list->excluded);
}

static bool has_user(const HostSpec *host)
{
    return host->user && *host->user;
}

/* Under another user or port, one of this host's addresses may lead to a container or a virtual machine. */
static bool is_alias(const HostSpec *host)
{
    return names_loopback(host->name) || (!has_user(host) && !host->port && alias_is_second_name(host->name));
}

/* This host is also found by its own name, whatever it was listed as. */
static uint32_t find_index(const struct name_index *names, const HostSpec *host)
{
    uint32_t index = name_index_find(names, host->name);

    return index == ID_NONE && names->whole.count && is_alias(host)
               ? name_index_find(names, this_host_name().text)
               : index;
}

HostSpec *hostlist_find(const struct hostlist *list, const char *name)
{
    uint32_t index = find_index(&list->names, &(HostSpec){WIRE(host_spec), .name = (char *)name});

    return index < list->hosts.count ? list->hosts.items[index] : NULL;
}

static bool is_plain(const char *word, const char *characters)
{
    return *word && !strchr("-.", *word) && !word[strspn(word, characters)];
}

static bool is_ipv6_address(const char *name)
{
    size_t length = strcspn(name, "%");
    char *address = xstrndup(name, length);
    struct in6_addr parsed;
    bool valid = inet_pton(AF_INET6, address, &parsed) == 1;

    free(address);
    return valid && (!name[length] || is_plain(name + length + 1, WORD_CHARACTERS));
}

/* Names go to ssh and to shells, so they hold nothing that either would act on. */
static bool check_host(const HostSpec *host, struct error *err)
{
    if (strlen(host->name) > MAX_HOST_NAME ||
        !(is_plain(host->name, WORD_CHARACTERS) || is_ipv6_address(host->name))) {
        error_set(err, "'%.300s' is not a host name", host->name);
        return error_hint(err, "a name holds letters, digits, '.', '_' and '-', and does not begin with '-'");
    }
    if (has_user(host) && !is_plain(host->user, WORD_CHARACTERS "@"))
        return error_set(err, "'%.80s' is not a user name", host->user);
    if (host->max_slots && host->slots > host->max_slots)
        return error_set(err, "%s has %u slots, but max_slots is %u", host->name, host->slots,
                         host->max_slots);
    return true;
}

static void note_name(struct name_index *names, const HostSpec *host, uint32_t index)
{
    name_index_add(names, host->name, index);
    if (is_alias(host))
        name_index_add(names, this_host_name().text, index);
}

static uint32_t sum_slots(uint32_t a, uint32_t b)
{
    return (a ? a : 1) + (b ? b : 1);
}

static bool merge_host(HostSpec *known, const HostSpec *again, struct error *err)
{
    if ((has_user(known) && has_user(again) && strcmp(known->user, again->user) != 0) ||
        (known->port && again->port && known->port != again->port))
        return error_set(err, "%s is listed again with another user or port", again->name);
    if (has_user(again))
        wire_set(&known->user, again->user);
    if (again->port)
        known->port = again->port;
    known->slots = sum_slots(known->slots, again->slots);
    known->max_slots += again->max_slots;
    if (known->max_slots && known->max_slots < known->slots)
        known->max_slots = known->slots;
    if (known->slots > MAX_RANKS_PER_HOST)
        return error_set(err, "%s is past the limit of %d slots", again->name, MAX_RANKS_PER_HOST);
    return true;
}

static bool add_entry(struct hostlist *list, uint32_t index, uint32_t slots, struct error *err)
{
    size_t count = list->entries.count;

    if (count > 0 && list->entries.items[count - 1].host == index) {
        list->entries.items[count - 1].slots = sum_slots(list->entries.items[count - 1].slots, slots);
        return true;
    }
    VEC_PUSH(&list->entries, (struct host_entry){index, slots});
    return count < MAX_HOST_ENTRIES ||
           error_set(err, "the list is past the limit of %d entries", MAX_HOST_ENTRIES);
}

bool hostlist_add(struct hostlist *list, const HostSpec *host, struct error *err)
{
    if (!check_host(host, err))
        return false;
    uint32_t index = find_index(&list->names, host);

    if (index < list->hosts.count)
        return merge_host(list->hosts.items[index], host, err) && add_entry(list, index, host->slots, err);
    if (list->hosts.count == MAX_HOSTS)
        return error_set(err, "the list is past the limit of %d hosts", MAX_HOSTS);
    index = list->hosts.count;
    VEC_PUSH(&list->hosts, wire_copy(host));
    note_name(&list->names, host, index);
    return add_entry(list, index, host->slots, err);
}

/* +e takes all hosts that are not in use yet, and +e:K so many. */
static bool name_unused_hosts(const struct hostlist *list, uint32_t wanted, struct strv *names,
                              struct error *err)
{
    VEC_EACH (host, &list->base->hosts) {
        const char *name = (*host)->name;

        if ((!wanted || names->count < wanted) && !hostlist_find(list, name) &&
            !(list->taken && hostlist_find(list->taken, name)))
            strv_add(names, name);
    }
    return (names->count > 0 && names->count >= wanted) ||
           error_set(err, "+e asks for more hosts than the %zu that are unused", names->count);
}

static bool name_relative_hosts(const struct hostlist *list, HostSpec *host, struct strv *names,
                                struct error *err)
{
    uint32_t number = host->slots;

    if (!list->base || list->base->hosts.count == 0)
        return error_set(err, "'%.80s' refers to an allocation or a host file, and there is none",
                         host->name);
    if (strcasecmp(host->name, "+e") == 0) {
        host->slots = 0;
        return name_unused_hosts(list, number, names, err);
    }
    if (strncasecmp(host->name, "+n", 2) != 0 ||
        !number_parse(host->name + 2, 0, list->base->hosts.count - 1, &number, err))
        return error_set(err, "'%.80s' is not one of +e and +n0 to +n%zu", host->name,
                         list->base->hosts.count - 1);
    strv_add(names, list->base->hosts.items[number]->name);
    return true;
}

/* Cuts [USER@]NAME[:SLOTS] apart in place. An IPv6 address needs brackets only before a count. */
static bool cut_item(char *item, HostSpec *host, bool *no_slots, struct error *err)
{
    char *at = strrchr(item, '@'), *name = at ? at + 1 : item;
    char *colon = strchr(name, ':'), *close = strchr(name, ']');

    if (at) {
        *at = '\0';
        host->user = item;
    }
    if (*name == '[' && colon && close > colon && (close[1] == ':' || !close[1])) {
        name++;
        *close = '\0';
        colon = close[1] ? close + 1 : NULL;
    } else if (colon != strrchr(name, ':')) {
        colon = NULL;
    }
    host->name = name;
    if (!colon)
        return true;
    *colon = '\0';
    if (text_is_one_of(colon + 1, "*|auto"))
        return true;
    uint32_t slots = 0;

    if (!number_parse(colon + 1, 0, MAX_RANKS_PER_HOST, &slots, err))
        return error_prefix(err, "the slots of %.80s: ", name);
    if (host->slots && host->slots != slots)
        return error_set(err, "%.80s has two counts, %u and %u", name, slots, host->slots);
    host->slots = slots;
    *no_slots |= slots == 0;
    return true;
}

bool hostlist_add_item(struct hostlist *list, const char *item, const HostSpec *settings, struct error *err)
{
    bool exclude = *item == '^' || *item == '!';
    char *copy = xstrdup(item + exclude);
    HostSpec host = *settings;
    struct strv names = {0};
    bool ok = cut_item(copy, &host, &exclude, err) &&
              (*host.name == '+' ? name_relative_hosts(list, &host, &names, err)
                                 : ranges_expand(host.name, &names, err));

    if (!host.slots)
        host.slots = host.max_slots;
    for (size_t i = 0; ok && i < names.count; i++) {
        host.name = names.items[i];
        ok = exclude ? check_host(&host, err) : hostlist_add(list, &host, err);
        if (ok && exclude)
            note_name(&list->excluded, &host, 0);
        if (ok && exclude && ++list->exclusions > MAX_HOSTS)
            ok = error_set(err, "the list is past the limit of %d excluded hosts", MAX_HOSTS);
    }
    strv_clear(&names);
    free(copy);
    return ok;
}

bool hostlist_parse(struct hostlist *list, const char *text, struct error *err)
{
    struct strv items = {0};

    ranges_split(text, &items);
    bool ok = items.count > 0 || error_set(err, "the list of hosts is empty");

    for (size_t i = 0; ok && i < items.count; i++)
        ok = hostlist_add_item(list, items.items[i], &(HostSpec){WIRE(host_spec)}, err);
    strv_clear(&items);
    return ok;
}

void hostlist_drop_excluded(struct hostlist *list)
{
    if (list->exclusions == 0)
        return;
    uint32_t *moved_to = xcalloc(list->hosts.count, sizeof *moved_to);
    size_t hosts = 0, entries = 0;

    name_index_clear(&list->names);
    for (size_t i = 0; i < list->hosts.count; i++) {
        HostSpec *host = list->hosts.items[i];

        moved_to[i] = find_index(&list->excluded, host) == ID_NONE ? hosts : ID_NONE;
        if (moved_to[i] == ID_NONE) {
            wire_free(host);
            continue;
        }
        note_name(&list->names, host, hosts);
        list->hosts.items[hosts++] = host;
    }
    VEC_EACH (entry, &list->entries)
        if (moved_to[entry->host] != ID_NONE)
            list->entries.items[entries++] = (struct host_entry){moved_to[entry->host], entry->slots};
    list->hosts.count = hosts;
    list->entries.count = entries;
    free(moved_to);
}

size_t hostlist_export(const struct hostlist *list, bool each_entry, HostSpec ***hosts)
{
    size_t count = each_entry ? list->entries.count : list->hosts.count;

    *hosts = count ? xcalloc(count, sizeof(HostSpec *)) : NULL;
    for (size_t i = 0; i < count; i++) {
        const HostSpec *host = list->hosts.items[each_entry ? list->entries.items[i].host : i];
        HostSpec *copy = wire_new(&host_spec__descriptor);

        wire_set(&copy->name, host->name);
        copy->slots = each_entry ? list->entries.items[i].slots : host->slots;
        (*hosts)[i] = copy;
    }
    return count;
}
