#include "supervisor/pmi/spawn.h"

#include <ctype.h>

#include "lib/base/strv.h"

/* What a protocol calls the fields. Those from `argument` on end in a number, and come in its order. */
struct vocabulary {
    const char *program, *count;
    const char *argument, *preput_key, *preput_value, *info_key, *info_value;
};

static const struct vocabulary pmi1 = {
    "execname", "nprocs", "arg", "preput_key_", "preput_val_", "info_key_", "info_val_",
};
static const struct vocabulary pmi2 = {
    "subcmd", "maxprocs", "argv", "ppkey", "ppval", "infokey", "infoval",
};

static bool is_numbered(const char *key, const char *prefix)
{
    return starts_with(key, prefix) && isdigit((unsigned char)key[strlen(prefix)]);
}

static Pair *pair_new(const char *key)
{
    Pair *pair = wire_new(&pair__descriptor);

    wire_set(&pair->key, key);
    return pair;
}

static void start_app(Spawn *spawn, const char *program)
{
    SpawnApp *app = wire_new(&spawn_app__descriptor);

    wire_set(&app->program, program);
    WIRE_APPEND(app, argv, xstrdup(program));
    WIRE_APPEND(spawn, apps, app);
}

static void add_to_app(SpawnApp *app, const struct vocabulary *words, const struct pmi_field *field)
{
    long long count;

    if (strcmp(field->key, words->count) == 0 && pmi_parse_number(field->value, 0, INT32_MAX, &count))
        app->count = count;
    else if (is_numbered(field->key, words->argument))
        WIRE_APPEND(app, argv, xstrdup(field->value));
    else if (is_numbered(field->key, words->info_key))
        WIRE_APPEND(app, info, pair_new(field->value));
    else if (is_numbered(field->key, words->info_value) && app->n_info)
        wire_set(&app->info[app->n_info - 1]->value, field->value);
}

static void add_field(Spawn *spawn, const struct vocabulary *words, const struct pmi_field *field)
{
    if (is_numbered(field->key, words->preput_key))
        WIRE_APPEND(spawn, preput, pair_new(field->value));
    else if (is_numbered(field->key, words->preput_value) && spawn->n_preput)
        wire_set(&spawn->preput[spawn->n_preput - 1]->value, field->value);
    else if (spawn->n_apps)
        add_to_app(spawn->apps[spawn->n_apps - 1], words, field);
}

static bool add_block(Spawn *spawn, const struct pmi_message *block, bool *complete, struct error *err)
{
    const char *program = pmi_message_get(block, pmi1.program);
    long long total, number, expected = (long long)spawn->n_apps + 1;

    if (!program || !pmi_parse_number(pmi_message_get(block, "totspawns"), expected, INT32_MAX, &total) ||
        !pmi_parse_number(pmi_message_get(block, "spawnssofar"), expected, expected, &number))
        return error_set(err, "a spawn request is incomplete or out of order");
    start_app(spawn, program);
    VEC_EACH (field, &block->fields)
        add_field(spawn, &pmi1, field);
    *complete = number == total;
    return true;
}

bool pmi_spawn_add(Spawn *spawn, const struct pmi_message *message, bool *complete, struct error *err)
{
    if (message->form != PMI_FORM_2)
        return add_block(spawn, message, complete, err);
    VEC_EACH (field, &message->fields) {
        if (strcmp(field->key, pmi2.program) == 0)
            start_app(spawn, field->value);
        else
            add_field(spawn, &pmi2, field);
    }
    *complete = true;
    return spawn->n_apps || error_set(err, "a spawn request names no program");
}
