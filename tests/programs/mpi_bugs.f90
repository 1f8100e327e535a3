! Rank 1 crashes in a module's procedure if there is an argument, and the others wait for it.
module mesh
contains
    subroutine refine(cell)
        integer, pointer, volatile :: cell
        cell = 1 ! REFINE
    end subroutine
end module

program solver
    use mesh
    use mpi
    integer :: rank, ranks, error
    integer, pointer, volatile :: cell => null()

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
    print '(a, i0, a, i0)', 'ready ', getpid(), ' ', ranks
    flush (6)
    call MPI_Barrier(MPI_COMM_WORLD, error)
    if (rank == 1 .and. command_argument_count() > 0) call refine(cell) ! CALL
    call MPI_Recv(ranks, 1, MPI_INTEGER, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error) ! REST
    call MPI_Finalize(error)
end program
