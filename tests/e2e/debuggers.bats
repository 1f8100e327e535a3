#!/usr/bin/env bats
# tutti gdb, the MPIR interface and PMIx tools.
# shellcheck disable=SC2016,SC2154 # gdb and the ranks' shell expand these; the harness sets the rest.

load harness

# Reads the MPIR table as "entry RANK HOST PID EXECUTABLE", without the help of debug information.
write_table_script() {
    cat >table.gdb <<'END'
set $rank = 0
while $rank < *(int *)&MPIR_proctable_size
  set $entry = *(char ***)&MPIR_proctable + 3 * $rank
  printf "entry %d %s %d %s\n", $rank, $entry[0], *(int *)($entry + 2), $entry[1]
  set $rank = $rank + 1
end
printf "state %d\n", *(int *)&MPIR_debug_state
END
}

# launch_under_mpir LAUNCHER GDB_COMMAND ARGS...: prints the table at MPIR_Breakpoint, and runs that command.
launch_under_mpir() {
    write_table_script
    ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 capture gdb -nx -batch -ex starti \
        -ex 'set *(int *)&MPIR_being_debugged = 1' -ex 'break MPIR_Breakpoint' -ex continue -x table.gdb -ex "$2" \
        -ex continue -ex 'printf "then %d %s\n", *(int *)&MPIR_debug_state, *(char **)&MPIR_debug_abort_string' \
        --args "$1" "${@:3}"
}

# pid_of RANK: from the job's lines "ready PID RANK ...".
pid_of() { awk -v rank="$1" '$1 == "ready" && $3 == rank { print $2 }' "${2:-$out}"; }

is_traced() { ! grep -qE '^TracerPid:\s+0$' "/proc/$1/status"; }
is_free() { ! is_traced "$1" && ! grep -qE '^State:\s+[Tt]' "/proc/$1/status"; }
has_tool_file() { compgen -G "$TMPDIR/tutti-*/pmix.*.tool.$1" >/dev/null; }

@test "gdb opens on the MPI program behind wrappers, on its host, and the job goes on" {
    need gdb
    cluster_up 2
    start -n 2 -H n1,n2 --name stuck sh -c 'sleep 50 & timeout 50 "$0" | cat; kill $!' "$(program mpi_linger mpich4)"
    await_ready 2
    local launcher=$job
    launch gdb stuck 1 -nx -batch -ex bt -ex 'print own_rank' -ex 'shell echo "host $(hostname)" >&2' -ex 'quit 7'
    assert_status 7
    assert_prints 'await_stop .*mpi_linger.c:[0-9]+' '^\$1 = 1$'
    assert_says '^host n2'
    touch stop
    select_job "$launcher" && finish
    assert_status 0
    assert_prints '^ready [0-9]+ 1 2$'
    assert_clean
}

@test "gdb stays with a program that waits for a lock, and does not go down to its worker" {
    need gdb python3
    start --name pooled -n 1 python3 -c 'import multiprocessing, os, time
pool = multiprocessing.Pool(1)
print("ready", os.getpid(), flush=True)
pool.apply(time.sleep, [50])'
    await_ready 1
    capture tutti gdb pooled 0 -batch -ex 'info inferiors'
    assert_prints "process ${ready[0]} "
}

@test "gdb works in Slurm, where nobody may log in" {
    need gdb
    slurm_up 2
    : >"$CLUSTER_DIR/home/.ssh/authorized_keys"
    background salloc -Q -N 2 "$TUTTI" -n 2 --map-by node --name stuck sh -c 'echo ready; sleep 50; :'
    await_ready 2
    launch gdb stuck 1 -nx -batch -ex 'info proc exe' -ex 'shell hostname'
    assert_status 0
    assert_prints "^exe = .*/sleep'" '^n2'
    launch kill stuck
}

@test "gdb reads commands from a pipe or a file, and all its output arrives" {
    need gdb
    start -n 1 --name stuck sh -c 'echo ready; exec sleep 50'
    await_ready 1
    printf '%s\n' 'shell seq 100000' 'print 6 * 7' >commands
    launch gdb stuck 0 -nx -q <commands
    assert_status 0
    assert_prints '\$1 = 42'
    assert_equal "$(grep -cE '^(\(gdb\) )?[0-9]+$' "$out")" 100000
    capture sh -c 'echo "print 7 * 8" | tutti gdb stuck 1:0 -nx -q'
    assert_prints '\$1 = 56'
    capture sh -c 'tutti gdb stuck 0 -nx -batch >/dev/null; cat' <commands
    assert_prints '^shell seq'
}

