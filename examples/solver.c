/* A stand-in for a simulation, which the guide runs. It saves a checkpoint on SIGTERM, and resumes from it.
 *
 *     mpicc -g examples/solver.c -o solver
 *     tutti -n 4 ./solver [STEPS]                     a step takes a hundredth of a second
 *     tutti -n 4 ./solver crash|hang|slow|overrun     rank 1 has that bug */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CELLS 100

static volatile sig_atomic_t told_to_stop;

static void on_sigterm(int number)
{
    told_to_stop = number;
}

static void update_halo(double *cells, int last)
{
    cells[last] = 1; /* NOLINT: the crash is meant */
}

static void load_mesh(void)
{
    pause();
}

static void refine(void)
{
    for (time_t end = time(NULL) + 2; time(NULL) < end;)
        continue;
}

static void misbehave(const char *bug, double *cells)
{
    if (strcmp(bug, "crash") == 0)
        update_halo(NULL, 0);
    if (strcmp(bug, "overrun") == 0)
        update_halo(cells, CELLS);
    if (strcmp(bug, "hang") == 0)
        load_mesh();
    if (strcmp(bug, "slow") == 0)
        refine();
}

static long load_checkpoint(void)
{
    FILE *file = fopen("checkpoint", "r");
    long step = 0;

    if (file && fread(&step, sizeof step, 1, file) == 1)
        puts("resuming from the checkpoint");
    if (file)
        fclose(file);
    return step;
}

/* The rename keeps the last checkpoint whole if the rank is killed while it writes. */
static void save_checkpoint(long step)
{
    FILE *file = fopen("saving", "w");

    if (!file || fwrite(&step, sizeof step, 1, file) != 1 || fclose(file) || rename("saving", "checkpoint")) {
        perror("cannot save the checkpoint");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    puts("saved a checkpoint");
}

int main(int argc, char **argv)
{
    const char *argument = argc > 1 ? argv[1] : "10";
    long step = 0, steps = strtol(argument, NULL, 10);
    double *cells = calloc(CELLS, sizeof *cells);
    int rank, size, stopping = 0;

    signal(SIGTERM, steps > 0 ? on_sigterm : SIG_DFL);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) {
        printf("solving on %d ranks\n", size);
        step = load_checkpoint();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        misbehave(argument, cells);
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Bcast(&step, 1, MPI_LONG, 0, MPI_COMM_WORLD);
    for (; step < steps && !stopping; step++) {
        usleep(10000);
        stopping = told_to_stop; /* All ranks must stop after the same step. */
        MPI_Allreduce(MPI_IN_PLACE, &stopping, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    if (rank == 0 && stopping)
        save_checkpoint(step);
    else if (rank == 0)
        printf("done after %ld steps\n", step);
    free(cells);
    MPI_Finalize();
    return 0;
}
