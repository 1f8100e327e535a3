/* The bugs of a real program, chosen by the argument. Rank 1 has the bug, and the others wait for it. Tests
 * find the lines by the marks in capitals. Each rank first prints "ready PID SIZE".
 *   segv, overflow, abort, in_mpi   it crashes
 *   recv                            it waits in the same MPI call as the others, but at another line
 *   thread                          two threads and a child process of it hang */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int *volatile nowhere;
static volatile int endless = 1;

__attribute__((always_inline)) static inline void store(int *cell)
{
    *cell = 1; /* STORE */
}

__attribute__((noinline)) static void update_halo(void)
{
    store(nowhere); /* HALO */
}

__attribute__((noinline)) static int descend(int depth) // NOLINT(misc-no-recursion)
{
    volatile char cells[512] = {0};

    return endless ? descend(depth + 1) + cells[depth % 512] : 0;
}

__attribute__((noinline)) static void *stuck_worker(void *arg)
{
    sleep(600); /* WORKER */
    return arg;
}

__attribute__((noinline)) static void load_data(void)
{
    sleep(600); /* LOADER */
    _exit(0);
}

static void hang_in_helpers(void)
{
    pthread_t workers[2];

    if (fork() == 0)
        load_data();
    for (int i = 0; i < 2; i++)
        pthread_create(&workers[i], NULL, stuck_worker, NULL);
    pthread_join(workers[0], NULL);
}

int main(int argc, char **argv)
{
    int rank, size, value = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("ready %d %d\n", (int)getpid(), size);
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);

    const char *bug = rank == 1 && argc > 1 ? argv[1] : "";
    if (strcmp(bug, "segv") == 0)
        update_halo();
    if (strcmp(bug, "overflow") == 0)
        value = descend(0);
    if (strcmp(bug, "abort") == 0)
        abort(); /* ABORT */
    if (strcmp(bug, "in_mpi") == 0)
        MPI_Comm_rank(MPI_COMM_WORLD, nowhere + 2); /* IN_MPI */
    if (strcmp(bug, "thread") == 0)
        hang_in_helpers();
    if (strcmp(bug, "recv") == 0)
        MPI_Recv(&value, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* ODD */
    MPI_Recv(&value, 1, MPI_INT, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);     /* REST */
    MPI_Finalize();
    return 0;
}
