#!/usr/bin/env bats
# Open MPI 4.1 with the libpmix 3 that it ships, which packs its messages as no newer server does.

load harness

setup_file() {
    sandbox_setup_file
    need ompi41
    cluster_up 2
}

ON_DEMAND=(-x OMPI_MCA_pmix_base_async_modex=1 -x OMPI_MCA_pmix_base_collect_data=0)

passes() {
    launch --agent "$CLUSTER_DIR/agent" --timeout 40 "$@"
    assert_passes
    assert_silent
}

spawns_and_fetches() {
    passes "$@" "${ON_DEMAND[@]}" -n 4 -H n1:2,n2:2 "$(program mpi_hello ompi41)" 4 2
    passes "$@" -n 2 -H n1:1,n2:2 "$(program mpi_spawn_merge ompi41)" 2
    assert_clean
}
@test "Open MPI 4.1 spawns and fetches on demand when the system's libpmix serves" { spawns_and_fetches; }
@test "Open MPI 4.1 spawns and fetches on demand when libpmix 5 serves" {
    need pmix5
    spawns_and_fetches --libpmix "$(prefix pmix5)/lib/libpmix.so.2"
}
@test "Open MPI 4.1 spawns and fetches on demand when libpmix 6 serves" {
    need pmix6
    spawns_and_fetches --libpmix "$(prefix pmix6)/lib/libpmix.so.2"
}

@test "Open MPI 4.1 connects, accepts and aborts" {
    passes -n 2 -H n1,n2 "$(program mpi_connect_accept ompi41)"
    launch --agent "$CLUSTER_DIR/agent" -n 2 -H n1,n2 "$(program mpi_endings ompi41)" abort 7
    assert_status 7
}

@test "libpmix 3 and 4 form a world on two hosts, and are told why not on one" {
    need ompi4
    local old new
    old=$(program mpi_hello ompi41) new=$(program mpi_hello ompi4)
    passes "${ON_DEMAND[@]}" -H n1:1,n2:1 -n 1 "$old" 2 2 : -n 1 "$new" 2 2
    launch -n 1 "$old" 2 1 : -n 1 "$new" 2 1
    assert_status 125
    assert_says_once 'cannot be ranks of one world on one host'
}

@test "libpmix 6 is not left to crash on a client that is older than 3.2" {
    need pmix6
    local plugin
    plugin=$(prefix ompi41)/lib/pmix/mca_ptl_tcp.so
    LC_ALL=C sed 's/3\.2\./3.1./g' "$plugin" >older.so # the version that its handshake names
    # shellcheck disable=SC2016 # The rank's shell expands these.
    launch --libpmix "$(prefix pmix6)/lib/libpmix.so.2" -n 1 \
        unshare -m sh -c 'mount --bind older.so "$0" && exec "$1" 1 1' "$plugin" "$(program mpi_hello ompi41)"
    assert_status 125
    assert_says_once 'libpmix 6.* would crash on a program with libpmix 3\.1\.5.*--libpmix'
}
