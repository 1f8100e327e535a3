# MPI Sessions, whose communicators Open MPI 5 builds from PMIx groups.

load harness

export OMPI_MCA_pml=ob1 # Open MPI's ucx layer crashes in a second session, under any launcher.

@test "Open MPI 5 builds and rebuilds groups whose members share one host" {
    need ompi5
    launch -n 3 "$(program mpi_session_groups ompi5)" 3
    assert_passes
    assert_clean
}

@test "a program behind a script gets a libpmix that can build its groups" {
    need ompi5
    launch -n 2 sh -c "$(program mpi_session_groups ompi5) 2; exit"
    assert_passes
    assert_clean
}

@test "Open MPI 5 mixes groups within a host and across hosts" {
    need ompi5
    cluster_up 2
    launch -n 4 -H n1,n2 --map-by node "$(program mpi_session_groups ompi5)" 4
    assert_passes
    assert_clean
}
