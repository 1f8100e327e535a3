# Jobs that go on without a rank or a host, and jobs that start again.
# shellcheck disable=SC2016 # The ranks' shells expand their scripts.

load harness

UNTIL_TOLD='echo "ready $$ $TUTTI_RANK"; until [ -e finish ]; do sleep 0.05; done; echo "finished $TUTTI_RANK"'

pid_of_rank() { awk -v rank="$1" '$1 == "ready" && $3 == rank { print $2 }' "$out"; }

@test "a lost rank gets one line when it happens, and the job ends well without it" {
    start -n 3 --recoverable --report report.json sh -c "$UNTIL_TOLD"
    await_ready 3
    kill -KILL "$(pid_of_rank 1)"
    await_says 'rank 1 .*SIGKILL.*the job goes on'
    touch finish
    finish
    assert_status 0
    assert_prints 'finished 0' 'finished 2'
    assert_equal "$(wc -l <"$err")" 1
    assert_json report.json '[.status, .cause.kind, [.ranks[] | select(.lost).rank]]' '[0,"none",[1]]'
    assert_clean
}

@test "a survivor's exit code fails a recoverable job, but stops no other rank" {
    launch -n 3 --recoverable sh -c 'case $TUTTI_RANK in 0) kill -KILL $$ ;; 1) exit 4 ;; 2) sleep 0.5; echo late ;; esac'
    assert_status 4
    assert_output late
    assert_says 'rank 1 .*status 4'
}

@test "a job that loses every rank fails with the first loss" {
    launch -n 2 --recoverable --report report.json sh -c '[ "$TUTTI_RANK" = 0 ] && kill -SEGV $$; sleep 0.3; kill -KILL $$'
    assert_status 139
    assert_says 'every rank is lost'
    assert_json report.json '[.cause.kind, .cause.rank]' '["signal",0]'
}

@test "many ranks that are lost at once take few lines, and the rank that fails the job keeps its last errors" {
    launch -n 80 --recoverable --report report.json sh -c '
        echo oops >&2; [ "$TUTTI_RANK" = 0 ] || kill -KILL $$
        until [ "$(tutti ps --json | grep -c \"lost\")" = 79 ]; do sleep 0.1; done; exit 3'
    assert_status 3
    assert_says 'ranks .*: each was killed by SIGKILL'
    (($(grep -c SIGKILL "$err") < 40))
    assert_json report.json '.ranks[0].stderr' oops
}

@test "a time limit is named even if a rank has failed the job before" {
    launch -n 2 --recoverable --timeout 1 sh -c '[ "$TUTTI_RANK" = 0 ] && exit 4; exec sleep 60'
    assert_status 4
    assert_says 'status 4' 'time limit'
}

@test "an abort after a loss gives its code, and the loss is the cause" {
    need ompi5
    start -n 3 --with-ft ulfm --report report.json "$(program mpi_ulfm_watch ompi5)" give-up
    await_ready 3
    kill -KILL "$(awk '$4 == 2 { print $2 }' "$out")"
    finish
    assert_status 5
    assert_says 'first cause: rank 2 .*SIGKILL' 'as a consequence, rank 0 .*aborted'
    assert_json report.json '[.status, .cause.kind, .cause.rank]' '[5,"signal",2]'
    assert_clean
}

@test "a recoverable job outlives a host, whose ranks are reported as unknown" {
    cluster_up 0
    start --launcher local -H alpha:1,beta:2 --recoverable --report report.json sh -c "$UNTIL_TOLD"
    await_ready 3
    kill -KILL "$(parent "$(pid_of_rank 2)")"
    await_says 'lost beta: .*SIGKILL.*goes on without ranks 1-2'
    touch finish
    finish
    assert_status 0
    assert_json report.json '[[.ranks[].state], [.hosts[].state]]' '[["exited","unknown","unknown"],["up","lost"]]'
    assert_clean
}

@test "replacements are spawned again and again, and hear of later losses" {
    need ompi5
    cluster_up 0
    launch -n 3 --with-ft ulfm "$(program mpi_ulfm_mend ompi5)" 3 rank
    assert_passes
    assert_equal "$(grep -c 'SIGKILL.*the job goes on' "$err")" 3
    assert_clean
}

