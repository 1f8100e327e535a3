/* Translates PMIx_Spawn() into a Spawn, whose info keys are MPI's. */
#include "supervisor/pmix/events.h"
#include "supervisor/pmix/service_state.h"

static const struct {
    const char *pmix, *mpi;
} texts[] = {
    {PMIX_HOST, "host"},         {PMIX_HOSTFILE, "hostfile"},
    {PMIX_ADD_HOST, "add-host"}, {PMIX_ADD_HOSTFILE, "add-hostfile"},
    {PMIX_WDIR, "wdir"},         {PMIX_PREFIX, "path"},
    {PMIX_MAPBY, "map_by"},      {PMIX_PPR, "ppr"},
    {PMIX_RANKBY, "rank_by"},    {PMIX_BINDTO, "bind_to"},
    {PMIX_PSET_NAME, "pset"},
};

/* Keys that are accepted, even if marked as required, and need nothing done. */
static const char *const needless[] = {
    PMIX_PERSONALITY, PMIX_FWD_STDOUT, PMIX_FWD_STDERR, PMIX_FWD_STDDIAG,         PMIX_PARENT_ID,
    PMIX_SPAWNED,     PMIX_USERID,     PMIX_GRPID,      PMIX_REQUESTOR_IS_CLIENT, PMIX_NOTIFY_COMPLETION};

/* A later value for a key replaces an earlier one. */
static void set_info(SpawnApp *app, const char *key, const char *text)
{
    size_t at = 0;

    while (at < app->n_info && strcmp(app->info[at]->key, key) != 0)
        at++;
    if (at == app->n_info)
        WIRE_APPEND(app, info, wire_copy(&(Pair){WIRE(pair), .key = (char *)key, .value = ""}));
    wire_set(&app->info[at]->value, text);
}

/* False if it is no change to the environment. */
static bool change_env(SpawnApp *app, const pmix_info_t *info, const struct strv *inherited)
{
    const pmix_envar_t *change = &info->value.data.envar;

    if (info_is(info, PMIX_UNSET_ENVAR) && info_text(info)) {
        WIRE_APPEND(app, env, xstrdup(info_text(info)));
        return true;
    }
    if (info->value.type != PMIX_ENVAR || !change->envar)
        return false;
    const char *value = change->value ? change->value : "";
    const char *old = env_get(app->env, app->n_env, change->envar);
    if (!old)
        old = env_get(inherited->items, inherited->count, change->envar);

    if (old && info_is(info, PMIX_PREPEND_ENVAR))
        WIRE_APPEND(app, env, xasprintf("%s=%s%c%s", change->envar, value, change->separator, old));
    else if (old && info_is(info, PMIX_APPEND_ENVAR))
        WIRE_APPEND(app, env, xasprintf("%s=%s%c%s", change->envar, old, change->separator, value));
    else if (!old || !info_is(info, PMIX_ADD_ENVAR))
        WIRE_APPEND(app, env, xasprintf("%s=%s", change->envar, value));
    return true;
}

/* False if it is required and not understood. */
static bool apply(SpawnApp *app, const pmix_info_t *info, const struct strv *inherited)
{
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (info_is(info, texts[i].pmix) && info_text(info)) {
            set_info(app, texts[i].mpi, info_text(info));
            return true;
        }
    }
    for (size_t i = 0; i < COUNT_OF(needless); i++)
        if (info_is(info, needless[i]))
            return true;
    return change_env(app, info, inherited) || !(info->flags & PMIX_INFO_REQD);
}

/* libpmix keeps what this points to until it is answered. */
struct spawning {
    struct call *call;
    const pmix_info_t *info;
    size_t info_count;
    const pmix_app_t *apps;
    size_t app_count;
};

static bool add_app(Spawn *spawn, const struct spawning *asked, const pmix_app_t *from,
                    const struct strv *inherited)
{
    SpawnApp *app = wire_new(&spawn_app__descriptor);
    bool understood = true;

    WIRE_APPEND(spawn, apps, app);
    for (size_t i = 0; from->argv && from->argv[i]; i++)
        WIRE_APPEND(app, argv, xstrdup(from->argv[i]));
    wire_set(&app->program, from->cmd ? from->cmd : app->n_argv ? app->argv[0] : "");
    if (!app->n_argv)
        WIRE_APPEND(app, argv, xstrdup(app->program));
    for (size_t i = 0; from->env && from->env[i]; i++)
        WIRE_APPEND(app, env, xstrdup(from->env[i]));
    app->count = from->maxprocs > 0 ? from->maxprocs : 0;
    if (from->cwd && *from->cwd)
        set_info(app, "wdir", from->cwd);
    for (size_t i = 0; i < asked->info_count; i++)
        understood &= apply(app, &asked->info[i], inherited);
    for (size_t i = 0; i < from->ninfo; i++)
        understood &= apply(app, &from->info[i], inherited);
    return understood;
}

