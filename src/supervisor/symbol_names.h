/* Turns the linker's names of functions into those that their authors wrote. */
#pragma once

/* "_ZN4mesh6refineEi.cold" gives "mesh::refine", and so does Fortran's "__mesh_MOD_refine". `source` is the
 * function's file, or NULL. The caller frees the result. */
char *symbol_readable(const char *symbol, const char *source);
/* The name in the MPI standard of a function in one of its bindings: "PMPI_Recv" and "mpi_recv_f08" give
 * "MPI_Recv". NULL if it is none. The caller frees the result. */
char *symbol_mpi_name(const char *function);
