/* Prints what MPI says about its launch. With "spawn", two children print it too. With "crash", it is then
 * killed without flushing its output. Usage: mpi_launch_info [spawn|crash] */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    char handler[MPI_MAX_INFO_VAL + 1] = "unset";
    MPI_Comm other;
    int *universe, known, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Info_get(MPI_INFO_ENV, "mpi_initial_errhandler", MPI_MAX_INFO_VAL, handler, &known);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, (void *)&universe, &known);
    printf("size %d, universe %d, handler %s\n", size, known ? *universe : -1, handler);
    if (strcmp(mode, "crash") == 0)
        raise(SIGKILL);

    MPI_Comm_get_parent(&other);
    if (strcmp(mode, "spawn") == 0)
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    if (other != MPI_COMM_NULL)
        MPI_Comm_disconnect(&other);
    return MPI_Finalize() != MPI_SUCCESS;
}
