/* Prints the text that the library has taken for a control variable. Usage: mpi_parameter NAME */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    static char text[1 << 16];
    MPI_T_cvar_handle handle;
    int level, index, count;

    if (argc != 2 || MPI_T_init_thread(MPI_THREAD_SINGLE, &level) != MPI_SUCCESS ||
        MPI_T_cvar_get_index(argv[1], &index) != MPI_SUCCESS ||
        MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) != MPI_SUCCESS ||
        MPI_T_cvar_read(handle, text) != MPI_SUCCESS)
        return 1;
    puts(text);
    return 0;
}
