#include "head/core/applicants.h"

#include "head/core/hosts.h"
#include "head/core/timeline.h"
#include "lib/base/strv.h"
#include "lib/base/words.h"

enum {
    APPLICANT_TIMEOUT_MS = 10000, /* one that is silent for so long no longer counts */
};

struct applicant {
    Join *join;
    msec_t heard;
    bool rival_asked; /* whoever has its --node-rank has been asked for a sign of life */
};

static void applicant_free(void *value)
{
    struct applicant *applicant = value;

    if (applicant)
        wire_free(applicant->join);
    free(applicant);
}

static bool is_loopback(const char *address)
{
    return starts_with(address, "127.") || strcmp(address, "::1") == 0;
}

const char *joining_address(const struct joining *joining, uint32_t node)
{
    const Join *join = map_get(&joining->admitted, node);
    const char *chosen = (join ? join->spec : joining->spec)->address;

    if (*chosen)
        return chosen;
    return join && !is_loopback(join->address) ? join->address : joining->own_address;
}

/* 1 + the --node-rank that the node's command has given, or 0. */
static uint32_t place_asked_by(const struct joining *joining, uint32_t node)
{
    const Join *join = map_get(&joining->admitted, node);

    return node == ID_NONE ? 0 : join ? join->spec->place : joining->spec->place;
}

void joining_client_gone(struct joining *joining, uint64_t client)
{
    if (!joining)
        return;
    applicant_free(map_remove(&joining->applicants, client));
    joining->changed = true;
}

/* Takes `why`. */
static void send_away(struct joining *joining, uint64_t client, uint32_t status, char *why)
{
    head_to_client(joining->head, client, &(Answer){WIRE(answer), .status = status, .error = why}.base);
    joining_client_gone(joining, client);
    free(why);
}

/* Takes `why`. */
static void refuse(struct joining *joining, uint64_t client, const Join *join, char *why)
{
    if (joining_job(joining))
        timeline_say(joining_job(joining), "host-refused", "refused %s: %.*s",
                     join->host ? join->host->name : "a host", (int)strcspn(why, "\n"), why);
    send_away(joining, client, STATUS_TUTTI, why);
}

/* Why the host cannot be one of this job's, or NULL. The caller frees it. */
static char *find_mismatch(const struct joining *joining, const Join *join)
{
    const JoinSpec *own = joining->spec, *other = join->spec;

    if (strcmp(join->version, TUTTI_VERSION) != 0)
        return xasprintf("it has tutti version %.40s, but the head has version " TUTTI_VERSION,
                         join->version);
    if (!other || !join->host || other->place > other->max_hosts)
        return xstrdup("its request is incomplete");
    if (strcmp(other->id, own->id) != 0)
        return xasprintf("it belongs to another job: it has '%.200s', but the head has '%.200s'\n"
                         "give each job a port of its own; if the commands are meant to differ, give all the "
                         "same --join-id",
                         other->id, own->id);
    if (other->min_hosts != own->min_hosts || other->max_hosts != own->max_hosts)
        return xasprintf("it belongs to another job: it has --nnodes %u:%u, but the head has %u:%u",
                         other->min_hosts, other->max_hosts, own->min_hosts, own->max_hosts);
    return NULL;
}

/* A host that repeats a --node-rank may be the replacement of one whose loss is not known yet. So it is
 * refused only when the `holder` of that place has answered since. */
static void refuse_rivals(struct joining *joining, uint32_t place, const char *holder, struct map_entry *from)
{
    for (struct map_entry *entry = from, *next; place && entry; entry = next) {
        const struct applicant *rival = entry->value;

        next = entry->next;
        if (rival->rival_asked && rival->join->spec->place == place)
            refuse(joining, entry->id, rival->join,
                   xasprintf("it has --node-rank %u, which %s has taken", place - 1, holder));
    }
}

void joining_node_answered(struct joining *joining, uint32_t node)
{
    if (joining && idset_has(&joining->head->usable, node))
        refuse_rivals(joining, place_asked_by(joining, node), hosts_name(joining->head, node),
                      joining->applicants.first);
}

static void take_newcomer(struct joining *joining, uint64_t client, const Join *join)
{
    struct applicant newcomer = {.join = wire_copy(join), .heard = joining->head->now};

    map_put(&joining->applicants, client, xmemdup(&newcomer, sizeof newcomer));
    joining->last_arrival = joining->head->now;
    joining->changed = true;
    if (is_loopback(joining->own_address) && *join->head_address) {
        free(joining->own_address);
        joining->own_address = xstrdup(join->head_address);
    }
    if (join->resume && (!joining->resume || join->resume->restarts > joining->resume->restarts)) {
        wire_free(joining->resume);
        joining->resume = wire_copy(join->resume);
    }
}

void joining_from_client(struct joining *joining, uint64_t client, const Join *join)
{
    if (!joining)
        return;
    struct applicant *known = map_get(&joining->applicants, client);
    char *mismatch = known ? NULL : find_mismatch(joining, join);

    if (mismatch) {
        refuse(joining, client, join, mismatch);
    } else if (known) {
        struct map_entry *entry = joining->applicants.first;

        known->heard = joining->head->now;
        while (known->join->spec->place && entry->value != known)
            entry = entry->next;
        refuse_rivals(joining, known->join->spec->place, known->join->host->name, entry->next);
    } else if (!join->again) {
        take_newcomer(joining, client, join);
    }
}