@test "on a terminal gdb has one too, and Ctrl-C goes to it alone" {
    need gdb
    start -n 1 --name stuck sh -c 'echo "ready $$"; exec sleep 50'
    await_ready 1
    terminal_open
    enter 'before=$(stty -g); tutti gdb stuck 0 -nx -q'
    await_output '\(gdb\)'
    enter 'shell stty size'
    await_output '^40 132'
    enter continue
    await_output Continuing
    eventually grep -qE '^State:\s+S' "/proc/${ready[0]}/status"
    press ctrl-c
    await_output 'received signal SIGINT'
    enter detach
    enter quit
    await_prompt
    assert_status 0
    enter '[ "$before" = "$(stty -g)" ]'
    await_prompt
    assert_status 0
    is_free "${ready[0]}"
}

@test "a gdb whose user has gone lets the rank go, and one at its prompt does not keep a job from ending" {
    need gdb
    start -n 1 --grace 0.2 --name stuck sh -c 'echo "ready $$"; exec sleep 50'
    await_ready 1
    local launcher=$job session
    mkfifo silence
    start gdb stuck 0 -nx -q <>silence
    await_output '\(gdb\)'
    is_traced "${ready[0]}"
    kill -KILL "$job"
    eventually is_free "${ready[0]}"

    start gdb stuck 0 -nx -q <>silence
    await_output '\(gdb\)'
    session=$job
    kill -TERM "$launcher"
    select_job "$launcher" && finish 20
    assert_status 143
    select_job "$session" && finish 20
    assert_status 125
    assert_says 'gdb with it'
    assert_clean
}

@test "gdb and PMIx tools reach a job in a pool, and the pool outlives it" {
    need gdb
    launch pool start shared
    start --pool shared -n 1 --name stuck sh -c 'echo "ready $$"; exec sleep 50'
    await_ready 1
    local launcher=$job
    launch gdb stuck 0 -nx -batch -ex 'info proc'
    assert_prints "^process ${ready[0]}$"
    capture "$(program pmix_tool pmix4)" "$launcher"
    assert_prints "^0 [^ ]+ ${ready[0]} "
    launch gdb stuck 0 -nx -batch -ex kill
    select_job "$launcher" && finish
    assert_status 137
    launch --pool shared -n 1 true
    assert_status 0
    launch pool stop shared
    assert_clean
}

@test "gdb says what is wrong with a job, a rank or a host" {
    start -n 2 --name stuck sh -c 'echo "ready $$ $TUTTI_RANK"; [ "$PMI_RANK" = 1 ] || exec sleep 50'
    await_ready 2
    launch gdb stuck
    assert_status 2
    assert_says 'needs .* a rank'
    launch gdb stuck -batch
    assert_status 2
    assert_says "'-batch' is not a rank"
    launch gdb other 0
    assert_status 2
    assert_says 'no job other'
    launch gdb stuck 2
    assert_status 2
    assert_says 'no rank 2: the last is 1'
    launch gdb stuck 2:0
    assert_says 'no world 2'
    eventually sh -c 'tutti gdb stuck 1 -batch 2>&1 | grep -qE "rank 1 .* has ended"'
    capture env PATH=/nowhere "$TUTTI" gdb stuck 0
    assert_status 127
    assert_says "on .*'gdb'.*not found"
}

@test "MPIR: every MPI waits in MPI_Init until the debugger has seen the programs behind the wrappers" {
    need gdb
    local library app
    for library in ompi4 ompi5 mpich4 mpich5; do
        app=$(program mpi_linger $library)
        rm -f initialized.* && touch stop
        launch_under_mpir "$TUTTI" 'shell sleep 0.7; echo past: initialized.*' -n 2 sh -c 'sleep 0.4; "$0"; exit $?' "$app"
        assert_prints '^state 1$' '^past: initialized.\*$' '^ready [0-9]+ 1 2$' 'exited normally' \
            "^entry 0 [^ ]+ $(pid_of 0) $app$" "^entry 1 [^ ]+ $(pid_of 1) $app$"
    done
}

