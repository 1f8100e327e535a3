#!/usr/bin/env bats
# The harness must notice what the other tests rely on it to notice.

load harness

@test "a command's status, output and input are passed on" {
    capture sh -c 'cat; echo oops >&2; exit 3' <<<hello
    assert_status 3
    assert_output hello
    assert_says_once '^oops$'
    run ! assert_silent
}

@test "a daemonized process counts as left behind" {
    capture sh -c 'setsid sleep 60 & echo "ready $!"'
    await_ready 1
    assert_matches "$(leftovers)" 'sleep 60'
    kill "${ready[0]}"
    assert_clean
}

@test "a temporary file counts as left behind" {
    capture mktemp
    assert_equal "$(leftovers)" "$output"
}

@test "processes and files on test hosts count as left behind" {
    cluster_up 1
    assert_clean
    capture ssh n1 'touch /dev/shm/forgotten; setsid -f sleep 60 >/dev/null 2>&1; hostname'
    assert_output n1
    assert_matches "$(leftovers)" 'sleep 60' /dev/shm/forgotten
    cluster tidy
    assert_clean
}

@test "keys reach a command on a terminal" {
    terminal_open
    enter "sh -c 'test -t 0 && echo ready \$\$; exec sleep 60'"
    await_ready 1
    press ctrl-z
    await_prompt
    assert_status 148
    enter fg
    eventually running "${ready[0]}"
    press ctrl-c
    await_prompt
    assert_status 130
    hang_up
    assert_clean
}
