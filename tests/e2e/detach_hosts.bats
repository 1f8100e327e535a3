#!/usr/bin/env bats
# Detached jobs over ssh: they outlive the launching host, and with --restarts any one host.
# shellcheck disable=SC2016 # The ranks expand their own variables.

load harness

setup_file() {
    sandbox_setup_file
    cluster_up 4
}

setup() {
    sandbox_setup
    unset TUTTI_LOG_DIR # the hosts share their home
    rm -rf "$CLUSTER_DIR/home/.local"
}

detach() {
    launch run --detach --host-timeout 2 "$@"
    assert_status 0
    id=$output
}

UNTIL_GO='until [ -e go ]; do sleep 0.05; done'
# The first try notes the time until it is stopped. The second notes when it began.
TWO_TRIES='echo "try $TUTTI_RESTART_COUNT of $TUTTI_SIZE"
    while [ "$TUTTI_RESTART_COUNT" = 0 ]; do date +%s%N >>beats; sleep 0.05; done
    date +%s%N >>second; echo "$TUTTI_HOST" >>finished'

reboot_host() {
    cluster crash "$1"
    on "$1" find /dev/shm -mindepth 1 -delete
    cluster boot "$1"
}

first_try_runs() { [[ $(on head tutti logs "$id" 2>/dev/null | grep -c '^try 0') == 3 ]]; }

detach_two_tries() {
    detach -n 3 -H n1,n2,n3,n4 --spares 1 --restarts 1 --report report.json sh -c "$TWO_TRIES"
    eventually first_try_runs
}

# assert_restarted_on HOST...
assert_restarted_on() {
    launch wait "$id"
    assert_status 0
    assert_equal "$(sort finished | xargs)" "$*"
    assert_json report.json '[.job, .size, .restarts]' "[\"$id\",3,1]"
    launch logs "$id"
    assert_equal "$(uniq -c <<<"$output" | xargs)" '3 try 0 of 3 3 try 1 of 3'
    assert_says_once 'restarting the job \(1 of 1\)'
}

assert_tries_apart() { (($(sort -n beats | tail -n 1) < $(sort -n second | head -n 1))) || fail "two tries ran at once"; }

@test "an MPI job outlives the launching host, and is found from every host" {
    need ompi4
    detach --name long -n 4 -H n1:2,n2:2 --report report.json sh -c "$UNTIL_GO; exec \"\$0\" 4 2" "$(program mpi_hello ompi4)"
    assert_equal "$(cluster procs head)" ''
    launch ps
    assert_prints "^job $id \(long\): running"
    cluster crash head
    ON=n2 launch ps long
    assert_prints '^ +3 +n2 '
    touch go
    ON=n2 launch attach long
    cluster boot head
    assert_passes
    launch wait long
    assert_status 0
    assert_json report.json .size 4
    assert_clean
}

@test "kill reaches the job from the launching host, and a file is its input" {
    echo input >file
    detach -n 2 -H n1,n2 sh -c 'cat; sleep 60' <file
    start attach "$id"
    local viewer=$job
    await_output '^input$'
    launch kill "$id"
    assert_status 0
    select_job "$viewer"
    finish
    assert_status 143
    assert_clean
}

@test "a program or a host that is missing fails the command" {
    launch run --detach -n 2 -H n1,n2 no-such-program
    assert_status 127
    assert_says no-such-program
    launch run --detach -n 2 -H n1,nowhere true
    assert_status 125
    assert_says 'cannot start on nowhere'
    assert_output ''
    assert_clean
}

@test "another host takes over when the head's crashes" {
    detach_two_tries
    refute_says 'so is the job'
    reboot_host n1
    assert_restarted_on n2 n3 n4
    assert_says "lost the job's head on n1; n[234] takes over"
    assert_clean
}

@test "a head that is cut off ends before another takes over" {
    detach_two_tries
    cluster cut n1
    assert_restarted_on n2 n3 n4
    cluster heal n1
    assert_tries_apart
    assert_clean
}

@test "a head whose host is frozen and thaws does not come back" {
    detach_two_tries
    cluster freeze n1
    launch wait "$id"
    assert_tries_apart
    cluster thaw n1
    assert_clean
    assert_restarted_on n2 n3 n4
}

