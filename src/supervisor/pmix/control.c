/* What a rank asks of its launcher for itself: to finalize, abort, log, or signal other ranks. */
#include <signal.h>

#include "supervisor/pmix/service_state.h"

static void start_finalize(struct pmix_service *service, struct call *call)
{
    const struct served_world *world = map_get_name(&service->named, call->caller.nspace);
    const struct served_rank *rank = world ? world_rank(world, call->caller.rank) : NULL;

    if (rank && !rank->ended)
        service_send(service, &(Phase){WIRE(phase), .world = world->spec->id, .rank = rank->id,
                                       .protocol = PROTOCOL__PROTOCOL_PMIX}
                                   .base);
    call->done.op(PMIX_SUCCESS, call->done_arg);
    call_free(call);
}

static pmix_status_t upcall_finalize(const pmix_proc_t *caller, void *object, pmix_op_cbfunc_t done,
                                     void *arg)
{
    struct call *call = call_new(start_finalize, caller, NULL, arg);

    call->done.op = done;
    return call_post(call);
}

static void start_abort(struct pmix_service *service, struct call *call)
{
    const struct served_world *world = map_get_name(&service->named, call->caller.nspace);
    Abort *message = call->message;

    if (world) {
        message->world = world->spec->id;
        message->rank = call->caller.rank;
        service_send(service, &message->base);
    }
    call->done.op(PMIX_SUCCESS, call->done_arg);
    call_free(call);
}

static pmix_status_t upcall_abort(const pmix_proc_t *caller, void *object, int code, const char text[],
                                  pmix_proc_t procs[], size_t count, pmix_op_cbfunc_t done, void *arg)
{
    Abort message = {WIRE(abort), .code = code, .text = (char *)(text ? text : "")};
    struct call *call = call_new(start_abort, caller, wire_copy(&message), arg);

    call->done.op = done;
    return call_post(call);
}

static void write_log(struct pmix_service *service, const pmix_proc_t *caller, int stream, const char *text)
{
    const struct served_world *world = map_get_name(&service->named, caller->nspace);
    const struct served_rank *rank = world ? world_rank(world, caller->rank) : NULL;

    if (rank && !rank->ended)
        service->config.log(service->config.ctx, world->spec->id, rank->id, stream, text);
}

static void start_log(struct pmix_service *service, struct call *call)
{
    VEC_EACH (line, &call->kept)
        write_log(service, &call->caller, info_is(line, PMIX_LOG_STDOUT) ? 1 : 2, info_text(line));
    if (call->done.op)
        call->done.op(call->kept.count ? PMIX_SUCCESS : PMIX_ERR_NOT_SUPPORTED, call->done_arg);
    call_free(call);
}

static void upcall_log(const pmix_proc_t *caller, const pmix_info_t data[], size_t count,
                       const pmix_info_t directives[], size_t directive_count, pmix_op_cbfunc_t done,
                       void *arg)
{
    bool once = info_number(info_find(directives, directive_count, PMIX_LOG_ONCE), 0);
    struct call *call = call_new(start_log, caller, NULL, arg);

    for (size_t i = 0; i < count && !(once && call->kept.count); i++)
        if ((info_is(&data[i], PMIX_LOG_STDOUT) || info_is(&data[i], PMIX_LOG_STDERR)) && info_text(&data[i]))
            infos_add_copy(&call->kept, &data[i]);
    call->done.op = done;
    call_post(call);
}

/* 0 if the directive asks for none. */
static uint64_t signal_of(const pmix_info_t *directive)
{
    static const struct {
        const char *key;
        int signo;
    } flags[] = {{PMIX_JOB_CTRL_KILL, SIGKILL},
                 {PMIX_JOB_CTRL_TERMINATE, SIGTERM},
                 {PMIX_JOB_CTRL_PAUSE, SIGSTOP},
                 {PMIX_JOB_CTRL_RESUME, SIGCONT}};

    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (info_is(directive, flags[i].key) && info_number(directive, 0))
            return flags[i].signo;
    return info_is(directive, PMIX_JOB_CTRL_SIGNAL) ? info_number(directive, 0) : 0;
}

static void signalled(struct call *call, const Reply *reply)
{
    call_give_infos(call, to_pmix_status(reply->outcome), &(struct infos){0});
}

static pmix_status_t upcall_job_control(const pmix_proc_t *caller, const pmix_proc_t targets[], size_t count,
                                        const pmix_info_t directives[], size_t directive_count,
                                        pmix_info_cbfunc_t done, void *arg)
{
    pmix_proc_t own_world = to_pmix_proc(caller->nspace, RANK_ALL);
    uint64_t signo = 0;

    for (size_t i = 0; i < directive_count && !signo; i++)
        signo = signal_of(&directives[i]);
    if (!signo || signo >= NSIG)
        return signo ? PMIX_ERR_BAD_PARAM : PMIX_ERR_NOT_SUPPORTED;

    struct procs list = count ? from_pmix_procs(targets, count) : from_pmix_procs(&own_world, 1);
    Request *request = wire_new(&request__descriptor);
    struct call *call = call_new(call_request, caller, request, arg);

    request->what_case = REQUEST__WHAT_SIGNAL_RANKS;
    request->signal_ranks = wire_new(&signal_ranks__descriptor);
    request->signal_ranks->targets = list.items;
    request->signal_ranks->n_targets = list.count;
    request->signal_ranks->signal = signo;
    call->replied = signalled;
    call->done.info = done;
    return call_post(call);
}

void control_serve(pmix_server_module_t *module)
{
    module->client_finalized = upcall_finalize;
    module->abort = upcall_abort;
    module->log = upcall_log;
    module->job_control = upcall_job_control;
}
