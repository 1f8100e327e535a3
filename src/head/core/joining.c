#include "head/core/joining.h"

#include "head/core/detached.h"
#include "head/core/exit_policy.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/leaving.h"
#include "head/core/timeline.h"
#include "lib/base/strv.h"
#include "lib/base/words.h"

enum {
    OWN_NODE = 0,
    ROUND_MS = 1000,              /* between two words to each applicant */
    APPLICANT_TIMEOUT_MS = 10000, /* one that is silent for so long no longer counts */
    SETTLE_MS = 3000,             /* how long the last host to come is taken to be followed by more */
    NOTICE_EVERY_MS = 3000,
};

struct applicant {
    Join *join;
    msec_t heard;
    bool rival_asked; /* whoever has its --node-rank has been asked for a sign of life */
};

struct joining {
    struct head *head;
    const JoinSpec *spec;
    struct map applicants; /* by client, in order of arrival */
    struct map admitted;   /* the Join of each node but the head's own */
    uint32_t *places;      /* the node in each, or ID_NONE */
    char *own_address;
    Resume *resume; /* the latest that any applicant has brought */
    msec_t began, last_arrival, next_round, next_notice;
    size_t told_count;
    bool changed, has_run;
    bool ready;      /* the job has its hosts, as long as the next two hold */
    uint32_t try;    /* the job's restarts */
    uint64_t losses; /* the head's */
};

struct joining *joining_new(struct head *head)
{
    const JoinSpec *spec = head->config.pool->join;

    if (!spec)
        return NULL;
    struct joining *joining = xmalloc(sizeof *joining);
    *joining = (struct joining){.head = head,
                                .spec = spec,
                                .places = xcalloc(spec->max_hosts, sizeof *joining->places),
                                .own_address = xstrdup("127.0.0.1"),
                                .began = head->now,
                                .last_arrival = head->now,
                                .next_round = head->now + ROUND_MS};
    for (uint32_t place = 0; place < spec->max_hosts; place++)
        joining->places[place] = ID_NONE;
    joining->places[spec->place ? spec->place - 1 : 0] = OWN_NODE;
    return joining;
}

static void applicant_free(void *value)
{
    struct applicant *applicant = value;

    if (applicant)
        wire_free(applicant->join);
    free(applicant);
}

void joining_free(struct joining *joining)
{
    if (!joining)
        return;
    map_clear(&joining->applicants, applicant_free);
    map_clear(&joining->admitted, wire_free);
    wire_free(joining->resume);
    free(joining->own_address);
    free(joining->places);
    free(joining);
}

static struct job *job_of(const struct joining *joining)
{
    return joining->head->jobs.first ? joining->head->jobs.first->value : NULL;
}

static bool is_elastic(const struct joining *joining)
{
    return joining->spec->min_hosts < joining->spec->max_hosts;
}

static bool is_loopback(const char *address)
{
    return starts_with(address, "127.") || strcmp(address, "::1") == 0;
}

