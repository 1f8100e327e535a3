# Each job has a supervisor of its own on each host, so that its trouble stays its own.
# shellcheck disable=SC2016 # The ranks' shells expand their scripts.

load harness

setup_file() {
    sandbox_setup_file
    cluster_up 2
}

# Starts a pool, and in it a job that runs until outlives_trouble.
start_bystander() {
    launch pool start p "$@"
    assert_status 0
    start --pool p -n 1 sh -c 'echo "ready $$"; until [ -e finish ]; do sleep 0.05; done; echo PASS'
    await_ready 1
    bystander=$job
}

has_process() { processes | grep -Eq "$1"; }

outlives_trouble() {
    touch finish
    select_job "$bystander"
    finish
    assert_passes
    launch --pool p -n 2 echo fine
    assert_lines fine fine
    launch pool stop p
    assert_clean
}

@test "a crash in libpmix's process costs one job" {
    need ompi4
    start_bystander -H n1:4
    start --pool p -n 2 sh -c 'setsid -f sleep 60; exec "$0" never' "$(program mpi_endings ompi4)"
    await_ready 2
    kill -SYS "$(parent "${ready[0]}")" # as fatal as SIGSEGV, which a sanitizer would report as a bug
    finish
    assert_status 125
    assert_says_once "lost the job's ranks on n1: its supervisor "
    refute_matches "$(processes)" 'sleep 60' mpi_endings
    outlives_trouble
}

@test "a supervisor that stands still costs one job" {
    start_bystander -H n1:4 --host-timeout 2
    start --pool p -n 1 sh -c 'echo "ready $$"; exec sleep 60'
    await_ready 1
    kill -STOP "$(parent "${ready[0]}")"
    finish
    assert_status 125
    assert_says 'its supervisor hung'
    outlives_trouble
}

@test "a job that has lost its supervisor restarts" {
    start_bystander -H n1:4
    start --pool p -n 1 --restarts 1 sh -c 'echo "ready $$"; [ "$TUTTI_RESTART_COUNT" = 1 ] || exec sleep 60'
    await_ready 1
    kill -KILL "$(parent "${ready[0]}")"
    finish
    assert_status 0
    outlives_trouble
}

@test "jobs do not share a limit on open files" {
    capture sh -c 'ulimit -n 200; exec tutti pool start p -H head:90'
    start --pool p -n 40 sh -c 'echo "ready $$"; until [ -e finish ]; do sleep 0.5; done'
    await_ready 40
    local first=$job
    launch --pool p -n 40 true
    assert_status 0
    launch --pool p -n 50 true
    assert_status 125
    assert_says 'too many open files'
    touch finish
    select_job "$first"
    finish
    assert_status 0
}

@test "a job's processes are known whatever their limits, and those stay as they were" {
    printf '%s\n' 'sh -c "sleep 1; echo survived"' >lines
    yes "bash -c 'ulimit -Sx; ulimit -Sx 7; setsid sleep 60 >/dev/null 2>&1 &'" | head -n 60 >>lines
    capture bash -c 'ulimit -x 100; exec tutti batch -H head:8 --linger 0 lines'
    assert_status 0
    assert_equal "$(sort -u "$out" | xargs)" '100 survived'
    assert_clean
}

@test "jobs that share a host get different slots, and the lowest that are free" {
    start_bystander -H n1:4
    launch --pool p -n 2 printenv OMPI_COMM_WORLD_NODE_RANK
    assert_lines 1 2
    launch --pool p -n 1 printenv OMPI_COMM_WORLD_NODE_RANK
    assert_lines 1
    outlives_trouble
}

@test "a head that is killed is named, and takes the job with it" {
    start -n 1 sh -c 'echo "ready $$"; exec sleep 60'
    await_ready 1
    kill -KILL "$(parent "$(parent "$(parent "${ready[0]}")")")"
    finish
    assert_status 125
    assert_says 'head was killed by SIGKILL'
    assert_clean
}

@test "a full TMPDIR costs the job that needs it, and not the pool" {
    need pmix4
    local app
    app=$(program pmix_fence pmix4)
    mkdir small
    capture unshare --mount sh -c 'mount -t tmpfs -o nr_inodes=200 small small || exit 77
        export TMPDIR=$PWD/small
        tutti pool start p -H head:4 >/dev/null || exit
        tutti --pool p -n 1 sh -c "touch began; until [ -e finish ]; do sleep 0.05; done; echo bystander" &
        until [ -e began ]; do sleep 0.05; done
        for i in $(seq 200); do touch "small/filler$i" 2>/dev/null; done
        tutti --pool p -n 2 "$0" || echo "status $?"
        rm small/filler*
        touch finish
        wait
        tutti --pool p -n 2 "$0"
        tutti pool stop p' "$app"
    ((status != 77)) || skip "a tmpfs cannot be mounted"
    assert_status 0
    assert_lines 'status 125' bystander 'PASS pmix_fence'
    assert_says 'No space left'
}

@test "a supervisor's death spares what other jobs have left alone" {
    need tmux
    launch pool start p -H head:4
    start --pool p -n 1 sh -c 'setsid -f sleep 61; echo "ready $$"; exec sleep 60'
    await_ready 1
    local victim=$job rank=${ready[0]}
    launch --pool p -n 1 tmux -S sock new -d sleep 60
    assert_says "left 'tmux"
    capture tmux -S sock new -d 'nohup sleep 62 >/dev/null 2>&1 & sleep 0.3'
    eventually has_process ' sleep 62$'
    sleep 0.5
    kill -KILL "$(parent "$rank")"
    select_job "$victim"
    finish
    assert_status 125
    refute_matches "$(processes)" 'sleep 61'
    has_process ' sleep 62$'
    capture tmux -S sock kill-server
    assert_status 0
    launch pool stop p
}

@test "a pool's head outlives the signals that are meant for ranks" {
    launch pool start p -H head:2
    start --pool p -n 1 sh -c 'echo "ready $$"; until [ -e finish ]; do sleep 0.05; done; echo PASS'
    await_ready 1
    local signal
    for signal in USR1 USR2 QUIT ALRM; do
        kill -$signal "$(parent "$(parent "$(parent "${ready[0]}")")")"
    done
    bystander=$job
    outlives_trouble
}

@test "a batch under a low limit on files or processes queues its lines" {
    need root setpriv
    yes 'sleep 0.3' | head -n 60 >lines
    capture sh -c 'ulimit -n 100; exec tutti batch -H head:60 lines'
    assert_status 0
    head -n 12 lines >few
    cp "$TUTTI" copy
    chmod 777 .
    capture setpriv --reuid 54329 --regid 54329 --clear-groups env TUTTI_STATE_DIR=. TMPDIR=. \
        prlimit --nproc=40 ./copy batch -H head:12 --wdir / few
    assert_status 0
}

@test "the ranks of a supervisor that stands still do not run beside the next try" {
    start -H n1:1,n2:1 -n 1 --spares 1 --restarts 1 --host-timeout 2 sh -c 'echo "ready $$"
        for i in $(seq $((200 - 190 * TUTTI_RESTART_COUNT))); do echo $TUTTI_RESTART_COUNT >>writes; sleep 0.05; done'
    await_ready 1
    local supervisor
    supervisor=$(parent "${ready[0]}")
    kill -STOP "$supervisor"
    finish
    kill -CONT "$supervisor" || true
    assert_status 0
    assert_equal "$(uniq writes | xargs)" '0 1'
    assert_clean
}
