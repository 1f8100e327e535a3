# Hosts that are all given the same command, with no ssh between them.
# shellcheck disable=SC2016 # The ranks' shells expand their scripts.

load harness

export TUTTI_KEY=7c1e94b0d35a48f2b6e08d7a19c4f35e
SAVES='trap "sleep 0.3; echo saved; exit 0" TERM; echo "ready $$ of $TUTTI_SIZE try $TUTTI_RESTART_COUNT rank $TUTTI_RANK"
    until [ -e finish ]; do sleep 0.05 & wait; done'

setup_file() {
    sandbox_setup_file
    cluster_up 4
}

# member HOST NNODES ARGUMENT...: starts the host's command, and sets the variable HOST to its pid.
member() {
    ON=$1 start --join n1:29400 --nnodes "$2" --agent false "${@:3}"
    printf -v "$1" %s "$job"
}

# ends HOST STATUS
ends() {
    select_job "${!1}"
    finish
    assert_status "$2"
}

# sees HOST PATTERN
sees() { select_job "${!1}" && await_output "$2"; }

@test "every MPI forms one job, whichever host comes first" {
    need ompi4 ompi5 mpich5
    for library in ompi4 ompi5 mpich5; do
        for host in n2 n1; do member $host 2 --ppn 2 "$(program mpi_hello $library)" 4 2; done
        ends n2 0
        ends n1 0
        assert_passes
    done
    assert_clean
}

@test "each command gets its own ranks' output, environment and files, and the job's verdict" {
    script='echo "$TUTTI_RANK $GROUP_RANK $MASTER_ADDR $MINE ${TUTTI_KEY-no key}"; touch "$TUTTI_RANK"
        [ $TUTTI_RANK = 0 ] && exec sleep 60; until [ -e 0 ]; do sleep 0.05; done; exit 9'
    MINE=one member n1 2 --node-rank 1 --ppn 1 --torch-env --output-filename out sh -c "$script"
    MINE=two member n2 2 --node-rank 0 --ppn 1 --torch-env --output-filename out sh -c "$script"
    address=$(on n1 getent hosts n2 | cut -d ' ' -f 1)
    ends n1 9
    assert_output "1 1 $address one no key"
    assert_says_once 'rank 1 on n1 .*status 9'
    ends n2 9
    assert_output "0 0 $address two no key"
    assert_says_once 'rank 1 on n1 .*status 9'
    assert_equal "$(cut -c 1 out/1/rank.[01]/stdout | paste -s)" $'0\t1'
    assert_clean
}

@test "output that a joined host cannot write fails the job on every host" {
    member n1 2 --ppn 1 echo hello
    ON=n2 background sh -c '"$0" --join n1:29400 --nnodes 2 --ppn 1 echo hello >/dev/full' "$TUTTI"
    finish
    assert_status 125
    ends n1 125
    assert_says 'cannot write standard output'
}

@test "hosts that do not belong are refused with the reason, and the job waits on" {
    member n1 3 --ppn 1 --node-rank 0 hostname
    member n2 3 --ppn 1 --node-rank 1 hostname
    await_says '2 of 3'
    TUTTI_KEY=0d9b27c4e8a1436f95d0b7a2c6e3f184 member n4 3 --ppn 1 hostname
    ends n4 125
    assert_says 'key in TUTTI_KEY is not that of the job'
    member n4 3 --ppn 1 date
    ends n4 125
    assert_says "another job: it has 'date', but the head has 'hostname'"
    member n4 4 --ppn 1 hostname
    ends n4 125
    assert_says 'another job: it has --nnodes 4'
    for taken in 0 1; do
        member n4 3 --ppn 1 --node-rank $taken hostname
        ends n4 125
        assert_says "--node-rank $taken, which n$((taken + 1)) has taken"
    done
    sed "s/$(tutti --version | grep -oE '[0-9]+\.[0-9]+\.[0-9]+' | head -n 1)/9.9.9/g" "$TUTTI" >other
    chmod +x other
    TUTTI=$PWD/other member n4 3 --ppn 1 hostname
    ends n4 125
    assert_says 'it has tutti version 9\.9\.9'
    member n3 3 --ppn 1 hostname
    for host in n1 n2 n3; do
        ends $host 0
        assert_output $host
    done
}

