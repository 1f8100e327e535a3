/* Spawns two commands at once, with awkward arguments and a directory, and checks what the children see.
 * The program's path must be absolute. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char *awkward[] = {"two words", "", "a=b;c", "back\\slash", "two\nlines", NULL};

static int child_is_right(int argc, char **argv)
{
    char dir[2];
    int rank, size, *app, has_app;

    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &app, &has_app);
    if (size != 2 || !has_app || *app != rank)
        return 0;
    if (rank == 1)
        return argc == 1 && getcwd(dir, sizeof dir);
    for (int i = 0; awkward[i]; i++)
        if (i + 1 >= argc || strcmp(argv[i + 1], awkward[i]) != 0)
            return 0;
    return 1;
}

int main(int argc, char **argv)
{
    MPI_Comm other;
    MPI_Info in_root;
    int right = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        right = child_is_right(argc, argv);
        MPI_Reduce(&right, NULL, 1, MPI_INT, MPI_SUM, 0, other);
    } else {
        MPI_Info_create(&in_root);
        MPI_Info_set(in_root, "wdir", "/");
        MPI_Comm_spawn_multiple(2, (char *[]){argv[0], argv[0]}, (char **[]){awkward, (char *[]){NULL}},
                                (int[]){1, 1}, (MPI_Info[]){MPI_INFO_NULL, in_root}, 0, MPI_COMM_SELF, &other,
                                MPI_ERRCODES_IGNORE);
        MPI_Info_free(&in_root);
        MPI_Reduce(NULL, &right, 1, MPI_INT, MPI_SUM, MPI_ROOT, other);
        printf("%s mpi_spawn_arguments\n", right == 2 ? "PASS" : "FAIL");
    }
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
}