@test "a host other than the head's is lost as in an attached job" {
    detach_two_tries
    cluster cut n2
    assert_restarted_on n1 n3 n4
    refute_says 'takes over'
    cluster heal n2
    assert_tries_apart
    assert_clean
}

@test "idle hosts that are lost in turn do not end the job" {
    detach -n 2 -H n1,n2,n3,n4 --spares 2 --restarts 1 sh -c "$UNTIL_GO; echo \$TUTTI_RESTART_COUNT"
    for host in n3 n4; do
        reboot_host $host
        sleep 3 # longer than the host time-out
    done
    touch go
    launch attach "$id"
    assert_status 0
    assert_lines 0 0
    assert_clean
}

@test "a head that hangs is replaced" {
    detach_two_tries
    local recorder
    recorder=$(cluster procs n1 | awk '/tutti daemon/ && $2 ~ /^Ss/ { print $1 }' | while read -r pid; do
        ! readlink "/proc/$pid/fd/"* | grep -q '/output\.1$' || echo "$pid"
    done)
    kill -STOP "$(pgrep -P "$recorder")"
    launch wait "$id"
    assert_status 0
    assert_json report.json .restarts 1
    assert_tries_apart
    assert_clean
}

@test "a job that is being killed does not restart with the loss of its head" {
    detach -n 3 -H n1,n2,n3 --restarts 1 sh -c 'trap "" TERM; touch "try$TUTTI_RESTART_COUNT.$TUTTI_RANK"; sleep 60'
    eventually test -e try0.0 -a -e try0.1 -a -e try0.2
    launch kill "$id"
    eventually test -e "$CLUSTER_DIR/home/.local/state/tutti/$id/killed"
    reboot_host n1
    launch attach "$id"
    assert_status 143
    [[ ! -e try1.0 ]]
    assert_clean
}

@test "a job that fails at once shows its errors or its id" {
    launch run --detach -n 6 -H n1,n2,n3 sh -c 'echo bad input >&2; exit 3'
    ((status)) || launch attach "$output"
    assert_status 3
    assert_says '^bad input$'
}

@test "with no restart left, the loss of the head ends the job with a report" {
    detach -n 3 -H n1,n2,n3 --restarts 1 --report report.json sh -c '[ "$TUTTI_RESTART_COUNT" = 1 ] && touch last && sleep 60'
    eventually grep -qs '"restarts": 1' "$CLUSTER_DIR/home/.local/state/tutti/$id/try"
    reboot_host n1
    launch wait "$id"
    assert_status 125
    assert_says 'no restart is left'
    assert_json report.json '[.status, .restarts]' '[125,1]'
    assert_clean
}

@test "what keeps another host from taking over is said at the launch" {
    detach -n 2 -H n1,n2 --restarts 1 true
    assert_says 'if n1 is lost, so is the job: it takes three hosts'
    detach -n 3 -H n1,n2,n3 --restarts 1 --log-dir /run/logs true
    assert_says 'if n1 is lost, so is the job: it takes a log on a file system that the hosts share'
    detach -n 2 -H n1,n2 cat < <(echo piped)
    assert_says 'the job ends if this host is lost, since its standard input comes from here'
    launch attach "$id"
    assert_output piped
    assert_clean
}

@test "a log that only the head's host has is read from the others" {
    detach --log-dir /run/logs -n 2 -H n1,n2 sh -c "echo \$TUTTI_HOST; $UNTIL_GO; exit 255"
    ON=n2 start attach "$id"
    await_output '^n[12]$' 2
    touch go
    finish
    assert_status 255
    launch logs --rank 1 "$id"
    assert_output n2
    capture sh -c 'tutti wait "$0"; echo $?; cat' "$id" <<<unread
    assert_output $'255\nunread'
    assert_clean
}

@test "kill logs in once to reach a head on another host" {
    printf '#!/bin/sh\necho >>"%s"\nexec ssh "$@"\n' "$PWD/logins" >counting
    chmod +x counting
    detach --agent "$PWD/counting" -n 2 -H n1,n2 sleep 60
    : >logins
    launch kill "$id"
    assert_status 0
    assert_equal "$(wc -l <logins)" 1
    launch wait "$id"
    assert_status 143
}