@test "MPIR: a stripped launcher shows programs without MPI, and why a job has failed" {
    need gdb strip
    strip -o stripped "$TUTTI"
    launch_under_mpir ./stripped 'shell touch stop' -n 2 sh -c \
        'echo "ready $$ $PMI_RANK"; until [ -e stop ]; do :; done; [ "$PMI_RANK" = 0 ] || exit 3'
    assert_prints "^entry 1 [^ ]+ $(pid_of 1) /" '^then 2 .*rank 1 .*3'
}

table_has() { capture gdb -nx -batch -p "$1" -x table.gdb && grep -qE "$2" "$out"; }

@test "MPIR: a debugger that attaches finds the table, also after a restart" {
    need gdb
    local app launcher log
    app=$(program mpi_linger mpich4)
    write_table_script
    start -n 2 --restarts 1 sh -c '"$0"; exit $?' "$app"
    await_ready 2
    launcher=$job log=$out
    eventually table_has "$launcher" "^entry 1 [^ ]+ $(pid_of 1) $app$"
    kill -KILL "${ready[0]}"
    select_job "$launcher" && await_ready 4
    eventually table_has "$launcher" "^entry 1 [^ ]+ $(pid_of 1 "$log" | tail -n 1) $app$"
    touch stop
    select_job "$launcher" && finish
    assert_status 0
}

@test "PMIx tools of each release read the namespaces and the process table" {
    cluster_up 2
    local app library launcher rows
    app=$(program mpi_linger ompi4)
    start -n 3 -H n1:2,n2 sh -c 'echo "world $PMIX_NAMESPACE"; "$0"; exit $?' "$app"
    await_ready 3
    launcher=$job
    rows=("$(grep -m 1 ^world "$out")" "0 n1 $(pid_of 0) $app running" "1 n1 $(pid_of 1) $app running"
        "2 n2 $(pid_of 2) $app running")
    refute_matches "$(cat "/proc/$launcher/maps")$(processes)" 'libpmix' 'serve-tools'
    for library in pmix4 pmix5 pmix6; do
        capture "$(program pmix_tool $library)" "$launcher"
        assert_status 0
        assert_lines "${rows[@]}"
    done
    capture "$(program pmix_tool pmix5)" "$launcher" n2
    assert_lines "${rows[0]}" "${rows[3]}"
    touch stop
    select_job "$launcher" && finish
    assert_status 0
    assert_silent
    assert_clean
}

@test "a PMIx tool of another user is refused, even with the launcher's address" {
    need root setpriv
    cp "$(program pmix_tool pmix4)" tool
    start -n 1 sh -c 'echo ready; exec sleep 50'
    await_ready 1
    local launcher=$job
    eventually has_tool_file "$launcher"
    mkdir -m 777 copy && install -m 644 "$TMPDIR"/tutti-*/pmix.*.tool."$launcher" copy
    capture setpriv --reuid 65534 --regid 65534 --clear-groups env TMPDIR="$PWD/copy" ./tool "$launcher"
    assert_status 1
    assert_says 'FAIL connect'
    capture env TMPDIR="$PWD/copy" ./tool "$launcher"
    assert_prints '^0 .*/sleep running$'
}

@test "a killed launcher's tool server ends, and its file goes" {
    start -n 1 sh -c 'echo ready; exec sleep 50'
    await_ready 1
    local launcher=$job
    eventually has_tool_file "$launcher"
    capture "$(program pmix_tool pmix4)" "$launcher"
    assert_status 0
    kill -KILL "$launcher"
    select_job "$launcher" && finish
    assert_clean
    assert_equal "$(ls "$TMPDIR")" ''

    launch pool start kept
    start --pool kept -n 1 sleep 50
    eventually has_tool_file "$job"
    kill -KILL "$job"
    eventually test ! -e "$TMPDIR/tutti-$UID"
    tutti pool stop kept
}

@test "the time limit for stalls holds once a parallel debugger has let the ranks go" {
    need gdb mpich4
    capture gdb -q -batch -ex 'break main' -ex run -ex 'set var MPIR_being_debugged = 1' -ex continue \
        --args "$TUTTI" -n 2 --stall-timeout 1 --timeout 20 "$(program mpi_laggard mpich4)" 2 1 never
    assert_says 'has stalled'
}
