# What a node does for its ranks, where the general tests of running and ending do not look.
# shellcheck disable=SC2016 # The ranks' shells expand these.

load harness

@test "a script without #! runs in sh, and another machine's program does not" {
    echo 'echo "script $1"' >script
    printf '\177ELF\2\1\1\0echo wrong\n' >foreign
    chmod +x script foreign
    launch -n 1 ./script word
    assert_output "script word"
    launch -n 2 ./foreign
    assert_status 126
    assert_says_once 'foreign.*format'
}

@test "a script with Windows line ends is called that" {
    printf '#!/bin/sh\r\necho hello\r\n' >script
    chmod +x script
    launch -n 2 ./script
    assert_status 127
    assert_says_once 'carriage return'
}

@test "a file in PATH that cannot run hides no later one, and is named if there is none" {
    mkdir first second
    touch first/tool
    printf '#!/bin/sh\necho second\n' >second/tool
    chmod +x second/tool
    PATH=$PWD/first:$PWD/second:$PATH launch -n 1 tool
    assert_output second
    PATH=$PWD/first:$PATH launch -n 1 tool
    assert_status 126
}

@test "in Hydra's dialect only Open MPI's programs get its variables" {
    need ompi4
    TUTTI_DIALECT=hydra start -n 2 "$(program mpi_endings ompi4)" never
    await_ready 2
    grep -qzx OMPI_COMM_WORLD_SIZE=2 "/proc/${ready[0]}/environ"
    kill "$job"
    finish
    TUTTI_DIALECT=hydra launch -n 1 sh -c 'echo "${OMPI_COMM_WORLD_SIZE-unset}"'
    assert_output unset
}

@test "a rank may call tutti, and gets a job of its own" {
    need ompi4 mpich4
    launch -n 2 sh -c 'tutti -n 3 "$0" 3 1 && tutti -n 1 "$1" 1 1' "$(program mpi_hello ompi4)" "$(program mpi_hello mpich4)"
    assert_status 0
    assert_equal "$(grep -c PASS "$out")" 4
    assert_clean
}

@test "a job that a rank has left running ends with the rank's" {
    launch -n 1 sh -c 'setsid tutti -n 2 sh -c "touch started; exec sleep 60" >/dev/null 2>&1 &
        until [ -e started ]; do sleep 0.05; done'
    assert_status 0
    assert_clean
}

@test "a program keeps its grace when SIGTERM kills the script around it" {
    echo 'trap "sleep 1.5; echo saved; exit" TERM; echo "ready $$"; sleep 60 & wait' >inner
    start -n 2 sh -c 'sh inner; echo wrong'
    await_ready 2
    kill -TERM "$job"
    finish
    assert_status 143
    assert_equal "$(grep -c saved "$out")" 2
    assert_clean
}

@test "so it does after SIGINT, but a background command that ignores SIGINT is not waited for" {
    echo 'trap "sleep 0.5; echo saved; exit" INT; sleep 60 & echo "ready $$"; wait' >inner
    start -n 2 python3 -c 'import signal, subprocess
signal.signal(signal.SIGINT, signal.SIG_DFL)
subprocess.run(["sh", "inner"])'
    await_ready 2
    kill -INT "$job"
    finish 20
    assert_status 130
    assert_equal "$(grep -c saved "$out")" 2
    assert_clean
}

@test "a failed rank's last lines are reported although nobody has read them" {
    mkfifo errors
    background sh -c 'exec tutti -n 1 --report report.json sh -c "$0" 2>errors' \
        'yes noise >&2 & sleep 0.5; kill $!; wait $! 2>/dev/null
         python3 -c "import fcntl; fcntl.fcntl(2, fcntl.F_SETPIPE_SZ, 1 << 20)"; echo last words >&2; touch ended; exit 3'
    {
        eventually test -e ended
        sleep 0.2
        cat >/dev/null
    } <errors
    finish
    assert_status 3
    assert_matches "$(jq -c '.ranks[0]' report.json)" 'last words'
}

@test "a killed node is named, and nothing stays" {
    start -n 2 sh -c 'setsid env -i "TEST_MARK=$TEST_MARK" sleep 60 & echo "ready $$"; exec sleep 60'
    await_ready 2
    kill -KILL "$(parent "$(parent "${ready[0]}")")"
    finish
    assert_status 125
    assert_says_once 'SIGKILL'
    assert_clean
}

@test "a daemon that is told to end says so" {
    start -n 1 sh -c 'echo "ready $$"; exec sleep 60'
    await_ready 1
    kill -TERM "$(parent "${ready[0]}")"
    finish
    assert_status 125
    assert_says_once 'SIGTERM'
    assert_clean
}

