#include "cli/options/torch_env.h"

#include "cli/options/option.h"

static void unbind_by_default(Placement *placement)
{
    if (!placement->bind && placement->map <= LEVEL__MACHINE && !placement->cpus_per_rank &&
        !placement->gpus_per_rank && !placement->near_gpus)
        placement->unbound = true;
}

void torch_env_resolve(struct request *request)
{
    const JobSpec *job = request->command->job;

    if (!job->torch_env)
        return;
    request->pool->needs_port = true;
    bool hides_gpus = job->placement->gpus_per_rank && option_was_given(request, "gpus-per-rank");

    VEC_EACH (segment, &request->segments) {
        if (!segment->app->placement)
            continue;
        hides_gpus |= segment->app->placement->gpus_per_rank > 0;
        unbind_by_default(segment->app->placement);
    }
    if (request->command->verb != VERB_BATCH) /* each of its lines may still ask */
        unbind_by_default(job->placement);
    if (hides_gpus)
        request_warn(request,
                     "--gpus-per-rank hides the other GPUs from each rank, so set_device(LOCAL_RANK) "
                     "may fail; --bind-to gpu keeps them visible");
}

/* The variable that tells of several pods, or NULL. */
static const char *sign_of_pods(const struct request *request)
{
    static const struct {
        const char *size, *beside;
    } signs[] = {
        {"PET_NNODES", "PET_NNODES"},             /* Kubeflow; it may be MIN:MAX */
        {"WORLD_SIZE", "MASTER_ADDR"},            /* its older versions, and cloud services */
        {"LWS_GROUP_SIZE", "LWS_LEADER_ADDRESS"}, /* LeaderWorkerSet */
    };

    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        const char *size = request_variable(request, signs[i].size), *colon = size ? strchr(size, ':') : NULL;

        if (size && strtol(colon ? colon + 1 : size, NULL, 10) > 1 &&
            request_variable(request, signs[i].beside))
            return signs[i].size;
    }
    return NULL;
}

void warn_of_other_pods(struct request *request)
{
    bool in_rank = request_variable(request, "TUTTI_JOB") || request_variable(request, "TORCHELASTIC_RUN_ID");
    bool alone = request->command->verb == VERB_RUN && request->use != USE_LINE &&
                 !request->command->pool_name && request->pool->n_hosts == 1 && !request->pool->join;
    const char *sign =
        alone && !in_rank && !request->command->job->as_torchrun ? sign_of_pods(request) : NULL;

    if (sign)
        request_warn(request,
                     "%s=%.20s tells of a job of several pods, but this one runs alone; to make one job of "
                     "them, give each --join HOST:PORT --nnodes N, or run tutti as torchrun",
                     sign, request_variable(request, sign));
}
