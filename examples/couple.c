/* Two separate launches meet under a published name, and tell each other their sizes.
 *
 *     mpicc examples/couple.c -o couple
 *     tutti --name ocean -n 2 ./couple ocean &
 *     tutti --connect-to ocean -n 1 ./couple ice */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    char port[MPI_MAX_PORT_NAME] = "";
    int is_ocean = argc > 1 && strcmp(argv[1], "ocean") == 0, rank, others;
    MPI_Comm other;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (is_ocean) {
        if (rank == 0) {
            MPI_Open_port(MPI_INFO_NULL, port);
            MPI_Publish_name("sea", MPI_INFO_NULL, port);
        }
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    } else {
        /* The ocean may not have published its port yet. */
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        while (rank == 0 && MPI_Lookup_name("sea", MPI_INFO_NULL, port) != MPI_SUCCESS)
            usleep(100000);
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    }
    MPI_Comm_remote_size(other, &others);
    if (rank == 0 && !is_ocean)
        printf("the ice has met %d ranks of the ocean\n", others);
    MPI_Comm_disconnect(&other);
    MPI_Finalize();
    return 0;
}
