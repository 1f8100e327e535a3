#!/usr/bin/env bats
# Signals to the launcher.

load harness

start_sleepers() {
    start -n 2 "$@" sh -c 'echo "ready $$"; exec sleep 60'
    await_ready 2
}

# start_trapping SIGNALS ACTION [OPTION...]
start_trapping() {
    start -n 2 "${@:3}" sh -c 'trap "$1" $0; echo "ready $$"; until [ -e stop ]; do sleep 0.05 & wait; done; exit 0' \
        "$1" "$2"
    await_ready 2
}

@test "SIGINT, SIGTERM and SIGHUP end the job with 128 plus the signal, and no rank is blamed" {
    local signal
    for signal in INT TERM HUP; do
        start_sleepers
        kill "-$signal" "$job"
        finish 5
        assert_status $((128 + $(kill -l "$signal")))
        refute_says 'rank [01]\b'
        assert_clean
    done
}

@test "SIGUSR1, SIGUSR2, SIGABRT and SIGXCPU reach each rank once, and the job goes on" {
    local signal
    for signal in USR1 USR2 ABRT XCPU; do
        start_trapping "$signal" "echo got $signal"
        kill "-$signal" -- "-$job"
        await_output "^got $signal" 2
        touch stop
        finish
        assert_status 0
        assert_equal "$(grep -c '^got' "$out")" 2
        rm stop
    done
}

@test "SIGTERM leaves time for a checkpoint, whose output arrives" {
    start_trapping TERM 'sleep 1; echo saved; exit 0'
    kill -TERM "$job"
    finish
    assert_equal "$(grep -c '^saved$' "$out")" 2
    assert_clean
}

@test "a checkpoint that outlasts --grace is killed" {
    start_trapping TERM 'echo saving; sleep 60' --grace 0.5
    kill -TERM "$job"
    finish 8
    assert_prints saving
    ((status == 137 || status == 143))
    assert_clean
}

@test "a signal reaches the program that a rank's script runs" {
    echo 'trap "echo saved; exit 0" TERM; echo "ready $$"; sleep 60 & wait' >inner
    start -n 1 sh -c 'trap : TERM; sh inner; true'
    await_ready 1
    kill -TERM "$job"
    finish 5
    assert_prints '^saved$'
}

@test "a second SIGINT kills at once" {
    start_trapping INT 'echo ignored'
    kill -INT "$job"
    await_output '^ignored' 2
    sleep 0.2 # Two signals in quick succession count as one.
    kill -INT "$job"
    finish 5
    assert_status 130
    assert_clean
}

@test "a stopped rank does not delay the end" {
    start_sleepers
    kill -STOP "${ready[0]}"
    kill -TERM "$job"
    finish 5
    assert_status 143
    assert_clean
}

@test "a signal during the start of a wide job leaves nothing" {
    start -n 300 sh -c 'echo "ready $$"; exec sleep 60'
    await_ready 1
    kill -TERM "$job"
    finish 15
    assert_status 143
    assert_clean
}

@test "a signal ends a job whose output nobody reads" {
    mkfifo unread
    exec {reader}<>unread
    background sh -c 'exec tutti -n 2 --grace 0.5 sh -c "echo ready \$\$ >>started; exec yes" >unread'
    eventually has_lines started ready 2
    kill -TERM "$job"
    finish 10
    assert_status 143
    exec {reader}<&-
    assert_clean
}

# Starts a job that writes 2,000,000 bytes and sleeps. Its reader takes 40 KB a second until the file `hurry` exists.
start_slow_reader() {
    mkfifo slow
    touch started
    { until [[ -e hurry ]]; do head -c 8192 && sleep 0.2; done; cat; } <slow >taken 3>&- &
    reader=$!
    background sh -c 'exec tutti -n 2 sh -c "head -c 1000000 /dev/zero; echo ready \$\$ >>started; exec sleep 60" >slow'
    eventually has_lines started ready 2
}

@test "after a signal a slow reader still gets every byte" {
    start_slow_reader
    kill -TERM "$job"
    sleep 8
    touch hurry
    finish
    wait "$reader"
    assert_status 143
    assert_equal "$(wc -c <taken)" 2000000
}

@test "a second SIGINT does not wait for a slow reader" {
    start_slow_reader
    kill -INT "$job"
    await_says interrupted
    sleep 0.1
    kill -INT "$job"
    finish 5
    touch hurry
    wait "$reader"
    assert_status 130
    assert_says 'dropped the rest'
}

@test "under nohup a SIGHUP changes nothing" {
    background nohup tutti -n 2 sh -c 'echo "ready $$"; until [ -e stop ]; do sleep 0.05; done; echo done'
    await_ready 2
    kill -HUP -- "-$job"
    sleep 0.3
    touch stop
    finish
    assert_status 0
    assert_equal "$(grep -c '^done$' "$out")" 2
}

@test "a launcher that inherits an ignored SIGCHLD or blocked signals still works" {
    background env --ignore-signal=CHLD --block-signal=TERM,CHLD tutti -n 2 sh -c 'exit 3'
    finish 10
    assert_status 3
}
