/* Every rank exchanges a message with every other, and so needs its address.  Usage: mpi_all_pairs SIZE */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank, size, wrong = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 1; step < size; step++) {
        int from = (rank + size - step) % size, sender;

        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % size, 0, &sender, 1, MPI_INT, from, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        wrong += sender != from;
    }
    MPI_Finalize();

    int ok = argc == 2 && size == (int)strtol(argv[1], NULL, 10) && !wrong;
    if (!ok)
        fprintf(stderr, "FAIL mpi_all_pairs: size %d, %d wrong messages\n", size, wrong);
    else if (rank == 0)
        puts("PASS mpi_all_pairs");
    return !ok;
}
