# What keeps an unattended job going: spares for hosts that keep failing, health checks, and events.
# shellcheck disable=SC2016 # The ranks' shells expand their scripts.

load harness

setup_file() {
    sandbox_setup_file
    need jq
    cluster_up 0
}

WHERE='echo "$TUTTI_RANK@$TUTTI_HOST"'

on_hosts() { launch --launcher local "$@"; }
logged() { jq -se "any($2)" "$1" >/dev/null 2>&1; }
events() { jq -rs "map($2) | join(\" \")" "$1"; }

@test "a host that is the first cause twice running gives its place to a spare, which is named" {
    on_hosts -H a:1,b:1,c:1 --spares 1 --restarts 3 --events log sh -c '[ $TUTTI_HOST != b ] || exit 3
        [ $TUTTI_RESTART_COUNT = 2 ] || sleep 60;'"$WHERE"
    assert_status 0
    assert_lines 0@a 1@c
    assert_says_once 'the spare host c takes the place of b'
    assert_says 'restarting the job \(1 of 3\)$' 'restarting the job \(2 of 3\) in 500 ms'
    assert_equal "$(events log 'select(.kind | test("^(submit|start|failure|restart|spare|end)$")) | "\(.kind):\(.try)"')" \
        'submit:1 start:1 failure:1 restart:2 start:2 failure:2 restart:3 spare:3 start:3 end:3'
    logged log '.kind == "failure" and .rank == 1 and .host == "b" and .status == 3 and .cause == "exit"'
    logged log '.kind == "spare" and .host == "c" and .replaces == "b"'
    assert_clean
}

@test "a program that fails on any host costs the job no host" {
    on_hosts -H a:1,b:1 --spares 1 --restarts 4 sh -c 'echo $TUTTI_HOST; exit 3'
    assert_status 3
    assert_equal "$(xargs <"$out")" 'a a b b a'
    assert_says 'in 500 ms' 'in 1 s' 'in 2 s'
}

@test "a host that keeps failing stays where the spare could not take its ranks" {
    printf '%s\n' 'a slots=2' 'b slots=1 max_slots=1' >hosts
    on_hosts --hostfile hosts --spares 1 --restarts 2 sh -c '[ $TUTTI_RESTART_COUNT = 2 ] && '"$WHERE"
    assert_status 0
    assert_lines 0@a 1@a
}

@test "a signal or the time limit ends the pause between tries" {
    start -n 1 --restarts 99 false
    await_says 'restarting the job .* in '
    kill -TERM "$job"
    finish
    assert_status 143
    launch -n 1 --restarts 99 --timeout 0.3 false
    assert_status 124
    refute_says '9 of 99'
}

@test "MASTER_ADDR and the order of hosts follow rank 0 to a spare" {
    on_hosts -x MASTER_ADDR=a -H a:1,b:1,c:1 --spares 1 --torch-env --health-check '[ $TUTTI_HOST != a ]' \
        sh -c 'echo $RANK $TUTTI_HOST $GROUP_RANK $MASTER_ADDR'
    assert_lines '0 c 0 localhost' '1 b 1 localhost'
    MASTER_ADDR=a on_hosts -H a:1,b:1,c:1 --spares 1 --torch-env --health-check '[ $TUTTI_HOST != b ]' printenv MASTER_ADDR
    assert_lines a a
}

@test "a host that fails its health check is named with the check's words, and so is a spare" {
    mkdir work
    SICK='a|c' on_hosts -H a:1,b:1,c:1,d:1 --spares 2 --wdir work --events log --health-check '
        touch "checked-$TUTTI_HOST"; setsid sleep 60 &
        ! echo $TUTTI_HOST | grep -qE "$SICK" || { echo "GPU 3 fell off the bus" >&2; exit 7; }' sh -c "$WHERE"
    assert_status 0
    assert_lines 0@d 1@b
    assert_says_once 'on a, ?c, where the health check exited with status 7: GPU 3 fell off the bus'
    assert_equal "$(cd work && echo *)" 'checked-a checked-b checked-c checked-d'
    logged log '.kind == "health-failed" and .hosts == ["a", "c"]'
    assert_clean
}

@test "without a spare the job keeps its size, and a host that recovers serves again" {
    on_hosts -H a:1,b:1 --restarts 1 --health-check '[ $TUTTI_HOST$TUTTI_RESTART_COUNT != b0 ]' sh -c '
        echo "$TUTTI_RESTART_COUNT:$TUTTI_RANK@$TUTTI_HOST"; [ $TUTTI_RESTART_COUNT$TUTTI_RANK != 01 ] && exec touch up
        until [ -e up ]; do sleep 0.01; done; exit 3'
    assert_status 0
    assert_lines 0:0@a 0:1@a 1:0@a 1:1@b
}

