#!/usr/bin/env bats
# Separate launches that meet through --connect-to.

load harness

setup_file() {
    sandbox_setup_file
    cluster_up 2
}

# uses LIBRARY: sets app, and hosts, which are options that a list of hosts completes.
uses() {
    need "$1"
    app=$(program mpi_meet "$1")
    hosts=(--agent "$CLUSTER_DIR/agent" -x MPIR_CVAR_CH4_NETMOD=ofi -x FI_PROVIDER=tcp -H)
}

# serve ARGUMENT...: starts the job `ocean`, and sets server once its port is open.
serve() {
    start --name ocean "$@"
    await_ready 1
    server=$job
}

# ends JOB STATUS [PATTERN...]: with that in its output.
ends() {
    select_job "$1"
    finish 20
    assert_status "$2"
    (($# == 2)) || assert_prints "${@:3}"
}

# meets LIBRARY SERVER_HOSTS CLIENT_HOSTS SHARED: two ranks on each side; SHARED are on the client's first host.
meets() {
    uses "$1"
    serve "${hosts[@]}" "$2" -n 2 "$app" open sea accept merge disconnect
    launch --connect-to ocean "${hosts[@]}" "$3" -n 2 "$app" lookup sea connect merge disconnect
    assert_status 0
    assert_lines 'met 2 of 2' "host has $4"
    assert_silent
    ends "$server" 0 'met 2 of 2'
    assert_clean
}
@test "detached jobs connect to each other" {
    uses ompi4
    launch run --detach --name ocean "${hosts[@]}" n1:2 -n 2 "$app" open sea accept merge disconnect
    start logs --follow ocean
    await_ready 1
    launch run --detach --connect-to ocean "${hosts[@]}" n2:2 -n 2 "$app" lookup sea connect merge disconnect
    launch attach "$output"
    assert_status 0
    assert_prints '^met 2 of 2$'
    launch wait ocean
    assert_status 0
    launch run --detach --connect-to '' true
    assert_status 2
    assert_clean
}

@test "Open MPI 4 launches meet on hosts that overlap" { meets ompi4 n1,n2 n2,head 2; }
@test "Open MPI 5 launches meet on hosts that overlap" { meets ompi5 n1,n2 n2,head 2; }
@test "Open MPI 5 launches meet on one host" { meets ompi5 localhost:2 head:2 4; }
@test "MPICH 5 launches meet, from a host of the first" { ON=n1 meets mpich5 n1,n2 n2:2 3; }

@test "several launches connect to one port at once, also from a host of the first" {
    uses ompi4
    local clients=() size client
    serve "${hosts[@]}" n1 -n 1 "$app" open sea await go accept disconnect accept disconnect accept disconnect
    for size in 1 2 1; do
        ON=n1 start --connect-to ocean -n $size "$app" lookup sea await sea connect disconnect
        await_output awaiting
        clients+=("$job")
    done
    touch go
    for client in "${clients[@]}"; do
        ends "$client" 0 'met 1 of'
    done
    ends "$server" 0 'met 2 of 1'
}

@test "the second launch can be the one that accepts, and keeps its names when the first ends" {
    uses ompi4
    start --name ocean -n 1 "$app" poll ice connect disconnect exit 7
    local first=$job
    start --connect-to ocean -n 1 "$app" open ice accept disconnect await go lookup ice
    local second=$job
    ends "$first" 7 'met 1 of 1'
    touch go
    ends "$second" 0 'met 1 of 1'
    assert_silent
}

@test "a launch meets a job of a pool, and a job of a pool meets a launch" {
    uses ompi4
    launch pool start p --agent "$CLUSTER_DIR/agent" -H n1:2
    serve --pool p -n 1 "$app" open sea accept disconnect
    launch --connect-to ocean -n 1 "$app" lookup sea connect disconnect
    assert_output 'met 1 of 1'
    ends "$server" 0
    serve -n 1 "$app" open sea accept disconnect
    launch --connect-to ocean --pool p -n 2 "$app" lookup sea connect disconnect
    assert_output 'met 1 of 2'
    ends "$server" 0 'met 2 of 1'
}

@test "two launches that have met through a third outlive it" {
    uses ompi4
    serve sh -c 'echo "ready $$"; exec sleep 60'
    start --connect-to ocean -n 1 "$app" open sea accept await go disconnect
    local one=$job
    start --connect-to ocean -n 1 "$app" poll sea connect await go disconnect
    await_output awaiting
    launch kill ocean
    ends "$server" 143
    touch go
    ends "$one" 0 'met 1 of 1'
}

@test "a launch reaches the first through the second" {
    uses ompi4
    serve -n 1 "$app" open sea accept disconnect
    start --name ice --connect-to ocean sh -c 'echo "ready $$"; exec sleep 60'
    await_ready 1
    launch --connect-to ice "${hosts[@]}" n1,n2 -n 2 "$app" lookup sea connect disconnect
    assert_output 'met 1 of 2'
    ends "$server" 0 'met 2 of 1'
}

@test "PMIx programs of two launches share values, events and a group" {
    need pmix5
    app=$(program pmix_meet pmix5)
    serve --agent "$CLUSTER_DIR/agent" -H n1,n2 "$app" a b group
    launch --connect-to ocean --agent "$CLUSTER_DIR/agent" -H n2,head "$app" b a group
    assert_passes
    assert_prints 'group formed'
    ends "$server" 0 PASS
}

@test "a job that fails ends the one that is connected to it, and no other" {
    uses ompi4
    serve -n 1 "$app" open sea accept disconnect accept receive
    launch --connect-to ocean -n 1 "$app" lookup sea connect disconnect exit 3
    assert_status 3
    start --connect-to ocean -n 1 "$app" lookup sea await go
    await_output awaiting
    local bystander=$job
    launch --connect-to ocean -n 1 "$app" lookup sea connect exit 4
    assert_status 4
    ends "$server" 1
    assert_says_once 'job [0-9a-f]{8} has failed while this job was connected to it'
    touch go
    ends "$bystander" 0
}

@test "an MPICH job is told when one that it may be connected to fails" {
    uses mpich5
    serve "${hosts[@]}" head -n 1 "$app" open sea accept await go exit 5
    start --connect-to ocean "${hosts[@]}" head -n 1 "$app" lookup sea connect await never
    await_output awaiting
    touch go
    await_says 'has failed; if this job is still connected to it'
    ends "$server" 5
}

@test "a launcher that is killed leaves nobody waiting" {
    uses ompi4
    serve -n 1 "$app" open sea accept receive
    start --connect-to ocean -n 1 "$app" lookup sea connect receive
    await_output met
    local connected=$job
    start --connect-to ocean -n 1 "$app" lookup sea await sea connect
    await_output awaiting
    kill -KILL "$(parent "$(parent "$(parent "${ready[0]}")")")"
    finish 20
    ((status != 0))
    assert_says 'cannot connect: the job that has opened the port has ended'
    ends "$connected" 1
    assert_says 'has failed while this job was connected'
}

@test "without the option, a lookup and a connect fail and name it" {
    uses ompi5
    serve -n 1 "$app" open sea accept
    launch -n 1 "$app" lookup sea
    ((status != 0))
    assert_says "rank 0 has looked up 'sea'" --connect-to
    launch -n 1 "$app" read sea connect
    ((status != 0))
    assert_says 'rank 0 cannot connect' --connect-to
}

@test "--ompi-server and -nameserver take a job, and refuse a real name server" {
    uses mpich5
    local option
    serve --report-uri uri "${hosts[@]}" head -n 1 "$app" open sea await go
    for option in --ompi-server=file:uri "--ompi-server=pid:$(parent "$(parent "$(parent "$(parent "${ready[0]}")")")")" \
        -nameserver=ocean; do
        launch "${option%=*}" "${option#*=}" -n 1 "$app" lookup sea
        assert_status 0
    done
    launch --ompi-server '1234.0;tcp://127.0.0.1:5000' true
    assert_status 2
    assert_says 'cannot use a name server' --connect-to
    launch --connect-to lake true
    assert_status 2
    assert_says 'no job lake'
}