@test "MPICH 4's files go when a rank dies while the others start" {
    need mpich4
    launch -n 3 --timeout 20 bash -c '[ "$TUTTI_RANK" != 2 ] && exec "$0" 3 1
        printf "cmd=init pmi_version=1 pmi_subversion=1\ncmd=barrier_in\n" >&"$PMI_FD"
        until compgen -G "/dev/shm/mpich_shar_tmp*"; do sleep 0.05; done; exit 3' "$(program mpi_hello mpich4)"
    assert_status 3
    assert_clean
}

@test "UCX's file goes when a rank is killed while it fills it" {
    need mpich4
    launch -n 1 sh -c 'ulimit -c 0; ulimit -f 1; exec "$0" 1 1' "$(program mpi_hello mpich4)"
    assert_says SIGXFSZ
    assert_clean
}

@test "in a pool a job's leftovers die with it, and not with another job" {
    cluster_up 0
    ulimit -x 1024
    launch pool start p -H head:2
    assert_status 0
    start --pool p -n 1 sh -c '(setsid env -i sh -c "echo ready \$\$; exec sleep 60" &)
        until [ -e finish ]; do sleep 0.05; done'
    await_ready 1
    local first=$job leftover=${ready[0]}
    launch --pool p -n 1 sh -c 'setsid env -i sleep 60 >/dev/null 2>&1 & echo $!'
    eventually gone "$output"
    running "$leftover"
    touch finish
    select_job "$first"
    finish
    eventually gone "$leftover"
    launch pool stop p
    assert_clean
}

@test "a restart meets no leftover of the last try" {
    launch -n 1 --restarts 1 sh -c '
        if [ "$TUTTI_RESTART_COUNT" = 0 ]; then setsid sleep 60 >/dev/null 2>&1 & echo $! >pid; exit 1; fi
        ! kill -0 "$(cat pid)" 2>/dev/null'
    assert_status 0
}

# The first run leaves in the middle of the input, the second at its end.
READ_THRICE='case $TUTTI_RESTART_COUNT in 0) head -c 300000 >/dev/null; exit 1 ;; 1) cksum; exit 1 ;; 2) cksum ;; esac'

@test "each restart reads a file on standard input from where the first run began" {
    cluster_up 1
    local sum host
    seq 400000 >input
    sum=$(tail -n +2 input | cksum)
    for host in head n1; do
        { read -r && launch -H "$host" -n 1 --restarts 2 sh -c "$READ_THRICE"; } <input
        assert_status 0
        assert_lines "$sum" "$sum"
    done
}

@test "each restart gets all that came through a pipe on standard input" {
    local sum
    sum=$(seq 400000 | cksum)
    launch -n 1 --restarts 2 sh -c "$READ_THRICE" < <(seq 400000)
    assert_status 0
    assert_lines "$sum" "$sum"
}

@test "a restart fails rather than run on a part of its piped input" {
    launch -n 1 --restarts 3 sh -c 'wc -c; exit 1' < <(head -c 20M /dev/zero)
    assert_status 125
    assert_says 'more than 16 MiB came through a pipe'
    assert_output $((20 << 20))
    assert_says_once restarting
}

@test "emulated hosts have their own names and temporary directories" {
    cluster_up 0
    launch --launcher local -H alpha:1,beta:1 sh -c 'mkdir "$TMPDIR/mine" && echo "$TUTTI_HOST $HOSTNAME" && sleep 0.2'
    assert_status 0
    assert_lines "alpha alpha" "beta beta"
    assert_clean
}

@test "ranks run among the copies where the originals are missing, and their results are kept" {
    mkdir -p far/data/out
    head -c 3M /dev/urandom >far/data/input
    : >far/empty
    printf '#!/bin/sh\ncksum <data/input && echo changed >>empty && echo 42 >data/out/result\n' >tool
    chmod 555 tool
    launch -n 1 --preload-binary --preload-files "$PWD/far/data,$PWD/far/empty" ./tool
    assert_status 0
    assert_output "$(cksum <far/data/input)"
    assert_says_once "is kept on .*, in $TMPDIR/tutti-files"
    assert_equal "$(cd "$TMPDIR"/tutti-files.* && grep -r '' . | sort)" $'./data/out/result:42\n./empty:changed'
    [[ ! -s far/empty ]]
    rm -r "$TMPDIR"/tutti-files.*
    assert_clean
}

