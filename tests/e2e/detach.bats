#!/usr/bin/env bats
# Detached jobs on one host, in a pool and in an allocation: run --detach, attach and logs.
# shellcheck disable=SC2016 # The ranks expand their own variables.

load harness

# detach ARGS...: starts a job, and sets id.
detach() {
    launch run --detach "$@"
    assert_status 0
    id=$output
    assert_matches "$id" '^[0-9a-f]{8}(\.[0-9]+)?$'
}

UNTIL_GO='until [ -e go ]; do sleep 0.05; done'

@test "a detached MPI job runs on, and its streams, status and report are kept" {
    need ompi4
    detach -n 3 --keep-going --report report.json sh -c "echo before; echo error >&2; $UNTIL_GO; \"\$0\" 3 1; exit \$((TUTTI_RANK ? 0 : 7))" \
        "$(program mpi_hello ompi4)"
    assert_says "job $id is detached, with its log in $TUTTI_LOG_DIR/$id"
    launch ps "$id"
    assert_prints "^job $id: running"
    touch go
    launch wait "$id"
    assert_status 7
    assert_json report.json '[.job, .size, .status]' "[\"$id\",3,7]"
    assert_clean
    rm -rf "${TUTTI_STATE_DIR:?}"/*
    launch logs "$id"
    assert_passes
    assert_equal "$(grep -c '^before$' <<<"$output") $(grep -c '^error$' <<<"$stderr")" '3 3'
    launch wait "$id"
    assert_status 7
    assert_equal "$(stat -c %a "$TUTTI_LOG_DIR/$id" "$TUTTI_LOG_DIR/$id"/* | sort -u | xargs)" '600 700'
}

@test "a job that cannot start fails as an attached one does" {
    launch run --detach -n 2 no-such-program
    assert_status 127
    assert_says no-such-program
    assert_output ''
    launch run --detach --pool none true
    assert_status 2
    assert_says 'no pool named none'
    touch file
    launch run --detach --log-dir file/logs touch ran
    assert_status 125
    assert_says 'cannot make the log .*file/logs'
    [[ ! -e ran ]]
    launch run --log-dir logs true
    assert_status 2
    launch logs nothing
    assert_status 2
    assert_says 'no detached job nothing'
    assert_clean
}

@test "the id can be captured, and a job that ends at once has its status" {
    capture sh -c 'id=$(tutti run --detach -n 2 sh -c "echo hi; exit 3") && tutti attach "$id"'
    assert_status 3
    assert_prints '^hi$'
}

@test "attach goes on from where it was left, and Ctrl-C leaves the job running" {
    detach --name long -n 1 sh -c "echo one; $UNTIL_GO; echo two; exit 5"
    start attach long
    await_output '^one$'
    kill -INT "$job"
    finish
    assert_status 130
    assert_says "job $id goes on; .*'tutti kill $id' stops it"
    start logs --follow long
    local follower=$job
    start attach long
    await_lines "${job_files[follower]}.out" '^one$'
    touch go
    finish
    assert_status 5
    assert_output two
    select_job "$follower"
    finish
    assert_status 0
    assert_output $'one\ntwo'
}

@test "logs give every byte, by rank, and mark the tries" {
    head -c 3M /dev/urandom >data
    detach -n 2 --restarts 1 sh -c '[ "$TUTTI_RANK" = 1 ] || exit 0; cat data; [ "$TUTTI_RESTART_COUNT" = 1 ]'
    launch wait "$id"
    assert_status 0
    launch logs --rank 1 "$id"
    cmp "$out" <(cat data data)
    assert_says_once 'restarting the job \(1 of 1\)'
    launch logs --rank 0 "$id"
    assert_output ''
    launch logs --rank 2 "$id"
    assert_status 2
}

@test "labels, output files and standard input work as in an attached job" {
    detach -n 2 --tag-output --output-filename out sh -c 'cat; echo end' <<<input
    launch attach "$id"
    assert_status 0
    assert_equal "${#lines[@]}" 3
    assert_prints '0.*input$' '1.*end$'
    assert_matches "$(cat out/1/rank.0/stdout)" 'input$'
}

@test "kill stops a detached job, and a killed recorder leaves nothing and no false success" {
    detach -n 2 sleep 60
    launch kill "$id"
    launch attach "$id"
    assert_status 143
    detach -n 2 sleep 60
    kill -KILL "$(processes | awk '/--detach/ { print $1; exit }')"
    launch attach "$id"
    assert_status 125
    assert_clean
}

@test "a job is detached in a pool, and gives up its place in the queue with its command" {
    launch pool start p -H localhost:1
    detach --pool p -n 1 sh -c "$UNTIL_GO; echo done"
    start run --detach --pool p -n 1 touch ran
    within 10 sh -c 'tutti ps | grep -q "waits for free slots"'
    kill -INT "$job"
    finish
    within 10 sh -c '! tutti ps | grep -q "waits for free slots"'
    touch go
    launch attach "$id"
    assert_status 0
    assert_output 'done'
    launch pool stop p
    [[ ! -e ran ]]
    assert_clean
}

@test "--log-dir chooses the place, and the job is found all the same" {
    detach --log-dir 'my logs' -n 1 echo kept
    launch attach "$id"
    assert_output kept
    [[ -s "my logs/$id/output.1" ]]
}

@test "wait gives the true status of a job whose log is removed" {
    detach -n 1 sh -c "$UNTIL_GO; exit 6"
    start wait "$id"
    local waiter=$job
    launch ps "$id"
    rm -r "${TUTTI_LOG_DIR:?}/$id"
    touch go
    select_job "$waiter"
    finish
    assert_status 6
}

@test "a full disk holds the ranks back, is reported, and loses no byte" {
    need root
    mkdir disk
    mount -t tmpfs -o size=24m disk disk 2>/dev/null || skip "needs the privilege to mount"
    head -c 23M /dev/zero >disk/ballast
    detach --log-dir disk -n 1 sh -c 'seq 2000000; touch over'
    start wait "$id"
    await_says 'is full, and the job waits for room'
    [[ ! -e over ]]
    rm disk/ballast
    finish
    assert_status 0
    launch logs "$id"
    umount disk
    cmp "$out" <(seq 2000000)
    assert_says 'is full; ranks that write are held back'
}

@test "memory stays flat while a log is written and read" {
    without_sanitizers
    capture sh -c 'ulimit -v 500000; id=$(tutti run --detach -q -n 2 sh -c "yes | head -c 300M") && tutti attach "$id" | wc -c'
    assert_output $((600 << 20))
}

@test "a log of format 1 is read" {
    mkdir "$TUTTI_LOG_DIR"
    cp -r "$ROOT/tests/formats/job-log-1" "$TUTTI_LOG_DIR"
    launch attach sample
    assert_status 3
    assert_lines 'rank 0' 'rank 1'
    assert_says '^trouble$'
}

@test "in an allocation, the script is told to wait" {
    slurm_up 2
    capture salloc -Q -N2 sh -c 'id=$(tutti run --detach -n 2 --ppn 1 hostname) && tutti wait "$id" && tutti logs "$id"'
    assert_status 0
    assert_lines n1 n2
    assert_says "must 'tutti wait [0-9a-f]+'"
    assert_clean
}

@test "a job that has just ended is found by its id without a pause or a search" {
    need strace
    without_sanitizers
    launch run --detach -n 1 true
    local other=$output
    launch run --detach -n 1 true
    local id=$output
    eventually eval '[[ ! $(find "$TUTTI_STATE_DIR" -type s) ]]'
    capture strace -e trace=%file,nanosleep,clock_nanosleep tutti wait "$id"
    assert_status 0
    refute_says "nanosleep|$other/job.json"
}

@test "logs --follow is woken by new output, and does not wait for its next look" {
    need strace
    without_sanitizers
    mkfifo words
    detach -n 1 sh -c 'echo ready; cat words'
    background strace -e trace=rt_sigtimedwait -o sleeps tutti logs --follow "$id"
    await_output ready
    for number in {1..10}; do
        echo "word $number."
        await_output "word $number\." >&2
    done >words
    finish
    (($(grep -c SIGURG sleeps) >= 5)) || fail "$(cat sleeps)"
}
