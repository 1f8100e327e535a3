#!/usr/bin/env bats
# --report on every ending.

load harness

setup() {
    sandbox_setup
    need jq
}

# assert_report STATUS KIND [RANK]
assert_report() {
    assert_status "$1"
    assert_json report.json '[.format, .status, .cause.kind, .cause.rank]' "[1,$1,\"$2\",${3:-null}]"
}

report() { launch --report report.json "$@"; }

@test "a success lists every rank with its process and its use of the machine" {
    report -n 2 --name trial sh -c 'echo "$TUTTI_RANK $$ $TUTTI_JOB"'
    assert_report 0 none
    assert_json report.json '.job as $job | .ranks[] | "\(.rank) \(.pid) \($job)"' "$(sort "$out")"
    assert_json report.json .name trial
    assert_json report.json '[.ranks[] | [.exit, .signal, .max_rss_kb > 0, .cpu_seconds >= 0]] | unique' '[[0,null,true,true]]'
    assert_json report.json '[(.hosts | length), (.events | length > 0)]' '[1,true]'
    assert_matches "$(jq -r '.ranks[0].host' report.json)" "^$(hostname -s)"
    assert_equal "$(ls -A)" report.json
}

@test "peak memory and CPU time are each rank's own" {
    report -n 1 dd if=/dev/zero of=/dev/null bs=100M count=4 status=none : -n 1 sleep 0.1
    assert_json report.json '[.ranks[].max_rss_kb > 100000]' '[true,false]'
    assert_json report.json '.ranks[0].cpu_seconds > .ranks[1].cpu_seconds' true
}

@test "an exit code is told from a signal, and the rank's last errors are kept" {
    report -n 2 sh -c '[ "$TUTTI_RANK" = 0 ] && exec sleep 60; echo "bad mesh" >&2; exit 137'
    assert_report 137 exit 1
    assert_json report.json '.ranks[1] | [.exit, .signal]' '[137,null]'
    assert_matches "$(<report.json)" 'bad mesh'
    report -n 2 sh -c '[ "$TUTTI_RANK" = 0 ] && exec sleep 60; kill -KILL $$'
    assert_report 137 signal 1
    assert_json report.json '.ranks[1] | [.exit, .signal]' '[null,9]'
}

@test "an abort, a missing MPI_Init and a missing MPI_Finalize have their kinds" {
    need ompi4
    report -n 2 "$(program mpi_endings ompi4)" abort 7
    assert_report 7 abort 1
    report -n 2 "$(program mpi_endings ompi4)" before-init
    assert_report 1 no-init 1
    report -n 2 "$(program mpi_endings ompi4)" no-finalize
    assert_report 1 no-finalize 1
}

@test "a missing program, a time limit and unwritable output have their kinds" {
    report -n 1 ./missing
    assert_report 127 not-started 0
    report -n 1 --timeout 0.2 sleep 60
    assert_report 124 timeout
    capture sh -c 'tutti --report report.json -n 1 echo result >/dev/full'
    assert_report 125 output
}

@test "an interrupt and a lost daemon have their kinds" {
    start --report report.json -n 1 sh -c 'echo "ready $$"; exec sleep 60'
    await_ready 1
    kill -TERM "$job"
    finish
    assert_report 143 interrupted
    start --report report.json -n 1 sh -c 'echo "ready $PPID"; exec sleep 60'
    await_ready 1
    kill -KILL "${ready[0]}"
    finish
    assert_report 125 host-lost
}

@test "quotes and bytes that are not UTF-8 leave the report valid" {
    report -n 1 --name 'a "b" \ é' sh -c 'printf "\377\000\033[31m\"x\n" >&2; exit 1' $'\xfe'
    assert_report 1 exit 0
    assert_json report.json .name 'a "b" \ é'
    iconv -f utf-8 -t utf-8 report.json >/dev/null
}

@test "a report that cannot be written is known before the job runs" {
    launch -n 1 --report no/such/folder/report.json touch started
    assert_status 2
    assert_says '^tutti: .*no/such/folder'
    [[ ! -e started ]]
}

@test "a report goes into a named pipe or through a link without replacing it" {
    mkfifo pipe
    background sh -c 'tutti -n 1 --report pipe true & cat pipe; wait'
    finish 10
    assert_json "$out" .status 0
    [[ -p pipe ]]
    ln -s target.json report.json
    report -n 1 true
    assert_json target.json .status 0
    [[ -L report.json ]]
}

@test "a report to /dev/stdout follows the job's output, also in a file" {
    launch -n 1 --report /dev/stdout echo result
    assert_equal "${lines[0]}" result
    assert_json <(tail -n +2 "$out") .status 0
}

