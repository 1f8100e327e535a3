#!/usr/bin/env bats
# Jobs that spawn, find and join other jobs.

load harness

setup_file() {
    sandbox_setup_file
    cluster_up 2
}

MPICH_OVER_OFI=(-x MPIR_CVAR_CH4_NETMOD=ofi -x FI_PROVIDER=tcp) # its UCX side cannot join jobs

# resolves LIBRARY MEETING OPTION...: with children on the same, on disjoint and on overlapping hosts. The hosts are
# given by their short names, and once in full.
resolves() {
    need "$1"
    local layout
    for layout in "n1:4,n2:1 n1,n1" "n1:2,n2:2 n2,n2" "n1:1,n2:3 n2,n2" "n1.cluster.test:1,n2.cluster.test:3 n1,n2"; do
        launch --agent "$CLUSTER_DIR/agent" -x "MEET=$2" "${@:3}" -H "${layout% *}" -n 2 \
            "$(program pmix_resolve "$1")" "${layout#* }" n1 n2 n1.cluster.test n2.cluster.test
        assert_passes
        assert_silent
    done
}
@test "libpmix 4 resolves peers and nodes after a connect" { resolves pmix4 connect; }
@test "libpmix 4 resolves peers and nodes after a fence" { resolves pmix4 fence; }
@test "libpmix 4 resolves peers and nodes after a group" { resolves pmix4 group; }
@test "libpmix 5 resolves peers and nodes after a connect" { resolves pmix5 connect; }
@test "libpmix 5 resolves peers and nodes after a fence" { resolves pmix5 fence; }
@test "libpmix 5 resolves peers and nodes after a group" { resolves pmix5 group; }
@test "libpmix 6 resolves peers and nodes after a connect" { resolves pmix6 connect; }

@test "libpmix 4 resolves peers and nodes when libpmix 5 serves" {
    need pmix5
    resolves pmix4 connect --libpmix "$(prefix pmix5)/lib/libpmix.so.2"
}

asks_about_strangers() {
    need "$1"
    launch --launcher local -H a,b,c -n 1 "$(program pmix_strangers "$1")" b c
    assert_passes
    assert_silent
}
@test "libpmix 4 finds a world that it has not met, and not one that does not exist" { asks_about_strangers pmix4; }
@test "libpmix 5 finds a world that it has not met, and not one that does not exist" { asks_about_strangers pmix5; }

keeps_to_ranges() {
    need "$1"
    launch -x FAMILY=parent -n 2 "$(program pmix_family "$1")"
    assert_passes
    launch --launcher local -x FAMILY=parent -H a:2,b:2 --ppn 1 -n 2 "$(program pmix_family "$1")" a,b
    assert_passes
    assert_silent
}
@test "libpmix 4: values, names and events keep to their jobs and ranges" { keeps_to_ranges pmix4; }
@test "libpmix 5: values, names and events keep to their jobs and ranges" { keeps_to_ranges pmix5; }
@test "libpmix 6: values, names and events keep to their jobs and ranges" { keeps_to_ranges pmix6; }

tells_default_handlers() {
    need "$1"
    launch --launcher local -H a:2,b:2 "$(program pmix_default_handler "$1")"
    assert_passes
    assert_silent
}
@test "libpmix 4: events reach a handler without codes" { tells_default_handlers pmix4; }
@test "libpmix 5: events reach a handler without codes" { tells_default_handlers pmix5; }
@test "libpmix 6: events reach a handler without codes" { tells_default_handlers pmix6; }

@test "a parent hears how its children have ended" {
    need pmix4 pmix5
    for library in pmix4 pmix5; do
        launch --recoverable -n 1 "$(program pmix_completion $library)"
        assert_output PASS
        assert_status 3
    done
}

# shares_a_window LIBRARY OPTION...
shares_a_window() {
    need "$1"
    launch "${@:2}" -n 2 "$(program mpi_spawn_window "$1")" 2
    assert_passes
    assert_clean
}
UCX=(-x OMPI_MCA_pml=ucx -x OMPI_MCA_pml_ucx_tls=any -x OMPI_MCA_pml_ucx_devices=any
    -x OMPI_MCA_opal_common_ucx_tls=any -x OMPI_MCA_opal_common_ucx_devices=any)
