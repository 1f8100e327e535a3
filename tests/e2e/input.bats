#!/usr/bin/env bats
# Input that no rank has read stays for the next reader, also where tutti forwards it.
# shellcheck disable=SC2016 # The ranks' shells expand their scripts.

load harness

setup() {
    sandbox_setup
    seq 300000 >data
    # through KIND COMMAND...: gives COMMAND the data on that kind of input, and puts what it leaves in "rest".
    cat >through <<'END'
run() { "${@:2}"; status=$?; cat >rest; exit $status; }
case $1 in
file) run "$@" <data ;;
pipe) cat data | run "$@" ;;
inherited) run "$@" ;;
socket) exec python3 -c 'import os, socket, subprocess, sys
ours, theirs = socket.socketpair()
subprocess.Popen(["cat", "data"], stdout=theirs)
os.dup2(ours.fileno(), 0)
os.execvp("bash", ["bash", "through", "inherited", *sys.argv[1:]])' "${@:2}" ;;
esac
END
}

assert_rest_follows() { tail -c +$(($1 + 1)) data | cmp - rest; }

# leaves_the_rest OPTION...
leaves_the_rest() {
    local kind size
    for kind in file pipe socket; do
        for size in 0 5 1500001; do
            capture bash through $kind tutti -n 2 "$@" sh -c 'sleep 0.1; head -c $0 >"part$TUTTI_RANK"; echo $TUTTI_SIZE' $size
            assert_status 0
            assert_lines 2 2
            head -c $size data | cmp - part0
            assert_rest_follows $size
        done
    done
}

@test "a remote rank leaves exactly what it has not read, in a file, a pipe and a socket" {
    cluster_up 1
    leaves_the_rest -H n1:2 --agent "$CLUSTER_DIR/agent"
    assert_clean
}

@test "so does a rank in a pool" {
    launch pool start p -H localhost:2
    leaves_the_rest --pool p
    launch pool stop p
    assert_clean
}

@test "so does a rank that may be restarted" {
    leaves_the_rest --restarts 1
}

@test "so does a rank on an emulated host" {
    cluster_up 0
    leaves_the_rest --launcher local -H a:1,b:1
}

@test "a loop over lines runs a remote job for each" {
    cluster_up 1
    capture sh -c 'seq 4 | while read -r x; do tutti -H n1 -n 1 sh -c "sleep 0.1; read y; echo $x \$y"; done'
    assert_lines '1 2' '3 4'
}

@test "a job that fails, is killed or runs out of time leaves the rest too" {
    cluster_up 1
    local kind ending
    for kind in file pipe; do
        for ending in '3 exit 3' '137 kill -KILL $$' '130 kill -INT $(cat launcher); exec sleep 60' '124 exec sleep 60'; do
            capture bash through $kind sh -c 'echo $$ >launcher; exec "$@"' sh tutti -H n1 -n 1 --agent "$CLUSTER_DIR/agent" \
                --timeout "$([[ $ending == 124* ]] && echo 2 || echo 30)" sh -c "read x; ${ending#* }"
            assert_status "${ending%% *}"
            assert_rest_follows 2
        done
    done
}

@test "a restart begins anew, and only what was read is gone" {
    local kind
    for kind in file pipe socket; do
        capture bash through $kind tutti -n 1 --restarts 2 sh -c \
            'head -c $((2 + 2 * TUTTI_RESTART_COUNT)) | xargs; [ $TUTTI_RESTART_COUNT = 2 ]'
        assert_status 0
        assert_lines 1 '1 2' '1 2 3'
        assert_rest_follows 6
    done
}

@test "a writer that waits for each answer is served" {
    mkfifo answers
    capture bash -c 'for i in {1..50}; do echo $i; read -r answer <&5; [ $answer = $i ] || exit; done 5<answers |
        tutti -n 1 --restarts 1 sh -c "tee answers | wc -l"'
    assert_status 0
    assert_output 50
}

@test "a process that a remote rank leaves behind still gets the input" {
    cluster_up 1
    capture bash through pipe tutti -H n1 -n 1 bash -c 'head -c 300000 <&0 | wc -c &'
    assert_output 300000
    assert_rest_follows 300000
}

# type_ahead PREFIX: types three lines at a job that reads only the first, and waits for its end.
type_ahead() {
    terminal_open
    enter "$1 tutti -n 1 sh -c 'echo ready; read x; echo \"rank: \$x\"; until [ -e stop ]; do sleep 0.05; done; sleep 0.3'"
    await_ready 1
    enter $'first\necho second >>typed\necho third >>typed'
    await_output '^rank: first'
}

@test "lines typed ahead go back to the shell, in order" {
    ((EUID == 0)) || ! grep -sqx 0 /proc/sys/dev/tty/legacy_tiocsti || skip "the kernel forbids TIOCSTI"
    type_ahead ''
    printf 'echo fou' >&"$keyboard"
    touch stop
    await_prompt
    enter 'rth >>typed'
    eventually grep -sq fourth typed
    assert_equal "$(xargs <typed)" 'second third fourth'
}

@test "Ctrl-C discards lines typed ahead" {
    type_ahead ''
    press ctrl-c
    await_prompt
    enter 'echo later >>typed'
    await_prompt
    assert_equal "$(<typed)" later
}

@test "lines typed ahead that cannot go back are not dropped in silence" {
    type_ahead 'setsid -w'
    touch stop
    await_prompt
    assert_prints 'dropped typed input'
}