@test "a key is made once for a shared home, and a guessable or public one is refused" {
    unset TUTTI_KEY
    for host in n1 n2 n3; do
        ON=$host background env HOME="$PWD" "$TUTTI" --join n1 --nnodes 3 --ppn 1 true
        printf -v $host %s "$job"
    done
    for host in n1 n2 n3; do ends $host 0; done
    assert_equal "$(stat -c '%n %a' .tutti/*)" '.tutti/join-key 600'

    printf '\xef\xbb\xbf%s\r\n' "$(<.tutti/join-key)" >saved
    member n2 2 --key-file saved true
    TUTTI_KEY=$(<.tutti/join-key) member n1 2 true
    ends n2 0
    ends n1 0

    chmod g+r .tutti/join-key
    ON=n1 capture env HOME="$PWD" "$TUTTI" --join n1 --nnodes 1 true
    assert_status 2
    assert_says 'not private'
    for key in '' secret passwordpasswordpassword 0123456789abcdef0123456789abcdef; do
        TUTTI_KEY=$key member n1 1 true
        ends n1 2
        assert_says 'key in TUTTI_KEY is (empty|too short or too regular)'
    done
}

@test "a wait says how many hosts have come, and ends" {
    member n1 2 --start-timeout 1.5 true
    ON=n2 launch --join nowhere:29400 --nnodes 2 --start-timeout 0.2 true
    assert_status 125
    assert_says 'nowhere:29400 within 200 ms: the name does not resolve'
    ends n1 125
    assert_says 'waiting: 1 of 2 hosts' 'only 1 of 2 hosts'
    assert_clean
}

@test "a name that resolves late is waited for, by process 1 too" {
    for host in n1 n2; do
        ON=$host background unshare --pid --fork --mount-proc "$TUTTI" --join late --nnodes 2 --ppn 1 \
            sh -c 'echo "$TUTTI_SIZE"'
        printf -v $host %s "$job"
    done
    sleep 0.3
    on n1 sh -c 'echo "$(getent hosts n1 | grep -oE "^[^ ]+") late"' >>"$CLUSTER_DIR/etc/hosts"
    for host in n1 n2; do
        ends $host 0
        assert_output 2
    done
}

@test "two commands on one machine are two hosts" {
    for copy in n1 n2; do
        ON=n1 start --join localhost:29400 --nnodes 2 --ppn 1 sh -c 'echo "$TUTTI_SIZE $TUTTI_LOCAL_SIZE"'
        printf -v $copy %s "$job"
    done
    for copy in n1 n2; do
        ends $copy 0
        assert_output '2 1'
    done
}

@test "hosts that join form a tree" {
    for host in n1 n2 n3 n4; do member $host 4 --ppn 1 --fanout 1 sh -c "$SAVES"; done
    has_one_link() { [[ $(on n1 ss -Htn state established | wc -l) == 1 ]]; }
    sees n4 ready
    eventually has_one_link
    touch finish
    for host in n1 n2 n3 n4; do ends $host 0; done
}

@test "a host that is told to go gives all ranks their grace, and is replaced, as is the head's" {
    line=(2 --ppn 1 --restarts 2 sh -c "$SAVES")
    member n1 "${line[@]}"
    member n2 "${line[@]}"
    sees n1 ready
    sees n2 ready
    kill -TERM "$job"
    ends n2 143
    assert_prints saved
    sees n1 saved
    member n3 "${line[@]}"
    sees n3 'of 2 try 1'

    sees n1 'try 1'
    kill -TERM "$job"
    ends n1 143
    sees n3 saved
    member n1 "${line[@]}"
    sees n1 'of 2 try 2'
    sees n3 'of 2 try 2'

    kill -KILL "$job"
    ends n1 125
    assert_says 'lost n3'
    assert_clean
}

@test "the others wait for a head that was killed" {
    line=(2 --ppn 1 --restarts 1 sh -c "$SAVES")
    member n2 "${line[@]}"
    member n1 "${line[@]}"
    sees n2 ready
    sees n1 ready
    kill -KILL "$job"
    finish
    member n1 "${line[@]}"
    sees n2 'try 1'
    sees n1 'try 1'
    kill -KILL "$job"
    ends n2 125
    assert_says 'lost the job'
    assert_equal "$(grep -c saved "$out")" 2
}

@test "what ranks write in their grace is printed although the head is gone" {
    line=(2 --ppn 1 sh -c 'trap "seq 500000; printf end; exit" TERM; echo ready; sleep 60 & wait')
    member n1 "${line[@]}"
    member n2 "${line[@]}"
    sees n2 ready
    select_job "$n1"
    kill -KILL "$job"
    ends n2 125
    assert_equal "$(tail -n 2 "$out")" $'500000\nend'
    assert_equal "$(grep -c . "$out")" 500002
}

