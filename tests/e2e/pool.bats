# Daemons that stay up and run many jobs.
# shellcheck disable=SC2016 # The ranks' shells expand their scripts.

load harness

setup_file() {
    sandbox_setup_file
    cluster_up 3
}

# hold NAME RANKS: starts a job that runs until the file NAME.finish exists.
hold() {
    start --pool p --name "$1" -n "$2" sh -c 'echo "ready $$"; touch "$0.began"; until [ -e "$0.finish" ]; do sleep 0.05; done' "$1"
}

start_pool() {
    launch pool start p "$@"
    assert_status 0
}

pool_says() { [[ $(on head tutti pool status p --json | jq -c "$1") == "$2" ]]; }

@test "a job in a pool has its own environment, directory, streams, report and status" {
    start_pool -H n1:2,n2:2
    assert_output 'pool p is ready: 4 slots on 2 hosts'
    mkdir elsewhere && cd elsewhere
    SETTING=mine launch --pool p -n 1 --report report.json sh -c 'echo "$SETTING ${PWD##*/} $(cat)"; echo oops >&2; exit 5' <<<input
    assert_status 5
    assert_output 'mine elsewhere input'
    assert_says oops 'rank 0 on n1 .*status 5'
    assert_json report.json '[.status, .cause.kind]' '[5,"exit"]'
    pool_says '[.ended, .failed, .busy]' '[1,1,0]'
    launch pool stop p
    assert_status 0
    assert_clean
}

@test "a spawn whose host file cannot be read holds up no other job of the pool" {
    need mpich5
    start_pool -H n1:2,n2:2
    mkfifo stuck
    echo n2 >hosts
    export UCX_LOG_LEVEL=error # the children are no MPI programs, which UCX remarks on
    start --pool p -n 1 "$(program mpi_spawn_script mpich5)" 1 hostname hostfile stuck
    exec {writer}>stuck # returns once the head has opened the file, which it then waits to read
    on head timeout 20 tutti --pool p -n 1 "$(program mpi_spawn_script mpich5)" 1 hostname hostfile hosts >other {writer}>&- || true
    echo n2 >&"$writer"
    exec {writer}>&-
    assert_equal "$(sort other)" $'n2\nspawned 1 of universe 4'
    finish
    assert_status 0
    assert_lines n2 'spawned 1 of universe 4'
    launch pool stop p
    assert_clean
}

@test "both MPI families run in one pool, from any of its hosts" {
    need ompi4 mpich5
    start_pool -H n1:2,n2:2
    ON=n2 launch --pool p -n 4 "$(program mpi_hello ompi4)" 4 2
    assert_passes
    launch --pool p -n 4 "$(program mpi_hello mpich5)" 4 2
    assert_passes
    ON=n1 launch pool stop p
    assert_status 0
    assert_clean
}

@test "a name in use, a missing pool and a host that does not start are errors" {
    start_pool -H n1
    launch pool start p -H n2
    assert_status 2
    assert_says 'running already'
    launch --pool q true
    assert_status 2
    assert_says 'no pool named q'
    launch pool start q -H n2,nowhere
    assert_status 125
    assert_says nowhere
    launch pool stop p
    assert_clean
}

@test "small jobs fill gaps, but only until they alone keep a large one waiting" {
    start_pool -H n1:3
    hold first 2
    await_ready 2
    hold large 3
    eventually pool_says .waiting 1
    hold gap 1
    await_ready 1
    touch first.finish
    eventually pool_says .busy 1
    hold late 1
    eventually pool_says '[.running, .waiting]' '[1,2]'
    touch gap.finish
    eventually test -e large.began
    [[ ! -e late.began ]]
    touch large.finish
    await_ready 1
}

@test "a job that can never fit is refused at once, even while the pool is full" {
    start_pool -H n1:1
    hold busy 1
    await_ready 1
    launch --pool p -n 2 true
    assert_status 2
    assert_says slots
}

@test "a signal to the client reaches its job, and killing the client ends the job alone" {
    start_pool -H n1:2
    hold bystander 1
    await_ready 1
    bystander=${ready[0]}
    hold interrupted 1
    await_ready 1
    kill -INT "$job"
    finish
    assert_status 130
    start --pool p -n 1 sh -c 'setsid sleep 60 & echo "ready $!"; seq 10000; wait'
    await_ready 1
    kill -KILL "$job"
    eventually gone "${ready[0]}"
    eventually pool_says '[.running, .busy]' '[1,1]'
    running "$bystander"
}

@test "a client that stops reading stalls no other job" {
    start_pool -H n1:2
    background sh -c 'tutti --pool p -n 1 yes | { head -c 1 >began; sleep 60; }'
    eventually test -s began
    capture sh -c 'tutti --pool p -n 1 head -c 20M /dev/zero | wc -c'
    assert_output 20971520
}

@test "a lost host fails only the jobs on it, and the pool takes a new one" {
    start_pool -H n1:1,n2:1
    hold lucky 1
    lucky=$job
    await_ready 1
    hold unlucky 1
    await_ready 1
    kill -KILL "$(parent "$(parent "${ready[0]}")")"
    finish
    assert_status 125
    assert_says 'lost n2'
    touch lucky.finish
    select_job "$lucky"
    finish
    assert_status 0
    launch pool add p n2:1,n3:1
    assert_status 0
    launch --pool p -n 3 hostname
    assert_lines n1 n2 n3
    launch pool add p n3
    assert_status 2
    launch pool add p nowhere
    assert_status 125
    launch --pool p -n 1 true
    assert_status 0
}

