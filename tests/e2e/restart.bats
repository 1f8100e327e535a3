# Ranks that are stopped although nothing has failed: by tutti restart, or because their host must go.
# shellcheck disable=SC2016 # The ranks' shells expand their scripts.

load harness

SAVES='trap "sleep 0.3; echo saved $TUTTI_RANK; exit 0" TERM; echo "ready $$ try $TUTTI_RESTART_COUNT rank $TUTTI_RANK"
    until [ -e finish ]; do sleep 0.05 & wait; done'

supervisor_of() { parent "$(awk -v rank="$1" '$1 == "ready" && $6 == rank { print $2 }' "$out")"; }

@test "tutti restart gives the ranks their grace, and uses up no restart" {
    start -n 2 --name train --restarts 1 --report report.json sh -c "$SAVES"
    await_ready 2
    tutti restart train
    await_ready 4
    assert_equal "$(grep -c saved "$out")" 2
    kill -KILL "${ready[3]}"
    await_output 'try 2' 2
    touch finish
    finish
    assert_status 0
    assert_says 'asked by tutti restart' 'restarting the job \(1 of 1\)'
    assert_json report.json .restarts 2
    assert_clean
}

@test "tutti restart works without --restarts, whatever standard input is" {
    echo line >file
    script='read -r line; echo "$line"; '$SAVES
    for input in '<file' '< <(yes line)'; do
        background bash -c "exec \"\$0\" -n 1 --name train sh -c \"\$1\" $input" "$TUTTI" "$script"
        await_ready 1
        tutti restart train
        await_ready 2
        assert_equal "$(grep -cx line "$out")" 2
        tutti kill train
        finish
        assert_status 0
    done
    capture tutti restart train
    assert_status 2
}

@test "SIGTERM to a daemon gives all ranks their grace, and the job has lost a host" {
    cluster_up 0
    start --launcher local -H a,b -n 2 sh -c "$SAVES"
    await_ready 2
    kill -TERM "$(supervisor_of 1)"
    finish
    assert_status 125
    assert_prints 'saved 0' 'saved 1'
    assert_says_once 'b is leaving.*SIGTERM'
    assert_clean
}

@test "a recoverable job gives up only the ranks of a host that must go" {
    cluster_up 0
    start --launcher local -H a,b -n 2 --recoverable sh -c "$SAVES"
    await_ready 2
    kill -TERM "$(parent "$(supervisor_of 1)")"
    await_output 'saved 1'
    touch finish
    finish
    assert_status 0
    refute_prints 'saved 0'
    assert_clean
}