@test "the ranks of lost hosts are replaced on spares" {
    need ompi5
    cluster_up 0
    launch --launcher local -H a:1,b:1,c:1,d:1,e:1,f:1 --spares 3 --with-ft ulfm --report report.json \
        "$(program mpi_ulfm_mend ompi5)" 3 host
    assert_passes
    assert_says 'lost b: .*without rank 1$' 'lost d: .*without rank 0 of spawned world 2'
    assert_json report.json '[.ranks[] | select(.state == "exited").host]' '["a","e","f"]'
    assert_clean
}

@test "a failed job restarts until it succeeds, never beside an old rank" {
    launch -n 2 --restarts 3 --report report.json sh -c '
        flock -n "lock$TUTTI_RANK" true || exit 99
        flock "lock$TUTTI_RANK" setsid sleep 60 >/dev/null 2>&1 &
        echo "$TUTTI_RESTART_COUNT:$TUTTI_RANK"; touch "up$TUTTI_RESTART_COUNT.$TUTTI_RANK"
        [ "$TUTTI_RESTART_COUNT" = 2 ] && exit 0
        until [ -e "up$TUTTI_RESTART_COUNT.0" ]; do sleep 0.01; done
        [ "$TUTTI_RANK" = 1 ] && exit 3; sleep 60'
    assert_status 0
    assert_lines 0:0 0:1 1:0 1:1 2:0 2:1
    assert_says 'restarting the job \(2 of 3\)'
    assert_json report.json '[.restarts, .cause.kind]' '[2,"none"]'
    assert_clean
}

@test "a job that keeps failing ends with its last status" {
    launch -n 1 --restarts 2 sh -c 'echo try; exit $((TUTTI_RESTART_COUNT + 3))'
    assert_status 5
    assert_lines try try try
}

@test "jobs of both MPI families restart" {
    need ompi4 mpich4
    for library in ompi4 mpich4; do
        launch -n 2 --restarts 1 sh -c '[ "$TUTTI_RESTART_COUNT" = 0 ] && exec "$0" abort 7; exec "$1" 2 1' \
            "$(program mpi_endings $library)" "$(program mpi_hello $library)"
        assert_passes
    done
    assert_clean
}

@test "an interrupt, a time limit and a program that cannot start are not retried" {
    start -n 1 --restarts 5 sh -c 'echo "ready $$"; exec sleep 60'
    await_ready 1
    kill -TERM "$job"
    finish
    assert_status 143
    refute_says restart
    launch -n 1 --restarts 5 --timeout 0.2 sleep 60
    assert_status 124
    refute_says restart
    launch -n 1 --restarts 5 ./missing
    assert_status 127
    refute_says restart
    launch -n 1 --restarts 5 sh -c ./missing
    assert_status 127
    refute_says restart
}

@test "a time limit or an interrupt that forestalls a restart is the job's cause" {
    local lingers='trap "" TERM; if [ "$TUTTI_RANK" = 0 ]; then touch deaf; exec sleep 60; fi
        until rm deaf 2>/dev/null; do sleep 0.05; done; exit 3'
    launch -n 2 --restarts 1 --timeout 2 --grace 3 --report report.json sh -c "$lingers"
    assert_status 124
    assert_says_once 'rank 1 .*status 3'
    assert_says_once 'time limit'
    assert_json report.json .cause.kind timeout
    start -n 2 --restarts 1 --report report.json sh -c "$lingers"
    await_says 'rank 1 .*status 3'
    kill -INT "$job"
    finish
    assert_status 130
    assert_json report.json .cause.kind interrupted
    assert_clean
}

@test "a spare takes the place of a lost host, and the other ranks keep theirs" {
    cluster_up 0
    start --launcher local -H a:1,b:1,c:1,d:1 --restarts 1 --spares 1 sh -c \
        'echo "ready $$ $TUTTI_RANK"; [ "$TUTTI_RESTART_COUNT" = 1 ] || sleep 60; echo "$TUTTI_RANK@$TUTTI_HOST"'
    await_ready 3
    kill -KILL "$(parent "$(pid_of_rank 1)")"
    finish
    assert_status 0
    assert_equal "$(grep @ "$out" | sort | xargs)" '0@a 1@d 2@c'
    assert_clean
}

