#!/usr/bin/env bats
# "make dist-binary", for an ordinary user, in a root with glibc 2.28 and nothing else, on what looks like Linux 4.18.

load ../e2e/harness
load toolchain

setup_file() {
    sandbox_setup_file
    need_toolchain dist
    need_cluster
    export BARE=$FILE_SANDBOX/root TREE=/opt/any-folder
    local conda name
    conda=$("$ROOT/scripts/toolchain" prefix dist)
    env -u MAKEFLAGS make -C "$ROOT" dist-binary >"$FILE_SANDBOX/made"
    mkdir -p "$BARE"/{dev,lib64,proc,sys,tmp} "$BARE$TREE"
    chmod 1777 "$BARE/tmp"
    tar -xf "$ROOT/$(sed -n 's/^Made //p' "$FILE_SANDBOX/made")" -C "$BARE$TREE" --strip-components 1
    cp -L "$conda"/*/sysroot/lib64/{ld-linux-x86-64,libc,libdl,libm,libpthread,librt,libutil}.so.? "$BARE/lib64"
    for name in pmix_fence faults; do
        in_toolchain dist x86_64-conda-linux-gnu-gcc -g "$ROOT/tests/programs/$name.c" -o "$BARE/$name" -pthread \
            "-I$conda/apart/include" -Wl,--as-needed,-rpath,"$TREE/lib/tutti/bundled/lib" "$conda/lib/libpmix.so.2"
    done
    cat >"$FILE_SANDBOX/in_root" <<END
#!/bin/sh
exec unshare -m sh -c 'for dir in dev proc sys; do mount --rbind /\$dir $BARE/\$dir; done; exec "\$@"' - \\
    env -u TMPDIR -u TUTTI_STATE_DIR $(program old_kernel) /usr/sbin/chroot --userspec 65534:65534 $BARE "\$@"
END
    printf '#!/bin/sh\nexec %s/in_root %s/bin/tutti "$@"\n' "$FILE_SANDBOX" "$TREE" >"$FILE_SANDBOX/tutti"
    chmod +x "$FILE_SANDBOX"/{in_root,tutti}
}

@test "it serves PMIx, also as each dialect" {
    local command
    for command in bin/tutti lib/tutti/openmpi/mpirun lib/tutti/hydra/mpiexec; do
        capture "$FILE_SANDBOX/in_root" "$TREE/$command" -n 2 /pmix_fence
        assert_passes
        assert_silent
    done
}

@test "it places a crash" {
    capture "$FILE_SANDBOX/tutti" -n 1 /faults store
    assert_says 'SIGSEGV in main \(faults.c:[0-9]+\)'
}

@test "it removes a folder that a rank has locked" {
    in_toolchain dist x86_64-conda-linux-gnu-gcc -xc - -o "$BARE/lock" <<'END'
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
int main(void)
{
    return chdir(dirname(getenv("TUTTI_CRASH_SOCKET"))) || mkdir("a", 0700) || mkdir("a/b", 0700) || chmod("a", 0);
}
END
    capture "$FILE_SANDBOX/tutti" -n 1 /lock
    assert_status 0
    assert_clean
}

@test "it is the daemon on other hosts" {
    cluster_up 2
    capture env -C / "$BARE$TREE/bin/tutti" -H n1:2,n2:2 --remote-tutti "$FILE_SANDBOX/tutti" /pmix_fence
    assert_passes
    assert_silent
}

@test "from a folder with an odd name, it runs the system's MPI programs with its own libpmix and plugins" {
    need ompi4 ompi5 mpich4
    local library tree="$PWD/my tools"
    cp -a "$BARE$TREE" "$tree"
    for library in ompi4 ompi5 mpich4; do
        capture "$tree/bin/tutti" -n 2 "$(program mpi_hello $library)" 2 1
        assert_passes
    done
    # shellcheck disable=SC2016 # The rank's shell expands these.
    capture "$tree/bin/tutti" -n 1 sh -c '"$0" && cat /proc/$PPID/maps' "$(program pmix_fence pmix4)"
    assert_prints "$tree/lib/tutti/bundled/lib/pmix/pmix_mca_pcompress_zlib.so"
}

@test "it has its libraries' licences, and no path of the machine that built it" {
    local package
    for package in libpmix libhwloc libevent openssl jansson protobuf-c elfutils; do
        [[ $(find "$BARE$TREE/share/doc/tutti/licenses/$package" -type f -size +0) ]]
    done
    assert_equal "$(grep -rlF "$("$ROOT/scripts/toolchain" prefix dist)" "$BARE$TREE")" ''
}
