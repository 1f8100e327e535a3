#include "supervisor/pmi/commands.h"

#include <stdio.h>
#include <strings.h>

#include "lib/base/words.h"
#include "lib/wire/layout.h"
#include "supervisor/pmi/client.h"
#include "supervisor/pmi/mapping.h"
#include "supervisor/pmi/spawn.h"
#include "supervisor/pmi/waits.h"

struct pmi_call {
    struct pmi_client *client;
    const World *world;
    const struct pmi_message *message;
    struct pmi_envelope envelope;
    const char *key, *value; /* the fields that the command needs */
    struct error *err;
};

static bool answer(struct pmi_call *call, const struct pmi_field *fields, size_t count)
{
    pmi_client_answer(call->client, &call->envelope, fields, count);
    return true;
}

static bool refuse(struct pmi_call *call, const char *why)
{
    pmi_client_refuse(call->client, &call->envelope, why);
    return true;
}

static struct words decimal(long long number)
{
    struct words words;

    snprintf(words.text, sizeof words.text, "%lld", number);
    return words;
}

static bool may_wait(struct pmi_call *call)
{
    return call->client->wait == WAIT_NONE ||
           error_set(call->err, "'%s' came while an earlier request was unanswered",
                     pmi_message_command(call->message));
}

static void send_phase(const struct pmi_client *client)
{
    struct pmi_server *server = client->world->server;
    Phase phase = {
        WIRE(phase),
        .world = client->world->world->id,
        .rank = client->rank,
        .protocol = PROTOCOL__PROTOCOL_PMI,
        .active = client->active,
        .finalizes_at_exit = client->is_mpich5,
    };

    server->ops.send(server->ctx, &phase.base);
}

static bool run_init(struct pmi_call *call)
{
    struct pmi_client *client = call->client;
    bool is_second = strcmp(call->key, "2") == 0;

    if (!is_second && strcmp(call->key, "1") != 0)
        return refuse(call, "only_versions_1_and_2_are_served");
    pmi_client_reset(client);
    client->inits++;
    client->active = true;
    client->is_mpich5 = false;
    send_phase(client);
    return answer(call, PMI_FIELDS({"pmi_version", call->key}, {"pmi_subversion", is_second ? "0" : "1"}));
}

static bool run_fullinit(struct pmi_call *call)
{
    uint32_t rank = call->client->rank;
    struct words ranks = decimal(rank), size = decimal(call->world->size);
    struct words app = decimal(layout_app_of(call->world, rank));

    return answer(call, PMI_FIELDS({"pmi-version", "2"}, {"pmi-subversion", "0"}, {"rank", ranks.text},
                                   {"size", size.text}, {"appnum", app.text},
                                   {"spawner-jobid", call->world->parent ? call->world->parent->world : NULL},
                                   {"debugged", "FALSE"}, {"pmiverbose", "FALSE"}));
}

/* What a program that has connected to PMI_PORT asks first. */
static bool run_initack(struct pmi_call *call)
{
    const struct pmi_server *server = call->client->world->server;
    char *text = xasprintf("cmd=initack\ncmd=set size=%u\ncmd=set rank=%u\ncmd=set debug=0\n",
                           call->world->size, call->client->rank);

    server->ops.write(server->ctx, call->world->id, call->client->rank, text, strlen(text));
    free(text);
    return true;
}

static bool run_singinit(struct pmi_call *call)
{
    return answer(call, PMI_FIELDS({"versionok", "yes"}, {"stdio", "no"}, {"kvsname", call->world->name}));
}

static bool run_finalize(struct pmi_call *call)
{
    if (call->client->active) {
        call->client->active = false;
        send_phase(call->client);
    }
    return answer(call, NULL, 0);
}

