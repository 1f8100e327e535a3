# What programs that clean temporary directories do to tutti, and what tutti's own cleaning does to other programs.
load harness

# Empties the temporary directory, the state directory's parent and /dev/shm of a test host.
wipe() { on "$1" find /run/tmp /dev/shm -mindepth 1 -delete; }

need_own_shm() { [[ ${TEST_OWN_SHM-} ]] || skip "needs a /dev/shm of its own"; }

UNTIL_FINISH='echo "ready $$"; until [ -e finish ]; do sleep 0.05; done'

@test "systemd-tmpfiles spares a running job's socket, record and preloaded files" {
    need systemd-tmpfiles
    echo data >input
    start --name train -n 1 --preload-files input sh -c "$UNTIL_FINISH"'; cat "$TUTTI_PRELOAD_DIR/input"'
    await_ready 1
    eventually compgen -G "$TUTTI_STATE_DIR/tutti-*/*.running"
    touch "$TMPDIR/litter"
    local before
    before=$(find "$TUTTI_STATE_DIR" -printf '%i %p\n')
    printf 'e %s - - - 0\n' "$TMPDIR" "$TUTTI_STATE_DIR" >age.conf
    systemd-tmpfiles --clean "$PWD/age.conf"
    [[ ! -e $TMPDIR/litter ]]
    assert_equal "$(find "$TUTTI_STATE_DIR" -printf '%i %p\n')" "$before"
    touch finish
    finish
    assert_status 0
    assert_prints '^data$'
    assert_clean
}

@test "ps, wait and kill find a job whose state directory was removed" {
    start --name train -n 1 sh -c "$UNTIL_FINISH"
    await_ready 1
    local launcher=$job removal
    for removal in '-type s' '-type f' '-mindepth 1'; do
        # shellcheck disable=SC2086
        find "$TUTTI_STATE_DIR" $removal -delete
        eventually compgen -G "$TUTTI_STATE_DIR/tutti-*/*.sock"
        eventually compgen -G "$TUTTI_STATE_DIR/tutti-*/*.running"
        launch ps
        assert_prints train
    done
    launch kill train
    assert_status 0
    select_job "$launcher"
    finish
    local ended=$status
    launch wait train
    assert_status "$ended"
    assert_clean
}

@test "a pool runs MPI jobs after its hosts' temporary directories were emptied" {
    need ompi4 mpich4
    cluster_up 1
    launch pool start p -H head:2,n1:2
    assert_status 0
    local round
    for round in fresh wiped; do
        launch --pool p -n 4 "$(program mpi_hello ompi4)" 4 2
        assert_passes
        launch --pool p -n 2 "$(program mpi_hello mpich4)" 2 1
        assert_passes
        [[ $round == fresh ]] || break
        wipe head
        wipe n1
        eventually on head test -S /run/tmp/tutti-0/p.pool
        eventually on n1 test -S /run/tmp/tutti-0/p.pool
    done
    ON=n1 launch pool stop p
    assert_status 0
    assert_clean
}

@test "a running job gets back its directories, and the list of what to remove" {
    cluster_up 0
    echo data >input
    start -n 1 --preload-files input sh -c 'echo "ready $$"; exec sleep 60'
    await_ready 1
    list() { on head sh -c 'find /run/tmp/tutti.* /dev/shm -type d -o -name .remove | sort'; }
    local before
    before=$(list)
    is_restored() { [[ $(list) == "$before" ]]; }
    on head sh -c 'rm -r /run/tmp/tutti.* /dev/shm/*'
    eventually is_restored
    kill -KILL "$(parent "${ready[0]}")"
    finish
    assert_status 125
    assert_clean
}

@test "other programs' files in /dev/shm stay, whatever their names" {
    need mpich4
    need_own_shm
    local files=(/dev/shm/mpich_shar_tmp{Closed,IsOpen} /dev/shm/ucx_shm_posix_{c105ed,0be4})
    start -n 2 sh -c '"$0" 2 1; echo "ready $$"; exec sleep 60' "$(program mpi_hello mpich4)"
    await_ready 2
    (umask 077 && echo data | tee "${files[@]}" >/dev/null)
    {
        kill -KILL "${ready[0]}"
        finish
    } 8<"${files[1]}" 9<"${files[3]}"
    assert_status 137
    assert_prints '^PASS'
    rm "${files[@]}"
    assert_clean
}

@test "the files that a stopped rank has mapped or open go" {
    need_own_shm
    start -n 1 sh -c 'exec 8>/dev/shm/ucx_shm_posix_1234; python3 -c "$0"; :' 'if True:
        import ctypes, os, time
        fd = os.open("/dev/shm/mpich_shar_tmpMapped", os.O_RDWR | os.O_CREAT)
        ctypes.CDLL(None).mmap(None, 4096, 3, 1, fd, ctypes.c_long(0))
        os.close(fd)
        print("ready", os.getpid(), flush=True)
        time.sleep(60)'
    await_ready 1
    kill -TERM "$job"
    finish
    assert_clean
}

@test "a file that a rank had just begun goes when its daemon is killed" {
    need_own_shm
    launch -n 1 sh -c 'umask 077; exec 8>/dev/shm/mpich_shar_tmpNewOne; head -c 100 /dev/zero >&8
        kill -KILL $PPID; exec sleep 60'
    assert_status 125
    assert_clean
}
