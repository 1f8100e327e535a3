#include "head/core/control_requests.h"

#include <signal.h>

#include "head/core/batches.h"
#include "head/core/detached.h"
#include "head/core/failure_messages.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/stack_groups.h"
#include "head/core/status.h"
#include "head/core/stop.h"
#include "head/core/timeline.h"
#include "head/core/world.h"

enum {
    SAMPLE_TIMEOUT_MS = 2000,
    STACKS_TIMEOUT_MS = 15000,
    EXAMINE_TIMEOUT_MS = 15000
};

static bool is_meant(const struct job *job, const char *name)
{
    return !*name || strcmp(job->label, name) == 0 || strcmp(job->spec->name, name) == 0 ||
           strcmp(job->head->config.pool->batch_job, name) == 0;
}

static bool is_listed(const struct job *job, const Ask *ask)
{
    return batches_has(job) ? batches_lists(job, ask) : is_meant(job, ask->job);
}

static struct job *newest_meant(const struct head *head, const char *name)
{
    for (struct map_entry *entry = head->jobs.last; entry; entry = entry->previous)
        if (is_meant(entry->value, name))
            return entry->value;
    return NULL;
}

static Answer *answer_new(const struct head *head)
{
    return wire_copy(&(Answer){WIRE(answer), .id = (char *)head->config.id, .name = head->config.pool->name,
                               .launcher = (char *)head->config.host, .jobs_ended = head->jobs_ended,
                               .jobs_failed = head->jobs_failed});
}

/* Takes `answer`. */
static void send_answer(struct head *head, uint64_t client, Answer *answer)
{
    head_to_client(head, client, &answer->base);
    wire_free(answer);
}

/* Takes `text`. */
static void refuse(struct head *head, uint64_t client, char *text)
{
    Answer *answer = answer_new(head);

    answer->status = STATUS_USAGE;
    answer->error = text;
    send_answer(head, client, answer);
}

static struct question *question_new(struct head *head, uint64_t client, const Ask *ask)
{
    struct question *question = xmalloc(sizeof *question);

    *question = (struct question){.id = ++head->last_question, .client = client, .ask = wire_copy(ask)};
    map_put(&head->questions, question->id, question);
    return question;
}

static void question_free(void *value)
{
    struct question *question = value;

    wire_free(question->ask);
    idset_clear(&question->hosts);
    map_clear(&question->examined, wire_free);
    free(question);
}

static void inspect(struct job *job, struct question *question)
{
    struct idset nodes = {0};

    VEC_EACH (world, &job->attempt.live) {
        idset_add_all(&nodes, &(*world)->undrained);
        if (question->ask->stacks)
            stack_groups_forget(*world);
    }
    IDSET_EACH (node, &nodes)
        if (job->head->hosts.items[node].silent)
            idset_remove(&nodes, node);
    question->awaited += idset_count(&nodes);
    head_to_nodes(
        job->head, &nodes,
        &(Inspect){WIRE(inspect), .id = question->id, .job = job->id, .stacks = question->ask->stacks}.base);
    idset_clear(&nodes);
}

static void ask_list(struct head *head, uint64_t client, const Ask *ask)
{
    struct question *question = question_new(head, client, ask);

    question->deadline = head->now + (ask->stacks ? STACKS_TIMEOUT_MS : SAMPLE_TIMEOUT_MS);
    MAP_EACH (entry, &head->jobs)
        if ((ask->samples || ask->stacks) && is_listed(entry->value, ask))
            inspect(entry->value, question);
}

void control_requests_take_last_stacks(struct job *job)
{
    ask_list(job->head, 0, &(Ask){WIRE(ask), .job = job->label, .stacks = true});
}

static void show_last_stacks(struct job *job)
{
    JobStatus *status = status_of_job(job, STATUS_STACKS);
    struct buf text = {0};

    if (*status->waits_for && job->attempt.running)
        buf_printf(&text, "it waits for %s", status->waits_for);
    for (size_t i = 0; i < status->n_stacks; i++)
        buf_printf(&text, "%s%s", text.size ? "\n" : "", status->stacks[i]->text);
    failure_messages_cause(job);
    if (text.size)
        timeline_say(job, "stacks", "%s", text.data);
    stop_now(job);
    buf_clear(&text);
    wire_free(status);
}

static void ask_restart(struct job *job, uint64_t client)
{
    const char *state =
        job->phase < PHASE_RUNNING ? "has no ranks yet"
        : job->phase > PHASE_RUNNING || job->attempt.stop != STOP_NONE || !job->attempt.running
            ? "is stopping already"
            : NULL;

    if (state) {
        refuse(job->head, client, xasprintf("job %s %s", job->label, state));
        return;
    }
    job_ask_restart(job, "asked by tutti restart");
    send_answer(job->head, client, answer_new(job->head));
}

