#include "program.h"

#include <signal.h>

#include "mpich.h"
#include "ompi.h"
#include "process.h"
#include "scale.h"

enum {
    FOLLOWER_CODE = 99
};

static const struct mishap *mishap_now(const struct rank *rank, bool at_exec)
{
    const struct world *world = rank->world;

    VEC_EACH (mishap, &world->program->mishaps)
        if (mishap->rank % world->size == rank->number && world->attempt < mishap->attempts &&
            (at_exec ? mishap->kind == MISHAP_REFUSAL : mishap->step == rank->step))
            return mishap;
    return NULL;
}

bool program_is_missing(const struct rank *rank)
{
    return mishap_now(rank, true);
}

static enum step current_step(const struct rank *rank)
{
    return rank->world->program->steps.items[rank->step];
}

bool program_waits_in(const struct rank *rank, enum step step)
{
    return rank->progress == RANK_WAITING && current_step(rank) == step;
}

struct rank *program_peer(const struct rank *rank)
{
    return &rank->world->ranks[(rank->number * 7 + rank->barriers) % rank->world->size];
}

static bool uses_pmix(const struct rank *rank)
{
    return rank->world->program->library == LIBRARY_PMIX;
}

static void suffer(struct rank *rank, enum mishap_kind kind)
{
    struct agenda *agenda = process_actor(rank)->agenda;

    if (kind == MISHAP_ABORT && rank->active) {
        rank->abort_code = ONE_OF(agenda, 7, 256, -1);
        (uses_pmix(rank) ? ompi_abort : mpich_abort)(rank);
    } else if (kind == MISHAP_CRASH) {
        process_end(rank, 0, ONE_OF(agenda, SIGSEGV, SIGABRT, SIGKILL));
    } else if (kind == MISHAP_HANG) {
        rank->stuck = rank->daemon->station.sim->weather == WEATHER_STORM && percent(agenda, 30);
        rank->host->harmed |= rank->stuck;
    } else {
        process_end(rank, kind == MISHAP_LEAVE ? 0 : between(agenda, 2, 50), 0);
    }
}

static void wake_from_sleep(void *rank)
{
    program_answer(rank, true);
}

static void begin_step(struct rank *rank, enum step step)
{
    const struct world *world = rank->world;
    struct actor *actor = process_actor(rank);
    bool spawns = step == STEP_SPAWN && rank->number % 8 == 0;

    rank->progress = RANK_WAITING;
    rank->barriers += step == STEP_PUT;
    rank->active = step == STEP_INIT || (rank->active && step != STEP_FINALIZE);
    if (step == STEP_SLEEP)
        after(actor, roughly(actor->agenda, 0, world->program->max_sleep), wake_from_sleep, rank);
    else if (step == STEP_SET_UP || step == STEP_COMPUTE)
        after(actor, scale_begin_step(rank, step), wake_from_sleep, rank);
    else if (step == STEP_WRITE)
        process_write(rank, 1 + (rank->number + rank->step) % 3 / 2,
                      roughly(actor->agenda, 1, world->program->max_write));
    else if (step == STEP_READ && !world->parent && world->job->spec->stdin_rank == (int32_t)rank->number)
        process_read_all_input(rank);
    else if (step == STEP_READ || (step == STEP_SPAWN && !spawns))
        program_answer(rank, true);
    else
        (uses_pmix(rank) ? ompi_step : mpich_step)(rank, step);
}

static void end_step(struct rank *rank, enum step step)
{
    if ((step == STEP_BARRIER || step == STEP_SYNC) && !rank->succeeded) {
        EXPECT(process_actor(rank), !rank->world->job->spec->recoverable,
               "a barrier fails in a recoverable job");
        rank->followed = true;
        process_end(rank, FOLLOWER_CODE, 0);
    } else if (step == STEP_GET && !uses_pmix(rank)) {
        mpich_check_value(rank);
    }
    rank->progress = RANK_READY;
    rank->step++;
}

static void run(void *arg)
{
    struct rank *rank = arg;

    if (rank->life == RANK_ALIVE && !rank->paused && rank->progress == RANK_ANSWERED)
        end_step(rank, current_step(rank));
    if (rank->life != RANK_ALIVE || rank->paused || rank->progress != RANK_READY || rank->abort_code)
        return;

    const struct mishap *mishap = mishap_now(rank, false);
    if (mishap)
        suffer(rank, mishap->kind);
    else if (rank->step == rank->world->program->steps.count)
        process_end(rank, 0, 0);
    else
        begin_step(rank, current_step(rank));
}

void program_wake(struct rank *rank)
{
    after(process_actor(rank), process_delay(rank, 1), run, rank);
}

void program_answer(struct rank *rank, bool succeeded)
{
    if (rank->life != RANK_ALIVE)
        return;
    EXPECT(process_actor(rank), rank->progress == RANK_WAITING, "rank %u is answered twice", rank->number);
    rank->progress = RANK_ANSWERED;
    rank->succeeded = succeeded;
    program_wake(rank);
}
