# Telling the first cause from its consequences.
# shellcheck disable=SC2016 # The ranks' shells expand these.

load harness

# train FAULT OPTION...
train() {
    need torch
    start --torch-env --report report.json "${@:2}" "$(prefix torch)/bin/python" "$ROOT/tests/programs/faulty_training.py" "$1"
}

assert_ends_with_the_exception() {
    assert_status 1
    assert_json report.json '[.size, .cause.rank, .cause.exception]' "[$1,1,\"ValueError: shard 17 is corrupt\"]"
    assert_json report.json '.cause.traceback | startswith("Traceback") and contains("in load_batch")' true
    assert_matches "$(tail -n 1 "$err")" '^tutti: +ValueError: shard 17 is corrupt$'
    assert_says '^tutti: .*in load_batch'
    refute_says '^tutti: rank [02]\b'
}

# two_ranks SCRIPT_0 SCRIPT_1 OPTION...: rank 0 begins once rank 1 has called `go`.
two_ranks() {
    rm -f gone
    launch --report report.json "${@:3}" -n 1 sh -c "until [ -e gone ]; do sleep 0.01; done; $1" : \
        -n 1 sh -c "go() { touch gone; }; $2"
}

TRACEBACK='printf "%s\n" "Traceback (most recent call last):" "  File \"a.py\", line 1, in <module>"'

@test "a PyTorch rank that raises is blamed, although its peers on two hosts exit first" {
    cluster_up 2
    train raise -H n1:2,n2:1
    finish
    assert_ends_with_the_exception 3
    assert_says 'first cause: rank 1 on n1 .*status 1' 'as a consequence, rank [02]'
    assert_clean
}

@test "TORCHELASTIC_ERROR_FILE tells the exception when standard error does not" {
    train record -n 2
    finish
    assert_ends_with_the_exception 2
    assert_clean
}

@test "a host that crashes under PyTorch is the cause" {
    cluster_up 2
    train none -H n1:1,n2:1 --host-timeout 2
    await_output '^ready 2' 2
    cluster crash n2
    finish
    assert_status 125
    assert_json report.json '[.cause.kind, .cause.host, .cause.exception]' '["host-lost","n2",null]'
    refute_says '^tutti: rank 0'
}

@test "so is a host that was gone when a rank failed without a word" {
    cluster_up 2
    start -H n1:1,n2:1 --host-timeout 2 --report report.json sh -c 'echo ready; until [ -e go ]; do sleep 0.01; done; exit 3'
    await_ready 2
    cluster freeze n2
    touch go
    finish
    cluster thaw n2
    assert_status 125
    assert_json report.json '[.cause.kind, .cause.host]' '["host-lost","n2"]'
}

@test "when PyTorch times out, the rank that hangs is blamed and its stack is shown" {
    train hang -n 3
    finish
    assert_status 1
    assert_json report.json '[.size, .cause.kind, .cause.rank]' '[3,"hang",1]'
    assert_says 'first cause: rank 1 .* hangs' '^tutti: rank 1 on [^ ]*:$' '^tutti: +.*(sleep|load_batch)'
}

@test "a short job that times out ends without stacks" {
    two_ranks 'echo "read timed out" >&2; exit 3' 'go; exec sleep 60'
    assert_status 3
    assert_json report.json '[.events[] | select(.kind == "stacks")]' '[]'
}

@test "a peer that loses its socket is not blamed, in any language" {
    need python3
    cat >sockets.py <<'END'
import os, socket, sys, time
end = socket.socket(socket.AF_UNIX)
if os.environ["TUTTI_RANK"] == "1":
    end.bind("socket")
    end.listen()
    end.accept()[0].close()
    time.sleep(0.5)
    sys.exit(7)
while end.connect_ex("socket"):
    time.sleep(0.01)
while True:
    end.send(b"x")
END
    launch -n 2 --report report.json python3 sockets.py
    assert_status 7
    assert_json report.json '[.cause.rank, .cause.exception]' '[1,null]'
    two_ranks 'kill -PIPE $$' 'go; sleep 0.4; exit 7'
    assert_status 7
    two_ranks 'echo "recv: Connection reset by peer" >&2; exit 1' 'go; sleep 0.4; exit 7' --keep-going
    assert_status 7
}

