/* Computes pi by the midpoint rule, a slice on each rank, and says which MPI library did it. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define STEPS 10000000L

int main(int argc, char **argv)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int rank, size, length;
    double part = 0, pi;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (long step = rank; step < STEPS; step += size) {
        double x = ((double)step + 0.5) / STEPS;
        part += 4 / (1 + x * x) / STEPS;
    }
    MPI_Reduce(&part, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Get_library_version(library, &length);
        printf("pi is %.10f, by %d ranks of %.*s\n", pi, size, (int)strcspn(library, ",\n"), library);
    }
    MPI_Finalize();
    return 0;
}