@test "too few healthy hosts give 125" {
    on_hosts -H a,b --ppn 1 --health-check '[ $TUTTI_HOST = a ]' echo ran
    assert_status 125
    assert_says 'cannot run without b, which failed the health check'
    launch -n 1 --health-check ./missing echo ran
    assert_status 125
    assert_says 'status 127.*missing'
    assert_output ''
}

@test "a health check that hangs is ended by its time limit, a signal, or the launcher's death" {
    local hangs='setsid sleep 60 & touch up; echo probing; exec sleep 60' signal
    launch -n 1 --start-timeout 1 --health-check "$hangs" echo ran
    assert_status 125
    assert_says 'did not end within 1 s.*probing'
    assert_clean
    for signal in TERM KILL; do
        rm up
        start -n 1 --health-check "$hangs" echo ran
        eventually test -e up
        kill -"$signal" "$job"
        finish
        assert_status $((128 + $(kill -l "$signal")))
        eventually assert_clean
    done
}

@test "jobs of a batch keep off hosts that are sick or keep failing them, and share a file of events" {
    printf '%s\n' "-n 1 sh -c 'echo one \$TUTTI_HOST'" "-n 2 sh -c 'echo two \$TUTTI_HOST'" '-n 3 echo three' >lines
    launch batch --launcher local -H a:1,b:1,c:1 --events log --health-check '[ $TUTTI_HOST != a ]' lines
    assert_equal "$(grep -c . "$out") $(grep -c ' [bc]$' "$out")" '3 3'
    assert_equal "$(jq -sc 'map(select(.kind == "end").status) | sort' log)" '[0,0,125]'
    echo "-n 1 --restarts 2 sh -c 'echo \$TUTTI_HOST; [ \$TUTTI_HOST != a ]'" >lines
    launch batch --launcher local -H a:1,b:1 lines
    assert_status 0
    assert_lines a a b
    assert_clean
}

@test "a detached job checks health and appends events as they happen" {
    echo '{"earlier":true}' >log
    launch run --detach -n 1 --name unattended --events log --health-check 'touch checked' sleep 60
    assert_status 0
    [ -e checked ]
    eventually logged log '.kind == "start" and .name == "unattended" and .format == 1'
    launch kill unattended
    eventually logged log '.kind == "end" and .status == 143 and .cause == "interrupted"'
    logged log '.kind == "signal" and .signal == 15'
    logged log .earlier
}

@test "events have all the fields of format 1, with their types" {
    fields() { jq -r 'to_entries[] | select(.value != null) | "\(.key) \(.value | type)"' "$1" | sort -u; }
    on_hosts -H a:1,b:1 --spares 1 --name solver --events log --health-check '[ $TUTTI_HOST = b ]' false
    fields "$ROOT/tests/formats/events-1.jsonl" >released
    [ -s released ]
    assert_equal "$(comm -23 released <(fields log))" ''
}

@test "a file that cannot take events is refused before the job starts, and a full disk does not end the job" {
    echo 'mesh data' >input
    echo 'touch ran' >lines
    for file in missing/log . input; do
        launch -n 1 --events "$file" touch ran
        assert_status 2
        assert_says 'cannot write events to '
        launch batch --events "$file" lines
        assert_status 2
    done
    [ ! -e ran ]
    assert_equal "$(<input)" 'mesh data'
    launch -n 1 --events /dev/full echo ran
    assert_status 0
    assert_says_once 'cannot write events to /dev/full'
}

@test "a named pipe gets all events" {
    mkfifo pipe
    cat pipe >log &
    launch -n 1 --events pipe sleep 0.1
    wait $!
    assert_equal "$(events log .kind)" 'submit start end'
}

@test "ranks' files mark where each further try begins" {
    launch -n 2 --restarts 1 --keep-going -outfile-pattern 'out.%r' -errfile-pattern err sh -c '
        printf "step $TUTTI_RESTART_COUNT"; [ $TUTTI_RESTART_COUNT = 1 ]'
    assert_status 0
    assert_equal "$(<out.1)" $'step 0\ntutti: try 2 begins\nstep 1'
    assert_equal "$(<err)" 'tutti: try 2 begins'
}
