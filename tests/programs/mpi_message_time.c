/* Prints the world's size and the microseconds that one operation takes, in the best of several rounds: a
 * message from rank 0 to rank 1 and back, or an MPI_Allreduce. Usage: mpi_message_time pingpong|allreduce
 * BYTES COUNT */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROUNDS = 9
};

static void ping_pong(char *data, int bytes, int rank)
{
    if (rank == 0)
        MPI_Send(data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    if (rank < 2)
        MPI_Recv(data, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(data, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

static void reduce(char *data, int bytes, int rank)
{
    (void)rank;
    MPI_Allreduce(data, data + bytes, bytes, MPI_UNSIGNED_CHAR, MPI_MAX, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    void (*operation)(char *, int, int) = strcmp(argv[1], "pingpong") == 0 ? ping_pong : reduce;
    int bytes = (int)strtol(argv[2], NULL, 10), count = (int)strtol(argv[3], NULL, 10), rank, size;
    char *data = memset(malloc(2 * (size_t)bytes), 1, 2 * (size_t)bytes);
    double best = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double taken = -MPI_Wtime();
        for (int i = 0; i < count; i++)
            operation(data, bytes, rank);
        taken += MPI_Wtime();
        if (round == 0 || taken < best)
            best = taken;
    }
    if (rank == 0)
        printf("%d %.3f\n", size, 1e6 * best / count);
    free(data);
    return MPI_Finalize();
}
