# --stall-timeout, and what tutti says of a hang without it.
# shellcheck disable=SC2016 # The ranks' shells expand their scripts.

load harness

@test "a stalled job ends with 124, its stacks and the odd rank" {
    need ompi4
    launch -n 2 --stall-timeout 3 --report report.json "$(program mpi_laggard ompi4)" 2 1 never
    assert_status 124
    assert_says 'has stalled' load_mesh MPI_Barrier 'rank 1 on .* is the odd one' 'stopped 2 ranks'
    assert_json report.json '[.size, .cause.kind, .cause.rank]' '[2,"stall",1]'
    assert_clean
}

@test "the last rank that still runs is the odd one" {
    launch -n 3 --stall-timeout 0.5 --report report.json sh -c '[ "$TUTTI_RANK" != 1 ] || exec sleep 60'
    assert_status 124
    assert_says 'rank 1 on .* is the odd one: the others have ended'
    assert_json report.json '[.size, .cause.rank]' '[3,1]'
}

@test "a stalled job restarts, with a heartbeat file for each try" {
    launch -n 2 --stall-timeout 0.5 --restarts 1 \
        sh -c 'test -f "$TUTTI_HEARTBEAT" && { [ "$TUTTI_RESTART_COUNT" = 1 ] || exec sleep 60; }'
    assert_status 0
    assert_says 'has stalled' 'restarting the job'
    assert_clean
}

@test "output or a heartbeat from any one host keeps a job alive" {
    cluster_up 2
    launch -n 2 -H n1,n2 --agent "$CLUSTER_DIR/agent" --stall-timeout 1.2 sh -c '
        for step in $(seq 8); do [ "$TUTTI_RANK" = 0 ] && printf .; sleep 0.2; done
        for step in $(seq 8); do [ "$TUTTI_RANK" = 1 ] && touch "$TUTTI_HEARTBEAT"; sleep 0.2; done
        echo done; exec sleep 60'
    assert_status 124
    assert_equal "$(grep -c 'done' <<<"$output")" 2
}

@test "a slow reader is no stall" {
    capture bash -c 'set -o pipefail; tutti -n 1 --stall-timeout 0.7 head -c 20000000 /dev/zero | { sleep 2; wc -c; }'
    assert_status 0
    assert_output 20000000
}

@test "a suspended job is neither stalled nor told of, until it is continued" {
    start --name napping -n 2 --stall-timeout 1.5 sh -c 'echo "ready $$"; exec sleep 60'
    await_ready 2
    tutti kill --signal STOP napping
    sleep 2.5
    assert_equal "$(cat "$err")" ""
    tutti kill --signal CONT napping
    finish
    assert_status 124
    refute_says 'stopped by a signal'
}

@test "time in a debugger is no stall, and a rank that another has stopped is the odd one" {
    debugger=$(program hang)
    start -n 2 --stall-timeout 1.5 --report report.json sh -c 'echo "ready $$"; exec sleep 60'
    await_ready 2
    "$debugger" "${ready[0]}" &
    tracer=$!
    kill -STOP "${ready[1]}"
    sleep 2.5
    refute_matches "$(cat "$err")" stalled
    kill "$tracer"
    finish
    assert_status 124
    assert_json report.json '.ranks[.cause.rank].pid' "${ready[1]}"
}

@test "time in tutti gdb is no stall, even while gdb has let go of the rank" {
    need gdb
    start --name studied -n 1 --stall-timeout 1 sh -c 'echo "ready $$"; until [ -e seen ]; do echo; sleep 0.1; done; exec sleep 60'
    await_ready 1
    tutti gdb studied 0 -batch -ex detach -ex 'shell touch seen; sleep 2'
    refute_matches "$(cat "$err")" stalled
    finish
    assert_status 124
}

# These take long and are independent, so they share one test and run side by side.
@test "without the option, tutti speaks once of a stopped rank and of an exception under mpi4py, and kills nothing" {
    /usr/bin/python3 -c 'import mpi4py' 2>/dev/null || skip "mpi4py is absent (package python3-mpi4py)"
    start --name raised -n 2 /usr/bin/python3 -c 'from mpi4py import MPI
import time
if MPI.COMM_WORLD.rank == 1:
    raise KeyError("no such mesh")
time.sleep(60)'
    raised=$job
    start --name frozen -n 2 sh -c 'sleep 60 & echo "ready $!"; wait'
    await_ready 2
    kill -STOP "${ready[0]}"
    within 30 grep -q 'rank [01] on .* is stopped by a signal' "$err"
    frozen=$job

    select_job "$raised"
    within 40 grep -q "^tutti: rank 1 on .* in MPI_Finalize after an exception: KeyError: 'no such mesh'" "$err"
    assert_matches "$(tutti ps raised)" 'waits for rank 1 on .*no such mesh'
    for job in "$raised" "$frozen"; do
        select_job "$job"
        kill -TERM "$job"
        finish
        assert_status 143
        assert_says_once 'after an exception|stopped by a signal'
    done
}
