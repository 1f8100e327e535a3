#include "cli/options/request.h"
#include "lib/base/idset.h"

enum {
    DEFAULT_LINGER_MS = 10 * 60 * 1000,
    DEFAULT_FANOUT = 32,
    DEFAULT_TIMEOUT_MS = 60000,
};

static char *copy_or_null(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

static void inherit_batch(struct request *request, const struct command *batch)
{
    struct output_style *output = &request->command->output;
    JobSpec bare = *batch->job;

    request_inherit_env(request, bare.env, bare.n_env);
    strv_extend(&request->env_set, bare.env_set, bare.n_env_set);
    bare.n_env = bare.n_env_set = 0;
    bare.name = ""; /* that is the name of the whole batch */
    request->command->job = wire_copy(&bare);
    request->command->quiet = batch->quiet;
    request->command->task_ranks = batch->task_ranks;
    *output = batch->output;
    output->tag = copy_or_null(output->tag);
    output->spawned_tag = copy_or_null(output->spawned_tag);
    for (size_t i = 0; i < COUNT_OF(output->files); i++)
        output->files[i] = copy_or_null(output->files[i]);
}

void request_init(struct request *request, struct command *command, const struct command *batch)
{
    *command = (struct command){.rank = ID_NONE};
    *request = (struct request){.command = command, .persona = persona_native(), .use = USE_LINE};
    request->pool = wire_new(&pool_spec__descriptor);
    request->pool->fanout = DEFAULT_FANOUT;
    request->pool->start_timeout_ms = request->pool->host_timeout_ms = DEFAULT_TIMEOUT_MS;
    if (batch) {
        inherit_batch(request, batch);
    } else {
        command->job = wire_new(&job_spec__descriptor);
        command->job->placement = wire_new(&placement__descriptor);
        command->job->grace_ms = -1;
        command->job->linger_ms = DEFAULT_LINGER_MS;
    }
    request_add_segment(request);
}

void request_clear(struct request *request)
{
    struct strv *lists[] = {&request->warnings, &request->env_set, &request->kept, &request->parameters,
                            &request->tune_files};
    char *texts[] = {request->pool_uri,         request->app_file,      request->prefix,
                     request->default_hostfile, request->default_slots, request->rankmap,
                     request->extras.file,      request->ssh_agent,     request->ssh_args,
                     request->slurm_args,       request->launcher_exec, request->launcher_args};

    VEC_EACH (segment, &request->segments) {
        wire_free(segment->app);
        strv_clear(&segment->host_lists);
        strv_clear(&segment->host_files);
        strv_clear(&segment->kept);
        VEC_EACH (own, &segment->own)
            free(own->value);
        VEC_CLEAR(&segment->own);
    }
    VEC_CLEAR(&request->segments);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        strv_clear(lists[i]);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
    free(request->env.items);
    map_clear(&request->given, free);
    wire_free(request->pool);
}

void request_add_segment(struct request *request)
{
    VEC_PUSH(&request->segments, (struct segment){.app = wire_new(&app__descriptor)});
}

struct segment *request_segment(const struct request *request)
{
    return &request->segments.items[request->segments.count - 1];
}

void request_warn(struct request *request, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    strv_take(&request->warnings, xvasprintf(format, args));
    va_end(args);
}

void request_inherit_env(struct request *request, char *const *entries, size_t count)
{
    request->env = (struct strv){xcalloc(count + 1, sizeof(char *)), count, count + 1};
    for (size_t i = 0; i < count; i++)
        request->env.items[i] = entries[i];
}

void request_drop_env(struct request *request, size_t index)
{
    strv_steal(&request->env, index);
}

const char *request_variable(const struct request *request, const char *name)
{
    const char *value = env_get(request->env.items, request->env.count, name);

    return value && *value ? value : NULL;
}

const char *request_rank_variable(const struct request *request, const char *name)
{
    const char *value = env_get(request->env_set.items, request->env_set.count, name);

    return !value ? request_variable(request, name) : *value ? value : NULL;
}

void request_export(struct request *request, const char *entry)
{
    if (request->segments.count > 1) {
        App *app = request_segment(request)->app;

        WIRE_APPEND(app, env, xstrdup(entry));
        return;
    }
    env_put(&request->env_set, entry);
    if (strchr(entry, '='))
        return;
    for (size_t i = request->env.count; i--;)
        if (env_get(&request->env.items[i], 1, entry))
            request_drop_env(request, i);
}

void request_move(struct strv *list, char ***field, size_t *count)
{
    free(*field);
    *field = list->items;
    *count = list->count;
    *list = (struct strv){0};
}