static void ask_job(struct head *head, uint64_t client, const Ask *ask)
{
    struct job *job = newest_meant(head, ask->job);
    int signo = ask->signal ? (int)ask->signal : SIGTERM;

    if (!job) {
        refuse(head, client, xasprintf("job %s is not running", ask->job));
    } else if (ask->what == ASK__WHAT__WAIT) {
        VEC_PUSH(&job->waiters, client);
    } else if (ask->what == ASK__WHAT__RESTART) {
        ask_restart(job, client);
    } else if (job->phase < PHASE_RUNNING && !stop_is_meant_by(signo) && signo != SIGSTOP &&
               signo != SIGCONT) {
        refuse(head, client, xasprintf("job %s has no rank to signal yet", job->label));
    } else {
        if (stop_is_meant_by(signo)) {
            detached_killed(job, signo);
            stop_interrupt(job, signo, false, "tutti kill");
        } else {
            stop_forward(job, signo, false, false);
        }
        send_answer(head, client, answer_new(head));
    }
}

/* A host that is taken back without a count has the slots that it had. */
static void recall_slots(const struct head *head, HostSpec *host)
{
    for (size_t node = head->hosts.count; !host->slots && node--;)
        if (strcmp(hosts_name(head, node), host->name) == 0)
            host->slots = head->hosts.items[node].spec->slots;
}

static void ask_add(struct head *head, uint64_t client, const Ask *ask)
{
    for (size_t i = 0; i < ask->n_hosts; i++) {
        if (hosts_find(head, ask->hosts[i]->name) != ID_NONE) {
            refuse(head, client, xasprintf("%s is in the pool already", ask->hosts[i]->name));
            return;
        }
    }
    struct question *question = question_new(head, client, ask);
    for (size_t i = 0; i < ask->n_hosts; i++) {
        idset_add(&question->hosts, head->hosts.count + i);
        recall_slots(head, question->ask->hosts[i]);
    }
    hosts_add(head, question->ask->hosts, ask->n_hosts);
}

static void ask_drain(struct head *head, uint64_t client, const Ask *ask)
{
    for (size_t i = 0; i < ask->n_hosts; i++) {
        if (!hosts_is_present(head, hosts_find(head, ask->hosts[i]->name))) {
            refuse(head, client, xasprintf("%s is not in the pool", ask->hosts[i]->name));
            return;
        }
    }
    for (size_t i = 0; i < ask->n_hosts; i++)
        hosts_drain(head, hosts_find(head, ask->hosts[i]->name));
    send_answer(head, client, answer_new(head));
}

static void ask_stop(struct head *head, uint64_t client)
{
    Answer *answer = answer_new(head);

    head->stopping = true;
    MAP_EACH (entry, &head->jobs) {
        ((struct job *)entry->value)->hurried = false;
        stop_interrupt(entry->value, SIGTERM, false, "the pool, which is stopping");
        WIRE_APPEND(answer, jobs, status_of_job(entry->value, STATUS_RECORD));
    }
    send_answer(head, client, answer);
}

void control_requests_ask(struct head *head, uint64_t client, const Ask *ask)
{
    bool manages =
        ask->what == ASK__WHAT__ADD || ask->what == ASK__WHAT__DRAIN || ask->what == ASK__WHAT__STOP;

    if (batches_ask(head, client, ask))
        return;
    if (manages && head->config.pool->one_job)
        refuse(head, client, xasprintf("%s is a job, not a pool", head->config.id));
    else if (ask->what == ASK__WHAT__LIST)
        ask_list(head, client, ask);
    else if (ask->what == ASK__WHAT__WAIT || ask->what == ASK__WHAT__KILL || ask->what == ASK__WHAT__RESTART)
        ask_job(head, client, ask);
    else if (ask->what == ASK__WHAT__ADD)
        ask_add(head, client, ask);
    else if (ask->what == ASK__WHAT__DRAIN)
        ask_drain(head, client, ask);
    else if (ask->what == ASK__WHAT__STOP)
        ask_stop(head, client);
    else
        idset_add_range(&question_new(head, client, ask)->hosts, 0, head->hosts.count - 1);
}

static void take_sample(struct head *head, const Sample *sample)
{
    struct world *world = map_get(&head->worlds, sample->world);
    struct rank *rank = world && sample->rank < world->wire->size ? &world->ranks[sample->rank] : NULL;

    if (!rank || !rank_is_live(rank))
        return;
    rank->rss_kb = sample->rss_kb;
    rank->max_rss_kb = sample->rss_kb > rank->max_rss_kb ? sample->rss_kb : rank->max_rss_kb;
    rank->cpu_ms = sample->cpu_ms;
    rank->paused = sample->paused;
    rank->waiting = sample->waiting;
}

