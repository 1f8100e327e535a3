/* Spawns a program that ends without MPI_Init, which must only be an error.
 * Usage: mpi_spawn_stranger PROGRAM [ARG...] */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Comm children;

    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    int status =
        MPI_Comm_spawn(argv[1], argv + 2, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &children, MPI_ERRCODES_IGNORE);
    puts(status == MPI_SUCCESS ? "FAIL" : "PASS");
    return MPI_Finalize() != MPI_SUCCESS;
}
