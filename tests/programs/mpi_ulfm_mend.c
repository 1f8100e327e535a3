/* In each round rank 1 dies, and the others spawn a replacement, which becomes the last rank.  With "host"
 * the victim takes its daemon along.  Usage: mpi_ulfm_mend ROUNDS rank|host */
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void require(int ok, const char *what)
{
    if (!ok) {
        fprintf(stderr, "FAIL mpi_ulfm_mend: %s\n", what);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static MPI_Comm merge(MPI_Comm inter, int is_replacement)
{
    MPI_Comm all;

    require(MPI_Intercomm_merge(inter, is_replacement, &all) == MPI_SUCCESS, "merge");
    MPI_Comm_set_errhandler(all, MPI_ERRORS_RETURN);
    MPI_Comm_free(&inter);
    return all;
}

static MPI_Comm mend(MPI_Comm all, char **argv, long rounds_left)
{
    MPI_Comm alive, inter;
    int rank, token = 0;
    char rounds[24];

    MPI_Comm_rank(all, &rank);
    MPIX_Comm_agree(all, &token);
    if (rank == 1 && strcmp(argv[2], "host") == 0) {
        kill(getppid(), SIGKILL);
        pause();
    } else if (rank == 1) {
        raise(SIGKILL);
    }
    require(MPI_Recv(&token, 1, MPI_INT, 1, 0, all, MPI_STATUS_IGNORE) != MPI_SUCCESS, "no failure");
    require(MPIX_Comm_shrink(all, &alive) == MPI_SUCCESS, "shrink");
    snprintf(rounds, sizeof rounds, "%ld", rounds_left);
    require(MPI_Comm_spawn(argv[0], (char *[]){rounds, argv[2], NULL}, 1, MPI_INFO_NULL, 0, alive, &inter,
                           MPI_ERRCODES_IGNORE) == MPI_SUCCESS,
            "spawn");
    MPI_Comm_free(&alive);
    if (all != MPI_COMM_WORLD)
        MPI_Comm_free(&all);
    return merge(inter, 0);
}

int main(int argc, char **argv)
{
    MPI_Comm all = MPI_COMM_WORLD, parent;
    int rank, one = 1, heads = 0;

    MPI_Init(&argc, &argv);
    require(argc == 3, "usage: ROUNDS rank|host");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        all = merge(parent, 1);
    for (long rounds = strtol(argv[1], NULL, 10); rounds > 0; rounds--)
        all = mend(all, argv, rounds - 1);
    require(MPI_Allreduce(&one, &heads, 1, MPI_INT, MPI_SUM, all) == MPI_SUCCESS, "allreduce");
    MPI_Comm_rank(all, &rank);
    MPI_Comm_free(&all);
    require(MPI_Finalize() == MPI_SUCCESS, "finalize");
    if (rank == 0)
        printf("PASS mpi_ulfm_mend: %d ranks\n", heads);
    return 0;
}