void control_requests_from_node(struct head *head, uint32_t node, const Msg *msg)
{
    if (msg->body_case == MSG__BODY_INSPECTED) {
        struct question *question = map_get(&head->questions, msg->inspected->id);

        for (size_t i = 0; i < msg->inspected->n_samples; i++)
            take_sample(head, msg->inspected->samples[i]);
        stack_groups_take(head, msg->inspected);
        if (question && question->awaited)
            question->awaited--;
        return;
    }
    MAP_EACH (entry, &head->questions) {
        struct question *question = entry->value;

        if (question->sent && question->awaited && !map_get(&question->examined, node)) {
            map_put(&question->examined, node, wire_copy(msg->examined));
            question->awaited--;
            return;
        }
    }
}

static void answer_list(struct head *head, const struct question *question)
{
    Answer *answer = answer_new(head);

    batches_list(head, question->ask->job, answer);
    MAP_EACH (entry, &head->jobs) {
        struct job *job = entry->value;

        if (is_listed(job, question->ask) && question->client)
            WIRE_APPEND(answer, jobs,
                        status_of_job(job, question->ask->stacks ? STATUS_STACKS : STATUS_FULL));
        else if (is_meant(job, question->ask->job) && job->attempt.stop == STOP_DUE)
            show_last_stacks(job);
    }
    send_answer(head, question->client, answer);
}

static void add_findings(HostStatus *host, const Examined *examined)
{
    for (size_t i = 0; examined && i < examined->n_facts; i++)
        WIRE_APPEND(host, facts, wire_copy(examined->facts[i]));
    for (size_t i = 0; examined && i < examined->n_problems; i++)
        WIRE_APPEND(host, problems, xstrdup(examined->problems[i]));
    if (!examined && host->state == HOST_STATUS__STATE__UP)
        WIRE_APPEND(host, problems, xstrdup("its checks did not finish; is its file system responding?"));
}

static void answer_hosts(struct head *head, const struct question *question)
{
    Answer *answer = answer_new(head);
    struct idset failed = {0};
    struct buf text = {0};

    IDSET_EACH (node, &question->hosts) {
        const struct pool_host *pool_host = &head->hosts.items[node];

        if (question->ask->what == ASK__WHAT__STATUS && hosts_is_taken_back(head, node))
            continue;
        HostStatus *host = status_of_host(head, node);
        if (question->ask->what == ASK__WHAT__READY && pool_host->hello)
            host->shape = wire_copy(pool_host->hello->shape);
        if (question->ask->what == ASK__WHAT__EXAMINE)
            add_findings(host, map_get(&question->examined, node));
        if (pool_host->state == HOST_STATUS__STATE__FAILED || pool_host->state == HOST_STATUS__STATE__LOST)
            idset_add(&failed, node);
        WIRE_APPEND(answer, hosts, host);
    }
    if (question->ask->what == ASK__WHAT__STATUS) {
        MAP_EACH (entry, &head->jobs)
            WIRE_APPEND(answer, jobs, status_of_job(entry->value, STATUS_RECORD));
    } else if (!idset_is_empty(&failed)) {
        hosts_explain(head, &failed, "cannot start on", &text);
        answer->status = STATUS_TUTTI;
        answer->error = buf_take(&text);
    }
    idset_clear(&failed);
    send_answer(head, question->client, answer);
}

static bool can_answer(struct head *head, struct question *question)
{
    Ask__What what = question->ask->what;

    if (what == ASK__WHAT__STATUS)
        return true;
    if (what == ASK__WHAT__READY)
        return hosts_is_settled(head);
    if (what != ASK__WHAT__LIST && !idset_is_empty(&head->starting))
        return false;
    if (what == ASK__WHAT__EXAMINE && !question->sent) {
        question->sent = true;
        question->awaited = idset_count(&head->usable);
        question->deadline = head->now + EXAMINE_TIMEOUT_MS;
        head_to_nodes(head, &head->usable, &(Examine){WIRE(examine), .spec = question->ask->spec}.base);
    }
    return question->awaited == 0 || head_due(head, question->deadline);
}

void control_requests_advance(struct head *head)
{
    batches_advance(head);
    MAP_EACH (entry, &head->questions) {
        struct question *question = entry->value;

        if (!can_answer(head, question))
            continue;
        if (question->ask->what == ASK__WHAT__LIST)
            answer_list(head, question);
        else
            answer_hosts(head, question);
        question_free(map_remove(&head->questions, question->id));
    }
}

void control_requests_client_gone(struct head *head, uint64_t client)
{
    batches_client_gone(head, client);
    MAP_EACH (entry, &head->questions)
        if (((struct question *)entry->value)->client == client)
            question_free(map_remove(&head->questions, entry->id));
}

void control_requests_clear(struct head *head)
{
    batches_clear(head);
    map_clear(&head->questions, question_free);
}
