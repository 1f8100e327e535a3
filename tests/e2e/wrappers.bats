#!/usr/bin/env bats
# Wrappers that close descriptors or clear the environment.
# shellcheck disable=SC2016 # The ranks' shells expand these.

load harness

closing=(python3 -c 'import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))')

@test "behind a wrapper that closes descriptors, MPICH is pointed to -pmi-port, and joins with it" {
    need python3
    launch -n 2 "${closing[@]}" "$(program mpi_hello mpich3)" 2 1
    assert_says_once 'run with -pmi-port'
    launch -n 2 -pmi-port "${closing[@]}" "$(program mpi_hello mpich5)" 2 1
    assert_passes
    launch -n 2 -pmi-port "${closing[@]}" sh -c '"$0" 2 1 && "$0" 2 1' "$(program mpi_hello mpich3)"
    assert_lines "PASS mpi_hello" "PASS mpi_hello"
    assert_clean
}

@test "MPICH joins from a container with its own /tmp, and is not sent to a file that it cannot see" {
    need python3
    unshare -Urm true || skip "needs user namespaces"
    launch -n 2 -pmi-port unshare -Urm sh -c 'mount -t tmpfs none "$TMPDIR" && exec "$@"' sh "${closing[@]}" \
        env UCX_TLS=self,tcp "$(program mpi_hello mpich5)" 2 1
    assert_passes
    assert_silent
}

@test "the PMI port serves the job's user, in a user namespace too, and no other" {
    need root setpriv
    unshare -U true || skip "needs user namespaces"
    ask='exec 3<>/dev/tcp/${PMI_PORT/://}; echo "cmd=initack pmiid=$PMI_ID" >&3; head -2 <&3 | grep size || echo refused'
    launch -n 1 -pmi-port unshare -U bash -c "$ask"
    assert_output 'cmd=set size=1'
    launch -n 1 -pmi-port setpriv --reuid 65534 bash -c "trap '' PIPE; $ask"
    assert_output refused
}

@test "a wrapper that clears the environment is named, however short the job" {
    hello=$(program mpi_hello mpich3)
    printf '#!/bin/sh\nexec env -i "$@"\n' >clean
    chmod +x clean
    for wrapper in 'env -i' ./clean; do
        # shellcheck disable=SC2086
        launch -n 2 $wrapper "$hello" 1 1
        assert_status 0
        assert_says_once 'cleared the environment of .*mpi_hello.* job of one rank, not of 2'
    done
}

@test "so is one that tutti cannot read" {
    need python3
    for library in ompi4 mpich3; do
        start -n 2 python3 -c 'import os, sys; os.execve(sys.argv[1], sys.argv[1:], {"PATH": "/usr/bin"})' \
            "$(program mpi_endings "$library")" never
        await_says 'cleared the environment of .*mpi_endings'
        kill "$job"
        finish
    done
    start -n 2 --exec-agent 'env -i' "$(program mpi_endings mpich3)" never
    await_says 'cleared the environment of .*mpi_endings'
}

@test "what is no MPI program, or joins, may run in a cleared environment" {
    hello=$(program mpi_hello mpich3)
    launch -n 2 env -i sleep 0.2 : -n 1 env -i cksum "$hello"
    assert_status 0
    assert_silent
    launch -n 2 sh -c 'exec env -i PMI_FD=$PMI_FD PMI_RANK=$PMI_RANK PMI_SIZE=$PMI_SIZE '"$hello 2 1"
    assert_passes
    assert_silent
}
