/* What ranks may ask about worlds, hosts, process sets and groups. */
#include <strings.h>

#include "head/exchange/state.h"
#include "lib/base/words.h"
#include "lib/placement/names.h"
#include "lib/wire/layout.h"
#include "lib/wire/procs.h"

/* The name that the user gave counts before the host's own: emulated hosts share one of those. */
static uint32_t find_node(const struct exchange *exchange, const char *name, uint32_t asking)
{
    const struct host *exact = map_get_name(&exchange->hosts_by_name, name);
    uint32_t best = ID_NONE;
    int best_score = 0;

    if (exact && !exact->lost)
        return exact->node;
    MAP_EACH (entry, &exchange->hosts) {
        const struct host *host = entry->value;

        for (size_t i = 0; i < host->names.count; i++) {
            int score =
                4 * (strcasecmp(host->names.items[i], name) == 0) + 2 * (i == 0) + (entry->id == asking);

            if (same_host_name(host->names.items[i], name) && score + 1 > best_score) {
                best = entry->id;
                best_score = score + 1;
            }
        }
    }
    return best;
}

static void add_ranks(Finding *finding, const World *world, const struct idset *ranks)
{
    IDSET_EACH_RANGE (range, ranks) {
        Proc *proc = proc_new(world->name, range.first);

        proc->more = range.last - range.first;
        WIRE_APPEND(finding, procs, proc);
    }
}

static void add_pset_names(Finding *finding, const World *world)
{
    for (size_t i = 0; i < world->n_psets; i++) {
        size_t at = 0;

        while (at < finding->n_names && strcmp(finding->names[at], world->psets[i]->key) != 0)
            at++;
        if (at == finding->n_names)
            WIRE_APPEND(finding, names, xstrdup(world->psets[i]->key));
    }
}

static void ask_world(const struct exchange_world *world, const Question *question, uint32_t node,
                      Finding *finding, struct idset *nodes)
{
    struct idset ranks = {0};

    if (question->topic == QUESTION__TOPIC__PEERS && node != ID_NONE)
        layout_ranks_on(world->shown, node, &ranks);
    else if (question->topic == QUESTION__TOPIC__NODES)
        idset_add_all(nodes, &world->nodes);
    else if (question->topic == QUESTION__TOPIC__WORLDS)
        WIRE_APPEND(finding, names, xstrdup(world->spec->name));
    else if (question->topic == QUESTION__TOPIC__PSETS)
        add_pset_names(finding, world->spec);
    else if (question->topic == QUESTION__TOPIC__PSET_MEMBERS)
        pset_ranks(world->spec, question->name, &ranks);
    add_ranks(finding, world->spec, &ranks);
    idset_clear(&ranks);
}

static void ask_worlds(const struct exchange *exchange, uint32_t asking, const Question *question,
                       Finding *finding)
{
    bool names_other = *question->host && !names_loopback(question->host);
    uint32_t node = names_other ? find_node(exchange, question->host, asking) : asking;
    const struct exchange_world *named = map_get_name(&exchange->named, question->world);
    struct idset nodes = {0};

    if (named)
        ask_world(named, question, node, finding, &nodes);
    MAP_EACH (entry, &exchange->worlds)
        if (!*question->world && !((struct exchange_world *)entry->value)->over)
            ask_world(entry->value, question, node, finding, &nodes);
    IDSET_EACH (each, &nodes)
        WIRE_APPEND(finding, names, xstrdup(host_name(exchange, each)));
    idset_clear(&nodes);
    finding->found =
        question->topic == QUESTION__TOPIC__PSET_MEMBERS ? finding->n_procs > 0 : named || !*question->world;
}

static void ask_groups(const struct exchange *exchange, const Question *question, Finding *finding)
{
    const Arrive *group = map_get_name(&exchange->groups, question->name);

    if (question->topic == QUESTION__TOPIC__GROUPS) {
        MAP_EACH (entry, &exchange->groups)
            WIRE_APPEND(finding, names, xstrdup(entry->name));
        finding->found = true;
    } else if (group) {
        for (size_t i = 0; i < group->n_members; i++)
            WIRE_APPEND(finding, procs, wire_copy(group->members[i]));
        finding->found = true;
    }
}

void queries_answer(struct exchange *exchange, const struct asker *asker, const Query *query)
{
    Reply *reply = wire_new(&reply__descriptor);

    for (size_t i = 0; i < query->n_questions; i++) {
        const Question *question = query->questions[i];
        Finding *finding = wire_new(&finding__descriptor);

        if (question->topic == QUESTION__TOPIC__GROUPS || question->topic == QUESTION__TOPIC__GROUP_MEMBERS)
            ask_groups(exchange, question, finding);
        else
            ask_worlds(exchange, peers_host_of(exchange, asker->node), question, finding);
        WIRE_APPEND(reply, findings, finding);
    }
    send_reply(exchange, asker, reply);
    wire_free(reply);
}