@test "a drained host finishes its job, gets no other, and leaves" {
    start_pool -H n1:2,n2:1
    hold last 1
    last=$job
    await_ready 1
    launch pool drain p n1
    assert_status 0
    launch --pool p -n 1 hostname
    assert_output n2
    pool_says '[.hosts[].state]' '["draining","up"]'
    touch last.finish
    select_job "$last"
    finish
    assert_status 0
    eventually pool_says '[.hosts[].state]' '["left","up"]'
    has_left() { [[ -z $(cluster procs n1) ]]; }
    eventually has_left
}

@test "stopping a pool ends its jobs, and killing it fails them" {
    start_pool -H n1:1
    hold stopped 1
    held=$job
    await_ready 1
    launch pool stop p
    select_job "$held"
    finish
    assert_status 143
    assert_clean
    start_pool -H n1:1
    hold orphaned 1
    await_ready 1
    kill -KILL "$(cluster procs head | awk '/pool start/ { print $1; exit }')"
    finish
    assert_status 125
    assert_says 'lost the pool'
    assert_clean
    start_pool -H n1:1
}

@test "separate jobs of a pool find and connect to each other" {
    need ompi4
    start_pool -H n1:1,n2:1
    start --pool p -n 1 "$(program mpi_rendezvous ompi4)" accept
    await_ready 1
    server=$job
    launch --pool p -n 1 "$(program mpi_rendezvous ompi4)" connect
    assert_passes
    select_job "$server"
    finish
    assert_passes
}

@test "a drained host stays for a client that is connected there, and a lost one takes its client's job along" {
    start_pool -H n1:1,n2:1
    ON=n2 hold far 1
    far=$job
    await_ready 1
    launch pool drain p n2
    ON=n2 launch wait far --timeout 0.2
    assert_says 'still runs'
    touch far.finish
    select_job "$far"
    finish
    assert_status 0
    eventually pool_says '[.hosts[].state]' '["up","left"]'
    launch pool add p n2:1
    pool_says '[.hosts[].state]' '["up","up"]'
    launch --pool p -n 1 -H n2 sh -c 'echo $(($(ps -o ppid= $PPID)))' # the node, above the job's supervisor
    daemon=$output
    ON=n2 hold orphan 1
    await_ready 1
    kill -KILL "$daemon"
    finish
    assert_status 125
    eventually gone "${ready[0]}"
}

@test "a suspended client's job is suspended too, or does not start" {
    start_pool -H n1:1
    hold first 1
    first=$job
    await_ready 1
    hold second 1
    eventually pool_says .waiting 1
    second=$job
    launch kill second --signal USR1
    assert_status 2
    assert_says 'no rank to signal yet'
    select_job "$second"
    kill -TSTP "$first" "$job"
    eventually stopped "${ready[0]}"
    eventually stopped "$job"
    touch first.finish
    kill -CONT "$first"
    eventually pool_says '[.running, .waiting]' '[0,1]'
    kill -CONT "$job"
    await_ready 1
}

@test "the slot of a lost rank is kept for its replacement" {
    need ompi5
    start_pool -H n1:4 --libpmix "$(prefix ompi5)/lib/libpmix.so.2"
    start --pool p -n 4 --with-ft ulfm sh -c 'echo "ready $$"; until [ -e go ]; do sleep 0.05; done; exec "$0" 3 respawn' \
        "$(program mpi_ulfm_shrink ompi5)"
    mending=$job
    await_ready 4
    hold rival 1
    eventually pool_says .waiting 1
    touch go
    select_job "$mending"
    finish
    assert_passes
    eventually test -e rival.began
}

@test "a pool takes more clients than its soft limit on descriptors" {
    capture sh -c 'ulimit -Sn 48; exec tutti pool start p -H n1:1'
    hold first 1
    await_ready 1
    background sh -c 'for i in $(seq 50); do tutti --pool p -n 1 true & done; wait'
    eventually pool_says .waiting 50
    touch first.finish
    eventually pool_says '[.ended, .failed]' '[51,0]'
}

@test "a batch ends with a few lines when its pool stops, and no line counts as failed or done" {
    start_pool -H n1:1
    { echo "sh -c 'trap \"exit 0\" TERM; echo ready \$\$; sleep 60 & wait'" && yes true | head -n 100; } >lines
    start batch --pool p --log log lines
    batch=$job
    await_ready 1
    launch pool stop p
    select_job "$batch"
    finish
    assert_status 125
    assert_says '101 jobs did not run to the end'
    (($(wc -l <"$err") <= 3))
    assert_equal "$(jq -s 'map(select(.status == 0)) | length' log)" 0
}

@test "an ordinary user has pools and waits for jobs, and another user finds neither" {
    need setpriv
    cp "$TUTTI" .
    as() { capture env HOME="$PWD" setpriv --reuid "$1" --regid 65534 --clear-groups ./tutti "${@:2}"; }
    as 65534 pool start p
    assert_status 0
    as 65534 --pool p --name mine -n 1 sh -c 'id -u; exit 3'
    assert_output 65534
    as 65534 wait mine
    assert_status 3
    as 65533 --pool p -n 1 true
    assert_status 2
    as 65533 ps mine
    assert_status 2
    as 65534 pool stop p
    assert_status 0
    assert_clean
}
