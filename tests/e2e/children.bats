# Where spawned ranks go, and what their output and their failures mean for the launch.
# shellcheck disable=SC2016 # The ranks' shells expand their scripts.

load harness

setup_file() {
    sandbox_setup_file
    need ompi5 mpich5
    cluster_up 2
    export MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp
}

@test "children take free slots, and their output is tagged as theirs" {
    for library in ompi5 mpich5; do
        launch -n 1 -H n1:2,n2:2 --tag-output "$(program mpi_spawn_script $library)" 2 hostname
        assert_status 0
        assert_prints 'spawned 2 of universe 4' '^\[2[,.:]0\].*n1$' '^\[2[,.:]1\].*n2$'
    done
    assert_clean
}

@test "info keys choose the children's host and directory" {
    mkdir there
    echo n2 >hosts
    launch -n 1 -H n1:2,n2:2 --usize 9 "$(program mpi_spawn_script ompi5)" 1 'echo "$(hostname) ${PWD##*/}"' host n2 wdir there
    assert_lines 'n2 there' 'spawned 1 of universe 9'
    launch -n 1 -H n1:2,n2:2 "$(program mpi_spawn_script mpich5)" 1 'echo "$(hostname) ${PWD##*/}"' hostfile hosts wdir there
    assert_lines 'n2 there' 'spawned 1 of universe 4'
}

@test "localhost in a spawn is the parent's host" {
    launch -n 1 -H n2:1,head:1 "$(program mpi_spawn_script ompi5)" 1 hostname host localhost
    assert_lines n2 'spawned 1 of universe 2'
}

@test "a child that needs a newer libpmix than its host serves is warned of" {
    launch -n 1 -H n1:2 "$(program mpi_spawn_stranger ompi4)" "$(program pmix_fence pmix5)"
    assert_says_once 'uses libpmix 5.*already serves with 4'
    assert_says 'start the job with --libpmix /.*libpmix'
}

@test "add-host starts a daemon on a new host, and one that cannot start is only an error" {
    launch -n 1 -H n1:1 "$(program mpi_spawn_script ompi5)" 1 hostname add-host n2
    assert_status 0
    assert_lines n2 'spawned 1 of universe 1'
    launch -n 1 -H n1:1 "$(program mpi_spawn_script ompi5)" 1 hostname add-host nowhere
    assert_status 0
    assert_output refused
    assert_says 'cannot spawn: cannot start on nowhere'
    assert_clean
}

@test "a spawn past max_slots, or on a foreign host, is refused and the job goes on" {
    echo 'n1 slots=2 max_slots=2' >hosts
    launch -n 1 --hostfile hosts "$(program mpi_spawn_script mpich5)" 2 true
    assert_status 0
    assert_output refused
    launch -n 1 --hostfile hosts "$(program mpi_spawn_script ompi5)" 1 true host n2
    assert_status 0
    assert_output refused
    assert_says n2
}

@test "a child's failure fails the launch, and is named as the child's" {
    for library in ompi5 mpich5; do
        launch -n 1 --report report.json "$(program mpi_spawn_script $library)" 2 '[ "$TUTTI_RANK" = 0 ] || exit 9'
        assert_status 9
        assert_says_once 'rank 1 of spawned world 2 \(sh\) on head .*status 9'
        assert_json report.json '[.cause.world, .cause.rank, (.ranks | length)]' '[2,1,3]'
    done
    assert_clean
}

@test "a child that never initializes does not hang its parent" {
    for library in ompi5 mpich5; do
        launch -n 1 "$(program mpi_spawn_script $library)" 1 'exit 0'
        assert_status 1
        assert_says 'rank 0 of spawned world 2 .*without calling MPI_Init'
    done
}
