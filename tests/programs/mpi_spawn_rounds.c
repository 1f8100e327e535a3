/* Spawns a child and disconnects, round after round, and rests after each of the given rounds so that the
 * launcher can be measured.  Usage: mpi_spawn_rounds ROUND... */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    MPI_Comm other;
    long round = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL)
        MPI_Comm_disconnect(&other);
    for (int stop = 1; stop < argc; stop++) {
        for (; round < strtol(argv[stop], NULL, 10); round++) {
            MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other,
                           MPI_ERRCODES_IGNORE);
            MPI_Comm_disconnect(&other);
        }
        printf("resting after %ld rounds\n", round);
        fflush(stdout);
        sleep(3);
    }
    return MPI_Finalize() != MPI_SUCCESS;
}
