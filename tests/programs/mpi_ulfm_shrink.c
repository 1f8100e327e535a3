/* One rank SIGKILLs itself; the survivors must be told, shrink, reduce and finalize.  With
 * "respawn" they also start a replacement.  Usage: mpi_ulfm_shrink VICTIM [respawn] */
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static void require(int ok, const char *what)
{
    if (!ok) {
        fprintf(stderr, "FAIL mpi_ulfm_shrink: %s\n", what);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static int head_count(MPI_Comm comm)
{
    int one = 1, heads = 0;

    require(MPI_Allreduce(&one, &heads, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS, "allreduce");
    return heads;
}

/* Merges the survivors with the replacement and returns how many they are together. */
static int rejoin(MPI_Comm inter, int is_replacement)
{
    MPI_Comm all;

    require(MPI_Intercomm_merge(inter, is_replacement, &all) == MPI_SUCCESS, "merge");
    int heads = head_count(all);
    MPI_Comm_free(&all);
    MPI_Comm_free(&inter);
    return heads;
}

int main(int argc, char **argv)
{
    MPI_Comm inter, alive;
    int rank, size, token, class;

    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&inter);
    if (inter != MPI_COMM_NULL) {
        rejoin(inter, 1);
        return MPI_Finalize() != MPI_SUCCESS;
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int victim = argc > 1 ? (int)strtol(argv[1], NULL, 10) : -1;
    require(size > 1 && victim >= 0 && victim < size, "usage: VICTIM [respawn]");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == victim)
        raise(SIGKILL);
    MPI_Error_class(MPI_Recv(&token, 1, MPI_INT, victim, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), &class);
    require(class == MPIX_ERR_PROC_FAILED, "the receive did not report the failure");

    require(MPIX_Comm_shrink(MPI_COMM_WORLD, &alive) == MPI_SUCCESS, "shrink");
    require(head_count(alive) == size - 1, "wrong number of survivors");
    MPI_Comm_rank(alive, &rank);
    if (argc > 2) {
        require(MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, alive, &inter,
                               MPI_ERRCODES_IGNORE) == MPI_SUCCESS,
                "spawn");
        require(rejoin(inter, 0) == size, "wrong size after respawn");
    }
    MPI_Comm_free(&alive);
    if (MPI_Finalize() != MPI_SUCCESS)
        return 1;
    if (rank == 0)
        puts("PASS mpi_ulfm_shrink");
    return 0;
}
