#!/usr/bin/env bats
# All hosts of a job serve with one libpmix, and each job of a pool has its own.
# shellcheck disable=SC2016 # The ranks' shells expand their scripts.

load harness

setup_file() {
    sandbox_setup_file
    cluster_up 2
}

setup_programs() {
    need pmix4 pmix5 pmix6
    four=$(program pmix_fence pmix4) five=$(program pmix_fence pmix5) six=$(program pmix_fence pmix6)
}

@test "programs of libpmix 5 and 6 on two hosts form one job" {
    setup_programs
    launch -H n1:1,n2:1 -n 1 "$five" : -n 1 "$six"
    assert_passes
    assert_silent
    launch -H n1:1,n2:1 -n 1 env "$five" : -n 1 "$six"
    assert_passes
    assert_silent
    assert_clean
}

@test "a wrapped program that shows a newer libpmix after the choice runs, with a warning" {
    setup_programs
    start -H n1:1,n2:1 -n 1 sh -c 'echo "ready $PPID"; exec "$0"' "$five" : \
        -n 1 sh -c 'until [ -e go ]; do sleep 0.05; done; exec "$0"' "$six"
    await_ready 1
    eventually grep -q libpmix "/proc/${ready[0]}/maps"
    touch go
    finish
    assert_passes
    assert_says_once 'uses libpmix 6.*already serves with 5'
}

@test "a host whose ranks never use PMIx does not hold up the choice" {
    setup_programs
    start -H n1:1,n2:1 -n 1 sh -c 'echo "ready $PPID"; exec "$0"' "$five" : -n 1 sleep 60
    await_ready 1
    eventually grep -q libpmix "/proc/${ready[0]}/maps"
}

@test "a world that is spawned on a new host gets its job's libpmix" {
    need ompi4 pmix5
    launch -H n1:1,n2:1 -n 1 "$(program mpi_spawn_stranger ompi4)" "$(program pmix_fence pmix5)"
    assert_prints '^PASS pmix_fence'
    assert_says_once 'uses libpmix 5.*already serves with 4'
}

@test "the hosts agree again after a restart" {
    setup_programs
    launch --restarts 1 -H n1:1,n2:1 -n 1 sh -c '"$0" && [ "$TUTTI_RESTART_COUNT" = 1 ]' "$five" : -n 1 "$six"
    assert_status 0
    assert_lines 'PASS pmix_fence' 'PASS pmix_fence'
}

@test "a host that lacks the job's libpmix fails the job by name" {
    setup_programs
    local lib
    lib=$(prefix pmix6)/lib
    cp "$lib/libpmix.so.2" .
    start -H n1:1,n2:1 -n 1 sh -c 'echo "ready $PPID"; LD_PRELOAD=$PWD/libpmix.so.2 exec "$0"' "$six" : \
        -n 1 sh -c 'until [ -e go ]; do sleep 0.05; done; exec "$0"' "$four"
    await_ready 1
    eventually grep -q libpmix "/proc/${ready[0]}/maps"
    rm libpmix.so.2
    touch go
    finish
    assert_status 125
    assert_says_once 'n2.*must serve with libpmix 6.*cannot use /.*/libpmix.so.2'
    assert_clean
}

@test "one pool serves programs of every libpmix" {
    setup_programs
    local app
    launch pool start p -H n1:2,n2:2
    assert_status 0
    for app in "$four" "$six" "$five" "$four"; do
        launch --pool p -n 4 "$app"
        assert_passes
        assert_silent
    done
}

@test "prun runs programs of every libpmix on one prte" {
    setup_programs
    local app
    ln -s "$TUTTI" prte
    ln -s "$TUTTI" prun
    background ./prte --report-uri uri --host n1:2,n2:2
    await_output 'DVM ready'
    for app in "$four" "$six" "$five"; do
        capture ./prun --dvm-uri file:uri -n 4 "$app"
        assert_passes
        assert_silent
    done
}

# meet LIBRARY LIBRARY HOSTS [group]: two lines of a batch, with two ranks each.
meet() {
    need "$1" "$2"
    printf '%s\n' "-n 2 $(program pmix_meet "$1") a b ${4-}" "-n 2 $(program pmix_meet "$2") b a ${4-}" >lines
    launch batch -H "$3" lines
    assert_status 0
    assert_equal "$(grep -c PASS "$out")" 2
}

@test "jobs of any two libpmix versions share names, values and events, on one host and on two" {
    local pair
    for pair in 4:4 5:5 6:6 4:5 4:6 5:6; do
        meet "pmix${pair%:*}" "pmix${pair#*:}" n1:4
        meet "pmix${pair%:*}" "pmix${pair#*:}" n1:2,n2:2
    done
}

@test "jobs form a group if one libpmix serves them, and are told why not otherwise" {
    meet pmix5 pmix5 n1:2,n2:2 group
    assert_equal "$(grep -c 'group formed' "$out")" 4
    meet pmix5 pmix6 n1:2,n2:2 group
    assert_equal "$(grep -c 'group refused' "$out")" 4
    assert_says 'served by libpmix 5.*cannot form a group with a job that is served by 6' 'start the pool with --libpmix'
}