@test "a rank that leaves with 0 is blamed if the others then miss it" {
    two_ranks 'echo "[gloo/transport/tcp/pair.cc:553] Connection closed by peer" >&2; exit 3' 'go; sleep 0.2'
    assert_status 3
    assert_says 'first cause: rank 1 .* status 0, while other ranks still needed it'
}

@test "the rank that wrote its error first is blamed, whatever its peer says" {
    two_ranks 'sleep 0.2; exit 1' 'echo "fatal: bad mesh" >&2; go; sleep 0.8; exit 7'
    assert_status 7
    refute_says 'rank 0'
}

@test "a crash behind a wrapper is not laid to a rank that has written an error" {
    for signal in SEGV ABRT; do
        two_ranks "sleep 0.2; sh -c 'kill -$signal \$\$'; exit \$?" 'echo "error: retrying" >&2; go; sleep 1.9; exit 7'
        assert_status $((128 + $(kill -l $signal)))
        assert_json report.json '[.cause.rank, .ranks[1].state]' '[0,"stopped"]'
    done
}

@test "a solver's residuals are no errors, and do not put off the job's end" {
    two_ranks 'sleep 0.2; exit 3' 'echo "step 7: error = 1.5e-3" >&2; go; sleep 1.9; exit 7'
    assert_status 3
    assert_json report.json '[.cause.rank, .ranks[1].state]' '[0,"stopped"]'
}

@test "a rank that has raised and must be stopped is blamed, but not for what the signal makes it say" {
    two_ranks 'echo "Connection closed by peer" >&2; exit 2' "$TRACEBACK 'KeyError: 5' >&2; go; exec sleep 60"
    assert_status 1
    assert_json report.json '[.cause.rank, .cause.exception, .ranks[1].state]' '[1,"KeyError: 5","stopped"]'
    echo "sleep 0.1; $TRACEBACK 'SignalException: 15' >&2" >handler
    two_ranks 'echo "timed out" >&2; exit 2' 'trap "sh handler; exit 1" TERM; go; sleep 60 & wait'
    assert_status 2
    assert_json report.json '[.cause.rank, (.ranks[1].stderr | contains("SignalException"))]' '[0,true]'
}

@test "an exception that a rank has survived is not blamed for another's failure" {
    two_ranks 'exit 3' "$TRACEBACK 'KeyError: 5' >&2; go; exec sleep 60"
    assert_status 3
    assert_json report.json '[.cause.rank, .cause.exception]' '[0,null]'
}

@test "the exception of an mpi4py rank that aborts the job is the last thing said" {
    /usr/bin/python3 -c 'import mpi4py' || skip "mpi4py is not installed"
    printf '%s\n' 'from mpi4py import MPI' 'def load_batch(): raise ValueError("shard 17 is corrupt")' \
        'if MPI.COMM_WORLD.rank == 1: load_batch()' 'MPI.COMM_WORLD.Barrier()' >solve.py
    launch -n 3 --report report.json /usr/bin/python3 -m mpi4py solve.py
    assert_ends_with_the_exception 3
}

@test "a failure is told with the user's time of day, and how long the job ran" {
    TZ=XXX-5:30 launch -n 1 --report report.json sh -c 'exit 3'
    clock=$(TZ=XXX-5:30 date -d "@$(jq .cause.time report.json)" +%T)
    assert_says "^tutti: rank 0 .* exited with status 3 \(at $clock, after [0-9.]+ m?s\)$"
}

@test "Open MPI and MPICH programs in one job are refused, by doctor too, and behind scripts" {
    need ompi4 mpich4
    open_mpi=$(program mpi_hello ompi4) mpich=$(program mpi_hello mpich4)
    launch -n 1 "$open_mpi" 2 1 : -n 1 "$mpich" 2 1
    assert_status 2
    assert_says_once 'ompi4. uses Open MPI and .*mpich4. uses MPICH'
    launch doctor -n 1 "$open_mpi" : -n 1 "$mpich"
    assert_status 125
    assert_says 'uses Open MPI and .* uses MPICH'
    launch -n 1 sh -c "$open_mpi 2 1" : -n 1 sh -c "$mpich 2 1"
    assert_status 2
    assert_says 'Open MPI .* rank 0 .* MPICH .* rank 1 '
    assert_clean
}