@test "without a spare, a host whose daemon was killed gets a new one, and the preloaded files" {
    cluster_up 0
    echo shipped >cargo
    start --launcher local -H a:1,b:1 --restarts 1 --preload-files cargo sh -c \
        'echo "ready $$ $TUTTI_RANK"; [ "$TUTTI_RESTART_COUNT" = 1 ] || sleep 60; echo "$TUTTI_RANK@$TUTTI_HOST $(cat "$TUTTI_PRELOAD_DIR/cargo")"'
    await_ready 2
    kill -KILL "$(parent "$(pid_of_rank 0)")"
    finish
    assert_status 0
    assert_equal "$(grep @ "$out" | sort | xargs)" '0@a shipped 1@b shipped'
    assert_clean
}

@test "a job on this host alone restarts after its daemon was killed" {
    start -n 2 --restarts 1 sh -c 'echo "ready $$ $TUTTI_RANK"; [ "$TUTTI_RESTART_COUNT" = 1 ] || sleep 60'
    await_ready 2
    kill -KILL "$(parent "$(pid_of_rank 0)")"
    finish
    assert_status 0
    assert_says 'lost .*SIGKILL' 'restarting the job'
    assert_clean
}

@test "a restarted job keeps its size on the hosts that are left" {
    cluster_up 0
    start --launcher local -H a:1,b:1 --restarts 1 --host-timeout 2 sh -c \
        'echo "ready $$ $TUTTI_RANK"; [ "$TUTTI_RESTART_COUNT" = 1 ] || sleep 60; echo "$TUTTI_SIZE@$TUTTI_HOST"'
    await_ready 2
    kill -STOP "$(parent "$(pid_of_rank 1)")"
    finish
    assert_status 0
    assert_equal "$(grep @ "$out" | xargs)" '2@a 2@a'
}

@test "a restart puts no more ranks on a host than --ppn and its kin allow" {
    cluster_up 0
    printf '%s slots=1 max_slots=1\n' a b c >limited
    local asked
    for asked in '-H a,b,c --ppn 1' '-H a,b,c -ppn 1 -n 3' '-H a,b,c -ppn 1 -n 6' '-H a,b,c -N 1' \
        '-H a,b,c --map-by ppr:1:node -n 3' '--hostfile limited' '--hostfile limited -n 3'; do
        # shellcheck disable=SC2086 # It holds several words.
        launch --launcher local $asked --restarts 1 --host-timeout 1 --grace 0 sh -c '
            [ "$TUTTI_RESTART_COUNT" = 0 ] || exec echo crowded
            [ "$TUTTI_HOST" = c ] && kill -STOP $PPID; exec sleep 60'
        assert_status 125
        assert_says 'too few hosts are left'
        assert_output ''
    done
}

@test "a restart under --ppn uses a host that had room" {
    cluster_up 0
    launch --launcher local -H a,b,c --ppn 2 -n 4 --restarts 1 --host-timeout 2 sh -c '
        [ "$TUTTI_RESTART_COUNT" = 0 ] || exec echo "$TUTTI_RANK@$TUTTI_HOST"
        [ "$TUTTI_RANK" = 0 ] && kill -STOP $PPID; exec sleep 60'
    assert_status 0
    assert_lines 0@b 1@b 2@c 3@c
}

@test "a spare makes up for a host that does not start" {
    cluster_up 2
    launch -H nowhere:1,n1:1,n2:1 --spares 1 --restarts 1 sh -c 'echo "$TUTTI_RANK@$(hostname)"'
    assert_status 0
    assert_lines 0@n2 1@n1
    assert_says 'cannot start on nowhere'
}

@test "the manual's checkpoint example resumes where it failed" {
    launch -n 2 --restarts 2 "$ROOT/examples/checkpoint.sh"
    assert_status 0
    assert_prints 'rank 1 resumes at step 3' 'rank 0 is done' 'rank 1 is done'
}

@test "the manual's ULFM example goes on with the survivors" {
    need ompi5
    OMPI_CC=gcc "$(prefix ompi5)/bin/mpicc" "$ROOT/examples/shrink.c" -o shrink
    launch -n 4 --with-ft ulfm ./shrink
    assert_status 0
    assert_prints 'finished with 3 ranks'
    refute_says abort
}

@test "with ULFM, a lost rank's last lines are not left in its buffer" {
    launch -n 2 --with-ft ulfm env -u PYTHONUNBUFFERED python3 -c 'import os
print(os.environ["TUTTI_RANK"])
if os.environ["TUTTI_RANK"] == "1": os.kill(os.getpid(), 9)'
    assert_status 0
    assert_lines 0 1
}
