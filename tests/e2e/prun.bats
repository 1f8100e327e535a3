#!/usr/bin/env bats
# What scripts for PRRTE expect of a pool: that prun waits for it, and may ask for more than its slots.
# shellcheck disable=SC2016 # The ranks' shells expand their scripts.

load harness

setup_file() {
    sandbox_setup_file
    cluster_up 0
}

setup() {
    sandbox_setup
    ln -s "$TUTTI" prte
    ln -s "$TUTTI" prun
}

@test "prun waits for a pool that starts after it, past the file of an earlier one" {
    background ./prun --dvm-uri file:uri --num-connect-retries 5000 -n 2 echo hello
    local prun=$job
    echo tutti://gone >uri
    sleep 0.1
    background ./prte --report-uri uri --launcher local -H a:1,b:1
    select_job "$prun"
    finish
    assert_status 0
    assert_lines hello hello
}

@test "prun gives up after its retries" {
    capture ./prun --dvm-uri file:uri --num-connect-retries 3 -n 1 true
    assert_status 2
    assert_says_once 'dvm-uri.*uri'
    capture ./prun --num-connect-retries 3 -n 1 true
    assert_says_once 'no pool'
}

@test "a job that oversubscribes a pool waits for idle hosts, and overfills them evenly" {
    launch pool start p --launcher local -H a:1,b:1
    launch --pool p -n 4 true
    assert_says_once 'slots for only 2'
    start --pool p -n 1 sh -c 'echo "ready $$"; until [ -e go ]; do sleep 0.05; done; touch ended'
    await_ready 1
    background ./prun -n 4 --map-by :oversubscribe sh -c '[ -e ended ] && echo "$HOSTNAME"'
    await_says 'waits for free slots'
    touch go
    finish
    assert_status 0
    assert_lines a a b b
}

@test "a count per host may exceed a pool's cores, but not slots that were given" {
    local count=$(($(nproc --all) + 1))
    echo a >hosts
    launch pool start p --launcher local --hostfile hosts
    capture ./prun --map-by "ppr:$count:node" echo hello
    assert_status 0
    assert_equal "${#lines[@]}" "$count"
    launch --pool p -n 1 true : -N "$count" echo hello
    assert_status 0
    assert_equal "${#lines[@]}" "$count"
    launch pool start q --launcher local -H a:1
    launch --pool q --map-by ppr:2:node true
    assert_says_once 'slots'
}