static bool run_abort(struct pmi_call *call)
{
    const char *text = pmi_message_get(call->message, "message");
    long long code;

    if (!text)
        text = pmi_message_get(call->message, "msg");
    if (!text || strcmp(text, "abort") == 0) /* all that MPICH 5 says */
        text = "";
    if (!pmi_parse_number(pmi_message_get(call->message, "exitcode"), INT32_MIN, INT32_MAX, &code))
        code = 1;
    pmi_client_abort(call->client, (int)code, text, false);
    return true;
}

/* Hydra's limits. MPICH 4 breaks on larger ones. */
static bool run_get_maxes(struct pmi_call *call)
{
    return answer(call, PMI_FIELDS({"kvsname_max", "256"}, {"keylen_max", "64"}, {"vallen_max", "1024"}));
}

static bool run_get_appnum(struct pmi_call *call)
{
    struct words app = decimal(layout_app_of(call->world, call->client->rank));

    return answer(call, PMI_FIELDS({"appnum", app.text}));
}

static bool run_get_name(struct pmi_call *call)
{
    return answer(call,
                  PMI_FIELDS({call->envelope.form == PMI_FORM_2 ? "jobid" : "kvsname", call->world->name}));
}

static struct words universe_size(const World *world)
{
    return decimal(world->universe_size ? (long long)world->universe_size : -1);
}

static bool run_get_universe_size(struct pmi_call *call)
{
    struct words size = universe_size(call->world);

    return answer(call, PMI_FIELDS({"size", size.text}));
}

/* The world whose space a request names, if it is one of the job's on this node. A singleton goes on using a
 * name that it made up. */
static struct pmi_world *named_world(const struct pmi_call *call)
{
    struct pmi_world *own = call->client->world;
    const char *name =
        pmi_message_get(call->message, call->envelope.form == PMI_FORM_2 ? "jobid" : "kvsname");

    if (!name || !*name || strcmp(name, own->world->name) == 0)
        return own;
    MAP_EACH (entry, &own->server->worlds) {
        struct pmi_world *other = entry->value;

        if (other->world->job == own->world->job && strcmp(name, other->world->name) == 0)
            return other;
    }
    return own->is_singleton ? own : NULL;
}

static bool run_put(struct pmi_call *call)
{
    struct pmi_world *world = call->client->world;

    if (named_world(call) != world)
        return refuse(call, "not_your_key_value_space");
    if (!pmi_space_put(&world->space, call->key, call->value))
        return refuse(call, "key_value_space_is_full");
    return answer(call, NULL, 0);
}

/* MPICH's ch4 device reads no ranges. */
static void list_lost(const struct pmi_world *world, struct buf *text)
{
    IDSET_EACH (rank, &world->lost) {
        if (text->size + 1 + strlen(decimal(rank).text) > PMI_MAX_ATTRIBUTE)
            break;
        buf_printf(text, "%s%u", text->size ? "," : "", rank);
    }
}

/* Adds nothing for other keys, or if there is no value: clients abort on an empty one. */
static void add_job_attribute(const struct pmi_client *client, struct pmi_world *world, const char *key,
                              struct buf *text)
{
    const struct pmi_server *server = world->server;

    if (strcmp(key, "PMI_hwloc_xmlfile") == 0 && server->ops.topology_file) {
        const char *path = server->ops.topology_file(server->ctx, client->world->world->id, client->rank);

        if (path && strlen(path) <= PMI_MAX_ATTRIBUTE && !strpbrk(path, " \\\n"))
            buf_puts(text, path);
    } else if (strcmp(key, "PMI_process_mapping") == 0) {
        if (!world->mapping)
            world->mapping = pmi_mapping(world->world);
        buf_puts(text, world->mapping);
    } else if (strcmp(key, "PMI_mpi_memory_alloc_kinds") == 0) {
        buf_puts(text, world->memory_kinds);
    } else if (strcmp(key, "PMI_dead_processes") == 0) {
        list_lost(world, text);
    } else if (strcmp(key, "universeSize") == 0) {
        buf_puts(text, universe_size(world->world).text);
    }
}