const char *joining_address(const struct joining *joining, uint32_t node)
{
    const Join *join = map_get(&joining->admitted, node);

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
    if (job_of(joining))
        timeline_say(job_of(joining), "host-refused", "refused %s: %.*s",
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

/* Frees the places of hosts that have gone, gives the job those that are up, and counts the rest. */
static size_t review_places(struct joining *joining, struct job *job)
{
    struct head *head = joining->head;
    size_t count = 0;

    for (uint32_t *node = joining->places; node < joining->places + joining->spec->max_hosts; node++) {
        if (*node == ID_NONE)
            continue;
        const struct pool_host *host = &head->hosts.items[*node];

        if (hosts_is_present(head, *node) && !idset_has(&job->nodes, *node)) {
            idset_add(&job->nodes, *node);
            timeline_add(job, &(struct timeline_event){"host-joined", .nodes = IDSET_OF(*node)},
                         "%s has joined", host->spec->name);
        }
        if (job_hosts_shuns(job, *node) && !health_is_pending(job)) /* its place is for a healthy one */
            leaving_now(head, *node, "it has failed the health check");
        if (host->state == HOST_STATUS__STATE__FAILED)
            timeline_say_of(job, IDSET_OF(*node), "host-failed", "cannot start on %s: %s", host->spec->name,
                            host->detail);
        if (hosts_is_present(head, *node) || idset_has(&head->starting, *node)) {
            count++;
        } else {
            wire_free(map_remove(&joining->admitted, *node));
            *node = ID_NONE;
        }
    }
    return count;
}

/* The applicants that could be given a place now. */
struct choice {
    VEC(struct map_entry *) entries;
};

static void ask_holder(struct joining *joining, struct applicant *rival, uint32_t node, uint64_t client)
{
    if (rival->rival_asked || idset_has(&joining->head->starting, node))
        return;
    rival->rival_asked = true;
    head_to_client(joining->head, client, &(Progress){WIRE(progress)}.base);
    head_to_node(joining->head, node, &(Join){WIRE(join)}.base);
}

static struct choice choose(struct joining *joining, size_t room)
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

static void admit(struct joining *joining, struct choice *choice)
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

/* The caller frees it. */
static char *word_count(const struct joining *joining, size_t count)
{
    const JoinSpec *spec = joining->spec;

    if (!is_elastic(joining))
        return xasprintf("%zu of %u hosts", count, spec->max_hosts);
    return xasprintf("%zu of %u hosts (at most %u)", count, spec->min_hosts, spec->max_hosts);
}

/* Tells each applicant why it waits, and forgets those that have stopped answering. */
static void go_round(struct joining *joining, const struct job *job, size_t count)
{
    struct head *head = joining->head;
    char *hosts = word_count(joining, count);
    char *text = job->phase != PHASE_WAITING && count >= joining->spec->max_hosts
                     ? xstrdup("the job has all its hosts; waiting in case it loses one")
                     : xasprintf("waiting: %s have come", hosts);

    MAP_EACH (entry, &joining->applicants) {
        if (head->now > ((struct applicant *)entry->value)->heard + APPLICANT_TIMEOUT_MS)
            joining_client_gone(joining, entry->id);
        else
            head_to_client(head, entry->id, &(Progress){WIRE(progress), .text = text}.base);
    }
    joining->next_round = head->now + ROUND_MS;
    free(text);
    free(hosts);
}

static void wait_for_more(struct joining *joining, struct job *job, size_t count)
{
    struct head *head = joining->head;
    msec_t limit = (msec_t)head->config.pool->start_timeout_ms;
    char *hosts = word_count(joining, count);

    if (head_due(head, job->queued + limit)) {
        char *text = xasprintf("only %s have come to %s:%u after %s\n"
                               "each must run this command, with the same key; if they are only slow, raise "
                               "--start-timeout",
                               hosts, joining->spec->host, joining->spec->port, words_time(limit).text);

        exit_policy_fail(job, joining->has_run ? CAUSE__KIND__HOST_LOST : CAUSE__KIND__NOT_STARTED,
                         STATUS_TUTTI, text);
        free(text);
    } else if (count != joining->told_count && !job->submit->quiet &&
               head_due(head, msec_max(job->queued + ROUND_MS, joining->next_notice))) {
        timeline_say(job, "waiting", "waiting: %s have come", hosts);
        joining->told_count = count;
        joining->next_notice = head->now + NOTICE_EVERY_MS;
    }
    free(hosts);
}

/* Whether to go ahead with `count` hosts rather than wait for more. After the loss of a head, a host that has
 * not come back may be cut off and still run its ranks, until its lease is over. */
static bool is_settled(struct joining *joining, size_t count)
{
    struct head *head = joining->head;
    bool may_still_run = !joining->has_run && joining->resume && count < joining->resume->hosts;

    return count >= joining->spec->max_hosts ||
           (head_due(head, joining->last_arrival + SETTLE_MS) &&
            (!may_still_run || head_due(head, joining->began + (msec_t)head->config.pool->host_timeout_ms)));
}

static void begin_try(struct joining *joining, struct job *job)
{
    size_t before = job->hosts.count;

    job->hosts.count = 0;
    for (uint32_t place = 0; place < joining->spec->max_hosts; place++)
        if (joining->places[place] != ID_NONE)
            VEC_PUSH(&job->hosts, joining->places[place]);
    if (!joining->has_run && joining->resume)
        detached_resume(job, joining->resume);
    if (joining->has_run && before != job->hosts.count)
        timeline_say(job, "resize", "the job now has %zu host%s, and had %zu", job->hosts.count,
                     plural(job->hosts.count), before);
    joining->ready = joining->has_run = joining->head->reschedule = true;
    joining->try = job->restarts;
    joining->losses = joining->head->losses;
    joining->told_count = 0;
}

static void gather(struct joining *joining, struct job *job, size_t members, struct choice *choice)
{
    size_t count = members + choice->entries.count;

    if (count < joining->spec->min_hosts)
        wait_for_more(joining, job, count);
    else if (!joining->has_run && !is_settled(joining, count))
        return;
    else if (choice->entries.count)
        admit(joining, choice);
    else if (idset_is_empty(&joining->head->starting))
        begin_try(joining, job);
}

/* Newcomers get their nodes first, so that the ranks are not stopped for a host that does not start. */
static void grow(struct joining *joining, struct job *job, size_t members, struct choice *choice)
{
    if (choice->entries.count) {
        if (is_settled(joining, members + choice->entries.count))
            admit(joining, choice);
        return;
    }
    struct idset newcomers = {0};
    idset_add_all(&newcomers, &joining->head->usable);
    VEC_EACH (node, &job->hosts)
        idset_remove(&newcomers, *node);
    if (!idset_is_empty(&newcomers) && idset_is_empty(&joining->head->starting)) {
        char *names = hosts_names(joining->head, &newcomers);
        char *why = xasprintf("%s joined", names);

        job_ask_restart(job, why);
        free(why);
        free(names);
    }
    idset_clear(&newcomers);
}

static void refuse_surplus(struct joining *joining)
{
    MAP_EACH (entry, &joining->applicants) {
        const struct applicant *applicant = entry->value;

        if (!applicant->rival_asked)
            refuse(joining, entry->id, applicant->join,
                   xasprintf("the job has all its %u host%s, and without --restarts it replaces none",
                             joining->spec->max_hosts, plural(joining->spec->max_hosts)));
    }
}

bool joining_head_leaves(const struct joining *joining)
{
    return joining && !idset_has(&joining->head->usable, OWN_NODE) &&
           !idset_has(&joining->head->starting, OWN_NODE);
}

/* The hosts that have come wait for the next head, and lose no restart. */
static void give_way(struct joining *joining, struct job *job)
{
    const struct pool_host *own = &joining->head->hosts.items[OWN_NODE];

    job->attempt.restart_asked = true;
    cause_fail(job, cause_plain(job, CAUSE__KIND__HOST_LOST, STATUS_TUTTI,
                                xasprintf("lost %s: %s", own->spec->name, own->detail)));
}

void joining_tick(struct joining *joining)
{
    if (joining)
        joining->changed = true;
}

void joining_advance(struct joining *joining)
{
    struct head *head = joining->head;
    struct job *job = job_of(joining);
    bool round = job && head_due(head, joining->next_round);

    if (!job || !job->accepted || !(round || joining->changed || head->reschedule))
        return;
    size_t members = review_places(joining, job);
    struct choice choice = choose(joining, joining->spec->max_hosts - members);
    size_t count = members + choice.entries.count;
    bool goes_on = job->attempt.stop == STOP_NONE;

    joining->changed = false;
    if (goes_on && job->phase == PHASE_WAITING && joining_head_leaves(joining))
        give_way(joining, job);
    else if (goes_on && job->phase == PHASE_WAITING && !joining_is_ready(joining))
        gather(joining, job, members, &choice);
    else if (goes_on && job->phase == PHASE_RUNNING && job->attempt.running && is_elastic(joining))
        grow(joining, job, members, &choice);
    else if (joining->has_run && !job->spec->restarts)
        refuse_surplus(joining);
    VEC_CLEAR(&choice.entries);
    if (round)
        go_round(joining, job, count);
    head_due(head, joining->next_round);
}

bool joining_is_ready(const struct joining *joining)
{
    return joining->ready && joining->try == job_of(joining)->restarts &&
           joining->losses == joining->head->losses;
}

void joining_job_ended(struct joining *joining, const Finished *finished)
{
    const JobStatus *status = finished->status;

    while (joining && !finished->goes_on && joining->applicants.first)
        send_away(joining, joining->applicants.first->id, status->status,
                  xasprintf("the job has ended without this host%s%s", status->status ? ": " : "",
                            status->status && status->cause ? status->cause->detail : ""));
}
