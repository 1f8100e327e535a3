/* The parents spawn copies of this program, merge with them and share one window in which
 * everyone must see everyone's write.  One node only.  Usage: mpi_spawn_window [CHILDREN] */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    MPI_Comm other, all;
    MPI_Win win;
    int rank, size, *mine, bad = 0, total_bad;

    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    int child = other != MPI_COMM_NULL;
    if (!child)
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1, MPI_INFO_NULL,
                       0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(other, child, &all);
    MPI_Comm_rank(all, &rank);
    MPI_Comm_size(all, &size);

    MPI_Win_allocate_shared(sizeof *mine, sizeof *mine, MPI_INFO_NULL, all, &mine, &win);
    MPI_Win_fence(0, win);
    *mine = 1000 + rank;
    MPI_Win_fence(0, win);
    for (int peer = 0; peer < size; peer++) {
        MPI_Aint bytes;
        int unit, *theirs;

        MPI_Win_shared_query(win, peer, &bytes, &unit, &theirs);
        bad += bytes < (MPI_Aint)sizeof *theirs || *theirs != 1000 + peer;
    }
    MPI_Allreduce(&bad, &total_bad, 1, MPI_INT, MPI_SUM, all);

    MPI_Win_free(&win);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&other);
    MPI_Finalize();
    if (rank == 0)
        puts(total_bad ? "FAIL mpi_spawn_window" : "PASS mpi_spawn_window");
    return total_bad != 0;
}
