#!/usr/bin/env bats
# tutti as built with the oldest compiler and libraries that it supports, and without the optional ones.

load ../e2e/harness
load toolchain

setup_file() {
    sandbox_setup_file
    need_toolchain oldest
    local build=$FILE_SANDBOX/build
    in_toolchain oldest meson setup "$build" "$ROOT" --prefix "$FILE_SANDBOX/prefix" --buildtype plain \
        -Dman=disabled >"$FILE_SANDBOX/configured"
    in_toolchain oldest meson install -C "$build"
    rm -r "$build"
    export OLDEST=$FILE_SANDBOX/prefix/bin/tutti
}

@test "the build says what it leaves out" {
    assert_matches "$(<"$FILE_SANDBOX/configured")" 'Open MPI.*: NO: they need libpmix 4.2' 'Stacks.*: NO: .*libdw' \
        'Manual page *: NO'
}

@test "without libpmix, MPICH runs on two hosts, whose daemons find the build's libraries" {
    need mpich4 mpich5
    capture "$OLDEST" -n 2 "$(program mpi_hello mpich4)" 2 1
    assert_passes
    cluster_up 2
    capture "$OLDEST" -n 4 -H n1:2,n2:2 "$(program mpi_hello mpich5)" 4 2
    assert_passes
    assert_clean
}

@test "without libpmix, PyTorch runs" {
    capture "$OLDEST" -n 2 --torch-env "$(prefix torch)/bin/python" -c '
import torch, torch.distributed as dist
dist.init_process_group("gloo")
count = torch.ones(1)
dist.all_reduce(count)
print(int(count))
dist.destroy_process_group()'
    assert_status 0
    assert_lines 2 2
}

@test "without libpmix, an Open MPI program is told what it needs, also behind a wrapper" {
    need ompi4 ompi5
    local library
    for library in ompi4 ompi5; do
        capture "$OLDEST" -n 2 env "$(program mpi_hello $library)" 1 1
        assert_status 125
        assert_says_once 'need libpmix 4.2 or newer, and this tutti was built without it'
        assert_output ''
    done
    capture "$OLDEST" doctor "$(program mpi_hello ompi4)"
    assert_matches "$output$stderr" 'need libpmix 4.2'
    assert_clean
}

@test "without libdw, a crash is still reported" {
    capture "$OLDEST" -n 1 "$(program faults)" store
    assert_status 139
    assert_says 'SIGSEGV \(segmentation fault\)'
}
