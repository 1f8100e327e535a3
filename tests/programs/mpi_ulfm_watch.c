/* Rank 0 waits for a message that the last rank never sends, until that rank is lost from outside.
 * Then the survivors shrink and count themselves, or with "give-up" rank 0 aborts with code 5.
 * Usage: mpi_ulfm_watch [give-up] */
#include <mpi.h>

#include <mpi-ext.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    MPI_Comm alive;
    int rank, size, token, one = 1, heads = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("ready %d rank %d\n", (int)getpid(), rank);
    fflush(stdout);

    if (rank == size - 1)
        sleep(120);
    MPI_Recv(&token, 1, MPI_INT, size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (argc > 1 && rank == 0)
        MPI_Abort(MPI_COMM_WORLD, 5);
    MPIX_Comm_shrink(MPI_COMM_WORLD, &alive);
    MPI_Allreduce(&one, &heads, 1, MPI_INT, MPI_SUM, alive);
    MPI_Comm_free(&alive);
    MPI_Finalize();
    if (rank == 0)
        puts(heads == size - 1 ? "PASS mpi_ulfm_watch" : "FAIL mpi_ulfm_watch");
    return heads != size - 1;
}
