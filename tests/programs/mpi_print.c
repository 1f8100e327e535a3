/* Prints a line before MPI_Init and one after it, never flushes, and dies of SIGKILL. With "early" it dies
 * before MPI_Init. With "wait" it stays alive.
 * Usage: mpi_print [early|wait] */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    char line[32];
    int size;

    puts("before");
    if (strcmp(mode, "early") == 0)
        raise(SIGKILL);
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    snprintf(line, sizeof line, "size %d", size);
    puts(line);
    MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(mode, "wait") == 0)
        pause();
    return raise(SIGKILL);
}
