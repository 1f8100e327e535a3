# Agents that are less like ssh, as people write them for kubectl and docker, and wrappers of the daemon.
# shellcheck disable=SC2016,SC2154 # The agents' shell expands these; the harness sets the rest.

load harness
load hosts

setup_file() {
    sandbox_setup_file
    need nft script
    cluster_up 3
}

teardown() {
    unwall
    sandbox_teardown
}

# agent LINE: writes ./agent, in which `enter WORD...` runs the words on the host without a shell, as
# "docker exec" does.
agent() {
    script agent <<END
host=\$1; shift
echo "\$*" >>"$PWD/calls"
enter() { "$ROOT/tests/cluster" exec "\$host" "\$@"; }
$1
END
}

runs_with() {
    agent "$1"
    launch -H n1:1,n2:1 --agent ./agent sh -c 'echo "$(hostname) $TUTTI_SIZE"'
    { assert_lines 'n1 2' 'n2 2' && assert_status 0 && assert_silent; } || fail "with the agent: $1"
}

@test "an agent may do what it likes with the command's words" {
    runs_with 'enter sh -c "$1"'
    assert_equal "$(wc -l <calls)" 2
    runs_with 'enter "$@"'
    runs_with 'enter $*'
    local dir="$PWD/it's \$(touch x)"
    install -D "$TUTTI" "$dir/tutti"
    capture "$dir/tutti" -H n1:1 --agent ./agent hostname
    assert_output n1
    mkdir bin && mv agent bin/ssh
    PATH=$PWD/bin:$PATH launch -H n1:1 hostname
    assert_output n1
    assert_clean
}

@test "an agent may do what it likes with standard input" {
    runs_with 'enter /bin/sh -c "$*" </dev/null'
    runs_with 'enter "$@" <&-'
    runs_with 'exec ssh -tt "$host" "$@"'
    runs_with 'enter script -qec "$*" /dev/null </dev/null'
    runs_with 'enter sh -c "$*" &'
    launch -H n1:1 --ssh-args -n hostname
    assert_output n1
    assert_clean
}

@test "an agent may return at once, and no secret is in its command or left behind" {
    runs_with 'enter setsid -f sh -c "$*" &>/dev/null </dev/null'
    runs_with 'enter setsid -f "$@" &>/dev/null </dev/null'
    refute_matches "$(sed "s|${SANDBOX%/*}||g; s|$CLUSTER_DIR||g" calls)" '[0-9a-f]{16}'
    assert_equal "$(find "$PWD" "$HOME" -maxdepth 1 -name '.tutti-secret-*')" ''
    assert_clean
}

@test "a caller without the secret gets nothing, and the daemon still starts" {
    agent 'if [[ $* =~ \ ([0-9]+)\ ([0-9a-f.:,]+)$ ]]; then
        enter timeout 0.5 "$TUTTI" daemon "${BASH_REMATCH[@]:1}" >stranger
        echo $? >status
    fi
    enter sh -c "$*" </dev/null'
    launch -H n1:1 --agent ./agent hostname
    assert_output n1
    assert_equal "$(<status)" 124
}

@test "without input, a tree carries an MPI job and much output, on few ports" {
    need mpich5
    agent 'enter "$@" </dev/null'
    launch -H 'n[1-3]:1' --fanout 1 --agent ./agent "$(program mpi_hello mpich5)" 3 3
    assert_passes
    launch -H 'n[1-3]:1' --port-range 7000-7001 --agent ./agent sh -c 'head -c 1000000 /dev/zero | tr "\0" "\n"'
    assert_status 0
    assert_equal "$(wc -c <"$out")" 3000000
    assert_clean
}

@test "without input, failures are explained" {
    agent 'enter "$@" </dev/null'
    start -H n1:1 --agent ./agent "${IDLE[@]}"
    await_ready 1
    kill -KILL "$(node_on n1)"
    finish
    assert_status 125
    assert_says 'n1.*daemon.*killed'
    launch -H n1 --agent ./agent --remote-tutti /missing true
    assert_says 'n1: tutti was not found at /missing'
    wall head 'tcp flags syn reject with tcp reset'
    launch -H n1 --agent ./agent true
    assert_status 125
    assert_says 'n1: the agent passes no standard input.*refused' 'kubectl exec -i'
    agent 'echo "no such pod" >&2; exit 1'
    launch -H n1 --agent ./agent true
    assert_says 'n1: agent exited with status 1: no such pod'
    assert_clean
}

@test "pools and detached jobs work with such agents" {
    local line
    agent 'enter "$@" </dev/null'
    launch pool start agents -H n1:1,n2:1 --agent ./agent
    launch --pool agents -n 2 hostname
    assert_lines n1 n2
    launch pool stop agents
    for line in 'enter "$@"' 'enter "$@" </dev/null' 'enter setsid -f "$@" &>/dev/null </dev/null'; do
        agent "$line"
        launch --detach -H n1:1,n2:1 --agent ./agent "${IDLE[@]}"
        assert_status 0
        local id=$output
        launch kill "$id"
        assert_status 0
        launch wait "$id"
        assert_status 143
    done
    assert_clean
}

@test "a launch agent wraps the daemon" {
    script wrap <<<'WRAPPED=$1 exec "${@:2}"'
    local show=(-H 'head:1,n1:1' --host-env WRAPPED sh -c 'echo "$(hostname) ${WRAPPED-no}"')
    launch --launch-agent "$PWD/wrap yes" "${show[@]}"
    assert_lines 'head no' 'n1 yes'
    launch --mca orte_launch_agent "$PWD/wrap 'a b' /opt/ompi/bin/orted --debug" "${show[@]}"
    assert_lines 'head no' 'n1 a b'
    PRTE_MCA_prte_launch_agent='export WRAPPED=shell;prted' launch "${show[@]}"
    assert_lines 'head no' 'n1 shell'
    launch --launch-agent '/missing orted' -H n1 true
    assert_status 125
    assert_says 'n1: .*/missing'
}