static void ask_holder(struct joining *joining, struct applicant *rival, uint32_t node, uint64_t client)
{
    if (rival->rival_asked || idset_has(&joining->head->starting, node))
        return;
    rival->rival_asked = true;
    head_to_client(joining->head, client, &(Progress){WIRE(progress)}.base);
    head_to_node(joining->head, node, &(Join){WIRE(join)}.base);
}

struct choice applicants_choose(struct joining *joining, size_t room)
{
    struct choice choice = {0};
    struct map claimed = {0}; /* entries, by place */

    MAP_EACH (entry, &joining->applicants) {
        struct applicant *applicant = entry->value;
        uint32_t place = applicant->join->spec->place;
        const struct map_entry *earlier = map_get(&claimed, place);

        if (place && place_asked_by(joining, joining->places[place - 1]) == place) {
            ask_holder(joining, applicant, joining->places[place - 1], 0);
        } else if (earlier) {
            ask_holder(joining, applicant, ID_NONE, earlier->id);
        } else {
            if (place)
                map_put(&claimed, place, entry);
            if (choice.entries.count < room)
                VEC_PUSH(&choice.entries, entry);
        }
    }
    map_clear(&claimed, NULL);
    return choice;
}

/* Those with a --node-rank first, in its order; the others by name, with numbers in their natural order. */
static int compare_applicants(const void *a, const void *b)
{
    const Join *first = ((const struct applicant *)(*(struct map_entry *const *)a)->value)->join;
    const Join *second = ((const struct applicant *)(*(struct map_entry *const *)b)->value)->join;
    uint32_t x = first->spec->place - 1, y = second->spec->place - 1;

    return x != y ? (x > y) - (x < y) : strverscmp(first->host->name, second->host->name);
}

/* A host that has asked for a place gets it, and one that had it without asking moves. */
static void give_place(struct joining *joining, uint32_t node, uint32_t asked)
{
    uint32_t *place = joining->places;

    if (asked) {
        uint32_t moved = place[asked - 1];

        place[asked - 1] = node;
        node = moved;
    }
    while (node != ID_NONE && *place != ID_NONE)
        place++;
    if (node != ID_NONE)
        *place = node;
}

/* Several commands may run on one machine, or in containers of one name. To MPI, equal names are one host. */
static void make_name_unique(HostSpec *host, struct map *taken)
{
    char *name = xstrdup(host->name);

    for (unsigned copy = 2; map_get_name(taken, name); copy++) {
        free(name);
        name = xasprintf("%s-%u", host->name, copy);
    }
    wire_set(&host->name, name);
    map_put_name(taken, name, host);
    free(name);
}

void applicants_admit(struct joining *joining, struct choice *choice)
{
    struct head *head = joining->head;
    VEC(HostSpec *) hosts = {0};
    struct map names = {0};

    for (uint32_t place = 0; place < joining->spec->max_hosts; place++)
        if (joining->places[place] != ID_NONE)
            map_put_name(&names, hosts_name(head, joining->places[place]), joining);
    qsort(choice->entries.items, choice->entries.count, sizeof(struct map_entry *), compare_applicants);
    VEC_EACH (entry, &choice->entries) {
        uint64_t client = (*entry)->id;
        uint32_t node = head->hosts.count + hosts.count;
        struct applicant *applicant = map_remove(&joining->applicants, client);
        Join *join = applicant->join;

        join->host->applicant = (uint32_t)client;
        make_name_unique(join->host, &names);
        map_put(&joining->admitted, node, join);
        give_place(joining, node, join->spec->place);
        VEC_PUSH(&hosts, join->host);
        free(applicant);
    }
    hosts_add(head, hosts.items, hosts.count);
    map_clear(&names, NULL);
    VEC_CLEAR(&hosts);
}

void applicants_refuse_surplus(struct joining *joining)
{
    MAP_EACH (entry, &joining->applicants) {
        const struct applicant *applicant = entry->value;

        if (!applicant->rival_asked)
            refuse(joining, entry->id, applicant->join,
                   xasprintf("the job has all its %u host%s, and without --restarts it replaces none",
                             joining->spec->max_hosts, plural(joining->spec->max_hosts)));
    }
}

void joining_job_ended(struct joining *joining, const Finished *finished)
{
    const JobStatus *status = finished->status;

    while (joining && !finished->goes_on && joining->applicants.first)
        send_away(joining, joining->applicants.first->id, status->status,
                  xasprintf("the job has ended without this host%s%s", status->status ? ": " : "",
                            status->status && status->cause ? status->cause->detail : ""));
}

void applicants_tell(struct joining *joining, const char *text)
{
    struct head *head = joining->head;

    MAP_EACH (entry, &joining->applicants) {
        if (head->now > ((struct applicant *)entry->value)->heard + APPLICANT_TIMEOUT_MS)
            joining_client_gone(joining, entry->id);
        else
            head_to_client(head, entry->id, &(Progress){WIRE(progress), .text = (char *)text}.base);
    }
}

void applicants_clear(struct joining *joining)
{
    map_clear(&joining->applicants, applicant_free);
}
