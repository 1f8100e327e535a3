#include "head/core/hosts.h"

#include <ctype.h>

#include "head/core/control_requests.h"
#include "head/core/debuggers.h"
#include "head/core/job.h"
#include "head/core/joining.h"
#include "head/core/leaving.h"
#include "head/core/scheduler.h"
#include "head/core/stop.h"
#include "head/core/timeline.h"
#include "head/exchange/exchange.h"
#include "lib/base/words.h"

enum {
    FAILURE_BATCH_MS = 5000,       /* how long after one host's failure the others may still report theirs */
    SILENCE_NOTICE_DELAY_MS = 500, /* hosts that fall silent together are mentioned together */
    PROGRESS_AFTER_MS = 2000,
    PROGRESS_EVERY_MS = 500,
    NAMED_LAGGARDS = 8,
};

static struct pool_host *host_at(const struct head *head, uint32_t node)
{
    return node < head->hosts.count ? &head->hosts.items[node] : NULL;
}

bool hosts_is_present(const struct head *head, uint32_t node)
{
    const struct pool_host *host = host_at(head, node);

    return host && (host->state == HOST_STATUS__STATE__UP || host->state == HOST_STATUS__STATE__DRAINING);
}

const char *hosts_name(const struct head *head, uint32_t node)
{
    return head->hosts.items[node].spec->name;
}

char *hosts_names(const struct head *head, const struct idset *nodes)
{
    VEC(const char *) names = {0};

    IDSET_EACH (node, nodes)
        VEC_PUSH(&names, hosts_name(head, node));
    char *text = words_hosts(names.items, names.count);
    VEC_CLEAR(&names);
    return text;
}

bool hosts_is_taken_back(const struct head *head, uint32_t node)
{
    for (uint32_t later = node + 1; !hosts_is_present(head, node) && later < head->hosts.count; later++)
        if (strcmp(hosts_name(head, later), hosts_name(head, node)) == 0)
            return true;
    return false;
}

static bool has_name(const struct pool_host *host, const char *name)
{
    for (size_t i = 0; host->hello && i < host->hello->n_names; i++)
        if (same_host_name(host->hello->names[i], name))
            return true;
    return same_host_name(host->spec->name, name);
}

uint32_t hosts_find(const struct head *head, const char *name)
{
    uint32_t found = ID_NONE;

    for (uint32_t node = 0; node < head->hosts.count; node++) {
        if (!hosts_is_present(head, node) && !idset_has(&head->starting, node))
            continue;
        if (strcasecmp(hosts_name(head, node), name) == 0)
            return node;
        if (found == ID_NONE && has_name(host_at(head, node), name))
            found = node;
    }
    return found;
}

/* The detail without the host's own name, which ssh's errors have in them. */
static char *common_part(const struct pool_host *host)
{
    const char *name = host->spec->name;
    size_t length = strlen(name);
    struct buf text = {0};

    for (const char *at = host->detail; *at;) {
        bool found = length && strncasecmp(at, name, length) == 0 && !isalnum((unsigned char)at[length]) &&
                     at[length] != '-' && at[length] != '_' && (at == host->detail || strchr(" @\"", at[-1]));

        buf_add(&text, found ? "*" : at, 1);
        at += found ? length : 1;
    }
    return buf_take(&text);
}

/* In the words of the first of the hosts. */
static void explain_group(const struct head *head, const struct idset *nodes, struct buf *text)
{
    const char *first = NULL;
    bool equal = true;
    char *names = hosts_names(head, nodes);

    IDSET_EACH (node, nodes) {
        first = first ? first : host_at(head, node)->detail;
        equal &= strcmp(first, host_at(head, node)->detail) == 0;
    }
    buf_printf(text, "%s: %s%s", names, first, equal ? "" : " (and likewise for the rest)");
    free(names);
}

void hosts_explain(const struct head *head, const struct idset *nodes, const char *lead, struct buf *text)
{
    struct map reasons = {0}, hints = {0};

    IDSET_EACH (node, nodes) {
        struct pool_host *host = host_at(head, node);
        char *reason = common_part(host);

        idset_add(idset_in_map(&reasons, reason), node);
        free(reason);
        if (*host->hint)
            map_put_name(&hints, host->hint, host);
    }
    MAP_EACH (reason, &reasons) {
        buf_printf(text, "%s%s ", text->size ? "\n" : "", lead);
        explain_group(head, reason->value, text);
    }
    MAP_EACH (hint, &hints)
        buf_printf(text, "\n%s", hint->name);
    map_clear(&reasons, idset_free);
    map_clear(&hints, NULL);
}

void hosts_add(struct head *head, HostSpec *const *hosts, size_t count)
{
    if (idset_is_empty(&head->starting))
        head->first_failure = MSEC_NEVER;
    for (size_t i = 0; i < count; i++) {
        idset_add(&head->starting, head->hosts.count);
        VEC_PUSH(&head->hosts, (struct pool_host){.spec = wire_copy(hosts[i]), .slots = hosts[i]->slots});
    }
    head->progress_deadline = head->now + PROGRESS_AFTER_MS;
    head_due(head, head->progress_deadline);
    head->ops.add_hosts(head->ctx, hosts, count);
}

