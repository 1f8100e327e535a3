#include "mpich.h"

#include "process.h"
#include "program.h"

PRINTF_LIKE(2) static void say(struct rank *rank, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);

    size_t size = strlen(text), cut = between(process_actor(rank)->agenda, 0, size);
    pmi_server_input(rank->daemon->pmi, rank->world->id, rank->number, text, cut);
    pmi_server_input(rank->daemon->pmi, rank->world->id, rank->number, text + cut, size - cut);
    free(text);
}

void mpich_step(struct rank *rank, enum step step)
{
    const struct world *world = rank->world;

    if (step == STEP_INIT)
        say(rank, "cmd=init pmi_version=1 pmi_subversion=1\n");
    else if (step == STEP_ASK_TOPOLOGY)
        say(rank, "cmd=get key=PMI_hwloc_xmlfile\n");
    else if (step == STEP_PUT)
        say(rank, "cmd=put key=k%u-%u value=%u\n", rank->barriers, rank->number, rank->number);
    else if (step == STEP_BARRIER)
        say(rank, "cmd=barrier_in\n");
    else if (step == STEP_GET)
        say(rank, "cmd=get key=k%u-%u\n", rank->barriers, program_peer(rank)->number);
    else if (step == STEP_PUBLISH)
        say(rank, "cmd=publish_name service=s%u-%u port=p\n", world->id, rank->number);
    else if (step == STEP_LOOKUP)
        say(rank, "cmd=lookup_name service=s%u-%u\n", world->id, program_peer(rank)->number);
    else if (step == STEP_SPAWN)
        say(rank, "mcmd=spawn\nnprocs=%u\nexecname=%u\ntotspawns=1\nspawnssofar=1\nendcmd\n",
            between(process_actor(rank)->agenda, 1, 4), world->program->child);
    else
        say(rank, "cmd=finalize\n");
}

void mpich_abort(struct rank *rank)
{
    say(rank, "cmd=abort exitcode=%d\n", rank->abort_code);
}

void mpich_check_value(const struct rank *rank)
{
    const struct rank *peer = program_peer(rank);
    const char *value = strstr(rank->answer, "value=");
    bool suspended = rank->world->job->spec->recoverable && (peer->life == RANK_DEAD || peer->host->given_up);

    EXPECT(process_actor(rank),
           value ? strtoul(value + strlen("value="), NULL, 10) == peer->number : suspended,
           "rank %u of world %u has passed a barrier without the value of rank %u", rank->number,
           rank->world->id, peer->number);
}