@test "the last errors of a rank that aborts or leaves early are kept, and of one that is stopped, but no other's" {
    need ompi4
    for ending in before-init 'abort 3'; do
        launch -n 2 --report report.json sh -c "echo said \$TUTTI_RANK >&2; exec $(program mpi_endings ompi4) $ending"
        assert_json report.json '[.ranks[] | .stderr // "" | contains("said") or contains("ABORT")]' '[true,true]'
    done
    launch -n 2 --keep-going --report report.json sh -c "echo said >&2; exit \$TUTTI_RANK"
    assert_json report.json '[.ranks[].stderr]' '[null,"said\n"]'
}

@test "a job that is refused before anything starts leaves no earlier report standing" {
    for options in '--pool missing' '--preload-files missing'; do
        launch -n 1 --report report.json true
        read -ra options <<<"$options"
        launch "${options[@]}" -n 1 --report report.json true
        assert_status 2
        assert_json report.json '[.status, .cause.kind]' '[2,"not-started"]'
    done
}

@test "a wrong command line leaves no earlier report standing, wherever the mistake is" {
    for options in '--report report.json --bad' '--bad --report report.json' '--bad 3 --report=report.json' \
        '-n many --report report.json' '--hostfile missing --report report.json'; do
        report -n 1 true
        read -ra options <<<"$options"
        launch "${options[@]}" true
        assert_report 2 not-started
    done
    report -n 1 true
    launch --bad echo --report report.json # the program's own option
    assert_json report.json .status 0
}

@test "an earlier report does not outlast a killed launcher, and no report appears before the end" {
    start --report report.json -n 1 sh -c 'echo "ready $$"; until [ -e finish ]; do sleep 0.05; done'
    await_ready 1
    [[ ! -e report.json ]]
    touch finish
    finish
    assert_report 0 none
    start --report report.json -n 1 sh -c 'echo "ready $$"; exec sleep 60'
    await_ready 1
    kill -KILL "$job"
    finish
    assert_json report.json '[.state, .status]' '["running",null]'
}

@test "an earlier report does not outlast a full disk" {
    need root
    mkdir small
    unshare -m mount -t tmpfs none small || skip 'cannot mount'
    capture unshare -m sh -c 'mount -t tmpfs -o size=16k none small && tutti -n 1 --report small/r true
        cat /dev/zero >small/filler; tutti -n 1 --report small/r false; cat small/r'
    assert_says "rank 0 .* status 1"
    refute_prints '"status": 0'
}

@test "an earlier report does not outlast a limit on the size of files" {
    report -n 1 true
    capture bash -c '(ulimit -f 0; tutti -n 1 --report report.json false) 2>&1 | cat'
    refute_matches "$(<report.json)" '"status": 0'
}

@test "a report replaces only an empty file or a report, and keeps its mode" {
    printf '#!/bin/sh\ntouch ran\n' >solver
    echo '{"format": 1, "mesh": "fine"}' >input.json
    ln -s input.json link
    chmod +x solver
    before=$(cksum solver input.json)
    for arguments in './solver input.json' ./solver 'input.json ./solver' 'link ./solver'; do
        read -ra arguments <<<"$arguments"
        launch -n 1 --report "${arguments[@]}"
        assert_status 2
    done
    assert_says 'link: .*is not a report'
    assert_equal "$(cksum solver input.json)" "$before"
    [[ ! -e ran ]]
    launch -n 1 --report result sh -c 'echo 42 >result'
    assert_status 125
    assert_equal "$(<result)" 42
    touch report.json
    for mode in 600 664; do
        chmod "$mode" report.json
        report -n 1 true
        assert_report 0 none
        assert_equal "$(stat -c %a report.json)" "$mode"
    done
}

@test "neither output nor a pool's address is written over a program" {
    printf '#!/bin/sh\n' >solver
    chmod +x solver
    echo '--errfile-pattern solver ls missing' >tasks
    for arguments in '-n 1 --outfile-pattern solver echo a' 'batch tasks' 'pool start p --report-uri solver'; do
        read -ra arguments <<<"$arguments"
        launch "${arguments[@]}"
        assert_status 2
        assert_equal "$(<solver)" '#!/bin/sh'
    done
    echo 'prte-n1-77@0.0;tcp://10.0.0.1:4000' >address
    ln -s address uri
    for name in p q; do
        launch pool start "$name" --report-uri uri
        assert_equal "$(<address)" "tutti://$name"
        launch pool stop "$name"
    done
}

@test "a job in a pool starts when it leaves the queue, and one that never does has run for no time" {
    cluster_up 0
    launch pool start p -H localhost:1
    start --pool p -n 1 sh -c 'echo "ready $$"; exec sleep 60'
    first=$job
    await_ready 1
    is_queued() { on head tutti ps "$1" 2>&1 | grep -q 'waiting, .* since its submission'; }
    start --pool p -n 1 --name never --report never.json true
    eventually is_queued never
    kill -TERM "$job"
    finish
    assert_json never.json '.submitted < .started and .started == .ended' true
    start --pool p -n 1 --name later --report report.json true
    eventually is_queued later
    now=$(date +%s.%2N)
    kill -TERM "$first"
    finish
    assert_json report.json ".started >= $now - 0.002 and .submitted < .started" true
}
