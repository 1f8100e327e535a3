#!/usr/bin/env bats
# What a user gets from a git URL, by "make install" or from the Debian package, once the checkout is gone.

load ../e2e/harness

setup_file() {
    sandbox_setup_file
    need git dpkg-deb
    git -C "$ROOT" rev-parse HEAD >/dev/null 2>&1 || skip "needs a git checkout"
    export PREFIX=$FILE_SANDBOX/prefix UNPACKED=$FILE_SANDBOX/unpacked DEB=$FILE_SANDBOX/tutti.deb
    local checkout=$FILE_SANDBOX/checkout
    git clone -q "file://$ROOT" "$checkout"
    env -u MAKEFLAGS make -C "$checkout" install deb "PREFIX=$FILE_SANDBOX/removed"
    env -u MAKEFLAGS make -C "$checkout" uninstall
    env -u MAKEFLAGS make -C "$checkout" install "PREFIX=$PREFIX"
    mv "$checkout"/build/tutti_*.deb "$DEB"
    rm -rf "$checkout"
    dpkg-deb --extract "$DEB" "$UNPACKED"
}

# as_user FOLDER COMMAND...: runs COMMAND without privileges, with FOLDER and the system on PATH.
as_user() {
    local drop=()
    ((EUID != 0)) || drop=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    capture "${drop[@]}" env "HOME=$PWD" "PATH=$1:/usr/bin:/bin" "${@:2}"
}

runs_jobs() {
    need ompi4 mpich4
    cp "$(program mpi_hello ompi4)" "$(program mpi_hello mpich4)" .
    as_user "$1/bin" tutti -n 2 ./mpi_hello.ompi4 2 1
    assert_passes
    as_user "$1/bin" tutti -n 2 ./mpi_hello.mpich4 2 1
    assert_passes
    assert_clean
}

@test "an installed tutti runs jobs for an ordinary user" { runs_jobs "$PREFIX"; }
@test "the package's tutti runs jobs for an ordinary user" { runs_jobs "$UNPACKED/usr"; }

@test "an installed tutti starts its daemons on other hosts" {
    need ompi4
    cluster_up 2
    capture "$PREFIX/bin/tutti" -n 2 -H n1,n2 "$(program mpi_hello ompi4)" 2 2
    assert_passes
    assert_clean
}

@test "the dialects have folders of their own, and the system's mpirun is not replaced" {
    local tree
    for tree in "$PREFIX" "$UNPACKED/usr"; do
        assert_equal "$(ls "$tree/bin")" tutti
        as_user "$tree/lib/tutti/openmpi" mpirun --version
        assert_prints 'tutti.*Open MPI|Open MPI.*tutti'
        as_user "$tree/lib/tutti/hydra" mpirun --version
        assert_prints tutti HYDRA
        as_user "$tree/lib/tutti/torch" torchrun --version
        assert_prints 'tutti.*torchrun'
    done
}

@test "make uninstall removes every file, also after make deb" {
    assert_equal "$(find "$FILE_SANDBOX/removed" ! -type d 2>/dev/null)" ''
}

@test "the manual and the completions are installed" {
    [[ -s $PREFIX/share/man/man1/tutti.1 && -s $UNPACKED/usr/share/man/man1/tutti.1.gz ]]
    [[ -s $PREFIX/share/doc/tutti/docs/guide.md && -x $UNPACKED/usr/share/doc/tutti/examples/checkpoint.sh ]]
    [[ -s $PREFIX/share/bash-completion/completions/tutti && -s $UNPACKED/usr/share/bash-completion/completions/tutti ]]
    [[ -s $PREFIX/share/zsh/site-functions/_tutti && -s $UNPACKED/usr/share/zsh/vendor-completions/_tutti ]]
}

@test "the package depends on every library that tutti links or loads" {
    local library owner
    # A name after a slash is one that tutti looks for among a rank's libraries. The linker folds libpmix's into such a path.
    { echo libpmix.so.2 && grep -aoP '(?<!/)lib[a-z_+-]+\.so\.[0-9]+' "$UNPACKED/usr/bin/tutti"; } | sort -u >libraries
    assert_matches "$(<libraries)" libssl
    while read -r library; do
        owner=$(dpkg-query --search "*-linux-gnu*/$library" | cut -d: -f1 | sort -u | sed 's/+/[+]/g' | paste -sd'|')
        assert_matches "$(dpkg-deb --field "$DEB" Depends)" "(^| )($owner)( |,|\$)"
    done <libraries
}

# The machine's own packages stay as they are: dpkg works on an overlay of the root, which goes with its namespace.
@test "dpkg installs the package, which then runs a job, and removes it without a trace" {
    need root mpich4
    mkdir layers root
    unshare -m sh -c 'mount -t tmpfs none layers && mkdir layers/upper layers/work &&
        mount -t overlay none -o lowerdir=/,upperdir=layers/upper,workdir=layers/work root' || skip "no overlay can be mounted"
    cat >inside <<'END'
dpkg --install /tutti.deb >/dev/null
dpkg --verify tutti
/usr/lib/tutti/hydra/mpiexec -n 2 /mpi_hello.mpich4 2 1
/usr/bin/tutti -n 1 sh -c 'echo "$LD_PRELOAD"'
dpkg --purge tutti >/dev/null
test ! -e /usr/bin/tutti -a ! -e /usr/lib/tutti -a ! -e /usr/share/doc/tutti
END
    # shellcheck disable=SC2016 # That shell expands it.
    capture env -u TMPDIR -u TUTTI_STATE_DIR unshare -m sh -ec 'mount -t tmpfs none layers; mkdir layers/upper layers/work
        mount -t overlay none -o lowerdir=/,upperdir=layers/upper,workdir=layers/work root
        for dir in dev proc sys; do mount --rbind /$dir root/$dir; done
        cp inside "$@" root
        exec chroot root sh -e /inside' - "$DEB" "$(program mpi_hello mpich4)"
    assert_passes
    assert_prints '^/usr/lib/tutti/.*libasan.so$'
}
