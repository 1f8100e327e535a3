/* Two separate jobs of one rank meet under a published name and trade a number.
 * Usage: mpi_rendezvous accept | connect */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SERVICE "rendezvous"

int main(int argc, char **argv)
{
    char port[MPI_MAX_PORT_NAME] = "";
    int accepts = argc > 1 && strcmp(argv[1], "accept") == 0, mine = 10 + accepts, theirs = 0;
    MPI_Comm other;

    MPI_Init(&argc, &argv);
    if (accepts) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name(SERVICE, MPI_INFO_NULL, port);
        printf("ready %d\n", (int)getpid());
        fflush(stdout);
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    } else {
        MPI_Lookup_name(SERVICE, MPI_INFO_NULL, port);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    }
    MPI_Sendrecv(&mine, 1, MPI_INT, 0, 0, &theirs, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&other);
    MPI_Finalize();
    puts(mine + theirs == 21 ? "PASS mpi_rendezvous" : "FAIL mpi_rendezvous");
    return mine + theirs != 21;
}