@test "Open MPI 4 shares a window with its children over ob1" { shares_a_window ompi4 -x OMPI_MCA_pml=ob1; }
@test "Open MPI 5 shares a window with its children over ob1" { shares_a_window ompi5 -x OMPI_MCA_pml=ob1; }
@test "Open MPI 4 shares a window with its children over ucx" { shares_a_window ompi4 "${UCX[@]}"; }
@test "Open MPI 5 shares a window with its children over ucx" { shares_a_window ompi5 "${UCX[@]}"; }
@test "MPICH 5 shares a window with its children" { shares_a_window mpich5 "${MPICH_OVER_OFI[@]}"; }

# across_hosts PROGRAM LIBRARY ARGUMENT...
across_hosts() {
    need "$2"
    launch --agent "$CLUSTER_DIR/agent" "${MPICH_OVER_OFI[@]}" -H n1:2,n2:2 "$(program "$1" "$2")" "${@:3}"
    assert_passes
}
@test "Open MPI 4 publishes, connects and accepts across hosts" { across_hosts mpi_connect_accept ompi4; }
@test "Open MPI 5 publishes, connects and accepts across hosts" { across_hosts mpi_connect_accept ompi5; }
@test "MPICH 5 publishes, connects and accepts across hosts" { across_hosts mpi_connect_accept mpich5; }
@test "Open MPI 5 builds a communicator from a session" { across_hosts mpi_sessions ompi5 4; }

# meets LIBRARY HOSTS
meets() {
    need "$1"
    local app server
    app=$(program mpi_rendezvous "$1")
    launch pool start p --agent "$CLUSTER_DIR/agent" -H "$2"
    assert_status 0
    start --pool p -n 1 "$app" accept
    await_ready 1
    server=$job
    launch --pool p -n 1 "$app" connect
    assert_passes
    select_job "$server"
    finish
    assert_passes
}
@test "two Open MPI 4 jobs of a pool connect on one host" { meets ompi4 n1:2; }
@test "two Open MPI 5 jobs of a pool connect on one host" { meets ompi5 n1:2; }
@test "two Open MPI 5 jobs of a pool connect across hosts" { meets ompi5 n1:1,n2:1; }

@test "spawns reuse their slots, and one that cannot start is only an error code" {
    need ompi5
    echo 'head slots=3 max_slots=3' >hosts
    launch --hostfile hosts -n 1 "$(program mpi_spawn_loop ompi5)" 4
    assert_passes
    launch -n 1 "$(program mpi_spawn_loop ompi5)" 1 missing
    assert_passes
    assert_clean
}

# libpmix alone would leak about eight copies of the job data in each round.
@test "a loop of spawns costs the server little memory" {
    need ompi4
    without_sanitizers
    local round sizes=()
    # shellcheck disable=SC2016 # The rank's shell expands these.
    start -n 1 sh -c 'echo "ready $$"; exec "$0" 20 60' "$(program mpi_spawn_rounds ompi4)"
    await_ready 1
    for round in 20 60; do
        within 50 grep -q "resting after $round" "$out"
        sizes+=("$(awk '/^RssAnon/ { print $2 }' "/proc/$(parent "${ready[0]}")/status")")
    done
    ((sizes[1] - sizes[0] < 40 * 15)) || fail "it grew from ${sizes[0]} to ${sizes[1]} KiB in 40 rounds"
}

@test "a ULFM job shrinks, and replaces the rank, on one host and on two" {
    need ompi5
    launch --with-ft ulfm -n 4 "$(program mpi_ulfm_shrink ompi5)" 0
    assert_passes
    launch --agent "$CLUSTER_DIR/agent" --with-ft ulfm -H n1:2,n2:2 "$(program mpi_ulfm_shrink ompi5)" 1 respawn
    assert_passes
    refute_says abort
    assert_clean
}

@test "a child that dies before MPI_Init does not keep its parent waiting" {
    need ompi5
    launch --recoverable -n 1 "$(program mpi_spawn_stranger ompi5)" sh -c 'kill -KILL $$'
    assert_passes
}
