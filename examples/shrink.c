/* Counts its ranks ten times. The last rank dies halfway, and the others go on without it. Needs Open MPI 5.
 *     mpicc examples/shrink.c -o shrink && tutti -n 4 --with-ft ulfm ./shrink */
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>

/* Collective. Whether the step worked on every rank that is still there. */
static int worked_everywhere(MPI_Comm comm, int result)
{
    int worked = result == MPI_SUCCESS;

    if (!worked)
        MPIX_Comm_revoke(comm); /* frees the ranks that still wait in it */
    return MPIX_Comm_agree(comm, &worked) == MPI_SUCCESS && worked;
}

int main(int argc, char **argv)
{
    MPI_Comm comm, survivors;
    int rank, size, one = 1, count = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);

    for (int step = 0; step < 10; step++) {
        if (step == 5 && rank == size - 1)
            raise(SIGKILL);
        while (!worked_everywhere(comm, MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, comm))) {
            MPIX_Comm_shrink(comm, &survivors);
            MPI_Comm_free(&comm);
            comm = survivors;
        }
    }
    if (rank == 0)
        printf("finished with %d ranks\n", count);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
