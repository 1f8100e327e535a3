/* One side of a meeting between separate launches. The arguments are steps, which all ranks take in order:
 *     open NAME      open a port, publish it, write it to the file NAME, and print "ready PID"
 *     lookup NAME    take the port from the name service; `poll` tries until it is there
 *     read NAME      take the port from the file
 *     accept, connect    meet the other side, and print "met SIZE of SIZE": theirs, and ours
 *     receive        wait for a message that the other side never sends
 *     disconnect
 *     merge          with the other side, and print "host has SIZE": how many of both share rank 0's host
 *     await FILE     print "awaiting FILE", and wait until it exists
 *     exit STATUS    without MPI_Finalize */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char port[MPI_MAX_PORT_NAME];
static MPI_Comm other;
static int rank, size;

static void open_port(const char *name)
{
    FILE *file = fopen(name, "w");

    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name(name, MPI_INFO_NULL, port);
    fputs(port, file);
    fclose(file);
    printf("ready %d\n", (int)getpid());
}

static void read_port(const char *name)
{
    FILE *file = fopen(name, "r");

    if (!file || !fgets(port, sizeof port, file))
        MPI_Abort(MPI_COMM_WORLD, 2);
    fclose(file);
}

static void poll_port(const char *name)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    while (MPI_Lookup_name(name, MPI_INFO_NULL, port) != MPI_SUCCESS)
        usleep(50000);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

static void meet(int accepts)
{
    int one = 1, theirs = 0;

    if (accepts)
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    else
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    MPI_Allreduce(&one, &theirs, 1, MPI_INT, MPI_SUM, other);
    if (rank == 0)
        printf("met %d of %d\n", theirs, size);
}

static void merge(void)
{
    MPI_Comm both, host;
    int local;

    MPI_Intercomm_merge(other, 0, &both);
    MPI_Comm_split_type(both, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &local);
    if (rank == 0)
        printf("host has %d\n", local);
    MPI_Comm_free(&host);
    MPI_Comm_free(&both);
}

/* Rank 0 takes these for all. */
static void take_step(const char *step, const char *operand)
{
    if (strcmp(step, "open") == 0) {
        open_port(operand);
    } else if (strcmp(step, "lookup") == 0) {
        MPI_Lookup_name(operand, MPI_INFO_NULL, port);
    } else if (strcmp(step, "poll") == 0) {
        poll_port(operand);
    } else if (strcmp(step, "read") == 0) {
        read_port(operand);
    } else if (strcmp(step, "await") == 0) {
        printf("awaiting %s\n", operand);
        while (access(operand, F_OK) != 0)
            usleep(20000);
    } else {
        exit((int)strtol(operand, NULL, 10));
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 1; i < argc; i++) {
        const char *step = argv[i];

        if (strcmp(step, "accept") == 0 || strcmp(step, "connect") == 0)
            meet(*step == 'a');
        else if (strcmp(step, "disconnect") == 0)
            MPI_Comm_disconnect(&other);
        else if (strcmp(step, "merge") == 0)
            merge();
        else if (strcmp(step, "receive") == 0)
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
        else if (++i < argc && rank == 0)
            take_step(step, argv[i]);
    }
    MPI_Finalize();
    return 0;
}