static void children_ended(struct call *call, const Reply *reply)
{
    pmix_proc_t children = to_pmix_proc(((Request *)call->message)->await_end->world, RANK_ALL);
    struct infos info = {0};

    infos_add(&info, PMIX_NSPACE, children.nspace, PMIX_STRING);
    infos_add(&info, PMIX_JOB_TERM_STATUS, &(pmix_status_t){to_pmix_status(reply->outcome)}, PMIX_STATUS);
    events_tell(PMIX_EVENT_JOB_END, &children, &info, &call->caller, 1);
}

static void await_end(const pmix_proc_t *parent, const char *children)
{
    Request *request = wire_new(&request__descriptor);
    struct call *call = call_new(NULL, parent, request, NULL);

    request->what_case = REQUEST__WHAT_AWAIT_END;
    request->await_end = wire_new(&await_end__descriptor);
    wire_set(&request->await_end->world, children);
    call->replied = children_ended;
    call_request(server_service(), call);
}

static void remember_port(const struct call *call, const char *children)
{
    const Spawn *spawn = ((Request *)call->message)->spawn;
    const char *port =
        spawn->n_apps ? env_get(spawn->apps[0]->env, spawn->apps[0]->n_env, "OMPI_PARENT_PORT") : NULL;
    struct served_rank *parent = rank_find(server_service(), &call->caller);

    if (!port || !parent)
        return;
    free(parent->children);
    free(parent->children_port);
    parent->children = xstrdup(children);
    parent->children_port = xasprintf("%s:", port);
}

/* `call->kept` holds the parent's wish to hear of their end, if it has one. */
static void spawned(struct call *call, const Reply *reply)
{
    pmix_proc_t children = to_pmix_proc(reply->world, RANK_ALL);

    call->done.spawn(to_pmix_status(reply->outcome), children.nspace, call->done_arg);
    if (reply->outcome != OUTCOME__OUTCOME_OK)
        return;
    remember_port(call, reply->world);
    if (call->kept.count)
        await_end(&call->caller, reply->world);
}

static void translate(struct pmix_service *service, const struct spawning *asked)
{
    struct call *call = asked->call;
    const struct served_world *parent = map_get_name(&service->named, call->caller.nspace);
    Request *request = call->message = wire_new(&request__descriptor);
    Outcome refusal = parent && parent->running ? OUTCOME__OUTCOME_OK : OUTCOME__OUTCOME_MEMBER_GONE;

    request->what_case = REQUEST__WHAT_SPAWN;
    request->spawn = wire_new(&spawn__descriptor);
    for (size_t i = 0; i < asked->app_count && !refusal; i++)
        if (!add_app(request->spawn, asked, &asked->apps[i], parent->here.ranks->env))
            refusal = OUTCOME__OUTCOME_UNSUPPORTED;
    if (refusal) {
        spawned(call, &(Reply){WIRE(reply), .outcome = refusal, .world = ""});
        call_free(call);
    } else {
        call_request(service, call);
    }
}

static void start(void *arg)
{
    struct spawning *asked = arg;

    if (server_service()->closing)
        call_free(asked->call);
    else
        translate(server_service(), asked);
    free(asked);
}

static pmix_status_t upcall_spawn(const pmix_proc_t *caller, const pmix_info_t info[], size_t info_count,
                                  const pmix_app_t apps[], size_t app_count, pmix_spawn_cbfunc_t done,
                                  void *arg)
{
    const pmix_info_t *wants_end = info_find(info, info_count, PMIX_NOTIFY_COMPLETION);
    struct spawning asked = {call_new(NULL, caller, NULL, arg), info, info_count, apps, app_count};

    if (info_number(wants_end, 0))
        infos_add_copy(&asked.call->kept, wants_end);
    asked.call->replied = spawned;
    asked.call->done.spawn = done;
    server_post(start, xmemdup(&asked, sizeof asked));
    return PMIX_SUCCESS;
}

void spawn_serve(pmix_server_module_t *module)
{
    module->spawn = upcall_spawn;
}
