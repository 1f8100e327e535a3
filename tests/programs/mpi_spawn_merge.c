/* Spawns a child, merges with it, and disconnects the merged communicator. Usage: mpi_spawn_merge SIZE */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    MPI_Comm parent, other, merged;
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    other = parent;
    if (parent == MPI_COMM_NULL)
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(other, parent != MPI_COMM_NULL, &merged);
    MPI_Comm_rank(merged, &rank);
    MPI_Comm_size(merged, &size);
    MPI_Comm_disconnect(&other);
    MPI_Comm_disconnect(&merged);
    if (rank == 0)
        puts(argc > 1 && size == (int)strtol(argv[1], NULL, 10) + 1 ? "PASS mpi_spawn_merge"
                                                                    : "FAIL mpi_spawn_merge");
    return MPI_Finalize() != MPI_SUCCESS;
}
