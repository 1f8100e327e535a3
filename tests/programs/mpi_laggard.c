/* RANK computes in heavy_step() for SECONDS while the others wait for it; with "never", it sleeps for good in
 * load_mesh(). With "steps", all do equal steps of work for SECONDS, each followed by a reduction.
 * Usage: mpi_laggard SIZE RANK|steps SECONDS|never */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    FIELD_SIZE = 64 << 20,
    STEP_LENGTH = 100000,
};

static char *volatile field;

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((noinline)) static void heavy_step(double seconds)
{
    field = malloc(FIELD_SIZE);
    for (double end = now() + seconds; now() < end;)
        memset(field, 1, FIELD_SIZE);
}

__attribute__((noinline)) static void load_mesh(void)
{
    for (;;)
        pause();
}

__attribute__((noinline)) static void even_steps(int rank, double seconds)
{
    volatile double value = 1;
    double end = now() + seconds;
    long steps = 0;

    for (int done = 0; !done; steps++) {
        for (int i = 0; i < STEP_LENGTH; i++)
            value = value / 2 + 1;
        done = now() >= end;
        MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    if (rank == 0)
        fprintf(stderr, "steps %ld\n", steps);
}

int main(int argc, char **argv)
{
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc != 4 || size != strtol(argv[1], NULL, 10))
        MPI_Abort(MPI_COMM_WORLD, 1);
    if (strcmp(argv[2], "steps") == 0)
        even_steps(rank, strtod(argv[3], NULL));
    else if (rank == strtol(argv[2], NULL, 10) && strcmp(argv[3], "never") == 0)
        load_mesh();
    else if (rank == strtol(argv[2], NULL, 10))
        heavy_step(strtod(argv[3], NULL));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("PASS laggard with %d ranks\n", size);
    MPI_Finalize();
    return 0;
}
