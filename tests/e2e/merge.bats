# To disconnect a merged communicator, Open MPI calls a fence that names each member twice.

load harness

disconnects_merged() {
    need "$1"
    cluster_up 2
    launch -n 2 -H n1,n2 --timeout 30 "$(program mpi_spawn_merge "$1")" 2
    assert_passes
    assert_clean
}

@test "Open MPI 4 disconnects a merged communicator" { disconnects_merged ompi4; }
@test "Open MPI 5 disconnects a merged communicator" { disconnects_merged ompi5; }
