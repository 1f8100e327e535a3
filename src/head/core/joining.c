#include "head/core/joining.h"

#include "head/core/applicants.h"
#include "head/core/detached.h"
#include "head/core/exit_policy.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/leaving.h"
#include "head/core/timeline.h"
#include "lib/base/words.h"

enum {
    ROUND_MS = 1000,  /* between two words to each applicant */
    SETTLE_MS = 3000, /* how long the last host to come is taken to be followed by more */
    NOTICE_EVERY_MS = 3000,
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

void joining_free(struct joining *joining)
{
    if (!joining)
        return;
    applicants_clear(joining);
    map_clear(&joining->admitted, wire_free);
    wire_free(joining->resume);
    free(joining->own_address);
    free(joining->places);
    free(joining);
}

static bool is_elastic(const struct joining *joining)
{
    return joining->spec->min_hosts < joining->spec->max_hosts;
}

/* An elastic job that has enough other hosts keeps a head whose host is unfit for ranks. */
static bool can_spare_own_host(const struct joining *joining, const struct job *job)
{
    size_t fit = 0;

    IDSET_EACH (node, &joining->head->usable)
        fit += !job_hosts_shuns(job, node);
    return fit >= joining->spec->min_hosts;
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
        /* Its place is for a healthy one. */
        if (job_hosts_shuns(job, *node) && !health_is_pending(job) &&
            !(*node == OWN_NODE && can_spare_own_host(joining, job)))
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

/* The caller frees it. */
static char *word_count(const struct joining *joining, size_t count)
{
    const JoinSpec *spec = joining->spec;

    if (!is_elastic(joining))
        return xasprintf("%zu of %u hosts", count, spec->max_hosts);
    if (count >= spec->min_hosts)
        return xasprintf("%zu of at most %u hosts", count, spec->max_hosts);
    return xasprintf("%zu of %u hosts (at most %u)", count, spec->min_hosts, spec->max_hosts);
}

static void go_round(struct joining *joining, const struct job *job, size_t count)
{
    struct head *head = joining->head;
    char *hosts = word_count(joining, count);
    char *text = joining->has_run && count >= joining->spec->max_hosts
                     ? xstrdup("the job has all its hosts; waiting in case it loses one")
                     : xasprintf("waiting: %s have come", hosts);

    applicants_tell(joining, text);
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

/* The place that the node holds, or NULL. */
static uint32_t *place_of(const struct joining *joining, uint32_t node)
{
    for (uint32_t place = 0; place < joining->spec->max_hosts; place++)
        if (joining->places[place] == node)
            return &joining->places[place];
    return NULL;
}

/* An applicant for which there is no room is a spare. The head's host stays in the job, without a place. */
static void replace_suspect(struct joining *joining, struct job *job)
{
    struct head *head = joining->head;
    uint32_t suspect = retry_suspect(job), *place = suspect == ID_NONE ? NULL : place_of(joining, suspect);
    struct choice spare = place ? applicants_choose(joining, 1) : (struct choice){0};

    if (spare.entries.count) {
        const char *old = hosts_name(head, suspect);
        uint32_t node = head->hosts.count;

        *place = ID_NONE;
        wire_free(map_remove(&joining->admitted, suspect));
        job->retry.blames = 0;
        applicants_admit(joining, &spare);
        timeline_add(
            job, &(struct timeline_event){"spare", .shown = true, .nodes = IDSET_OF(node), .replaces = old},
            "the spare host %s takes the place of %s, where the last two tries failed first",
            hosts_name(head, node), old);
        if (suspect != OWN_NODE)
            leaving_now(head, suspect, "a spare has taken its place");
    }
    VEC_CLEAR(&spare.entries);
}

static void gather(struct joining *joining, struct job *job, size_t members, struct choice *choice)
{
    size_t count = members + choice->entries.count;

    if (count < joining->spec->min_hosts && !place_of(joining, OWN_NODE)) { /* better than no host */
        *place_of(joining, ID_NONE) = OWN_NODE;
        count++;
    }
    if (members == joining->spec->max_hosts)
        replace_suspect(joining, job);
    if (count < joining->spec->min_hosts)
        wait_for_more(joining, job, count);
    else if (!joining->has_run && !is_settled(joining, count))
        return;
    else if (choice->entries.count)
        applicants_admit(joining, choice);
    else if (idset_is_empty(&joining->head->starting))
        begin_try(joining, job);
}

/* Newcomers get their nodes first, so that the ranks are not stopped for a host that does not start. */
static void grow(struct joining *joining, struct job *job, size_t members, struct choice *choice)
{
    if (choice->entries.count) {
        if (is_settled(joining, members + choice->entries.count))
            applicants_admit(joining, choice);
        return;
    }
    struct idset newcomers = {0};
    idset_add_all(&newcomers, &joining->head->usable);
    idset_remove(&newcomers, OWN_NODE);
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
                                xasprintf("lost %s: %s", own->spec->name,
                                          own->detail ? own->detail : own->leaves_for)));
}

void joining_tick(struct joining *joining)
{
    if (joining)
        joining->changed = true;
}

void joining_advance(struct joining *joining)
{
    struct head *head = joining->head;
    struct job *job = joining_job(joining);
    bool round = job && head_due(head, joining->next_round);

    if (!job || !job->accepted || !(round || joining->changed || head->reschedule))
        return;
    size_t members = review_places(joining, job);
    struct choice choice = applicants_choose(joining, joining->spec->max_hosts - members);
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
        applicants_refuse_surplus(joining);
    VEC_CLEAR(&choice.entries);
    if (round)
        go_round(joining, job, count);
    head_due(head, joining->next_round);
}

bool joining_is_ready(const struct joining *joining)
{
    return joining->ready && joining->try == joining_job(joining)->restarts &&
           joining->losses == joining->head->losses;
}
