# tutti wait, ps and kill.
# shellcheck disable=SC2016,SC2154 # The ranks' shells expand their scripts; the harness sets the rest.

load harness

UNTIL_TOLD='echo "ready $$"; until [ -e finish ]; do sleep 0.05; done; exit "${1:-0}"'

is_connected() { find "/proc/$1/fd" -lname 'socket:*' | grep -q .; }
is_waiting() { grep -q 'waiting for it to start' "$err"; }

@test "wait gives the status of a job that runs, that has ended, and that is yet to start" {
    start wait training
    early=$job
    eventually is_waiting
    start --name training -n 2 sh -c "$UNTIL_TOLD" - 6
    await_ready 2
    start wait --json
    during=$job
    eventually is_connected "$during"
    touch finish
    finish
    assert_status 6
    assert_json "$out" '[.name, .status, (.ranks | length)]' '["training",6,2]'
    select_job "$early"
    finish
    assert_status 6
    launch wait training
    assert_status 6
    assert_says 'training.*status 6.*rank [01]'
    launch wait "$(jq -r .job "$TUTTI_STATE_DIR"/tutti-*/*.json)"
    assert_status 6
}

@test "wait takes the last job of a name, and with --next the next, however short it is" {
    launch --name twice -n 1 sh -c 'exit 3'
    launch --name twice -n 1 sh -c 'exit 4'
    launch wait twice
    assert_status 4
    start wait twice --next
    waiter=$job
    eventually is_waiting
    launch wait twice --next --timeout 0.2
    assert_status 124
    launch --name other -n 1 false
    launch --name twice -n 1 sh -c 'exit 5'
    select_job "$waiter"
    finish
    assert_status 5
}

@test "wait is not answered by the last run when a new one is about to start, or is refused" {
    for _ in 1 2 3; do
        launch --name train -n 1 true
        capture sh -c 'tutti --name train -n 1 sh -c "exit 3" & tutti wait train'
        assert_status 3
    done
    launch --name train -n 1 true
    capture sh -c 'tutti --bad --name train true & tutti wait train'
    assert_status 2
}

@test "wait says which run it answers for, and what it waits for" {
    launch --name train -n 1 printenv TUTTI_JOB
    id=$output
    launch wait train
    assert_status 0
    assert_says "last run, job $id, which ended .* ago"
    launch wait "$id"
    assert_status 0
    assert_silent
    start wait trian
    await_says 'no job trian .* waiting for it to start'
}

@test "a wait that times out leaves the job alone" {
    start --name slow -n 1 sh -c "$UNTIL_TOLD"
    slow=$job
    await_ready 1
    launch wait slow --timeout 0.2
    assert_status 124
    assert_says 'still runs'
    touch finish
    select_job "$slow"
    finish
    assert_status 0
}

@test "a killed launcher is not mistaken for an earlier success, during the wait or after it" {
    launch --name doomed -n 1 true
    start --name doomed -n 1 sh -c "$UNTIL_TOLD"
    launcher=$job
    await_ready 1
    start wait doomed
    eventually is_connected "$job"
    kill -KILL "$launcher"
    finish
    assert_status 125
    assert_says 'lost.*launcher'
    launch wait doomed
    assert_status 125
}

@test "any host of a job can list it, wait for it and kill it" {
    cluster_up 2
    start --name solver -H n1:2,n2:2 sh -c "$UNTIL_TOLD"
    solver=$job
    await_ready 4
    ON=n2 launch ps --json
    assert_json "$out" '[.jobs[] | .name, [.ranks[].host]]' '["solver",["n1","n1","n2","n2"]]'
    assert_json "$out" '[.jobs[0].ranks[].pid] | sort | join(" ")' "$(printf '%s\n' "${ready[@]}" | sort -n | xargs)"
    ON=n2 start wait
    waiter=$job
    eventually is_connected "$waiter"
    ON=n1 launch kill solver
    assert_status 0
    for each in "$waiter" "$solver"; do
        select_job "$each"
        finish
        assert_status 143
    done
    ON=n2 launch wait solver
    assert_status 143
    assert_clean
}

@test "a waiter on another host learns that the launcher's host has crashed" {
    cluster_up 1
    start --name far -H n1 --host-timeout 2 sh -c "$UNTIL_TOLD"
    await_ready 1
    ON=n1 start wait
    eventually is_connected "$job"
    cluster crash head
    finish
    assert_status 125
    assert_says head
    ON=n1 launch wait far
    assert_status 125
}

@test "ps shows hosts and ranks, and how a job has ended" {
    launch ps
    assert_output 'no job is running'
    start --name shown -n 2 sh -c '[ "$TUTTI_RANK" = 1 ] || exit 0; '"$UNTIL_TOLD"
    shown=$job
    await_ready 1
    shows_exit() { tutti ps shown | grep -q 'exited with 0'; }
    eventually shows_exit
    launch ps
    assert_prints '^job [0-9a-f]{8} \(shown\): running' 'HOST +STATE' "^  1 .* ${ready[0]} +running .*[KM]iB"
    touch finish
    select_job "$shown"
    finish
    launch ps shown
    assert_prints 'ended with status 0'
    launch ps unknown
    assert_status 2
}