void hosts_clear(struct head *head)
{
    VEC_EACH (host, &head->hosts) {
        wire_free(host->spec);
        wire_free(host->hello);
        free(host->detail);
        free(host->hint);
        free(host->leaves_for);
        idset_clear(&host->clients);
    }
    VEC_CLEAR(&head->hosts);
    map_clear(&head->machines, idset_free);
    idset_clear(&head->usable);
    idset_clear(&head->starting);
    idset_clear(&head->draining);
    idset_clear(&head->leaving);
    idset_clear(&head->fell_silent);
    idset_clear(&head->came_back);
}

/* Only the head can tell that two of Slurm's nodes are one machine: they call themselves by the same name. */
static void welcome(struct head *head, uint32_t node)
{
    const Hello *hello = host_at(head, node)->hello;
    struct idset alone = {0}, *same_machine = &alone;

    if (head->config.pool->launcher == LAUNCHER__LAUNCHER_SLURM && hello->n_names)
        same_machine = idset_in_map(&head->machines, hello->names[hello->n_names - 1]);
    IDSET_EACH (other, same_machine)
        if (!hosts_is_present(head, other))
            idset_remove(same_machine, other);
    idset_add(same_machine, node);
    size_t count = idset_count(same_machine);
    IDSET_EACH (each, same_machine)
        if (each == node || count == 2)
            head_to_node(head, each,
                         &(Welcome){WIRE(welcome), .slots = host_at(head, each)->slots,
                                    .shares_machine = count > 1,
                                    .granted_slots = host_at(head, each)->spec->granted_slots}
                              .base);
    idset_clear(&alone);
}

void hosts_hello(struct head *head, uint32_t node, const Hello *hello)
{
    if (!hello->shape || !idset_remove(&head->starting, node))
        return;
    struct pool_host *host = host_at(head, node);
    host->hello = wire_copy(hello);
    head->hardware |= hello->hardware;
    host->state = HOST_STATUS__STATE__UP;
    host->slots = scheduler_slots(host);
    idset_add(&head->usable, node);
    exchange_add_node(head->exchange, node, host->spec->name, hello->names, hello->n_names);
    welcome(head, node);
    /* A job that owns the hosts cannot start before the last is up, and there may be thousands. */
    head->reschedule |= !head->config.pool->one_job || idset_is_empty(&head->starting);
}

bool hosts_admit_client(struct head *head, uint64_t client)
{
    uint32_t node = head_node_of_client(client);

    if (!hosts_is_present(head, node) && !idset_has(&head->starting, node))
        return node == ID_NONE;
    idset_add(&host_at(head, node)->clients, (uint32_t)client);
    return true;
}

void hosts_drop_client(struct head *head, uint64_t client)
{
    struct pool_host *host = host_at(head, head_node_of_client(client));

    if (host)
        idset_remove(&host->clients, (uint32_t)client);
    MAP_EACH (entry, &head->jobs)
        job_client_gone(entry->value, client);
    control_requests_client_gone(head, client);
    joining_client_gone(head->joining, client);
    exchange_client_gone(head->exchange, client, head->now);
    debuggers_client_gone(head, client);
}

static void drop_clients(struct head *head, uint32_t node)
{
    IDSET_EACH (number, &host_at(head, node)->clients)
        hosts_drop_client(head, head_client_at(node, number));
}

static void set_reason(struct pool_host *host, const char *detail, const char *hint)
{
    free(host->detail);
    free(host->hint);
    host->detail = xstrdup(detail ? detail : "");
    host->hint = xstrdup(hint ? hint : "");
}

static void leave(struct head *head, uint32_t node, HostStatus__State state)
{
    host_at(head, node)->state = state;
    idset_remove(&head->usable, node);
    idset_remove(&head->draining, node);
    idset_remove(&head->fell_silent, node);
    idset_remove(&head->came_back, node);
    MAP_EACH (entry, &head->jobs)
        job_host_lost(entry->value, node);
    idset_remove(&head->leaving, node);
    exchange_node_lost(head->exchange, node, head->now);
    drop_clients(head, node);
    head->losses++;
    head->reschedule = true;
}

static void note_silence(struct head *head, uint32_t node, bool silent)
{
    if (host_at(head, node)->silent == silent)
        return;
    host_at(head, node)->silent = silent;
    head->reschedule = true;
    MAP_EACH (entry, &head->jobs)
        if (!silent)
            stop_host_back(entry->value, node);
    if (!idset_remove(silent ? &head->came_back : &head->fell_silent, node))
        idset_add(silent ? &head->fell_silent : &head->came_back, node);
    head->silence_notice_deadline =
        msec_min(head->silence_notice_deadline, head->now + SILENCE_NOTICE_DELAY_MS);
}

static void note_fenced(struct head *head, uint32_t node)
{
    host_at(head, node)->fenced = true;
    MAP_EACH (entry, &head->jobs)
        if (idset_remove(&((struct job *)entry->value)->unfenced, node))
            job_touch(entry->value);
}