@test "no try starts beside the ranks of a head that is cut off" {
    line=(--join service --nnodes 2 --ppn 1 --restarts 1 --host-timeout 2 --grace 2 sh -c '
        trap "" TERM; [ $TUTTI_RANK = 1 ] || { exec 9>lock; flock -n 9 || echo overlap; }
        echo "ready $TUTTI_RESTART_COUNT"; [ $TUTTI_RESTART_COUNT = 1 ] || exec sleep 60')
    name() { on "$1" sh -c 'echo "$(getent hosts "$0" | grep -oE "^[^ ]+") service"' "$1" >>"$CLUSTER_DIR/etc/hosts"; }
    cp "$CLUSTER_DIR/etc/hosts" hosts
    name n1
    for host in n1 n2; do
        ON=$host start "${line[@]}"
        printf -v $host %s "$job"
    done
    sees n1 ready
    sees n2 ready
    cluster cut n1
    cat hosts >"$CLUSTER_DIR/etc/hosts"
    name n3
    ON=n3 launch "${line[@]}"
    assert_output 'ready 1'
    ends n2 0
}

@test "an elastic job grows and shrinks without --restarts, and a rank's failure still ends it" {
    line=(2:3 --ppn 1 sh -c "$SAVES")
    member n1 "${line[@]}"
    member n2 "${line[@]}"
    sees n1 'of 2 try 0'
    sees n2 'of 2 try 0'
    member n3 "${line[@]}"
    sees n2 'of 3 try 1'
    kill -TERM "$job"
    ends n2 143
    assert_equal "$(grep -c saved "$out")" 2
    sees n3 'of 2 try 2 rank 1'
    kill -KILL "$(awk '/try 2/ { print $2 }' "$out")"
    ends n3 137
    ends n1 137
    assert_says 'n3 joined' 'now has 3 hosts' 'n2 is leaving' 'now has 2 hosts'
    assert_clean
}

@test "a host that fails its health check leaves its place to another" {
    line=(2 --ppn 1 --health-check '[ -z "$SICK" ] || { echo GPU is gone; false; }' --events events hostname)
    member n1 "${line[@]}"
    SICK=1 member n2 "${line[@]}"
    ends n2 125
    assert_says 'n2.*GPU is gone'
    member n3 "${line[@]}"
    ends n3 0
    assert_output n3
    ends n1 0
    assert_equal "$(jq -r 'select(.kind == "host-joined").host' events | paste -s)" $'n1\tn2\tn3'
}

@test "an elastic job goes on without ranks on a head's host that fails its health check" {
    line=(1:2 --ppn 1 --health-check '[ -z "$SICK" ]' sh -c "$SAVES")
    member n2 "${line[@]}"
    SICK=1 member n1 "${line[@]}"
    sees n2 'of 1 try 0'
    kill -TERM "$n1"
    ends n1 143
    assert_output ''
    assert_says 'no rank runs on n1' 'stopped 1 rank'
    sees n2 saved
}

@test "a host that fails first twice gives its place to one that waits, as does the head's" {
    for bad in n2 n1; do
        rm -f go
        line=(2 --ppn 1 --restarts 2 sh -c "echo ready; until [ -e go ]; do sleep 0.05; done
            [ \$(hostname) != $bad ] && echo \$TUTTI_SIZE \$TUTTI_RESTART_COUNT")
        member n1 "${line[@]}"
        member n2 "${line[@]}"
        sees n2 ready
        member n3 "${line[@]}"
        await_says 'waiting in case'
        touch go
        ends n3 0
        assert_output $'ready\n2 2'
        ends n1 0
        assert_says_once "spare host n3 takes the place of $bad"
        ends n2 "$([[ $bad == n2 ]] && echo 125 || echo 0)"
    done
}

@test "a head that is told to go while it waits says so" {
    member n1 2 true
    await_says '1 of 2'
    kill -TERM "$job"
    ends n1 143
    assert_says 'lost n1: its command has got SIGTERM'
}

@test "options that cannot go with --join are refused" {
    while IFS='|' read -r words message; do
        # shellcheck disable=SC2086
        launch $words true </dev/null
        assert_status 2
        assert_says "$message"
    done <<'END'
--nnodes 2|need --join
--join n1:1|needs --nnodes
--join n1:1:2 --nnodes 2|not HOST:PORT
--join n1:1 --nnodes 3:2|2
--join n1:1 --nnodes 2 --node-rank 2|has number 1
--join n1:1 --nnodes 2 -H n2|a list of hosts
--join n1:1 --nnodes 1:2 -n 2|fixed number of ranks
END
}
