#!/usr/bin/env bats
# What sites have: an old kernel, an old libpmix, and libraries that only a module's variables lead to.

load ../e2e/harness

@test "on Linux 4.18, jobs run and ranks inherit no stray descriptor" {
    need ompi4 mpich4
    local old_kernel library
    old_kernel=$(program old_kernel)
    for library in ompi4 mpich4; do
        capture "$old_kernel" "$TUTTI" -n 2 "$(program mpi_hello $library)" 2 1
        assert_passes
    done
    capture sh -c 'exec "$@" 7</dev/null' - "$old_kernel" "$TUTTI" -n 2 ls /proc/self/fd
    assert_lines {0,1,2,3,16}{,}
    assert_clean
}

@test "with a libpmix that is too old, MPICH runs, and Open MPI is told what it needs" {
    need ompi4 mpich4
    local version
    # The last is what Ubuntu 22.04 has. The wrapper keeps the old library for tutti alone.
    for version in 2.2.5 3.2.3 'OpenPMIx 4.1.2'; do
        gcc -shared -fPIC -xc - -o libpmix.so.2 <<<"const char *PMIx_Get_version(void) { return \"$version\"; }"
        LD_LIBRARY_PATH=$PWD launch -n 2 "$(program mpi_hello mpich4)" 2 1
        assert_passes
        # shellcheck disable=SC2016 # The rank's shell expands it.
        LD_LIBRARY_PATH=$PWD launch -n 2 bash -c 'uri=$PMIX_SERVER_URI4; read -r <"/dev/tcp/127.0.0.1/${uri##*:}"'
        assert_status 125
        assert_says_once 'libpmix.so.2 is too old: Open MPI and PMIx programs need libpmix 4.2'
    done
}

@test "a large world needs no libpmix until a rank calls" {
    gcc -shared -fPIC -xc - -o libpmix.so.2 <<<'const char *PMIx_Get_version(void) { return "3.2.3"; }'
    LD_LIBRARY_PATH=$PWD launch -n 4097 --bind-to none true
    assert_status 0
}

# Makes pmix/libpmix.so.2, which needs a library in deps/ that only LD_LIBRARY_PATH leads to.
make_module() {
    need pmix4
    local rename=s/libevent_pthreads-/libevent_of_module/g system
    system=$(pkg-config --variable=libdir libevent)
    mkdir pmix deps
    sed $rename "$(pkg-config --variable=libdir pmix)/libpmix.so" >pmix/libpmix.so.2
    sed $rename "$system/libevent_pthreads-2.1.so.7" >deps/libevent_of_module2.1.so.7
}

@test "the build remembers the folders of a module's libpmix and of its libraries, and not the system's" {
    make_module
    local libraries=("$(pkg-config --variable=libdir hwloc)/libhwloc.so" "$PWD/pmix/libpmix.so.2")
    LD_LIBRARY_PATH=$PWD/deps capture "$ROOT/scripts/library-path" memory "${libraries[@]}"
    assert_output "$PWD/pmix:$PWD/deps"
    capture "$ROOT/scripts/library-path" memory "${libraries[@]}"
    assert_output "$PWD/pmix:$PWD/deps"
}

@test "daemons under ssh find the libraries of a module's libpmix by the job's LD_LIBRARY_PATH" {
    make_module
    cluster_up 2
    capture env "LD_LIBRARY_PATH=$PWD/deps" "$TUTTI" -H n1,n2 --libpmix "$PWD/pmix/libpmix.so.2" "$(program pmix_fence pmix4)"
    assert_passes
}

@test "make needs no package of Debian's where the dependencies are there, and shows Meson's errors" {
    cp -r "$ROOT"/{Makefile,meson*,scripts,src,man,docs,examples,completions,tests,bench} .
    printf '#!/bin/sh\necho "a package was asked for"; exit 1\n' >scripts/packages
    capture env -u MAKEFLAGS make build/build.ninja
    assert_status 0
    touch src
    capture env -u MAKEFLAGS make build/build.ninja MESON_OPTIONS=-Dpmix=perhaps
    assert_status 2
    assert_says 'ERROR.*perhaps'
}
