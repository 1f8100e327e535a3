/* Builds communicators from groups again and again under one tag: of all ranks, then of the even and the odd
 * ones, in each of two sessions. Usage: mpi_session_groups SIZE */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* Frees `group`. */
static int count_heads(MPI_Group group, const char *tag)
{
    MPI_Comm comm;
    int one = 1, heads = 0;

    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(&one, &heads, 1, MPI_INT, MPI_SUM, comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    return heads;
}

static bool run_session(int size, int *rank)
{
    MPI_Session session;
    MPI_Group all, half;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_rank(all, rank);
    int odd = *rank % 2;
    MPI_Group_range_incl(all, 1, (int[][3]){{odd, size - 1, 2}}, &half);
    int heads = count_heads(all, "all");
    int half_heads = count_heads(half, odd ? "odd" : "even");
    MPI_Session_finalize(&session);
    return heads == size && half_heads == (size + !odd) / 2;
}

int main(int argc, char **argv)
{
    int size = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0, rank;
    bool ok = true;

    for (int session = 0; session < 2; session++)
        ok &= run_session(size, &rank);
    if (rank == 0)
        puts(ok ? "PASS mpi_session_groups" : "FAIL mpi_session_groups");
    return !ok;
}