void hosts_host_event(struct head *head, uint32_t node, enum host_event host_event, const char *detail,
                      const char *hint)
{
    bool final = host_event == HOST_FAILED || host_event == HOST_LOST;

    if (host_event == HOST_FENCED) {
        note_fenced(head, node);
    } else if (final && idset_remove(&head->starting, node)) {
        set_reason(host_at(head, node), detail, hint);
        host_at(head, node)->state = HOST_STATUS__STATE__FAILED;
        drop_clients(head, node);
        head->first_failure = msec_min(head->first_failure, head->now);
        head->reschedule = true;
    } else if (hosts_is_present(head, node)) {
        set_reason(host_at(head, node), detail, hint);
        if (final)
            leave(head, node, HOST_STATUS__STATE__LOST);
        else
            note_silence(head, node, host_event == HOST_SILENT);
    }
}

void hosts_give_up(struct head *head, uint32_t node)
{
    struct pool_host *host = host_at(head, node);

    if (!hosts_is_present(head, node))
        return;
    host->stuck = !host->silent;
    hosts_host_event(head, node, HOST_LOST,
                     host->stuck ? "it has not reported the end of its ranks after SIGKILL"
                                 : "it has fallen silent, and has not reported the end of its ranks",
                     "");
    head->ops.dismiss(head->ctx, node);
}

void hosts_drain(struct head *head, uint32_t node)
{
    if (!idset_remove(&head->usable, node))
        return;
    host_at(head, node)->state = HOST_STATUS__STATE__DRAINING;
    idset_add(&head->draining, node);
    head->losses++;
    head->reschedule = true;
}

void hosts_revoke(struct head *head, uint32_t node)
{
    hosts_drain(head, node);
    head->stopping |= hosts_slots(head) == 0;
}

uint32_t hosts_slots(const struct head *head)
{
    uint32_t slots = idset_count(&head->starting);

    IDSET_EACH (node, &head->usable)
        slots += host_at(head, node)->slots;
    return head->stopping ? 0 : slots;
}

bool hosts_is_settled(struct head *head)
{
    return idset_is_empty(&head->starting) ||
           (head->first_failure != MSEC_NEVER && head_due(head, head->first_failure + FAILURE_BATCH_MS));
}

static void dismiss_if_idle(struct head *head, uint32_t node)
{
    if (!idset_is_empty(&host_at(head, node)->clients))
        return;
    MAP_EACH (entry, &head->jobs)
        if (idset_has(&((struct job *)entry->value)->nodes, node))
            return;
    set_reason(host_at(head, node), "drained", "");
    leave(head, node, HOST_STATUS__STATE__LEFT);
    head->ops.dismiss(head->ctx, node);
}

static void tell_of_silence(struct job *job)
{
    struct head *head = job->head;
    struct idset silent = {0}, back = {0};
    struct buf text = {0};

    IDSET_EACH (node, &head->fell_silent)
        if (job->owns_hosts || idset_has(&job->nodes, node))
            idset_add(&silent, node);
    IDSET_EACH (node, &head->came_back)
        if (job->owns_hosts || idset_has(&job->nodes, node))
            idset_add(&back, node);
    hosts_explain(head, &silent, "waiting for", &text);
    if (text.size)
        timeline_say_of(job, &silent, "host-silent", "%s", text.data);
    if (!idset_is_empty(&back)) {
        char *names = hosts_names(head, &back);

        timeline_say_of(job, &back, "host-back", "%s answered again", names);
        free(names);
    }
    buf_clear(&text);
    idset_clear(&silent);
    idset_clear(&back);
}

static void show_progress(struct head *head)
{
    size_t waiting = idset_count(&head->starting), all = head->hosts.count;
    struct buf text = {0};

    if (waiting)
        buf_printf(&text, "starting: %zu of %zu hosts are up", idset_count(&head->usable), all);
    if (waiting && waiting <= NAMED_LAGGARDS) {
        char *names = hosts_names(head, &head->starting);

        buf_printf(&text, "; waiting for %s", names);
        free(names);
    }
    Progress progress = {WIRE(progress), .text = text.data};
    MAP_EACH (entry, &head->jobs)
        if (((struct job *)entry->value)->owns_hosts)
            head_to_client(head, ((struct job *)entry->value)->client, &progress.base);
    MAP_EACH (entry, &head->questions)
        head_to_client(head, ((struct question *)entry->value)->client, &progress.base);
    head->progress_deadline = waiting ? head->now + PROGRESS_EVERY_MS : MSEC_NEVER;
    head_due(head, head->progress_deadline);
    buf_clear(&text);
}

void hosts_advance(struct head *head)
{
    leaving_advance(head);
    IDSET_EACH (node, &head->draining)
        dismiss_if_idle(head, node);
    if (head_due(head, head->silence_notice_deadline)) {
        MAP_EACH (entry, &head->jobs)
            tell_of_silence(entry->value);
        idset_clear(&head->fell_silent);
        idset_clear(&head->came_back);
        head->silence_notice_deadline = MSEC_NEVER;
    }
    if (head_due(head, head->progress_deadline))
        show_progress(head);
}
