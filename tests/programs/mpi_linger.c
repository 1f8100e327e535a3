/* Prints "ready PID RANK SIZE" after MPI_Init, makes the file initialized.RANK, and waits for the file
 * "stop". */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static volatile int own_rank;

__attribute__((noinline)) static void await_stop(void)
{
    while (access("stop", F_OK) != 0)
        usleep(20000);
}

int main(int argc, char **argv)
{
    char name[32];
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    own_rank = rank;
    snprintf(name, sizeof name, "initialized.%d", rank);
    fclose(fopen(name, "w"));
    printf("ready %d %d %d\n", (int)getpid(), rank, size);
    fflush(stdout);
    await_stop();
    MPI_Finalize();
    return 0;
}