@test "ps and wait fail when their output cannot be written" {
    launch --name over -n 1 true
    for verb in ps 'ps --json' 'wait --json'; do
        capture sh -c "tutti $verb over >/dev/full"
        assert_status 125
        assert_says 'cannot write to standard output: No space'
    done
}

@test "ps says which rank a fence waits for" {
    need pmix4
    start --name stalled -n 3 sh -c '[ "$TUTTI_RANK" = 1 ] && exec sleep 60; exec "$0"' "$(program pmix_fence pmix4)"
    names_the_rank() { tutti ps stalled | grep -q 'fence: 2 of 3 ranks; missing rank 1 on'; }
    eventually names_the_rank
}

@test "stacks single out the odd rank, harm nothing, and are shown when the time is up" {
    need ompi4
    start --name stuck -n 3 --timeout 6 "$(program mpi_endings ompi4)" stall
    stuck=$job
    await_ready 3
    is_merged() { tutti ps --stacks stuck >stacks && grep -q '^ranks 0,2 on' stacks; }
    eventually is_merged
    assert_matches "$(grep -m1 '^rank' stacks)" '^rank 1 on'
    assert_equal "$(grep -c MPI_Barrier stacks)" 1
    select_job "$stuck"
    finish
    assert_status 124
    assert_says 'time limit of 6 s' 'rank 1 on' 'sleep' 'ranks 0,2 on' 'MPI_Barrier'
}

@test "stacks neither cut a system call short nor prolong it, and show a rank that sleeps in a write" {
    [[ $(uname -m) == x86_64 ]] || skip "an interrupted call can be repeated only on x86-64"
    start --name touchy -n 1 "$(program undisturbed)"
    eventually tutti ps touchy
    while running "$job"; do
        tutti ps --stacks touchy >/dev/null || true
        sleep 0.05
    done
    finish
    assert_passes

    start --name blocked -n 1 bash -c 'exec 3> >(sleep 60); echo "ready $$"; printf "%200000s" "" >&3'
    await_ready 1
    is_in_write() { tutti ps --stacks blocked | grep -A1 '^rank 0' | grep -q write; }
    eventually is_in_write
}

@test "stacks are of a wrapper's program, and not of the helper that it has started first" {
    start --name wrapped -n 1 bash -c 'exec > >(cat); perl -e "\$x++ for 1..3e6; print qq(ready \$\$\n); close STDOUT; sleep 60"; :'
    await_ready 1
    capture tutti ps --stacks wrapped
    assert_prints Perl_
}

@test "kill passes on a signal, and refuses a name that two jobs have" {
    start --name twin -n 1 sh -c 'trap "echo caught" USR1; '"$UNTIL_TOLD"
    first=$job
    await_ready 1
    launch kill twin --signal USR1
    assert_status 0
    select_job "$first"
    await_output caught
    start --name twin -n 1 sh -c "$UNTIL_TOLD"
    await_ready 1
    launch kill twin
    assert_status 2
    assert_says '2 jobs are named twin'
    launch kill "$(tutti ps --json | jq -r '.jobs[0].job')" --signal KILL
    select_job "$first"
    finish
    assert_status 137
    assert_equal "$(tutti ps --json | jq '.jobs | length')" 1
}

@test "a state directory that others can enter is not used, and the job runs all the same" {
    mkdir -p "$TUTTI_STATE_DIR/tutti-$EUID"
    chmod 777 "$TUTTI_STATE_DIR/tutti-$EUID"
    launch -n 1 echo ran
    assert_status 0
    assert_output ran
    assert_says 'not private'
    assert_equal "$(ls -A "$TUTTI_STATE_DIR/tutti-$EUID")" ''
    launch ps
    assert_status 125
}

@test "only the last 100 records are kept, and that of a job that still runs" {
    start --name old -n 1 sh -c "$UNTIL_TOLD" - 9
    await_ready 1
    seq -f '--name job%g true' 105 >lines
    launch batch lines
    assert_status 0
    assert_equal "$(find "$TUTTI_STATE_DIR" -name '*.json' | wc -l)" 100
    start wait old
    eventually is_connected "$job"
    touch finish
    finish
    assert_status 9
}

@test "a job's record outlasts 100 later jobs that have not ended" {
    launch --name early -n 1 sh -c 'exit 7'
    launch pool start p --default-slots 120
    seq -f '--name job%g --timeout 60 sleep 60' 110 >lines
    start batch --pool p lines
    all_recorded() { (($(find "$TUTTI_STATE_DIR" -name '*.running' | wc -l) == 111)); } # and the batch
    eventually all_recorded
    launch --pool p -n 1 true
    launch wait early --timeout 1
    assert_status 7
}