static bool run_get(struct pmi_call *call)
{
    struct pmi_client *client = call->client;
    struct pmi_world *world = named_world(call);
    struct buf attribute = {0};
    const char *value = NULL;

    if (client->active && !client->is_mpich5 &&
        (strcmp(call->key, "PMI_hwloc_xmlfile") == 0 ||
         strcmp(call->key, "PMI_mpi_memory_alloc_kinds") == 0)) {
        client->is_mpich5 = true;
        send_phase(client);
    }
    if (world) {
        add_job_attribute(client, world, call->key, &attribute);
        value = attribute.size ? attribute.data : pmi_space_get(&world->space, call->key);
    }
    pmi_client_give(client, &call->envelope, value);
    buf_clear(&attribute);
    return true;
}

static bool run_barrier(struct pmi_call *call)
{
    if (pmi_message_get(call->message, "group"))
        return error_set(call->err, "barriers of a group belong to PMI 1.2, and version 1.1 is served");
    if (!may_wait(call))
        return false;
    pmi_client_start_waiting(call->client, WAIT_LOCAL_RANKS, &call->envelope);
    return true;
}

static bool run_put_attribute(struct pmi_call *call)
{
    if (!pmi_attribute_put(call->client, call->key, call->value))
        return refuse(call, "too_many_node_attributes");
    return answer(call, NULL, 0);
}

static bool run_get_attribute(struct pmi_call *call)
{
    const char *flag = pmi_message_get(call->message, "wait");
    bool wait = flag && strcasecmp(flag, "TRUE") == 0;

    if (wait && !may_wait(call))
        return false;
    pmi_attribute_get(call->client, &call->envelope, call->key, wait);
    return true;
}

static bool ask_head(struct pmi_call *call, Request request)
{
    if (!may_wait(call))
        return false;
    pmi_waits_ask(call->client, &call->envelope, &request);
    return true;
}

static bool run_publish(struct pmi_call *call)
{
    Pair name = {WIRE(pair), .key = (char *)call->key, .value = (char *)call->value};
    Publish publish = {WIRE(publish), .n_names = 1, .names = (Pair *[]){&name}};

    return ask_head(call, (Request){WIRE(request), .what_case = REQUEST__WHAT_PUBLISH, .publish = &publish});
}

static bool run_lookup(struct pmi_call *call)
{
    Lookup lookup = {WIRE(lookup), .n_keys = 1, .keys = (char **)&call->key};

    return ask_head(call, (Request){WIRE(request), .what_case = REQUEST__WHAT_LOOKUP, .lookup = &lookup});
}

static bool run_unpublish(struct pmi_call *call)
{
    Unpublish unpublish = {WIRE(unpublish), .n_keys = 1, .keys = (char **)&call->key};

    return ask_head(call,
                    (Request){WIRE(request), .what_case = REQUEST__WHAT_UNPUBLISH, .unpublish = &unpublish});
}

static bool run_spawn(struct pmi_call *call)
{
    struct pmi_client *client = call->client;
    bool complete = false;

    VEC_EACH (field, &call->message->fields)
        client->spawn_size += strlen(field->key) + strlen(field->value);
    if (client->spawn_size > PMI_MAX_MESSAGE)
        return error_set(call->err, "a spawn request is longer than %d bytes", PMI_MAX_MESSAGE);
    if (!client->spawn)
        client->spawn = wire_new(&spawn__descriptor);
    if (!pmi_spawn_add(client->spawn, call->message, &complete, call->err))
        return false;
    if (!complete)
        return true;

    Spawn *spawn = client->spawn;
    client->spawn = NULL;
    client->spawn_size = 0;
    bool asked = ask_head(call, (Request){WIRE(request), .what_case = REQUEST__WHAT_SPAWN, .spawn = spawn});
    wire_free(spawn);
    return asked;
}

static bool run_unsupported(struct pmi_call *call)
{
    return refuse(call, "not_supported");
}