@test "results that bear the time of a preloaded file are kept too" {
    seq 1000 | tee packed edited >untouched
    launch -n 1 --preload-files packed,edited,untouched sh -c 'cd "$TUTTI_PRELOAD_DIR" &&
        gzip packed && touch -r edited time && echo 42 >>edited && touch -r time edited && rm time'
    assert_status 0
    assert_says_once 'is kept on'
    assert_equal "$(ls "$TMPDIR"/tutti-files.*)" $'edited\npacked.gz'
    rm -r "$TMPDIR"/tutti-files.*
    assert_clean
}

@test "results among the copies outlast a killed daemon, and the copies do not" {
    echo one >input
    launch -n 1 --preload-files input sh -c 'cd "$TUTTI_PRELOAD_DIR" &&
        mkdir __pycache__ && touch __pycache__/x.pyc && cp input result && kill -KILL $PPID; sleep 60'
    assert_status 125
    eventually test ! -e "$TMPDIR"/tutti-files.*/input
    assert_equal "$(ls "$TMPDIR"/tutti-files.*)" result
    rm -r "$TMPDIR"/tutti-files.*
    assert_clean
}

@test "after a supervisor and its node are killed at once, a launch with any TMPDIR removes the copies" {
    echo one >input
    start -n 1 --preload-files input sh -c 'echo "ready $$"; exec sleep 60'
    await_ready 1
    kill_tutti_at_once "${ready[0]}"
    eventually gone "${ready[0]}"
    TMPDIR=$PWD launch -n 1 true
    assert_clean
}

@test "results stay where the launcher's directory holds the preloaded files" {
    mkdir sub
    echo one >sub/input
    printf '#!/bin/sh\ncp sub/input result\n' >tool
    chmod +x tool
    launch -n 1 --preload-binary --preload-files . ./tool
    assert_status 0
    assert_silent
    assert_equal "$(<result)" one
    assert_clean
}

@test "the program to preload is looked for in --wdir" {
    mkdir sub
    printf '#!/bin/sh\necho "$0"\n' >sub/tool
    chmod +x sub/tool
    launch -n 1 --preload-binary --wdir sub ./tool
    assert_prints "^$TMPDIR/.*/tool$"
}

@test "torch's master can be reached from emulated hosts" {
    cluster_up 0
    launch --launcher local -H alpha:1,beta:1 --torch-env sh -c 'getent hosts "$MASTER_ADDR" >/dev/null && echo "$RANK"'
    assert_status 0
    assert_lines 0 1
}

@test "--torch-env never gives another host localhost as the master" {
    cluster_up 1
    launch -H localhost:1,n1:1 --torch-env printenv MASTER_ADDR
    assert_lines head head
}

@test "a second MPICH 4 program in one rank fails with a hint" {
    need mpich4
    launch -n 1 sh -c '"$0" 1 1 && "$0" 1 1' "$(program mpi_hello mpich4)"
    assert_status 141
    assert_says 'one MPI program in each rank'
}

@test "an MPI job runs where /tmp is read-only" {
    need ompi4 root
    local hello
    hello=$(program mpi_hello ompi4)
    capture unshare --mount sh -c 'mount --bind /tmp /tmp && mount -o remount,bind,ro /tmp &&
        TMPDIR=/tmp exec tutti -n 2 "$0" 2 1' "$hello"
    assert_passes
    assert_clean
}

@test "a preloaded program alone runs from its copy, in the launcher's directory" {
    printf '#!/bin/sh\necho "$0" >result\n' >tool
    chmod +x tool
    launch -n 1 --preload-binary ./tool
    assert_status 0
    assert_matches "$(<result)" "^$TMPDIR/.*/tool$"
    assert_clean
}

@test "a signal that Slurm sends only to its task reaches each rank once" {
    slurm_up 1
    echo 'trap "echo warned" USR1; echo "ready $$"; until [ -e finish ]; do read -rt 0.05 <> <(:); done' >rank
    background salloc -Q -N1 -n2 tutti bash rank
    await_ready 2
    kill -USR1 "$(parent "$(parent "${ready[0]}")")"
    await_output warned 2
    sleep 1.2
    touch finish
    finish
    assert_equal "$(grep -c warned "$out")" 2
}

@test "in an allocation a rank's own tutti still finds all of it" {
    slurm_up 2
    capture salloc -Q -N2 --ntasks-per-node=2 tutti -n 1 sh -c 'tutti sh -c "echo \$TUTTI_HOST \$SLURM_PROCID"'
    assert_status 0
    assert_lines "n1 0" "n1 1" "n2 2" "n2 3"
}
