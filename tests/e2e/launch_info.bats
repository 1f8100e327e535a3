# What programs written for the other launchers expect of their launch.

load harness

@test "the universe of spawned ranks covers all ranks that run, also past the slots" {
    need mpich5
    cluster_up 0
    MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp launch -n 1 -H head:2 "$(program mpi_launch_info mpich5)" spawn
    assert_status 0
    assert_lines 'size 1, universe 2, handler unset' 'size 2, universe 3, handler unset' \
        'size 2, universe 3, handler unset'
}

@test "--initial-errhandler reaches Open MPI 5" {
    need ompi5
    TUTTI_DIALECT=openmpi launch -n 1 --initial-errhandler mpi_errors_return "$(program mpi_launch_info ompi5)"
    assert_status 0
    assert_prints '^size 1, .* handler mpi_errors_return$'
}

@test "as mpirun, a log holds the lines that a rank printed before it was killed" {
    need ompi4
    TUTTI_DIALECT=openmpi launch -n 1 "$(program mpi_launch_info ompi4)" crash
    assert_status 137
    assert_prints '^size 1, '
}
