/* Spawns COUNT shells that run SCRIPT and then, unless it exits, this program as their MPI part. Prints
 * "spawned N of universe U" or "refused". Usage: mpi_spawn_script COUNT SCRIPT [KEY VALUE]... */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    char script[4096];
    MPI_Comm other;
    MPI_Info info;
    int *universe, known, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        MPI_Comm_disconnect(&other);
        return MPI_Finalize() != MPI_SUCCESS;
    }
    if (argc < 3)
        return 2;
    MPI_Info_create(&info);
    for (int i = 3; i + 1 < argc; i += 2)
        MPI_Info_set(info, argv[i], argv[i + 1]);
    snprintf(script, sizeof script, "%s; exec \"$0\"", argv[2]);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (MPI_Comm_spawn("sh", (char *[]){"-c", script, argv[0], NULL}, (int)strtol(argv[1], NULL, 10), info, 0,
                       MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE) == MPI_SUCCESS) {
        MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, (void *)&universe, &known);
        MPI_Comm_remote_size(other, &size);
        printf("spawned %d of universe %d\n", size, known ? *universe : -1);
        MPI_Comm_disconnect(&other);
    } else {
        puts("refused");
    }
    MPI_Info_free(&info);
    return MPI_Finalize() != MPI_SUCCESS;
}