static const struct command {
    const char *name;
    const char *response; /* NULL in PMI-2, where it follows from the name */
    bool (*run)(struct pmi_call *call);
    const char *key, *value; /* the fields that it needs */
} commands[] = {
    {"get", "get_result", run_get, "key", NULL},
    {"put", "put_result", run_put, "key", "value"},
    {"barrier_in", "barrier_out", run_barrier, NULL, NULL},
    {"init", "response_to_init", run_init, "pmi_version", NULL},
    {"initack", "initack", run_initack, NULL, NULL},
    {"singinit", "singinit_info", run_singinit, NULL, NULL},
    {"finalize", "finalize_ack", run_finalize, NULL, NULL},
    {"abort", "", run_abort, NULL, NULL},
    {"get_maxes", "maxes", run_get_maxes, NULL, NULL},
    {"get_appnum", "appnum", run_get_appnum, NULL, NULL},
    {"get_my_kvsname", "my_kvsname", run_get_name, NULL, NULL},
    {"get_universe_size", "universe_size", run_get_universe_size, NULL, NULL},
    {"publish_name", "publish_result", run_publish, "service", "port"},
    {"lookup_name", "lookup_result", run_lookup, "service", NULL},
    {"unpublish_name", "unpublish_result", run_unpublish, "service", NULL},
    {"spawn", "spawn_result", run_spawn, NULL, NULL},

    {"kvs-get", NULL, run_get, "key", NULL},
    {"kvs-put", NULL, run_put, "key", "value"},
    {"kvs-fence", NULL, run_barrier, NULL, NULL},
    {"fullinit", NULL, run_fullinit, NULL, NULL},
    {"finalize", NULL, run_finalize, NULL, NULL},
    {"abort", NULL, run_abort, NULL, NULL},
    {"job-getid", NULL, run_get_name, NULL, NULL},
    {"info-getjobattr", NULL, run_get, "key", NULL},
    {"info-getnodeattr", NULL, run_get_attribute, "key", NULL},
    {"info-putnodeattr", NULL, run_put_attribute, "key", "value"},
    {"name-publish", NULL, run_publish, "name", "port"},
    {"name-lookup", NULL, run_lookup, "name", NULL},
    {"name-unpublish", NULL, run_unpublish, "name", NULL},
    {"spawn", NULL, run_spawn, NULL, NULL},
};

/* PMI-1 has no way to refuse a command whose response is unknown. */
static const struct command *find_command(const struct pmi_message *message)
{
    static const struct command unsupported = {.run = run_unsupported};
    bool is_second = message->form == PMI_FORM_2;

    for (const struct command *command = commands; command < commands + COUNT_OF(commands); command++)
        if (!command->response == is_second && strcmp(command->name, pmi_message_command(message)) == 0)
            return command;
    return is_second ? &unsupported : NULL;
}

static bool need_field(const struct pmi_call *call, const char *key, const char **value)
{
    return !key || (*value = pmi_message_get(call->message, key)) ||
           error_set(call->err, "'%s' came without its field '%s'", pmi_message_command(call->message), key);
}

bool pmi_command_run(struct pmi_client *client, const struct pmi_message *message, struct error *err)
{
    const struct command *command = find_command(message);
    const char *name = pmi_message_command(message);
    struct pmi_call call = {.client = client, .world = client->world->world, .message = message, .err = err};

    if (!command)
        return error_set(err, "'%.40s' is no PMI-1 command", name);
    if (!need_field(&call, command->key, &call.key) || !need_field(&call, command->value, &call.value))
        return false;
    call.envelope = (struct pmi_envelope){
        .form = message->form == PMI_FORM_1 && client->is_mpich5 ? PMI_FORM_1_ESCAPED : message->form,
        .command = command->response ? xstrdup(command->response) : xasprintf("%.64s-response", name),
        .thread = command->response ? NULL : (char *)pmi_message_get(message, "thrid"),
    };
    bool valid = command->run(&call);
    free(call.envelope.command);
    return valid;
}
